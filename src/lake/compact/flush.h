// Moving inlined rows to Parquet files.
#pragma once

#include "lake/schema/table_name.h"
#include "lake/store.h"

namespace headrace::lake {

// As Lake::Flush. Adds what it does to `result`.
absl::Status FlushTable(Store& store, const TableName& name, const RewriteOptions& options,
                        RewriteResult& result);

}  // namespace headrace::lake
