// Moving inlined rows to Parquet files.
//
// A flush normally restates history: its files say which snapshot added each row, and the rows leave the
// catalog. While another program's readers are in the way of that (see obstruction.h), it instead ends the
// live rows at its own snapshot, where its files begin. A later flush then takes those rows like any that
// were deleted.
#pragma once

#include "lake/catalog/obstruction.h"
#include "lake/keys/open_lake.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// A table is flushed once its inlined rows take this much, however few they are. A scan holds them all.
inline constexpr int64_t kInlinedBytesToFlush = int64_t{16} << 20;

// Implements Lake::Flush. Adds what it does to `result`.
absl::Status FlushTable(OpenLake& store, const TableName& name, const RewriteOptions& options,
                        RewriteResult& result, const Timeouts& timeouts = {});

}  // namespace headrace::lake
