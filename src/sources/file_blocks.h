// One pass over the files of a load, as one run of blocks with one schema.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "formats/sniff/type_guess.h"
#include "pipeline/source.h"
#include "sources/file_reader.h"

namespace headrace::sources {

// The first file that is not empty gives the columns. Each later one must have the same, in any order; only
// JSON files may differ. After Open, blocks of text can be surveyed. After ChooseTypes, they can be decoded.
class FileBlocks final : public pipeline::BlockReader {
 public:
  // `files` must outlive this.
  FileBlocks(const std::vector<io::SourceFile>& files, formats::ReadOptions options,
             const std::stop_token& stop)
      : files_(files), options_(std::move(options)), forward_stop_(stop, [this] { stop_.request_stop(); }) {}

  // Opens the first file, and reads its columns.
  absl::Status Open();

  // Chooses the types and spellings of text from `all_rows`, or if that is null, from the first rows. If
  // those leave a doubt, the error is a WrongGuessError. Call it before Next.
  absl::Status ChooseTypes(const formats::TypeGuess* all_rows);

  const std::string& description() const override { return description_; }
  const std::shared_ptr<arrow::Schema>& schema() const override { return mapping_.schema; }
  absl::StatusOr<std::unique_ptr<formats::Block>> Next() override;
  void Stop() override { stop_.request_stop(); }

 private:
  // Null if the file is empty.
  absl::StatusOr<std::unique_ptr<FileReader>> OpenLater(const io::SourceFile& file) const;
  absl::StatusOr<arrow::FieldVector> NamedColumns(const FileReader& reader) const;
  absl::Status Map(FileReader& reader) const;
  // Adds the first rows to `rows`, and returns whether those were all.
  absl::StatusOr<bool> Sample(formats::TypeGuess& rows);

  const std::vector<io::SourceFile>& files_;
  const formats::ReadOptions options_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  formats::Mapping mapping_;  // What the mappings of all the files share.
  std::string description_;
  formats::Format format_ = formats::Format::kCsv;
  size_t first_index_ = 0;            // Of the file that gave the columns.
  size_t index_ = 0;                  // Of the file that is open.
  std::unique_ptr<FileReader> open_;  // Null if that file is empty.
};

}  // namespace headrace::sources
