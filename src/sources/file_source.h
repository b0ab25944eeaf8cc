// Files as a source for the pipeline.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "headrace/files.h"
#include "pipeline/source.h"
#include "sources/file_blocks.h"

namespace headrace::sources {

// A pass guesses the types of text from the first rows. If those prove too few, the source surveys all the
// rows once, and later passes use what that found.
class FileSource final : public pipeline::Source {
 public:
  // `options` must outlive the source.
  FileSource(std::vector<io::SourceFile> files, formats::ReadOptions read, const FileOptions& options);

  absl::StatusOr<std::unique_ptr<pipeline::BlockReader>> Open(std::shared_ptr<arrow::Schema> table) override;
  absl::Status Revise(const absl::Status& wrong_guess) override;
  void EnableDigest() override {}
  absl::StatusOr<std::string> Digest() override { return total_bytes() ? io::Fingerprint(files_) : ""; }
  std::optional<uint64_t> total_bytes() const override { return io::TotalSize(files_); }
  int threads() const override { return threads_; }

 private:
  absl::Status SurveyAll();

  const std::vector<io::SourceFile> files_;
  formats::ReadOptions read_;
  const FileOptions& options_;
  int threads_ = 1;
  std::optional<formats::TypeGuess> all_rows_;  // Set by SurveyAll.
};

}  // namespace headrace::sources
