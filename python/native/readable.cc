// Replaces the types that pandas or Polars cannot read by others that hold the same values.
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>

#include "bindings.h"
#include "columnar/arrow_status.h"
#include "types/exact_cast.h"

namespace headrace::python {
namespace {

// Gives an array without children as it is, or its replacement.
using ReplaceLeaf = arrow::Result<ArrayPtr> (*)(const ArrayPtr&);

// pandas fails at a UUID within a list or a map. Elsewhere it takes its bytes too.
arrow::Result<ArrayPtr> LeafForPandas(const ArrayPtr& array) {
  if (ExtensionName(*array->type()) != kUuidExtension) return array;
  return CastExactly(array, arrow::binary());
}

// Polars panics at an interval, and warns of JSON.
arrow::Result<ArrayPtr> LeafForPolars(const ArrayPtr& array) {
  if (ExtensionName(*array->type()) == kJsonExtension)
    return static_cast<const arrow::ExtensionArray&>(*array).storage();
  if (array->type_id() != arrow::Type::INTERVAL_MONTH_DAY_NANO) return array;
  arrow::Int32Builder months;
  arrow::Int32Builder days;
  arrow::NumericBuilder<arrow::DurationType> time(arrow::duration(arrow::TimeUnit::NANO),
                                                  arrow::default_memory_pool());
  // The struct shares the intervals' validity, and so their offset.
  ARROW_RETURN_NOT_OK(months.AppendEmptyValues(array->offset()));
  ARROW_RETURN_NOT_OK(days.AppendEmptyValues(array->offset()));
  ARROW_RETURN_NOT_OK(time.AppendEmptyValues(array->offset()));
  for (int64_t row = 0; row < array->length(); ++row) {
    const auto value = static_cast<const arrow::MonthDayNanoIntervalArray&>(*array).Value(row);
    ARROW_RETURN_NOT_OK(months.Append(value.months));
    ARROW_RETURN_NOT_OK(days.Append(value.days));
    ARROW_RETURN_NOT_OK(time.Append(value.nanoseconds));
  }
  arrow::ArrayVector parts(3);
  ARROW_RETURN_NOT_OK(months.Finish(parts.data()));
  ARROW_RETURN_NOT_OK(days.Finish(&parts[1]));
  ARROW_RETURN_NOT_OK(time.Finish(&parts[2]));
  const std::vector<std::string> names = {"months", "days", "time"};
  return arrow::StructArray::Make(parts, names, array->null_bitmap(), array->null_count(), array->offset());
}

// The nested types that a table has.
bool IsContainer(arrow::Type::type id) {
  return id == arrow::Type::STRUCT || id == arrow::Type::LIST || id == arrow::Type::MAP;
}

arrow::Result<ArrayPtr> ReplaceLeaves(const ArrayPtr& array, ReplaceLeaf replace) {
  const arrow::Type::type id = array->type_id();
  if (!IsContainer(id)) return replace(array);
  const std::shared_ptr<arrow::ArrayData> data = array->data()->Copy();
  arrow::FieldVector fields = data->type->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr child,
                          ReplaceLeaves(arrow::MakeArray(data->child_data[i]), replace));
    data->child_data[i] = child->data();
    fields[i] = fields[i]->WithType(child->type());
  }
  if (id == arrow::Type::STRUCT) data->type = arrow::struct_(fields);
  if (id == arrow::Type::LIST) data->type = arrow::list(fields[0]);
  if (id == arrow::Type::MAP) data->type = std::make_shared<arrow::MapType>(fields[0]);
  return arrow::MakeArray(data);
}

// An array without rows. Arrow's own MakeEmptyArray fails for an extension type inside a list.
arrow::Result<ArrayPtr> NoRowsOf(const TypePtr& type) {
  const arrow::Type::type id = type->id();
  if (!IsContainer(id)) return arrow::MakeArrayOfNull(type, 0);
  const auto data = arrow::ArrayData::Make(type, 0, arrow::BufferVector(id == arrow::Type::STRUCT ? 1 : 2));
  for (const auto& field : type->fields()) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr child, NoRowsOf(field->type()));
    data->child_data.push_back(child->data());
  }
  return arrow::MakeArray(data);
}

class ReplacingReader final : public arrow::RecordBatchReader {
 public:
  ReplacingReader(std::shared_ptr<arrow::RecordBatchReader> source, ReplaceLeaf replace)
      : source_(std::move(source)), replace_(replace) {
    arrow::FieldVector fields = source_->schema()->fields();
    for (auto& field : fields) {
      const ArrayPtr none = Unwrap(FromArrow(NoRowsOf(field->type())));
      field = field->WithType(Unwrap(FromArrow(ReplaceLeaves(none, replace_)))->type());
    }
    schema_ = arrow::schema(std::move(fields), source_->schema()->metadata());
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    ARROW_RETURN_NOT_OK(source_->ReadNext(batch));
    if (*batch == nullptr) return arrow::Status::OK();
    arrow::ArrayVector columns = (*batch)->columns();
    for (ArrayPtr& column : columns) {
      ARROW_ASSIGN_OR_RAISE(column, ReplaceLeaves(column, replace_));
    }
    *batch = arrow::RecordBatch::Make(schema_, (*batch)->num_rows(), std::move(columns));
    return arrow::Status::OK();
  }

 private:
  const std::shared_ptr<arrow::RecordBatchReader> source_;
  const ReplaceLeaf replace_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

Batches ReadableBy(Batches batches, nb::handle library) {
  const auto name = As<std::string>("library", library);
  if (name == "pandas" || name == "polars") {
    const ReplaceLeaf replace = name == "pandas" ? LeafForPandas : LeafForPolars;
    batches.reader = std::make_shared<ReplacingReader>(std::move(batches.reader), replace);
  }
  return batches;
}

}  // namespace headrace::python
