// Files as a source for the pipeline.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "headrace/files.h"
#include "io/file_series.h"
#include "io/listing.h"
#include "pipeline/source.h"
#include "pipeline/transform.h"
#include "sources/file_blocks.h"
#include "sources/load_columns.h"

namespace headrace::sources {

// A pass takes its columns and types from the first rows. If those prove too few, the source surveys all the
// files once, and later passes use what that found.
class FileSource final : public pipeline::Source {
 public:
  // Lists the files. `options` must outlive the source. Of `spec`, it uses what tells how to read them.
  static absl::StatusOr<std::unique_ptr<FileSource>> Make(const std::vector<std::string>& paths,
                                                          const LoadSpec& spec, const FileOptions& options);
  // The same for only these of its files.
  std::unique_ptr<FileSource> With(std::vector<io::SourceFile> files) const;
  const std::vector<io::SourceFile>& files() const { return files_; }

  FileSource(std::vector<io::SourceFile> files, formats::ReadOptions read, const FileOptions& options);

  absl::StatusOr<std::unique_ptr<pipeline::BlockReader>> Open(std::shared_ptr<arrow::Schema> table) override;
  absl::Status Revise(const absl::Status& wrong_guess) override;
  void EnableDigest() override { digests_ = true; }
  absl::StatusOr<std::string> Digest() override;
  absl::StatusOr<bool> Matches(const std::string& stored) override;
  std::optional<uint64_t> total_bytes() const override { return io::TotalSize(files_); }
  int threads() const override { return threads_; }

  // Loads all its files, and gives the notices.
  absl::StatusOr<Receipt> Load(Ingest& ingest, LoadSpec spec);
  // Gives FileOptions::on_notice what there is to say of the last pass.
  void GiveNotices() const;

 private:
  struct Survey {
    LoadColumns columns;
    formats::TypeGuess rows;
  };

  // Sets how the files are read for this table, which may be null.
  void ReadFor(const std::shared_ptr<arrow::Schema>& table);
  absl::Status SurveyAll();

  const std::vector<io::SourceFile> files_;
  formats::ReadOptions read_;
  const FileOptions& options_;
  OnNewColumn on_new_column_ = read_.on_new_column;  // The load's. With a transform, `read_` has another.
  pipeline::TransformPlan transform_;
  int threads_ = 1;
  bool digests_ = false;
  io::PassedOver passed_over_;
  std::optional<Survey> survey_;

  // Of the last pass.
  std::shared_ptr<io::FileSeries> series_;
  std::vector<std::string> notices_;
};

}  // namespace headrace::sources
