// What loaders and the lake agree on about tables with a primary key.
#pragma once

#include <optional>
#include <string_view>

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

// Whether a value of the operation column means a delete. Unset if the value is not a known operation.
inline std::optional<bool> IsDeleteOperation(std::string_view text) {
  if (text == "0" || absl::EqualsIgnoreCase(text, "upsert") || text == "false") return false;
  if (text == "insert" || text == "update") return false;  // As a scan of changes spells them.
  if (text == "1" || absl::EqualsIgnoreCase(text, "delete") || text == "true") return true;
  return std::nullopt;
}

}  // namespace headrace
