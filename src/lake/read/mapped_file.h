// Reading a file that has no field ids, such as one from ducklake_add_data_files. The catalog has a mapping
// from its names to the table's ids, and some of its columns may be in its path, as in day=2026-01-01/.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "lake/catalog/files.h"

namespace headrace::lake {

// The id of the file's top-level column of this name, or 0 if the table has no use for it.
int64_t MappedFieldId(const NameMapping& mapping, std::string_view name);

// The file's fields with the field ids of the mapping, at every depth.
arrow::FieldVector WithMappedIds(const arrow::FieldVector& fields, const NameMapping& mapping);

// The table's schema, with each value in the file's path as the default of its column. A Conversion then
// fills those columns in.
absl::StatusOr<std::shared_ptr<arrow::Schema>> WithPartitionValues(const arrow::Schema& table,
                                                                   const NameMapping& mapping,
                                                                   const std::string& path);

}  // namespace headrace::lake
