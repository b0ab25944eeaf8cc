// What each format implements: cutting a file into blocks, which are then decoded in parallel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/csv_dialect.h"
#include "formats/input.h"
#include "formats/type_guess.h"

namespace headrace::formats {

inline constexpr size_t kMaxColumns = 10'000;

enum class Format { kCsv, kParquet, kArrow };

struct ReadOptions {
  std::optional<Format> format;
  std::vector<std::string> columns;
  CsvOptions csv;
  size_t block_bytes = size_t{512} << 10;  // Of text in a block, or of columns in a decoded batch.
  std::shared_ptr<arrow::Schema> table;    // Null if there is none yet.
};

// How the columns of one file become those of the load.
struct Layout {
  std::shared_ptr<arrow::Schema> schema;
  std::vector<size_t> file_columns;  // For each field of `schema`.
  bool guessed = false;              // The types come from the data, so no value may lose anything in them.
};

// Consecutive rows of a file. It is used once, on any thread, and may outlive its reader.
class Block {
 public:
  // `stored_bytes` is the part of the file that the batch accounts for.
  using Emit = std::function<absl::Status(const arrow::RecordBatch& batch, uint64_t stored_bytes)>;

  virtual ~Block() = default;

  // Emits the rows in order, or fails at the first bad one.
  virtual absl::Status Decode(const Emit& emit) = 0;

  // In place of Decode, for formats without types: narrows the guess for each column of the load.
  virtual absl::Status Survey(std::vector<TypeGuess>& /*guesses*/) { return absl::OkStatus(); }

  // About the most that it holds until it is decoded.
  virtual size_t memory_bytes() const = 0;
};

// For one thread at a time.
class FileReader {
 public:
  virtual ~FileReader() = default;

  // In the file's order.
  virtual arrow::FieldVector columns() const = 0;
  // If not, the columns are text, which Decode parses into the layout's types.
  virtual bool typed() const { return true; }

  // Null at the end.
  virtual absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Layout>& layout) = 0;

  // For formats without types: a copy of about the next `bytes`, which it reduces by what it took.
  virtual absl::StatusOr<std::unique_ptr<Block>> Sample(const std::shared_ptr<const Layout>& /*layout*/,
                                                        size_t& /*bytes*/) {
    return nullptr;
  }
};

// Tells the format and opens its reader. Null for a file with neither columns nor rows.
absl::StatusOr<std::unique_ptr<FileReader>> OpenReader(const SourceFile& file, const ReadOptions& options,
                                                       std::stop_token stop);

absl::StatusOr<std::unique_ptr<FileReader>> OpenCsv(Input input, const ReadOptions& options);
absl::StatusOr<std::unique_ptr<FileReader>> OpenParquet(const Input& input, const ReadOptions& options);
absl::StatusOr<std::unique_ptr<FileReader>> OpenIpcFile(Input input);
absl::StatusOr<std::unique_ptr<FileReader>> OpenIpcStream(Input input);

// A typed file's batch, validated, with the load's columns.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Arrange(const arrow::RecordBatch& batch,
                                                           const Layout& layout);

}  // namespace headrace::formats
