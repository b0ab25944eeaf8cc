#include "formats/typed_block.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/expanded_size.h"
#include "columnar/validate.h"
#include "formats/column_names.h"
#include "formats/pandas.h"
#include "formats/sniff/type_guess.h"
#include "headrace/load.h"
#include "types/value_text.h"

namespace headrace::formats {
namespace {

// Returns the mapping's columns of a batch. If the mapping has a conversion, that is still to be applied.
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> PickColumns(const arrow::RecordBatch& batch,
                                                                const Mapping& mapping) {
  // Casting and encoding follow offsets, which a damaged file can point anywhere.
  HEADRACE_RETURN_IF_ERROR(columnar::ValidateBatch(batch));
  arrow::ArrayVector columns;
  arrow::FieldVector fields = mapping.schema->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    std::shared_ptr<arrow::Array>& column = columns.emplace_back(batch.column(mapping.source_columns[i]));
    HEADRACE_ASSIGN_OR_RETURN(column,
                              ToPeriodStarts(*batch.schema()->field(mapping.source_columns[i]), column));
    if (mapping.conversion) fields[i] = fields[i]->WithType(WithFieldNames(column->type()));
    if (fields[i]->type()->Equals(*column->type())) continue;
    HEADRACE_ASSIGN_OR_RETURN(column, FromArrow(column->View(fields[i]->type())));
  }
  return arrow::RecordBatch::Make(mapping.conversion ? arrow::schema(fields) : mapping.schema,
                                  batch.num_rows(), std::move(columns));
}

}  // namespace

bool MayHideNanoseconds(const arrow::Field& column) {
  if (column.type()->id() != arrow::Type::TIMESTAMP) return false;
  const auto& type = static_cast<const arrow::TimestampType&>(*column.type());
  return MetadataOf(column, kMixedTimesKey) ||
         (type.unit() == arrow::TimeUnit::NANO && !type.timezone().empty());
}

TypedBlock::TypedBlock(std::string name, std::shared_ptr<const Mapping> mapping, const DecodeLimits& limits,
                       uint64_t rows_before)
    : Block({std::move(name), "row"}, std::move(mapping)),
      bounded_(limits.bounded_pool != nullptr),
      cast_bytes_(bounded_ ? 1 << 20 : 4 << 20),
      max_listed_bad_rows_(std::min<size_t>(this->mapping().bad_rows.max_bad_rows, 16)),
      rows_read_(rows_before) {}

absl::StatusOr<ParsedRows> TypedBlock::Next() {
  if (ranges_.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(const auto read, ReadBatch());
    if (!read) return ParsedRows();
    auto picked = PickColumns(*read, mapping());
    if (!picked.ok())
      return Annotate(picked.status(), absl::StrCat(origin().name, " from row ", rows_read_ + 1));
    rows_read_ += read->num_rows();
    batch_ = *std::move(picked);
    if (batch_->num_rows() > 0) ranges_.push_back({0, batch_->num_rows()});
  }
  absl::StatusOr<ParsedRows> rows = CastNextRange();
  if (ranges_.empty()) batch_.reset();
  return rows;
}

absl::Status TypedBlock::Survey(TypeGuess& guess) {
  std::vector<int> columns;
  for (int i = 0; i < mapping().schema->num_fields(); ++i) {
    if (mapping().IsGuessed(i) && MayHideNanoseconds(*mapping().schema->field(i))) columns.push_back(i);
  }
  while (!columns.empty() && !read_all()) {
    HEADRACE_ASSIGN_OR_RETURN(const auto read, ReadBatch());
    if (!read) break;
    HEADRACE_ASSIGN_OR_RETURN(const auto picked, PickColumns(*read, mapping()));
    for (const int i : columns) guess.Member(picked->column_name(i)).AddTimes(picked->column(i));
  }
  return absl::OkStatus();
}

// Returns the next range that casts, with the bad rows before it.
absl::StatusOr<ParsedRows> TypedBlock::CastNextRange() {
  ParsedRows rows;
  while (!ranges_.empty() && !rows.batch && rows.bad_rows.size() <= max_listed_bad_rows_) {
    const Range range = ranges_.back();
    ranges_.pop_back();
    if (!mapping().conversion) {
      HEADRACE_RETURN_IF_ERROR(Give(range, batch_, rows));
      break;
    }
    if (range.count > 1 && IsLarge(range, /*all_columns=*/false)) {
      Divide(range, (range.count + 1) / 2);
      continue;
    }
    int column = 0;
    const absl::StatusOr<arrow::ArrayVector> arrays = Cast(range, column);
    if (arrays.ok()) {
      HEADRACE_RETURN_IF_ERROR(
          Give(range, arrow::RecordBatch::Make(mapping().schema, range.count, *arrays), rows));
    } else if (!absl::IsInvalidArgument(arrays.status())) {
      return Annotate(arrays.status(), origin().name);
    } else if (range.count == 1) {
      rows.bad_rows.push_back(BadRowAt(range.offset, column, arrays.status()));
    } else {
      // A failed cast is slow, since it searches for a value to name. So divide by 32, not by 2.
      Divide(range, std::max<int64_t>(1, range.count / 32));
    }
  }
  return rows;
}

absl::Status TypedBlock::Give(Range range, std::shared_ptr<arrow::RecordBatch> cast, ParsedRows& rows) const {
  ParsedRows given = {std::move(cast)};
  if (mapping().transform) HEADRACE_RETURN_IF_ERROR(mapping().transform(given));
  for (RowFault& bad : given.bad_rows) {
    Locate(range.offset + static_cast<int64_t>(bad.row), bad);
    rows.bad_rows.push_back(std::move(bad));
  }
  rows.batch = std::move(given.batch);
  rows.unselected = given.unselected;
  return absl::OkStatus();
}

void TypedBlock::Divide(Range range, int64_t step) {
  for (int64_t start = (range.count - 1) / step * step; start >= 0; start -= step) {
    ranges_.push_back({range.offset + start, std::min(step, range.count - start)});
  }
}

bool TypedBlock::IsLarge(Range range, bool all_columns) const {
  int64_t bytes = 0;
  for (int i = 0; i < batch_->num_columns() && bytes <= cast_bytes_; ++i) {
    if (!all_columns && mapping().conversion->is_identity(i)) continue;
    bytes += ExpandedSize(*batch_->column_data(i), range.offset, range.count, cast_bytes_);
  }
  return bytes > cast_bytes_;
}

absl::StatusOr<arrow::ArrayVector> TypedBlock::Cast(Range range, int& column) const {
  arrow::ArrayVector arrays;
  for (column = 0; column < batch_->num_columns(); ++column) {
    HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(),
                              mapping().conversion->Apply(*batch_, column, range.offset, range.count, 0));
    if (!mapping().schema->field(column)->nullable() && arrays.back()->null_count() > 0) {
      return RefusedError("it is NULL, but the column is NOT NULL");
    }
  }
  return arrays;
}

RowFault TypedBlock::BadRowAt(int64_t row, int column, const absl::Status& cause) const {
  RowFault bad{.field = column,
               .column = batch_->column_name(column),

               .misfit = true,
               .guessed = mapping().IsGuessed(column)};
  bad.cause = absl::StripPrefix(cause.message(), PlaceOfValue(0, bad.column) + ": ");
  Locate(row, bad);
  if (!bad.text.empty() && batch_->column(column)->IsValid(row))
    AppendText(*batch_->column(column), row, bad.value);
  return bad;
}

void TypedBlock::Locate(int64_t row, RowFault& bad) const {
  bad.line = rows_read_ - batch_->num_rows() + row + 1;
  // The pool does not bound the row's text, which can be many times larger than the row.
  if (bounded_ && IsLarge({row, 1}, /*all_columns=*/true)) return;
  for (int i = 0; i < batch_->num_columns(); ++i) {
    bad.text += i == 0 ? '{' : ',';
    AppendJsonText(batch_->column_name(i), bad.text);
    bad.text += ':';
    AppendJson(*batch_->column(i), row, bad.text);
  }
  bad.text += '}';
}

}  // namespace headrace::formats
