// Reading all the files of a load, as often as it takes to get their types right.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "formats/block_pump.h"
#include "headrace/files.h"

namespace headrace::formats {

// For one thread at a time. `options` must outlive it.
class FileScan {
 public:
  FileScan(std::vector<SourceFile> files, ReadOptions read, const FileOptions& options);

  const std::vector<SourceFile>& files() const { return files_; }
  int threads() const { return threads_; }
  // Of the last Read.
  uint64_t bad_rows() const { return bad_rows_; }

  // For a table with these columns, or a new one if that is null.
  absl::StatusOr<std::unique_ptr<Source>> Open(std::shared_ptr<arrow::Schema> table);

  // Each runs on a reader's thread. Only `rows` is needed.
  struct Output {
    std::function<absl::Status(const BlockTask&)> begin;
    std::function<absl::Status(const BlockTask&, const arrow::RecordBatch&)> rows;
    std::function<absl::Status(const BlockTask&)> end;
    std::function<void(const absl::Status&)> on_failure;  // See PumpOptions.
  };
  // Decodes every block, and reports progress and bad rows to the options' callbacks.
  absl::Status Read(Source& source, const Output& output);

  // For a WrongGuessError of Read: looks at every value, so that one more Read is enough however many columns
  // were guessed wrong. Fails if the files cannot be read again.
  absl::Status Revise(const absl::Status& wrong_guess);

 private:
  absl::Status SurveyAll();

  const std::vector<SourceFile> files_;
  ReadOptions read_;
  const FileOptions& options_;
  int threads_ = 1;
  std::optional<TypeGuess> all_rows_;  // Unset until the first rows have proved too few.
  uint64_t bad_rows_ = 0;
};

absl::Status LoadStopped();

}  // namespace headrace::formats
