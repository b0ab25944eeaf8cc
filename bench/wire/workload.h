// The data that every contender sends, and how a run is measured.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace headrace::bench {

// Far larger than the processor's caches, as a real source is.
inline constexpr int64_t kLargeRows = 122'880;
inline constexpr int64_t kSmallRows = 2'048;
inline constexpr int64_t kRows = 51 * kLargeRows;

struct ArrowWork {
  // Seeded orders of seven columns, in batches of `rows_per_chunk` that each own their buffers.
  static ArrowWork Generate(int64_t rows_per_chunk, int passes, int64_t rows = kRows);

  std::shared_ptr<arrow::Schema> schema;
  arrow::RecordBatchVector chunks;  // Each comes once per pass.
  uint64_t rows = 0;
  uint64_t bytes = 0;
};

struct OpaqueWork {
  static OpaqueWork Generate(size_t chunk_bytes, int passes);

  std::shared_ptr<const std::string> storage;
  std::vector<std::string_view> chunks;
  uint64_t bytes = 0;
};

struct Sample {
  double seconds = 0;
  double cpu_seconds = 0;  // Of the whole process: sender and receiver, user and system.
};

Sample Measure(const std::function<void()>& run);

// Runs `body(0)` to `body(count - 1)` on a thread each.
void InParallel(int count, const std::function<void(int)>& body);

// A run that fails or delivers the wrong amount ends the benchmark.
void Require(bool holds, const std::string& otherwise);
void Require(const absl::Status& status);

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

}  // namespace headrace::bench
