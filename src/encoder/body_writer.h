// Lays rows of Arrow arrays out as the bodies of IPC messages.
#pragma once

#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "encoder/column.h"
#include "encoder/field.h"
#include "encoder/runs.h"

namespace headrace::encoder {

// The arrays of one message, each before its children.
struct Body {
  struct Node {
    int64_t rows;
    int64_t nulls;
  };

  int64_t rows = 0;
  std::optional<int64_t> dictionary_id;  // Unset for the record batch.
  absl::InlinedVector<Node, 16> nodes;
  absl::InlinedVector<std::string_view, 48> buffers;
  std::vector<int64_t> view_buffer_counts;  // For each array of views.
};

// An array in a message starts at its first row, and has no offset. So a buffer is used where it lies if its
// rows are consecutive and need no change, and is otherwise rewritten into `copies`.
//
// It reads no more of an array than it needs, and checks only that much. The receiver validates the rest.
class BodyWriter {
 public:
  // With `compacts`, dictionaries and views keep only the values that these rows use. That costs a copy.
  explicit BodyWriter(bool compacts) : compacts_(compacts) {}

  // Adds these rows of the column to `body`. The error is a RefusedError.
  absl::Status Add(const Field& field, const Column& column, Runs rows, Body& body);

  std::vector<Body> dictionaries;  // Each comes after those that its own values use.
  std::forward_list<std::string> copies;

 private:
  struct Selection;

  absl::StatusOr<std::string_view> GatherValues(Buffer buffer, const Runs& rows, int64_t width);
  absl::StatusOr<std::string_view> GatherBits(Buffer buffer, const Runs& rows);
  // A copy of GatherValues, to be changed.
  absl::StatusOr<std::string*> CopyValues(Buffer buffer, const Runs& rows, int64_t width);

  absl::Status AddValidity(Selection& selected, Body& body);
  // Returns the rows of the child, or the bytes, that the offsets cover.
  template <typename Offset>
  absl::StatusOr<Runs> AddOffsets(const Selection& selected, Body& body);
  absl::Status AddBytesOrList(const Selection& selected, Body& body);
  absl::Status AddViews(const Selection& selected, Body& body);
  absl::Status AddListView(const Selection& selected, Body& body);
  absl::Status AddFixedSizeList(const Selection& selected, Body& body);
  absl::Status AddChildren(const Selection& selected, Body& body);
  absl::Status AddDenseUnion(const Selection& selected, Body& body);
  absl::Status AddRunEnds(const Selection& selected, Body& body);
  absl::Status AddDictionary(const Selection& selected, Body& body);

  const bool compacts_;
  int64_t next_dictionary_id_ = 0;
};

}  // namespace headrace::encoder
