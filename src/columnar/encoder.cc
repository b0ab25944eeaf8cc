#include "columnar/encoder.h"

#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "encoder/c_array.h"
#include "encoder/chunk_writer.h"
#include "headrace/columnar.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

static_assert(static_cast<int>(encoder::TypeId::kDecimal64) == arrow::Type::DECIMAL64 &&
                  arrow::Type::DECIMAL64 + 1 == arrow::Type::MAX_ID,
              "encoder::TypeId must have each of Arrow's types, with its number");

void DescribeForEncoder(const arrow::DataType& declared, encoder::Field& field) {
  const arrow::DataType& type = StorageOf(declared);
  const arrow::Type::type id = type.id();
  field.type = static_cast<encoder::TypeId>(id);
  if (type.num_fields() > 0) field.children = columnar::EncoderFieldsOf(type.fields());
  if (id == arrow::Type::DICTIONARY) {
    const auto& dictionary = static_cast<const arrow::DictionaryType&>(type);
    DescribeForEncoder(*dictionary.index_type(), field.children.emplace_back());
    DescribeForEncoder(*dictionary.value_type(), field.children.emplace_back());
  } else if (id == arrow::Type::TIMESTAMP) {
    field.unit = static_cast<const arrow::TimestampType&>(type).unit();
    field.timezone = static_cast<const arrow::TimestampType&>(type).timezone();
  } else if (arrow::is_time(id)) {
    field.unit = static_cast<const arrow::TimeType&>(type).unit();
  } else if (id == arrow::Type::DURATION) {
    field.unit = static_cast<const arrow::DurationType&>(type).unit();
  } else if (arrow::is_decimal(id)) {
    field.precision = static_cast<const arrow::DecimalType&>(type).precision();
    field.scale = static_cast<const arrow::DecimalType&>(type).scale();
  } else if (id == arrow::Type::FIXED_SIZE_BINARY) {
    field.size = type.byte_width();
  } else if (id == arrow::Type::FIXED_SIZE_LIST) {
    field.size = static_cast<const arrow::FixedSizeListType&>(type).list_size();
  } else if (arrow::is_union(id)) {
    const std::vector<int8_t>& codes = static_cast<const arrow::UnionType&>(type).type_codes();
    field.type_codes.assign(codes.begin(), codes.end());
  }
}

absl::Status ViewForEncoder(const encoder::Field& field, const arrow::ArrayData* data,
                            encoder::Column& column) {
  const encoder::Layout layout = field.info().layout;
  const bool is_dictionary = layout == encoder::Layout::kDictionary;
  if (data == nullptr || (!is_dictionary && data->child_data.size() != field.children.size()))
    return RefusedError("a child or a dictionary is missing");
  column.length = data->length;
  column.offset = data->offset;
  column.nulls = data->null_count;
  for (size_t i = 0; i < data->buffers.size(); ++i) {
    const arrow::Buffer* const buffer = data->buffers[i].get();
    if (buffer != nullptr && !buffer->is_cpu()) return RefusedError("it is not in main memory");
    encoder::Buffer view = {.size = 0};
    if (buffer != nullptr) view = {buffer->data(), buffer->size()};
    if (layout == encoder::Layout::kViews && i >= 2) {
      column.view_data.push_back(view);
    } else if (i < std::size(column.buffers)) {
      column.buffers[i] = view;
    }
  }

  if (is_dictionary)
    return ViewForEncoder(field.children[1], data->dictionary.get(), column.children.emplace_back());
  for (size_t i = 0; i < field.children.size(); ++i) {
    HEADRACE_RETURN_IF_ERROR(
        ViewForEncoder(field.children[i], data->child_data[i].get(), column.children.emplace_back()));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<encoder::Field> columnar::EncoderFieldsOf(const arrow::FieldVector& fields) {
  std::vector<encoder::Field> described(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    described[i].name = fields[i]->name();
    DescribeForEncoder(*fields[i]->type(), described[i]);
  }
  return described;
}

absl::StatusOr<std::vector<Chunk>> columnar::EncodeArray(const arrow::Schema& schema, ArrowArray& array,
                                                         size_t max_bytes) {
  return encoder::EncodeArray(EncoderFieldsOf(schema.fields()), array, max_bytes);
}

absl::StatusOr<std::string> EncodeSchema(const arrow::Schema& schema) {
  HEADRACE_ASSIGN_OR_RETURN(const auto buffer, FromArrow(arrow::ipc::SerializeSchema(schema)));
  return buffer->ToString();
}

absl::Status SetSchema(LoadSpec& spec, const arrow::Schema& schema) {
  HEADRACE_ASSIGN_OR_RETURN(spec.schema, EncodeSchema(schema));
  spec.format = kArrowFormat;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk>> EncodeChunks(const arrow::RecordBatch& batch, size_t max_bytes) {
  if (batch.num_rows() == 0) return std::vector<Chunk>();
  const std::vector<encoder::Field> fields = columnar::EncoderFieldsOf(batch.schema()->fields());
  const auto arrays = std::make_shared<const arrow::ArrayDataVector>(batch.column_data());
  std::vector<encoder::Column> columns(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    // RecordBatch::Make does not check that the columns have the schema's types and its rows. The signature
    // comes from the schema, so the receiver would misread such a column without noticing.
    const auto& declared = batch.schema()->fields()[i]->type();
    const arrow::ArrayData& array = *(*arrays)[i];
    const auto place = [&] { return "column " + Quoted(fields[i].name); };
    if (array.type != declared && !array.type->Equals(*declared)) {
      return RefusedError(absl::StrCat(place(), " holds ", Printable(array.type->ToString()),
                                       ", but its schema says ", Printable(declared->ToString())));
    }
    if (array.length != batch.num_rows()) {
      return RefusedError(absl::StrCat(place(), " is malformed: it has ", array.length, " values for ",
                                       batch.num_rows(), " rows"));
    }
    const absl::Status viewed = ViewForEncoder(fields[i], &array, columns[i]);
    if (!viewed.ok()) return Annotate(viewed, place() + " is malformed");
  }
  return encoder::WriteChunks({fields, columns, {0, batch.num_rows()}, arrays}, max_bytes);
}

}  // namespace headrace
