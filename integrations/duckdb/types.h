// DuckDB's types as Arrow's, so that no value changes on the way in either direction.
#pragma once

#include <duckdb/common/types/vector.hpp>
#include <memory>

#include <arrow/type_fwd.h>

namespace headrace::duck {

// How the values of a column travel. DuckDB casts them between the column's own type and `duck`, which it
// converts to and from `arrow` without loss. A type that Arrow lacks travels as text.
struct TravelType {
  duckdb::LogicalType duck;
  std::shared_ptr<arrow::DataType> arrow;
};

TravelType TravelTypeOf(const duckdb::LogicalType& type);

// Throws for a type whose text does not tell its values apart.
void CheckTravels(const std::string& column, const duckdb::LogicalType& type);

// Each throws for a value that DuckDB would change without a word: as it writes Arrow, and as it stores
// values of the travel type in a column of `type`.
void CheckCanSend(duckdb::Vector& values, duckdb::idx_t count);
void CheckCanStore(const arrow::Array& values, const duckdb::LogicalType& type);

}  // namespace headrace::duck
