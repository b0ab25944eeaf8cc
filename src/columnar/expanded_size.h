// What rows will take once their encodings are undone.
#pragma once

#include <cstddef>
#include <cstdint>

#include <arrow/type_fwd.h>

namespace headrace {

// About how many bytes `count` rows from `offset` take with every dictionary, run and view written out. A
// small array can stand for terabytes, so counting stops somewhere above `limit`.
int64_t ExpandedSize(const arrow::ArrayData& data, int64_t offset, int64_t count, int64_t limit);

// How many arrays, at every depth, columns of these fields have once their encodings are undone.
size_t CountArrays(const arrow::FieldVector& fields);

}  // namespace headrace
