#include "formats/decoder.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "columnar/expanded_size.h"

namespace headrace::formats {

std::string_view NameOf(Format format) {
  constexpr std::string_view kNames[] = {"CSV", "JSON", "Parquet", "Arrow IPC"};
  return kNames[static_cast<int>(format)];
}

bool Mapping::IsGuessed(size_t column) const {
  return known &&
         static_cast<const arrow::StructType&>(*known).GetFieldIndex(schema->field(column)->name()) < 0;
}

size_t DecodeLimits::RowsPerBatch(size_t cells) const {
  constexpr size_t kCellBytes = 8;
  const size_t row_size = std::max<size_t>(cells, 1) * kCellBytes;
  return std::clamp<size_t>(BatchBytes(cells, batch_cells * kCellBytes) / row_size, 1, batch_rows);
}

size_t DecodeLimits::BatchBytes(size_t arrays, size_t usual_bytes) const {
  return wide_batch_bytes == 0 ? usual_bytes : BatchBytesFor(arrays, usual_bytes, wide_batch_bytes);
}

std::string Origin::Place(uint64_t number) const {
  return absl::StrCat(name, name.empty() ? "" : " ", unit, " ", number);
}

std::string Origin::Describe(const RowFault& bad) const {
  return absl::StrCat(Place(bad.line), bad.column.empty() ? ": " : ", ", bad.Describe());
}

}  // namespace headrace::formats
