#include <absl/strings/match.h>
#include <arrow/type.h>

#include "adbc/store.h"
#include "base/status.h"
#include "base/text.h"
#include "headrace/adbc.h"
#include "headrace/columnar.h"

namespace headrace {
namespace {

// Sets `found` to the records that `find` gives, unless their table was dropped. Those of such a table stay
// until the next load of its name.
template <typename Found, typename Find>
absl::Status FindUnlessDropped(const adbc::Store& store, adbc::Connection& db, const adbc::TableName& name,
                               Found& found, Find find) {
  HEADRACE_ASSIGN_OR_RETURN(found, find());
  if (found.empty()) return absl::OkStatus();
  found.clear();
  HEADRACE_ASSIGN_OR_RETURN(const adbc::TableDefinition table, store.dialect().Describe(db, name));
  if (table.columns.empty()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const adbc::Standing standing, store.records().StandingOf(db, name));
  if (standing == adbc::Standing::kRecreated) return absl::OkStatus();
  // Find them again, since another load may have just forgotten them and recorded the new table.
  HEADRACE_ASSIGN_OR_RETURN(found, find());
  return absl::OkStatus();
}

}  // namespace

AdbcSink::AdbcSink(std::shared_ptr<adbc::Store> store) : store_(std::move(store)) {}

absl::StatusOr<std::shared_ptr<AdbcSink>> AdbcSink::Open(const AdbcOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(auto store,
                            CatchExceptions("the ADBC driver", [&] { return adbc::Store::Open(options); }));
  return std::shared_ptr<AdbcSink>(new AdbcSink(std::move(store)));
}

AdbcDatabase* AdbcSink::database() const { return store_->database(); }

Capabilities AdbcSink::capabilities() const {
  return {.labels = true,
          .replace = true,
          .add_columns = true,
          .positions = true,
          .merged_commits = true,
          .scattered_chunks = true,
          .max_open_loads = store_->max_open_loads(),
          .memory_share = 0.25,
          .upsert = true,
          .transactions = true};
}

absl::StatusOr<TableSchema> AdbcSink::Describe(const std::string& table) {
  HEADRACE_ASSIGN_OR_RETURN(const adbc::TableName name, store_->Locate(table));
  adbc::TableDefinition found;
  HEADRACE_RETURN_IF_ERROR(store_->Read([&](adbc::Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(found, store_->dialect().Describe(db, name));
    return absl::OkStatus();
  }));
  if (found.columns.empty()) return absl::NotFoundError("there is no table " + Quoted(table));
  arrow::FieldVector fields;
  for (const adbc::Column& column : found.columns) {
    fields.push_back(arrow::field(column.name, column.type ? column.type : arrow::utf8(), column.nullable));
  }
  HEADRACE_ASSIGN_OR_RETURN(std::string schema, EncodeSchema(arrow::Schema(fields)));
  return TableSchema{std::string(kArrowFormat), std::move(schema)};
}

absl::StatusOr<LoadState> AdbcSink::Lookup(const std::string& table, const std::string& label) {
  HEADRACE_ASSIGN_OR_RETURN(const adbc::TableName name, store_->Locate(table));
  std::map<std::string, LoadState> found;
  HEADRACE_RETURN_IF_ERROR(store_->Read([&](adbc::Connection& db) -> absl::Status {
    return FindUnlessDropped(*store_, db, name, found,
                             [&] { return store_->records().FindLabels(db, name, {label}); });
  }));
  return found.empty() ? LoadState() : found.begin()->second;
}

absl::StatusOr<std::optional<std::string>> AdbcSink::ReadPosition(const std::string& table,
                                                                  const std::string& name) {
  HEADRACE_ASSIGN_OR_RETURN(const adbc::TableName located, store_->Locate(table));
  std::map<std::string, std::string> found;
  HEADRACE_RETURN_IF_ERROR(store_->Read([&](adbc::Connection& db) -> absl::Status {
    return FindUnlessDropped(*store_, db, located, found, [&] {
      return store_->records().FindPositions(db, located, {name}, /*for_update=*/false);
    });
  }));
  return found.empty() ? std::nullopt : std::optional(found.begin()->second);
}

absl::StatusOr<std::vector<std::string>> AdbcSink::TablesOfLabels(
    const std::string& schema, const std::vector<std::string>& labels) const {
  const bool is_default = absl::EqualsIgnoreCase(schema, "main");
  std::map<std::string, std::string> table_of;
  HEADRACE_RETURN_IF_ERROR(store_->Read([&](adbc::Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(auto found, store_->records().FindTables(db, labels));
    for (auto& [label, table] : found) {
      HEADRACE_ASSIGN_OR_RETURN(QualifiedName parsed, QualifiedName::Parse(table));
      const adbc::TableName name = store_->dialect().Locate(parsed);
      parsed.schema = is_default ? std::nullopt : std::optional(schema);
      if (store_->dialect().Locate(parsed).key != name.key) continue;
      std::map<std::string, LoadState> stored;
      HEADRACE_RETURN_IF_ERROR(FindUnlessDropped(
          *store_, db, name, stored, [&] { return store_->records().FindLabels(db, name, {label}); }));
      if (!stored.empty()) table_of[label] = table;
    }
    return absl::OkStatus();
  }));
  std::vector<std::string> tables;
  tables.reserve(labels.size());
  for (const std::string& label : labels) tables.push_back(table_of[label]);
  return tables;
}

}  // namespace headrace
