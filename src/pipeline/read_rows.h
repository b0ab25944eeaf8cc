// One pass over a source: decodes its blocks on several threads, and deals with the bad rows.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

#include "base/wait.h"
#include "headrace/files.h"
#include "pipeline/block_pump.h"
#include "pipeline/source.h"

namespace headrace::pipeline {

// Where the good rows go. Each function runs on the thread that decodes the block. Only `rows` is needed.
struct RowOutput {
  std::function<absl::Status(const BlockTask&)> begin;
  std::function<absl::Status(const BlockTask&, const arrow::RecordBatch&)> rows;
  std::function<absl::Status(const BlockTask&)> end;
  std::function<void(const absl::Status&)> on_failure;  // See PumpOptions.
  std::string table;                                    // For messages. May be empty.
};

// `reader` is a pass over `source`. Reports progress and bad rows to the callbacks of `options`, and returns
// the number of bad rows. A value that shows the guessed types to be wrong gives a WrongGuessError.
absl::StatusOr<uint64_t> ReadRows(const Source& source, BlockReader& reader, const FileOptions& options,
                                  const RowOutput& output);

// The error after FileOptions::stop.
absl::Status LoadStopped();

// Waits for the callback of a client's call, or for `stop`. A result that comes after that is dropped.
template <typename T, typename Call>
absl::StatusOr<T> Await(const std::stop_token& stop, Call call) {
  return WaitForCallback<absl::StatusOr<T>>(stop, call).value_or(LoadStopped());
}

}  // namespace headrace::pipeline
