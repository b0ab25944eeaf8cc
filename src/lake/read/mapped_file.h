// Reading a file by its name mapping, as if it had field ids.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "lake/catalog/name_mapping.h"

namespace headrace::lake {

// The id of the file's top-level column of this name, or 0 if the table has no use for it.
int64_t MappedFieldId(const NameMapping& mapping, std::string_view name);

// The file's schema with the field ids of the mapping, at every depth.
std::shared_ptr<arrow::Schema> WithMappedIds(const arrow::Schema& stored, const NameMapping& mapping);

// The table's schema, in which each column that the mapping takes from the file's path has that for its
// default.
absl::StatusOr<std::shared_ptr<arrow::Schema>> WithPartitionValues(const arrow::Schema& table,
                                                                   const NameMapping& mapping,
                                                                   const std::string& path);

}  // namespace headrace::lake
