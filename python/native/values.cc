// Plain values and Arrow data, to Python and from it.
#include <system_error>

#include <absl/strings/str_cat.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "bindings.h"
#include "columnar/arrow_status.h"
#include "lake/schema/parse_columns.h"

namespace headrace::python {
namespace {

// The names are those of the Arrow PyCapsule Interface.
constexpr char kSchemaCapsule[] = "arrow_schema";
constexpr char kArrayCapsule[] = "arrow_array";
constexpr char kStreamCapsule[] = "arrow_array_stream";

template <typename T>
T* Opened(nb::handle capsule, const char* name) {
  void* const contents = PyCapsule_GetPointer(capsule.ptr(), name);
  if (contents == nullptr) throw nb::python_error();
  return static_cast<T*>(contents);
}

template <typename T>
nb::capsule EmptyCapsule(const char* name) {
  return nb::capsule(new T{}, name, [](void* contents) noexcept {
    const std::unique_ptr<T> owned(static_cast<T*>(contents));
    if (owned->release != nullptr) owned->release(owned.get());
  });
}

// For other libraries, which read on any thread, with the GIL or without.
class ExportedReader final : public arrow::RecordBatchReader {
 public:
  explicit ExportedReader(std::shared_ptr<arrow::RecordBatchReader> reader) : reader_(std::move(reader)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return reader_->schema(); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    const Unlocked unlocked;
    try {
      if (gettid() == getpid()) AttendIfDue();
      return reader_->ReadNext(batch);
    } catch (nb::python_error& raised) {
      // The C interface carries no exceptions, so the interpreter raises this one as soon as it runs again.
      Py_AddPendingCall(Raise, new nb::python_error(std::move(raised)));
      return arrow::Status::Cancelled("the read was interrupted");
    } catch (const std::exception& error) {
      return arrow::Status::UnknownError(error.what());
    }
  }

 private:
  static int Raise(void* raised) {
    std::unique_ptr<nb::python_error>(static_cast<nb::python_error*>(raised))->restore();
    return -1;
  }

  const std::shared_ptr<arrow::RecordBatchReader> reader_;
};

Batches ImportBatches(nb::handle data) {
  if (!nb::hasattr(data, "__arrow_c_array__")) {
    const nb::object capsule = data.attr("__arrow_c_stream__")();
    auto* const stream = Opened<ArrowArrayStream>(capsule, kStreamCapsule);
    return Batches(Run([&] { return ForeignReader::Make(*stream); }));
  }
  const nb::object capsules = data.attr("__arrow_c_array__")();
  auto* const schema = Opened<ArrowSchema>(capsules[0], kSchemaCapsule);
  auto* const array = Opened<ArrowArray>(capsules[1], kArrayCapsule);
  const auto batch = Unwrap(FromArrow(arrow::ImportRecordBatch(array, schema)));
  return {batch->schema(), {batch}};
}

nb::capsule ExportStream(const Batches& batches, nb::handle /*requested_schema*/) {
  nb::capsule capsule = EmptyCapsule<ArrowArrayStream>(kStreamCapsule);
  Unwrap(FromArrow(arrow::ExportRecordBatchReader(std::make_shared<ExportedReader>(batches.reader),
                                                  Opened<ArrowArrayStream>(capsule, kStreamCapsule))));
  return capsule;
}

nb::capsule ExportColumns(const Batches& batches) {
  nb::capsule capsule = EmptyCapsule<ArrowSchema>(kSchemaCapsule);
  auto* const schema = Opened<ArrowSchema>(capsule, kSchemaCapsule);
  Unwrap(FromArrow(arrow::ExportSchema(*batches.reader->schema(), schema)));
  return capsule;
}

}  // namespace

nb::object ToPython(const std::string& text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object ToPython(absl::Time time) {
  if (time == absl::InfiniteFuture()) return nb::none();
  return ToPython(absl::ToDoubleSeconds(time - absl::UnixEpoch()));
}

nb::object ToPython(const Receipt& receipt) {
  return Tuple(receipt.label, receipt.rows, receipt.bytes, receipt.snapshot, receipt.duplicate,
               receipt.durable, receipt.visible, receipt.bad_rows, receipt.metadata);
}

nb::object ToPython(const LoadState& state) {
  return Tuple(static_cast<int>(state.phase), state.receipt, state.fingerprint, state.expires,
               state.failure.ok() ? std::nullopt : std::optional(MessageOf(state.failure)));
}

nb::object ToPython(const Metadata& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[ToPython(key)] = ToPython(value);
  return dict;
}

void WrongType(const char* name, const char* wanted, nb::handle value) {
  // Only numbers are shown: the value may be a secret.
  const nb::str given = nb::isinstance<nb::int_>(value) ? nb::repr(value) : nb::inst_name(value);
  throw nb::type_error(absl::StrCat(name, " must be ", wanted, ", not ", given.c_str()).c_str());
}

void FromPython(const char* name, nb::handle value, std::string& text) {
  if (!nb::isinstance<nb::str>(value)) WrongType(name, "text", value);
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  text.assign(bytes.c_str(), bytes.size());
}

void FromPython(const char* name, nb::handle value, absl::Duration& duration) {
  double seconds = 0;
  const nb::object number =
      nb::hasattr(value, "total_seconds") ? value.attr("total_seconds")() : nb::borrow(value);
  if (!nb::try_cast(number, seconds)) WrongType(name, "a number of seconds or a timedelta", value);
  if (!(seconds >= 0)) throw Failure(RefusedError(absl::StrCat(name, " must not be negative")));
  duration = absl::Seconds(seconds);
}

void FromPython(const char* name, nb::handle value, Metadata& entries) {
  if (!nb::hasattr(value, "items")) WrongType(name, "a mapping", value);
  for (const nb::handle item : value.attr("items")()) {
    entries[As<std::string>(name, item[0])] = As<std::string>(name, item[1]);
  }
}

absl::StatusOr<std::shared_ptr<ForeignReader>> ForeignReader::Make(ArrowArrayStream& stream) {
  if (stream.release == nullptr) return RefusedError("the Arrow stream has already been read");
  auto reader = std::make_shared<ForeignReader>(stream);
  ArrowSchema schema{};
  HEADRACE_RETURN_IF_ERROR(FromArrow(reader->Check(reader->stream_.get_schema(&reader->stream_, &schema))));
  HEADRACE_ASSIGN_OR_RETURN(reader->schema_, FromArrow(arrow::ImportSchema(&schema)));
  return reader;
}

arrow::Status ForeignReader::ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) {
  ArrowArray array{};
  ARROW_RETURN_NOT_OK(ReadArray(array));
  batch->reset();
  return array.release == nullptr ? arrow::Status::OK()
                                  : arrow::ImportRecordBatch(&array, schema_).Value(batch);
}

arrow::Status ForeignReader::ReadArray(ArrowArray& array) {
  return Check(stream_.get_next(&stream_, &array));
}

arrow::Status ForeignReader::Check(int code) {
  if (code == 0) return arrow::Status::OK();
  const char* const message = stream_.get_last_error(&stream_);
  return arrow::Status::IOError("reading the data: ",
                                message != nullptr ? message : std::generic_category().message(code));
}

Batches::Batches(const std::shared_ptr<arrow::Schema>& schema, arrow::RecordBatchVector batches)
    : reader(Unwrap(FromArrow(arrow::RecordBatchReader::Make(std::move(batches), schema)))) {}

std::shared_ptr<arrow::Schema> SchemaFrom(nb::handle columns) {
  if (nb::isinstance<nb::str>(columns)) return Unwrap(ParseColumns(As<std::string>("columns", columns)));
  if (!nb::hasattr(columns, "__arrow_c_schema__")) WrongType("columns", "SQL or an Arrow schema", columns);
  const nb::object capsule = columns.attr("__arrow_c_schema__")();
  return Unwrap(FromArrow(arrow::ImportSchema(Opened<ArrowSchema>(capsule, kSchemaCapsule))));
}

void BindBatches(nb::module_& module) {
  nb::class_<Batches>(module, "Batches")
      .def("__arrow_c_stream__", ExportStream, nb::arg("requested_schema").none() = nb::none())
      .def("readable_by", ReadableBy)
      .def("__arrow_c_schema__", ExportColumns);
  module.def("import_batches", ImportBatches);
}

}  // namespace headrace::python
