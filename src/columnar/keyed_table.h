// What loaders and the lake agree on about tables with a primary key.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/match.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

namespace headrace {

// The column of a load that tells upserts from deletes. No table has it.
inline constexpr char kOperationColumn[] = "__op";
inline constexpr char kDorisOperationColumn[] = "__DORIS_DELETE_SIGN__";  // Its other name over HTTP.
// Outside HTTP, Doris's name is refused. If it were ignored like any unknown column, the rows that it marks
// for deletion would be added instead.
inline constexpr char kDorisOperationRefusal[] =
    "the column \"__DORIS_DELETE_SIGN__\" marks deletes only over HTTP; name it __op";

// The column of a load in which a row names the columns whose stored values it keeps, as in `name, score`.
inline constexpr char kKeepColumn[] = "__keep";

// In the metadata of a table's description: its key columns as SQL, and the name of its sequence column.
inline constexpr char kPrimaryKeyKey[] = "headrace:key";
inline constexpr char kSequenceKey[] = "headrace:sequence";

// `table` is what Describe returned, or null for a table that does not exist.
inline bool HasPrimaryKey(const arrow::Schema* table) {
  return table != nullptr && table->metadata() && table->metadata()->Contains(kPrimaryKeyKey);
}

inline bool IsOperationColumn(std::string_view name) {
  return absl::EqualsIgnoreCase(name, kOperationColumn);
}

inline bool IsKeepColumn(std::string_view name) { return absl::EqualsIgnoreCase(name, kKeepColumn); }

// Whether a column of a load says what to do with its rows, and so is none that the table lacks. An operation
// counts even without a key, so that the sink refuses it: ignoring it would add the rows that are to be
// deleted.
inline bool IsMarkerColumn(std::string_view name, const arrow::Schema* table) {
  return IsOperationColumn(name) || (IsKeepColumn(name) && HasPrimaryKey(table));
}

// Adds a column's name to a value of kKeepColumn.
void AddKeptName(std::string_view name, std::string& list);
// The names in such a value. One with a comma, a double quote or spaces at an end is in double quotes.
absl::StatusOr<std::vector<std::string>> ParseKeptNames(std::string_view list);

// The table as a load with LoadSpec::upsert sees it. A database describes no key, since it upserts only when
// asked. So this marks one, and allows NULL everywhere, as deletes need.
std::shared_ptr<arrow::Schema> TableForUpserts(std::shared_ptr<arrow::Schema> table);

// Reads the operation column of a load.
// The field to which that is cast first.
std::shared_ptr<arrow::Field> OperationField(const arrow::Schema& source);
// Whether each row is a delete. `rows_before` is for the message about an unknown operation.
absl::StatusOr<std::shared_ptr<arrow::BooleanArray>> ReadDeleteFlags(const arrow::Array& operations,
                                                                     uint64_t rows_before);

// Whether a value of the operation column means a delete. Unset if the value is not a known operation.
inline std::optional<bool> IsDeleteOperation(std::string_view text) {
  if (text == "0" || absl::EqualsIgnoreCase(text, "upsert") || text == "false") return false;
  if (text == "insert" || text == "update") return false;  // As a scan of changes spells them.
  if (text == "1" || absl::EqualsIgnoreCase(text, "delete") || text == "true") return true;
  return std::nullopt;
}

}  // namespace headrace
