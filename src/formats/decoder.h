// What each format implements. Files and HTTP bodies go through the same decoders.
//
// A Decoder cuts its input into blocks, in order and on one thread. The costly part, turning a block into
// record batches, can then run on any thread:
//
//   decoder->Push(bytes);                       // Text only, as it arrives. Then Finish().
//   while (auto block = *decoder->Next(mapping)) {
//     do Use(*block->Next()); while (!block->done());
//   }
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/text_columns.h"

namespace headrace {
class Conversion;
}

namespace headrace::formats {

class TypeGuess;

inline constexpr size_t kMaxColumns = 10'000;  // Of a file.

enum class Format : uint8_t { kCsv, kJson, kParquet, kArrow };
std::string_view NameOf(Format format);
inline bool IsText(Format format) { return format == Format::kCsv || format == Format::kJson; }

// What becomes of a column that a row of an upsert lacks.
enum class IfAbsent : uint8_t {
  kDefault,
  kKeep,      // The row names it in kKeepColumn, which the load must have.
  kAsk,       // The load fails, since the user has not said which of those two is meant.
  kIsNeeded,  // The row is bad: it would keep the value, but an expression needs it.
};

// How the columns of one input become those of the load. pipeline/mapping.h works it out.
struct Mapping {
  const TextStyle& style(size_t column) const { return styles[styles.size() == 1 ? 0 : column]; }
  // Whether the column's type comes from the data, not from a table or an option.
  bool IsGuessed(size_t column) const;

  std::shared_ptr<arrow::Schema> schema;  // The columns of the load that this input has.
  std::vector<size_t> source_columns;     // For each column of `schema`, the input's. JSON goes by keys.
  std::vector<IfAbsent> if_absent;        // For JSON: one for each column of `schema`, or none for kDefault.
  BadRowPolicy bad_rows;

  // A struct of the columns, with their fields, whose types are not guessed. Null if none is guessed.
  std::shared_ptr<arrow::DataType> known;
  bool provisional = false;  // The types or styles could change after a look at all the rows.

  // One for each column of `schema`, or one for all. Parquet and Arrow IPC use only `truncate_times`.
  std::vector<TextStyle> styles = {TextStyle()};
  // For Parquet and Arrow IPC, if the input's types are not the load's. It takes columns in the load's order.
  std::shared_ptr<const Conversion> conversion;
  // If the load has more columns than this input, this makes all of them from those of `schema`.
  std::shared_ptr<const Conversion> widening;
  // If set, blocks give it their rows before they say where the bad ones are. It replaces the batch by the
  // load's, and may add bad rows, which have no `field`.
  std::function<absl::Status(ParsedRows&)> transform;
};

// The limits within which a decoder works. The defaults are for files.
struct DecodeLimits {
  // How many rows of `cells` values each make a batch of text.
  size_t RowsPerBatch(size_t cells) const;
  // The size for a batch of that many arrays, if one of a narrow table has `usual_bytes`.
  size_t BatchBytes(size_t arrays, size_t usual_bytes) const;

  // What the batches of a wide table may grow to; see BatchBytesFor. Zero: they do not grow.
  size_t wide_batch_bytes = 0;

  // For text. Batches are limited because a few bytes of JSON can stand for a row of many NULLs, and a bad
  // row is described at length.
  size_t row_bytes = size_t{16} << 20;
  size_t batch_cells = size_t{256} << 10;
  size_t batch_rows = size_t{256} << 10;
  // If set, it is asked for memory that a block needs beyond those limits. An error ends the input.
  std::function<absl::Status(size_t bytes)> reserve;

  // For Parquet and Arrow IPC.
  size_t batch_bytes = size_t{512} << 10;  // A target, not a limit.
  // Set for input from the network, where a few bytes can claim to expand to gigabytes. Decoding then
  // allocates from this pool, and limits what it cannot allocate there. It must outlive the batches.
  arrow::MemoryPool* bounded_pool = nullptr;
};

// Names places in one input, for messages.
struct Origin {
  // Such as `a.csv line 7`.
  std::string Place(uint64_t number) const;
  // Such as `a.csv line 7, column "n": "x" is not a BIGINT`.
  std::string Describe(const RowFault& bad) const;

  std::string name;       // May be empty.
  std::string_view unit;  // What RowFault::line counts: "line" or "row".
};

// Consecutive rows of an input. It is decoded once, on any thread, and may outlive its decoder.
class Block {
 public:
  Block(Origin origin, std::shared_ptr<const Mapping> mapping)
      : origin_(std::move(origin)), mapping_(std::move(mapping)) {}
  virtual ~Block() = default;

  const Origin& origin() const { return origin_; }
  const Mapping& mapping() const { return *mapping_; }

  // Decodes the next rows. The batch may be null or empty, and each bad row has its line and text. If there
  // are more bad rows than the mapping allows, the caller must give up: good rows may be missing. An error
  // is a fault that cannot be left out, and comes after the rows before it.
  virtual absl::StatusOr<ParsedRows> Next() = 0;
  // Whether the last call of Next returned the last rows.
  virtual bool done() const = 0;

  // In place of Next: adds to `guess` the values of the good rows that have a say in types or spellings.
  virtual absl::Status Survey(TypeGuess& guess) = 0;

  // About the most memory that the block holds until it is decoded.
  virtual size_t memory_bytes() const = 0;

  // These count the bytes of the stored file that the block's rows stand for, to report progress.
  void AddProgress(uint64_t bytes) { progress_ += bytes; }
  uint64_t TakeProgress() { return std::exchange(progress_, 0); }

 private:
  const Origin origin_;
  const std::shared_ptr<const Mapping> mapping_;
  uint64_t progress_ = 0;
};

// For one thread at a time.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // The input's columns, in its order. Those of CSV are strings, and JSON has none.
  virtual arrow::FieldVector columns() const = 0;

  // Null at the end, or if a TextDecoder needs more bytes.
  virtual absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Mapping>& mapping) = 0;
  // Whether it is known that no block is left.
  virtual bool exhausted() const = 0;
};

// A decoder that is given its bytes as they arrive, so that it never waits. The rows do not depend on where
// the pieces are cut. Parquet and Arrow IPC read an io::Input instead, since they may start at its end.
class TextDecoder : public Decoder {
 public:
  // Next returns all the whole rows that were pushed, as one block. An unfinished row is scanned again each
  // time, so push about as many bytes as are held, or more.
  void Push(std::string_view bytes) { PushReserved(bytes.copy(Reserve(bytes.size()), bytes.size())); }
  // Push without its copy: Reserve returns room for `bytes`, and PushReserved says how many were written.
  virtual char* Reserve(size_t bytes) = 0;
  virtual void PushReserved(size_t bytes) = 0;

  // Says that no more bytes will come.
  void Finish() { finished_ = true; }

  // Bytes that were pushed and are not yet in a block.
  virtual size_t held_bytes() const = 0;

 protected:
  bool finished_ = false;
};

}  // namespace headrace::formats
