#include "insert.h"

#include <optional>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "database.h"
#include "errors.h"
#include "incoming_rows.h"
#include "labels.h"

namespace headrace::duck {
namespace {

// Its destructor rolls back, and only then lets the next load have the table.
class LoadTransaction {
 public:
  LoadTransaction(Destination& destination, std::shared_ptr<Incoming> load)
      : destination_(destination),
        load_(std::move(load)),
        spec_(load_->context().spec),
        name_(TableName::Parse(spec_.table)),
        decoder_(Unwrap(ChunkDecoder::Make(spec_))),
        database_(*destination.instance, destination.catalog) {}

  void Run() {
    if (IsLabelTable(name_)) Check(RefusedError("table " + InQuotes(spec_.table) + " is Headrace's own"));
    RecordTableIfNew();
    LockTable();
    database_.Run("BEGIN");
    // The server has asked already, but a load that spelled the table otherwise may have committed since.
    if (FindLabel(database_, name_, spec_.label).phase != LoadState::Phase::kAbsent)
      Check(absl::AbortedError("another load has just committed the label " + InQuotes(spec_.label) +
                               "; retry"));

    const TableColumns columns = FitTable();
    if (spec_.replace) database_.Run("DELETE FROM " + database_.TableSql(name_));
    const Receipt totals = InsertRows(columns);
    StoreLabel(database_, name_, spec_, load_->fingerprint(), totals);
    Commit();
  }

 private:
  // In a transaction of its own, since the table's other loads would conflict with it.
  void RecordTableIfNew() {
    const std::lock_guard one_at_a_time(destination_.schema_mutex);
    database_.Run("BEGIN");
    RecordTable(database_, name_);
    database_.Run("COMMIT");
  }

  // Loads that only append share a table.
  void LockTable() {
    const std::stop_token& stop = load_->context().stop;
    if (!spec_.replace) {
      lock_.emplace(destination_.table_locks, name_.Key(), /*is_exclusive=*/false, stop);
      if (NewColumns(database_.ColumnsOf(name_)).empty()) return;
    }
    lock_.emplace(destination_.table_locks, name_.Key(), /*is_exclusive=*/true, stop);
    if (!spec_.create_if_missing || absl::EqualsIgnoreCase(name_.schema, "main")) return;
    // A schema with its database's name would make that name ambiguous in every query.
    if (absl::EqualsIgnoreCase(name_.schema, destination_.catalog)) return;
    const std::lock_guard one_at_a_time(destination_.schema_mutex);
    database_.Run("CREATE SCHEMA IF NOT EXISTS " + database_.SchemaSql(name_));
  }

  // The load's columns that are to be added to the table, or to make it, as SQL declares them.
  std::vector<std::string> NewColumns(const std::optional<TableColumns>& table) {
    if (!table && !spec_.create_if_missing)
      Check(absl::NotFoundError("there is no table " + InQuotes(spec_.table)));
    if (table && spec_.on_new_column != OnNewColumn::kAdd) return {};
    duckdb::case_insensitive_set_t names;
    if (table) {
      for (const duckdb::ColumnDefinition& column : *table) names.insert(column.Name());
    }
    arrow::FieldVector fields;
    for (const auto& field : decoder_.schema()->fields()) {
      if (!names.insert(field->name()).second) continue;
      if (absl::EqualsIgnoreCase(field->name(), "__op"))
        Check(
            RefusedError(R"(the column "__op" marks upserts and deletes, which this server does not take)"));
      fields.push_back(field);
    }
    if (!table && fields.empty()) Check(RefusedError("the load has no columns"));

    duckdb::ArrowTableSchema types;
    ReadTypes(database_.context(), *Unwrap(PlainSchema(arrow::Schema(fields))), types);
    std::vector<std::string> declarations;
    declarations.reserve(fields.size());
    for (size_t i = 0; i < fields.size(); ++i)
      declarations.push_back(InQuotes(fields[i]->name()) + " " + types.GetTypes()[i].ToString());
    return declarations;
  }

  // Returns the table's columns, once it has all that the load needs.
  TableColumns FitTable() {
    const std::string table = database_.TableSql(name_);
    const std::optional<TableColumns> found = database_.ColumnsOf(name_);
    const std::vector<std::string> added = NewColumns(found);
    if (!found) {
      database_.Run("CREATE TABLE " + table + " (" + absl::StrJoin(added, ", ") + ")");
      ForgetLabels(database_, name_);
      RecordTable(database_, name_);
    } else {
      for (const std::string& column : added)
        database_.Run(absl::StrCat("ALTER TABLE ", table, " ADD COLUMN ", column));
    }
    return database_.ColumnsOf(name_).value();
  }

  Receipt InsertRows(const TableColumns& columns) {
    duckdb::ClientContext& context = database_.context();
    const auto rows = context.registered_state->GetOrCreate<IncomingRows>(
        IncomingRows::kKey, context, load_, decoder_, columns, destination_.claimed);
    const auto quote = [](std::string* out, const std::string& name) { *out += InQuotes(name); };
    const auto inserted = database_.Run(absl::StrCat("INSERT INTO ", database_.TableSql(name_), " (",
                                                     absl::StrJoin(rows->columns().GetNames(), ", ", quote),
                                                     ") SELECT * FROM system.main.headrace_scan()"));
    Receipt totals = rows->totals();
    if (!load_->drained() || inserted->GetValue(0, 0).GetValue<uint64_t>() != totals.rows)
      Check(absl::DataLossError("DuckDB has not inserted every row of the load"));
    return totals;
  }

  void Commit() {
    const absl::Status committed = Catch([&] { database_.Run("COMMIT"); });
    // DuckDB rolls back after a conflict or a broken key. After a failure of the disk, it cannot tell.
    const bool is_rolled_back = absl::IsAborted(committed) || absl::IsInvalidArgument(committed);
    Check(committed.ok() || is_rolled_back ? committed : UnknownOutcomeError(committed.message()));
  }

  Destination& destination_;
  const std::shared_ptr<Incoming> load_;
  const LoadSpec& spec_;
  const TableName name_;
  const ChunkDecoder decoder_;
  std::optional<TableLocks::Lock> lock_;
  Database database_;
};

}  // namespace

void InsertLoad(Destination& destination, const std::shared_ptr<Incoming>& load) {
  load->Finish(Catch([&] { LoadTransaction(destination, load).Run(); }));
}

}  // namespace headrace::duck
