// What the parts of the module `headrace._native` share. The package's Python code is its only caller, and
// passes the library's structs as dicts. All of this needs the GIL.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <arrow/c/abi.h>
#include <arrow/record_batch.h>

#include "headrace/lake.h"
#include "headrace/server.h"
#include "interpreter.h"

namespace headrace::python {

void BindBatches(nb::module_& module);
void BindClient(nb::module_& module);
void BindLake(nb::module_& module);
void BindReplication(nb::module_& module);
void BindServer(nb::module_& module);

// Bytes that are not UTF-8 make the round trip as they do in file names.
nb::object ToPython(const std::string& text);
nb::object ToPython(absl::Time time);  // Seconds since 1970, or None for never.
nb::object ToPython(const Receipt& receipt);
nb::object ToPython(const LoadState& state);
nb::object ToPython(const Metadata& entries);

template <typename T>
  requires std::is_arithmetic_v<T>
nb::object ToPython(T number) {
  return nb::cast(number);
}

template <typename T>
nb::object ToPython(const std::optional<T>& value) {
  return value ? ToPython(*value) : nb::none();
}

template <typename T>
nb::object ToPython(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(ToPython(value));
  return list;
}

template <typename... Values>
nb::object Tuple(const Values&... values) {
  return nb::make_tuple(ToPython(values)...);
}

// These raise a TypeError that gives `name`.
[[noreturn]] void WrongType(const char* name, const char* wanted, nb::handle value);
void FromPython(const char* name, nb::handle value, std::string& text);
void FromPython(const char* name, nb::handle value, absl::Duration& duration);
void FromPython(const char* name, nb::handle value, Metadata& entries);

template <typename T>
  requires std::is_integral_v<T>
void FromPython(const char* name, nb::handle value, T& number) {
  if (nb::try_cast(value, number)) return;
  WrongType(name, std::is_same_v<T, bool> ? "True or False" : "a whole number within its range", value);
}

template <typename T>
void FromPython(const char* name, nb::handle value, std::optional<T>& target) {
  FromPython(name, value, target.emplace());
}

template <typename T>
void FromPython(const char* name, nb::handle value, std::vector<T>& items) {
  if (nb::isinstance<nb::str>(value)) WrongType(name, "a list", value);
  for (const nb::handle item : value) FromPython(name, item, items.emplace_back());
}

template <typename T>
T As(const char* name, nb::handle value) {
  T result{};
  FromPython(name, value, result);
  return result;
}

// Leaves `field` at its default if the entry is missing or None.
template <typename T>
void Read(const nb::dict& entries, const char* name, T& field) {
  if (!entries.contains(name)) return;
  if (const nb::object value = entries[name]; !value.is_none()) FromPython(name, value, field);
}

template <typename T>
T Get(const nb::dict& entries, const char* name) {
  T field{};
  Read(entries, name, field);
  return field;
}

// Another library's stream.
class ForeignReader final : public arrow::RecordBatchReader {
 public:
  // Takes the stream over. Neither this nor the reading needs the GIL.
  static absl::StatusOr<std::shared_ptr<ForeignReader>> Make(ArrowArrayStream& stream);
  explicit ForeignReader(ArrowArrayStream& stream) : stream_(std::exchange(stream, {})) {}
  ~ForeignReader() override { stream_.release(&stream_); }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }
  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override;
  // The next batch as it comes, for the caller to release. At the end, `array` is a released one.
  arrow::Status ReadArray(ArrowArray& array);

 private:
  arrow::Status Check(int code);

  ArrowArrayStream stream_;
  std::shared_ptr<arrow::Schema> schema_;
};

// Record batches on their way into Python or out of it. They can be read once.
struct Batches {
  explicit Batches(std::shared_ptr<arrow::RecordBatchReader> source) : reader(Own(std::move(source))) {}
  // What came from Python is dropped with the GIL, which its buffers would otherwise have to take.
  explicit Batches(std::shared_ptr<ForeignReader> source) : reader(std::move(source)) {}
  Batches(const std::shared_ptr<arrow::Schema>& schema, arrow::RecordBatchVector batches);
  std::shared_ptr<arrow::RecordBatchReader> reader;
};

// The same values in types that `library` can read. Only "pandas" and "polars" need any replaced.
Batches ReadableBy(Batches batches, nb::handle library);

// From SQL column definitions, or from an object with __arrow_c_schema__.
std::shared_ptr<arrow::Schema> SchemaFrom(nb::handle columns);

struct LakeHandle {
  std::shared_ptr<Lake> lake;
};

// For ClientOptions::connector.
std::function<absl::StatusOr<int>()> LocalConnector(nb::handle server);

}  // namespace headrace::python
