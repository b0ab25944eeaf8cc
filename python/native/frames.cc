// What a load of Arrow data adds to a stream: the digest for its label, the types of its new columns, and its
// transform.
//
// Such a load does not go through LoadArrow, since a source in Python must be read on the caller's thread: it
// may hold a cursor that belongs to that thread, and Ctrl-C must reach it.
#include <algorithm>

#include <absl/strings/match.h>
#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include "base/outcome.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "columnar/roomy_decimal.h"
#include "columnar/row_digest.h"
#include "headrace/columnar.h"
#include "pipeline/transform.h"
#include "sending.h"
#include "types/exact_cast.h"

namespace headrace::python {
namespace {

struct DigestHandle {
  std::string Fingerprint(const LoadSpec& spec) const {
    return digest->Text() + of_transform + DigestSuffix(spec);
  }

  SchemaPtr schema;
  std::shared_ptr<RowDigest> digest;
  std::string of_transform;
};

struct TransformHandle {
  SchemaPtr input;
  std::shared_ptr<const pipeline::Transform> transform;
  std::shared_ptr<uint64_t> rows_read = std::make_shared<uint64_t>(0);  // Of all the load's tables.
};

// Only our own code reads it, so it may throw.
class TransformingReader final : public arrow::RecordBatchReader {
 public:
  TransformingReader(TransformHandle transform, std::shared_ptr<arrow::RecordBatchReader> source)
      : with_(std::move(transform)), source_(std::move(source)) {}

  SchemaPtr schema() const override { return with_.transform->schema(); }
  arrow::Status ReadNext(BatchPtr* batch) override {
    ARROW_RETURN_NOT_OK(source_->ReadNext(batch));
    if (*batch == nullptr) return arrow::Status::OK();
    const uint64_t rows_before = std::exchange(*with_.rows_read, *with_.rows_read + (*batch)->num_rows());
    if (!(*batch)->schema()->Equals(*with_.input)) *batch = Fit(**batch, with_.input, rows_before);
    *batch = Unwrap(with_.transform->ApplyToAll(*batch, rows_before));
    return arrow::Status::OK();
  }

 private:
  const TransformHandle with_;
  const std::shared_ptr<arrow::RecordBatchReader> source_;
};

// `columns` are the table's, or None if there is none.
TransformHandle NewTransform(const Batches& input, const nb::dict& given, nb::handle columns) {
  const SchemaPtr schema = input.reader->schema();
  SchemaPtr table = columns.is_none() ? nullptr : SchemaFrom(columns);
  if (Get<bool>(given, "upsert")) table = TableForUpserts(std::move(table));
  const auto on_new_column = static_cast<OnNewColumn>(Get<int>(given, "on_new_column"));
  const pipeline::TransformPlan plan = Unwrap(pipeline::TransformPlan::Make(TransformFrom(given)));
  return {schema, Unwrap(pipeline::Transform::Make(plan, *schema, {table.get(), on_new_column}))};
}

// Gives the batches of `source` with the digest's columns, and adds them to it. Only our own code reads it,
// so it may throw.
class DigestingReader final : public arrow::RecordBatchReader {
 public:
  DigestingReader(DigestHandle digest, std::shared_ptr<arrow::RecordBatchReader> source)
      : to_(std::move(digest)), source_(std::move(source)), fits_(source_->schema()->Equals(*to_.schema)) {}

  SchemaPtr schema() const override { return to_.schema; }

  arrow::Status ReadNext(BatchPtr* batch) override {
    ARROW_RETURN_NOT_OK(source_->ReadNext(batch));
    if (*batch == nullptr) return arrow::Status::OK();
    if (!fits_) *batch = Fit(**batch, to_.schema, to_.digest->rows());
    Unwrap(to_.digest->Add(**batch));
    return arrow::Status::OK();
  }

 private:
  const DigestHandle to_;
  const std::shared_ptr<arrow::RecordBatchReader> source_;
  const bool fits_;
};

Batches WatchBatches(const DigestHandle& self, Batches batches) {
  batches.reader = std::make_shared<DigestingReader>(self, std::move(batches.reader));
  return batches;
}

void DigestBatches(const DigestHandle& self, const Batches& batches) {
  DigestingReader reader(self, batches.reader);
  const Unlocked unlocked;
  while (NextBatch(reader) != nullptr) {
  }
}

bool HasZonedNanoseconds(const arrow::DataType& type) {
  if (type.id() != arrow::Type::TIMESTAMP) return false;
  const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
  return timestamp.unit() == arrow::TimeUnit::NANO && !timestamp.timezone().empty();
}

// The new column for inferred decimals, or for nanoseconds with a zone.
std::shared_ptr<arrow::Field> FieldWithRoom(const arrow::RecordBatchVector& batches, int column,
                                            const std::shared_ptr<arrow::Field>& field) {
  const TypePtr& type = field->type();
  const auto all_fit = [&](const TypePtr& to) {
    return std::ranges::all_of(
        batches, [&](const BatchPtr& batch) { return CastExactly(batch->column(column), to).ok(); });
  };
  if (type->id() == arrow::Type::TIMESTAMP) {
    // A table keeps a zone only with microseconds.
    if (all_fit(arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"))) return field;
    return WithMetadata(*field->WithType(arrow::timestamp(arrow::TimeUnit::NANO)), kGuessedTypeKey);
  }
  const int scale = static_cast<const arrow::DecimalType&>(*type).scale();
  if (all_fit(RoomyDecimal(scale))) return field->WithType(RoomyDecimal(scale));
  return field->WithType(arrow::decimal128(kMaxDecimalDigits, std::clamp(scale, 0, kMaxDecimalDigits)));
}

// Returns `wanted`, but with the type in `given` for each column that the table has already.
SchemaPtr OnlyForNewColumns(Client& client, const std::string& table, const SchemaPtr& given,
                            arrow::FieldVector wanted) {
  using Described = absl::StatusOr<TableSchema>;
  // Await throws the error of its result, so the answer is wrapped in one that always succeeds.
  struct Answer {
    Described table;
  };
  const auto ask = [&](const auto& done) {
    client.Describe(table, [done](Described answer) { done(Answer{std::move(answer)}); });
  };
  const Described described = Await<absl::StatusOr<Answer>>(ask).table;
  if (absl::IsNotFound(described.status())) return arrow::schema(std::move(wanted));
  // A sink that tells no columns gets the data as it is.
  if (absl::IsUnimplemented(described.status()) || Unwrap(described).format != kArrowFormat) return given;
  const SchemaPtr known = Unwrap(DecodeSchema(described->schema));
  for (int i = 0; i < given->num_fields(); ++i) {
    if (IndexOfField(known->fields(), wanted[i]->name()) >= 0) wanted[i] = given->field(i);
  }
  return arrow::schema(std::move(wanted));
}

// `frame` is in memory. `declared` names the columns whose decimal types the user chose, or is None for all.
Batches WithRoom(const ClientHandle& client, nb::handle table, Batches frame, nb::handle declared) {
  const SchemaPtr given = frame.reader->schema();
  std::vector<int> open_columns;
  for (int i = 0; i < given->num_fields(); ++i) {
    const arrow::Field& field = *given->field(i);
    const bool is_inferred = field.type()->id() == arrow::Type::DECIMAL128 && !declared.is_none() &&
                             !nb::cast<nb::set>(declared).contains(ToPython(field.name()));
    if (is_inferred || HasZonedNanoseconds(*field.type())) open_columns.push_back(i);
  }
  if (open_columns.empty()) return frame;

  const auto table_name = As<std::string>("table", table);
  arrow::RecordBatchVector batches;
  SchemaPtr schema = given;
  {
    const Unlocked unlocked;
    while (BatchPtr batch = NextBatch(*frame.reader)) batches.push_back(std::move(batch));
    arrow::FieldVector wanted = given->fields();
    for (const int i : open_columns) wanted[i] = FieldWithRoom(batches, i, wanted[i]);
    if (!given->Equals(arrow::Schema(wanted)))
      schema = OnlyForNewColumns(*client.client, table_name, given, std::move(wanted));
    if (schema != given) {
      for (BatchPtr& batch : batches) batch = Fit(*batch, schema, 0);
    }
  }
  return {schema, std::move(batches)};
}

}  // namespace

void BindFrames(nb::module_& module) {
  nb::class_<DigestHandle>(module, "Digest")
      .def("watch", WatchBatches)
      .def("add", DigestBatches)
      .def("store",
           [](const DigestHandle& self, const StreamHandle& stream, const nb::dict& spec) {
             const std::string fingerprint = self.Fingerprint(SpecFrom(spec));
             Run([&] {
               const absl::Status stored = stream.stream->SetFingerprint(fingerprint);
               return absl::IsUnimplemented(stored) ? absl::OkStatus() : stored;
             });
           })
      .def("check", [](const DigestHandle& self, nb::handle stored, const nb::dict& given) {
        const LoadSpec spec = SpecFrom(given);
        if (self.Fingerprint(spec) != As<std::string>("fingerprint", stored))
          throw Failure(LabelHasOtherData(spec.label));
      });
  nb::class_<TransformHandle>(module, "Transform")
      .def("apply", [](const TransformHandle& self, Batches batches) {
        batches.reader = std::make_shared<TransformingReader>(self, std::move(batches.reader));
        return batches;
      });
  module.def("new_transform", NewTransform, nb::arg(), nb::arg(), nb::arg().none());
  module.def("new_digest", [](const Batches& columns, const nb::dict& transform) {
    const SchemaPtr schema = columns.reader->schema();
    return DigestHandle{schema, std::make_shared<RowDigest>(*schema),
                        Unwrap(pipeline::TransformPlan::Make(TransformFrom(transform))).Digest()};
  });
  module.def("with_room", WithRoom, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace headrace::python
