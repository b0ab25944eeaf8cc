// Arrow record batches as chunks.
//
// A chunk holds the Arrow IPC messages of one record batch, after those of its dictionaries, so that each can
// be decoded alone. Neither side copies column data, beyond 2 KiB: a chunk shares the buffers of its batch,
// which must not change while it lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/numeric/int128.h>
#include <arrow/type_fwd.h>

#include "headrace/chunk.h"
#include "headrace/load.h"

namespace headrace {

class Producer;

// Sets `schema` of `spec`, and its `format` to kArrowFormat.
absl::Status SetSchema(LoadSpec& spec, const arrow::Schema& schema);

// To and from the `schema` of a LoadSpec or a TableSchema.
absl::StatusOr<std::string> EncodeSchema(const arrow::Schema& schema);
absl::StatusOr<std::shared_ptr<arrow::Schema>> DecodeSchema(std::string_view bytes);

// Encodes the batch as one chunk, or as several if it is larger than `max_bytes`. Fails if a single row is
// too large. For Producer::TryAppend, pass Producer::max_chunk_bytes().
absl::StatusOr<std::vector<Chunk>> EncodeChunks(const arrow::RecordBatch& batch, size_t max_bytes);

// Encodes and appends, as a call on the producer. The sink refuses a batch whose column types are not those
// of the stream's schema. Like the producer's own errors, a failure to encode fails the stream.
// `table` is as in Chunk.
absl::Status Append(Producer& producer, const arrow::RecordBatch& batch, uint32_t table = 0);

// The same for a struct array of the Arrow C Data Interface, which is released whether or not this succeeds.
absl::Status Append(Producer& producer, ArrowArray* array, const std::shared_ptr<arrow::Schema>& schema,
                    uint32_t table = 0);

// Turns a load's chunks back into record batches. Thread-safe, and cheap to copy.
class ChunkDecoder {
 public:
  // Refuses a load that is not in kArrowFormat, or whose schema is malformed.
  static absl::StatusOr<ChunkDecoder> Make(const LoadSpec& spec);

  const std::shared_ptr<arrow::Schema>& schema() const;

  // Validates every offset, index and string, so the result is safe to read whatever was sent; an error is a
  // RefusedError. The batch points into the chunk and keeps it alive.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Decode(const Chunk& chunk) const;

 private:
  struct State;
  explicit ChunkDecoder(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

// The fingerprint that LoadArrow stores with a label, for a host that feeds a stream itself. It depends on
// the names and kinds of the columns, and on the rows' values. The order of the rows, their batches and their
// encodings do not count, so a query that is run again matches. For one thread at a time.
class RowDigest {
 public:
  explicit RowDigest(const arrow::Schema& schema);

  // `batch` has that schema. Refuses one that is malformed.
  absl::Status Add(const arrow::RecordBatch& batch);
  // Adds the rows that another thread has digested.
  void Add(const RowDigest& other);

  uint64_t rows() const { return rows_; }
  // Of the rows so far. It has no spaces.
  std::string Text() const;
  // For Stream::SetFingerprint: the same, with the options that change what the load does to the table.
  std::string Fingerprint(const LoadSpec& spec) const;

 private:
  std::string columns_;
  uint64_t rows_ = 0;
  absl::uint128 sum_ = 0;
};

// For a sink: LoadSpec::table as the lake and the databases read it.
struct QualifiedName {
  // Splits at the first dot outside double quotes. Text that does not split into two names is one name.
  static absl::StatusOr<QualifiedName> Parse(std::string_view text);
  // What Parse reads back. A part is in double quotes only if it needs them.
  std::string ToString() const;

  std::optional<std::string> schema = {};
  std::string table = {};
};

// The same columns in the types that a SQL database keeps them in: without dictionaries, run ends, views or
// large offsets. For a sink that creates a table.
absl::StatusOr<std::shared_ptr<arrow::Schema>> PlainSchema(const arrow::Schema& schema);

// For a sink: casts a load's batches to the types of its table, by the rules of the lake. A value that would
// be rounded or cut is refused. Columns match by name, without case. Thread-safe, and cheap to copy.
class TableCast {
 public:
  // Refuses a load with a column or a field that the table lacks, unless it is to ignore those.
  static absl::StatusOr<TableCast> Make(const arrow::Schema& load, const arrow::Schema& table,
                                        bool ignore_new_columns = false);

  // The columns of PlainSchema(table) that the load fills.
  const std::shared_ptr<arrow::Schema>& schema() const;

  // Casts the batch's first rows: all of them, or fewer if they take over 16 MiB once they are decoded. So
  // call it again for the rest. The error names the column, the value and the row, of which the load has
  // `rows_before` ahead of this batch.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Apply(const arrow::RecordBatch& batch,
                                                            uint64_t rows_before) const;

 private:
  struct State;
  explicit TableCast(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace headrace
