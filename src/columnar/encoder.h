// Arrow's own objects as the encoder, which does not use Arrow, takes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "encoder/field.h"
#include "headrace/chunk.h"

namespace headrace::columnar {

// An extension type counts as its storage, since only one side may know it.
std::vector<encoder::Field> EncoderFieldsOf(const arrow::FieldVector& fields);

// As ArrowEncoder::Encode.
absl::StatusOr<std::vector<Chunk>> EncodeArray(const arrow::Schema& schema, ArrowArray& array,
                                               size_t max_bytes);

}  // namespace headrace::columnar
