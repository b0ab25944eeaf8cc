// The files of a load as one run of blocks with one schema.
#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "formats/reader.h"

namespace headrace::formats {

// The first file gives the columns. Each later one must have the same, in any order; only JSON is free of
// that. For one thread at a time, except where noted.
class Source {
 public:
  // Its blocks can be surveyed, but not yet decoded. `files` must outlive the source.
  static absl::StatusOr<std::unique_ptr<Source>> Open(const std::vector<SourceFile>& files,
                                                      ReadOptions options, const std::stop_token& stop);

  // Chooses the types and styles of text, before Next: from `all_rows`, or if that is null, from the first
  // rows. If those leave a doubt, the error is a WrongGuessError.
  absl::Status Settle(const TypeGuess* all_rows);

  // Thread-safe.
  const std::shared_ptr<arrow::Schema>& schema() const { return layout_.schema; }
  bool is_text() const { return format_ == Format::kCsv || format_ == Format::kJson; }
  // Of the first file.
  const std::string& description() const { return description_; }

  // Null at the end.
  absl::StatusOr<std::unique_ptr<Block>> Next();

  // Makes Next fail rather than wait for a pipe. Thread-safe.
  void Stop() { stop_.request_stop(); }

 private:
  struct OpenFile {
    std::unique_ptr<FileReader> reader;  // Null if the file is empty.
    std::shared_ptr<const Layout> layout;
  };

  Source(const std::vector<SourceFile>& files, ReadOptions options, const std::stop_token& stop);

  absl::Status Start();
  absl::StatusOr<arrow::FieldVector> NamedColumns(const FileReader& reader, const SourceFile& file) const;
  absl::StatusOr<std::shared_ptr<const Layout>> LayoutOf(const FileReader& reader,
                                                         const SourceFile& file) const;
  // Returns whether it saw every row.
  absl::StatusOr<bool> Sample(TypeGuess& rows);
  absl::StatusOr<OpenFile> OpenLater(const SourceFile& file) const;

  const std::vector<SourceFile>& files_;
  const ReadOptions options_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  Layout layout_;           // What the layouts of all the files share.
  std::string first_name_;  // Of the file that gave the schema.
  std::string description_;
  Format format_ = Format::kCsv;
  size_t first_index_ = 0;
  size_t index_ = 0;  // Of the file that is open.
  OpenFile open_;
};

}  // namespace headrace::formats
