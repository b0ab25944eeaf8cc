// The unit of data that producers hand over and sinks receive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

struct ArrowArray;
struct ArrowSchema;

namespace headrace {

// Some rows, as bytes that the core never looks into. Copying a Chunk shares its bytes.
//
// The client writes `ranges` to the socket from where they lie, so they must stay unchanged until it drops
// `owner`, which it may do on any thread. A sink receives the same bytes as one range, aligned to 16 bytes,
// unless it declares `scattered_chunks`.
struct Chunk {
  uint64_t rows = 0;
  std::vector<std::string_view> ranges = {};
  std::shared_ptr<const void> owner = {};
  // In a transaction: 0 for LoadSpec::table, 1 for the first of LoadSpec::more_tables, and so on.
  uint32_t table = 0;

  // A chunk that owns `bytes`.
  static Chunk FromString(uint64_t rows, std::string bytes);

  // One chunk that holds these, each for its own `table`, so that a small load can fill several tables. The
  // sink gets them apart again.
  static Chunk Join(std::vector<Chunk> chunks);

  // The total length of `ranges`.
  size_t size() const;
};

// The value of LoadSpec::format and TableSchema::format for Arrow data, which a lake and a database take.
inline constexpr std::string_view kArrowFormat = "arrow";

// Makes chunks in that format from the structs of the Arrow C Data Interface. It needs no Arrow library; a
// host that has one can also use headrace/columnar.h. Thread-safe, and cheap to copy.
class ArrowEncoder {
 public:
  // `schema` is a struct with a child for each column, nested at most 64 deep. It is only read.
  static absl::StatusOr<ArrowEncoder> Make(const ArrowSchema& schema);

  // For LoadSpec::schema.
  const std::string& schema() const;

  // Encodes a struct array of that schema as one chunk, or as several if it is larger than `max_bytes`, such
  // as Producer::max_chunk_bytes(). Fails if a single row is too large. It moves the array, even if it fails.
  // The chunks point into its buffers, and the last of them to go releases it, on any thread.
  absl::StatusOr<std::vector<Chunk>> Encode(ArrowArray& array, size_t max_bytes) const;

 private:
  struct State;
  explicit ArrowEncoder(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace headrace
