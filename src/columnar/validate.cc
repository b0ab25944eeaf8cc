#include "columnar/validate.h"

#include <arrow/array/data.h>
#include <arrow/array/validate.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bitmap_ops.h>

#include "base/text.h"
#include "headrace/load.h"

namespace headrace::columnar {
namespace {

// Neither loop leaves early, so that the compiler can vectorize it.
template <typename Offset>
bool NeverFall(const Offset* offsets, int64_t length) {
  Offset fallen = 0;
  for (int64_t i = 0; i < length; ++i) fallen |= static_cast<Offset>(offsets[i + 1] < offsets[i]);
  return fallen == 0;
}

bool IsAscii(const uint8_t* bytes, int64_t size) {
  uint8_t seen = 0;
  for (int64_t i = 0; i < size; ++i) seen |= bytes[i];
  return seen < 0x80;
}

bool NullCountIsTrue(const arrow::ArrayData& data) {
  const int64_t claimed = data.null_count;
  if (claimed == arrow::kUnknownNullCount) return true;
  if (data.buffers[0] == nullptr) return claimed == 0;
  return claimed ==
         data.length - arrow::internal::CountSetBits(data.buffers[0]->data(), data.offset, data.length);
}

// A quick check of a column of strings. If it returns false the column may still be valid, and Arrow decides.
// Arrow spends nearly all its time checking UTF-8 a string at a time, but ASCII needs only one pass over the
// whole buffer.
template <typename Offset>
bool IsPlainlyValid(const arrow::ArrayData& data, bool text) {
  // This checks the buffers' sizes, and that the first and last offsets lie inside the bytes.
  if (data.length == 0 || !arrow::internal::ValidateArray(data).ok()) return false;
  const auto* offsets = data.GetValues<Offset>(1);
  if (!NullCountIsTrue(data) || !NeverFall(offsets, data.length)) return false;
  return !text || IsAscii(data.buffers[2]->data() + offsets[0], offsets[data.length] - offsets[0]);
}

// The same quick check for a type in which every bit pattern is a value. Arrow's own check allocates, which
// matters in a small batch.
bool IsPlainlyValidNumber(const arrow::ArrayData& data) {
  if (data.offset != 0 || data.length <= 0 || data.buffers.size() != 2 || data.buffers[1] == nullptr)
    return false;
  if (!data.child_data.empty() || data.dictionary != nullptr) return false;
  if (data.buffers[0] != nullptr && data.buffers[0]->size() <= (data.length - 1) / 8) return false;
  return data.buffers[1]->size() / data.type->byte_width() >= data.length && NullCountIsTrue(data);
}

arrow::Status ValidateColumn(const arrow::ArrayData& data, int64_t rows) {
  if (data.length != rows) return arrow::Status::Invalid("has ", data.length, " values for ", rows, " rows");
  const arrow::Type::type id = data.type->id();
  if ((arrow::is_numeric(id) || id == arrow::Type::TIMESTAMP) && IsPlainlyValidNumber(data)) return {};
  if (arrow::is_binary_like(id) && IsPlainlyValid<int32_t>(data, arrow::is_string(id))) return {};
  if (arrow::is_large_binary_like(id) && IsPlainlyValid<int64_t>(data, arrow::is_string(id))) return {};
  return arrow::internal::ValidateArrayFull(data);
}

}  // namespace

absl::Status ValidateBatch(const arrow::RecordBatch& batch) {
  const arrow::ArrayDataVector& columns = batch.column_data();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (const arrow::Status status = ValidateColumn(*columns[i], batch.num_rows()); !status.ok()) {
      return RefusedError("column " + Quoted(batch.column_name(static_cast<int>(i))) +
                          " is malformed: " + Printable(status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace headrace::columnar
