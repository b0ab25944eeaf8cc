// What differs between DuckDB's releases.
#pragma once

#include <duckdb/function/table/arrow.hpp>
#include <duckdb/main/client_context.hpp>

// The method with which a PhysicalOperator gives its rows.
#if HEADRACE_DUCKDB_MINOR >= 5
#define HEADRACE_GET_DATA GetDataInternal
#else
#define HEADRACE_GET_DATA GetData
#endif

namespace headrace::duck {

// Before that, DuckDB cuts such a time to microseconds when it reads Arrow, and cannot write it.
inline constexpr bool kConvertsNanosecondTimes = HEADRACE_DUCKDB_MINOR >= 5;

inline void ReadArrowTypes(duckdb::ClientContext& context, const ArrowSchema& schema,
                           duckdb::ArrowTableSchema& types) {
#if HEADRACE_DUCKDB_MINOR >= 5
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(context, types, schema);
#else
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(duckdb::DBConfig::GetConfig(context), types, schema);
#endif
}

// Fills `rows`, whose size is set, from the array and the offset in `state`.
inline void ReadArrowRows(duckdb::ArrowScanLocalState& state, const duckdb::ArrowTableSchema& types,
                          duckdb::DataChunk& rows) {
#if HEADRACE_DUCKDB_MINOR >= 5
  duckdb::ArrowTableFunction::ArrowToDuckDB(state, types.GetColumns(), rows);
#else
  duckdb::ArrowTableFunction::ArrowToDuckDB(state, types.GetColumns(), rows, /*start=*/0);
#endif
}

}  // namespace headrace::duck
