// PostgreSQL's types, and how values reach them unchanged.
//
// The driver ingests with a binary COPY, in which the server takes the bytes for the column's type unchecked.
// So a column gets exactly its own Arrow type, or else text that the server casts. Decimals go as text too,
// because version 0.11 of the driver drops groups of zeros from their digits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "adbc/dialect.h"

namespace headrace::adbc {

// Immutable, and so thread-safe.
class PostgresTypes {
 public:
  // Asks for the decimals that the database's locale gives money.
  static absl::StatusOr<PostgresTypes> Of(Connection& db);

  // As Dialect::DeclaredType.
  std::string Declared(const arrow::DataType& type) const;

  // Sets what follows from the column's type. `bare` is `declared` without its length or precision.
  void Describe(std::string_view bare, std::string_view declared, Column& column) const;

  // As Dialect::Encode.
  static absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values);

 private:
  explicit PostgresTypes(int money_scale);

  struct Known {
    std::string_view name;  // As format_type prints it.
    TypePtr type;
    bool copied;  // Every version of the driver writes it correctly.
  };

  std::vector<Known> known_;  // A new column gets the first that has its type.
  const int money_scale_;
};

}  // namespace headrace::adbc
