// Lake::Scan and Lake::Count.
#pragma once

#include <memory>

#include <arrow/type_fwd.h>

#include "lake/schema/table_name.h"
#include "lake/store.h"

namespace headrace::lake {

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ScanTable(Store& store, const TableName& name,
                                                                    const ScanOptions& options);

absl::StatusOr<uint64_t> CountRows(Store& store, const TableName& name, const ScanOptions& options);

}  // namespace headrace::lake
