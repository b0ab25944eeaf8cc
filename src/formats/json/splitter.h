// Cuts JSON into runs of whole rows, as its bytes arrive.
//
// Rows are objects: one a line, or one after another with any white space, or the elements of an array.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace headrace::formats {

inline constexpr int kMaxJsonDepth = 64;  // The row itself is one level.

struct JsonText {
  struct Row {
    uint32_t begin = 0;
    uint32_t size = 0;
    uint64_t line = 0;            // Where it starts, from 1.
    const char* fault = nullptr;  // Set if it is already known not to be JSON.
    bool deletes = false;         // For Debezium's events.
  };

  std::string_view Text(const Row& row) const { return {bytes.data() + row.begin, row.size}; }

  std::string bytes;  // At least kTextPadding of them follow the last row.
  std::vector<Row> rows;
};

// For one thread at a time. The calls are those of TextDecoder. `state_` tells whether the next byte is at
// the top level or in an array of rows, and if so, what may come next there.
class JsonSplitter {
 public:
  explicit JsonSplitter(size_t max_row_bytes) : max_row_bytes_(max_row_bytes) {}

  // At most 512 MiB may be pushed between calls of Take.
  char* Reserve(size_t bytes);
  void PushReserved(size_t bytes) { held_.resize(reserved_at_ + bytes); }
  void Push(std::string_view bytes) { held_ += bytes; }
  size_t held_bytes() const { return held_.size(); }

  // The whole rows so far, perhaps none; with `at_end`, all that is left. A broken line comes out as a row,
  // for the parser to report. An error, which starts "line N: ", means that no further row can be found: a
  // limit is passed, or an array or a row of several lines is broken. Rows before it come out first, so at
  // the end call this until it gives none.
  absl::StatusOr<JsonText> Take(bool at_end);

 private:
  enum class State : uint8_t { kStart, kTop, kArrayStart, kAfterElement, kAfterComma };

  // Moves `at` past a row, white space or punctuation. False if that needs more bytes.
  absl::StatusOr<bool> Step(std::string_view text, bool at_end, size_t& at, std::vector<JsonText::Row>& rows);
  absl::StatusOr<bool> TakeRow(std::string_view text, bool at_end, size_t& at,
                               std::vector<JsonText::Row>& rows);
  absl::Status Refuse(std::string_view why) const;

  size_t max_row_bytes_;
  std::string held_;
  size_t reserved_at_ = 0;
  size_t wait_for_ = 0;  // A long row is scanned again only once it has doubled.
  State state_ = State::kStart;
  uint64_t line_ = 1;
};

}  // namespace headrace::formats
