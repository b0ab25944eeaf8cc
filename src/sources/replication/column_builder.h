// Turning the values of one of PostgreSQL's columns into an Arrow array.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/buffer_builder.h>

#include "types/logical_type.h"

namespace headrace::replication {

// A value that the type cannot hold, such as NaN in a decimal, makes Finish fail. For one thread at a time.
class ColumnBuilder {
 public:
  enum class Form {
    kText,
    kBinary
  };  // Of PostgreSQL's values. Only a type with Copy::kBinary has the second.
  ColumnBuilder(TypePtr type, Form form);

  void Add(std::string_view value);
  void AddNull();

  // Returns the values since the last call. InvalidArgument for one that does not fit.
  absl::StatusOr<ArrayPtr> Finish();

 private:
  // How a value is stored in `data_`.
  enum class Kind : uint8_t {
    kBytes,      // As it is, with an offset.
    kHexBytes,   // The same, from \x and hexadecimal digits.
    kParsed,     // The same, until Finish parses it.
    kParsedDay,  // The same, for text that may end in BC.
    kList,       // In `elements_`, with an offset.
    kFixed,      // In `width_` bytes, which Finish turns from PostgreSQL's form into Arrow's.
  };

  void AddBytes(std::string_view bytes) { Check(data_.Append(bytes.data(), std::ssize(bytes))); }
  void AddDay(std::string_view text);
  void AddList(std::string_view text);
  void EndValue();
  void Check(const arrow::Status& status) {
    if (!status.ok()) [[unlikely]]
      error_ = status;
  }
  arrow::Result<ArrayPtr> Build();

  TypePtr type_;
  Kind kind_ = Kind::kBytes;
  size_t width_ = 0;
  std::unique_ptr<ColumnBuilder> elements_;

  int64_t length_ = 0;
  arrow::BufferBuilder data_;
  std::vector<int32_t> offsets_ = {0};
  std::vector<int64_t> null_rows_;
  arrow::Status error_;
};

}  // namespace headrace::replication
