#include "encoder/c_array.h"

#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "encoder/c_structs.h"
#include "encoder/chunk_writer.h"
#include "headrace/load.h"

namespace headrace::encoder {
namespace {

// An array that has been moved out of the host's struct.
struct OwnedArray {
  explicit OwnedArray(ArrowArray& from) : array(from) { from.release = nullptr; }
  ~OwnedArray() { array.release(&array); }
  OwnedArray(const OwnedArray&) = delete;
  OwnedArray& operator=(const OwnedArray&) = delete;

  ArrowArray array;
};

// The buffers that the interface lists for a layout. Views have more.
int BufferCount(Layout layout) {
  switch (layout) {
    case Layout::kNull:
    case Layout::kRunEnds:
      return 0;
    case Layout::kStruct:
    case Layout::kFixedSizeList:
    case Layout::kSparseUnion:
      return 1;
    case Layout::kBytes:
    case Layout::kListView:
      return 3;
    default:
      return 2;
  }
}

absl::Status CheckChildCount(const ArrowArray& array, size_t expected) {
  if (std::cmp_equal(array.n_children, expected) && (expected == 0 || array.children != nullptr))
    return absl::OkStatus();
  return RefusedError(absl::StrCat("it has ", array.n_children, " children, and its schema has ", expected));
}

// After the views come their data buffers, and last a buffer with the sizes of those.
absl::Status ViewData(const ArrowArray& array, Column& column) {
  const auto* const sizes = static_cast<const int64_t*>(array.buffers[array.n_buffers - 1]);
  for (int64_t i = 0; i < array.n_buffers - 3; ++i) {
    if (sizes == nullptr || sizes[i] < 0) return RefusedError("it lacks the sizes of its buffers");
    column.view_data.push_back({array.buffers[2 + i], sizes[i]});
  }
  return absl::OkStatus();
}

absl::Status ViewArray(const Field& field, const ArrowArray* array, Column& column) {
  if (array == nullptr) return RefusedError("a child or a dictionary is missing");
  column.length = array->length;
  column.offset = array->offset;
  column.nulls = array->null_count;

  const Layout layout = field.info().layout;
  const int buffers = BufferCount(layout);
  // Some libraries give an array of NULLs a buffer, and some give a union a validity. Neither is used.
  const bool is_union = layout == Layout::kSparseUnion || layout == Layout::kDenseUnion;
  const bool has_unused = (is_union || layout == Layout::kNull) && array->n_buffers == buffers + 1;
  const bool fits =
      layout == Layout::kViews ? array->n_buffers > buffers : array->n_buffers == buffers + has_unused;
  if (!fits || (buffers > 0 && array->buffers == nullptr))
    return RefusedError(absl::StrCat("it has ", array->n_buffers, " buffers, which does not fit its type"));
  for (int i = 0; i < buffers; ++i) column.buffers[i + is_union].data = array->buffers[i + has_unused];
  if (layout == Layout::kViews) HEADRACE_RETURN_IF_ERROR(ViewData(*array, column));

  if (layout == Layout::kDictionary)
    return ViewArray(field.children[1], array->dictionary, column.children.emplace_back());
  if (array->dictionary != nullptr) return RefusedError("it has a dictionary, and its schema has none");
  HEADRACE_RETURN_IF_ERROR(CheckChildCount(*array, field.children.size()));
  for (size_t i = 0; i < field.children.size(); ++i)
    HEADRACE_RETURN_IF_ERROR(
        ViewArray(field.children[i], array->children[i], column.children.emplace_back()));
  return absl::OkStatus();
}

bool HasNullRow(const ArrowArray& rows) {
  if (rows.null_count >= 0) return rows.null_count > 0;
  if (rows.n_buffers < 1 || rows.buffers == nullptr || rows.buffers[0] == nullptr) return false;
  const auto* const validity = static_cast<const uint8_t*>(rows.buffers[0]);
  for (int64_t row = rows.offset; row < rows.offset + rows.length; ++row) {
    if ((validity[row / 8] >> row % 8 & 1) == 0) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::vector<Chunk>> EncodeArray(std::span<const Field> columns, ArrowArray& array,
                                               size_t max_bytes) {
  if (array.release == nullptr) return RefusedError("the Arrow array has been released");
  const auto owner = std::make_shared<const OwnedArray>(array);
  const ArrowArray& rows = owner->array;
  HEADRACE_RETURN_IF_ERROR(Annotate(CheckChildCount(rows, columns.size()), "the Arrow array is malformed"));
  if (rows.offset < 0 || rows.length < 0 || rows.length > INT64_MAX - rows.offset)
    return RefusedError("the Arrow array is malformed: its offset or its length is out of range");
  if (HasNullRow(rows)) return RefusedError("a whole row of the Arrow array is NULL");

  std::vector<Column> views(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const absl::Status viewed = ViewArray(columns[i], rows.children[i], views[i]);
    if (!viewed.ok()) return Annotate(viewed, "column " + Quoted(columns[i].name) + " is malformed");
  }
  return WriteChunks({columns, views, {rows.offset, rows.length}, owner}, max_bytes);
}

}  // namespace headrace::encoder
