// The files of a load as one run of blocks with one schema.
#pragma once

#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "formats/reader.h"

namespace headrace::formats {

// The first file gives the columns. Each later one must have the same, in any order. For one thread at a
// time, except where noted.
class Source {
 public:
  // Text takes the types of `options.table`. Without one, it takes those of `guesses`, or if that is empty,
  // those that its first rows suggest. `files` must outlive the source.
  static absl::StatusOr<std::unique_ptr<Source>> Open(const std::vector<SourceFile>& files,
                                                      ReadOptions options, std::vector<TypeGuess> guesses,
                                                      const std::stop_token& stop);

  // Thread-safe.
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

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

  absl::Status Start(std::vector<TypeGuess> guesses);
  absl::StatusOr<arrow::FieldVector> NamedColumns(const FileReader& reader, const SourceFile& file) const;
  arrow::FieldVector TableTypes(arrow::FieldVector columns) const;
  absl::StatusOr<std::vector<TypeGuess>> Sample();
  absl::StatusOr<OpenFile> OpenLater(const SourceFile& file) const;
  void SetSchema(arrow::FieldVector columns);

  const std::vector<SourceFile>& files_;
  const ReadOptions options_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> forward_stop_;
  std::shared_ptr<arrow::Schema> schema_;
  std::string first_name_;  // Of the file that gave the schema.
  bool typed_ = false;
  size_t index_ = 0;  // Of the file that is open.
  OpenFile open_;
};

}  // namespace headrace::formats
