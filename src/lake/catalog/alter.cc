#include "lake/catalog/alter.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/loads.h"
#include "lake/schema/file_options.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// Call once, after all changes to the columns.
absl::Status NoteNewColumns(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db, table));
  if (table.key) HEADRACE_RETURN_IF_ERROR(CheckNoOperationColumn(table.columns));
  snapshot.Note(absl::StrCat("altered_table:", table.id));
  HEADRACE_RETURN_IF_ERROR(NoteSchemaVersion(db, snapshot, table.id).status());
  return RenewInlinedTable(db, snapshot, table);
}

bool IsWidening(const arrow::DataType& from, const arrow::DataType& to) {
  const auto both = [&](bool (*is)(arrow::Type::type)) { return is(from.id()) && is(to.id()); };
  return (both(arrow::is_signed_integer) || both(arrow::is_unsigned_integer) || both(arrow::is_floating)) &&
         from.bit_width() < to.bit_width();
}

// Formats a FLOAT bound as a DOUBLE. The shortest text of a FLOAT parses to a different number as a DOUBLE,
// which may no longer bound the values.
Value FormatAsDouble(const Value& bound) {
  float number = 0;
  if (!absl::SimpleAtof(bound.text(), &number)) return {};
  std::string text;
  AppendReal(double{number}, text);
  return text;
}

class Alteration {
 public:
  Alteration(Connection& db, NewSnapshot& snapshot, const Table& table)
      : db_(db), snapshot_(snapshot), before_(table), table_(table) {}

  absl::Status Apply(const TableChange& change) {
    if (change.sorted_by) table_.sort.clear();
    for (const std::string& name : change.drop_columns) HEADRACE_RETURN_IF_ERROR(Drop(name));
    for (const auto& [from, to] : change.rename_columns) HEADRACE_RETURN_IF_ERROR(Rename(from, to));
    for (const auto& field : change.widen_columns) HEADRACE_RETURN_IF_ERROR(Widen(*field));
    if (!change.add_columns.empty()) HEADRACE_RETURN_IF_ERROR(Add(change.add_columns));
    if (table_.columns.empty()) return RefusedError("a table needs a column, so its last cannot be dropped");
    if (columns_changed_) HEADRACE_RETURN_IF_ERROR(NoteNewColumns(db_, snapshot_, table_));
    if (change.sorted_by) {
      HEADRACE_ASSIGN_OR_RETURN(table_.sort, ExpressionsFor(*change.sorted_by, table_.columns));
    }
    if (!HasSameSort()) {
      snapshot_.Note(absl::StrCat("altered_table:", table_.id));
      HEADRACE_RETURN_IF_ERROR(StoreSortOrder(db_, snapshot_, table_.id, table_.sort));
    }
    HEADRACE_ASSIGN_OR_RETURN(const TableOptions options, NormalizeOptions(change.options));
    for (const auto& [key, value] : options) {
      HEADRACE_RETURN_IF_ERROR(
          db_.Run("DELETE FROM ducklake_metadata WHERE key = ? AND scope = 'table' AND scope_id = ?",
                  {key, table_.id}));
      HEADRACE_RETURN_IF_ERROR(
          db_.Run("INSERT INTO ducklake_metadata VALUES (?, ?, 'table', ?)", {key, value, table_.id}));
    }
    return absl::OkStatus();
  }

 private:
  // Compares the resolved orders too, because another program may have written the same order in different
  // SQL.
  bool HasSameSort() const {
    if (table_.sort == before_.sort) return true;
    const auto old_sort = ResolveSort(before_.sort, before_.columns);
    return !columns_changed_ && old_sort.ok() && old_sort == ResolveSort(table_.sort, table_.columns);
  }

  // Fails if a sort key is this column, or is an expression whose text contains the column's name. With
  // `unless_plain`, a key that is just the column is allowed.
  absl::Status CheckNotSortedBy(int index, bool unless_plain) const {
    const std::string& name = table_.columns[index].name;
    for (const SortExpression& key : table_.sort) {
      const int named = ColumnNamedBy(key, table_.columns);
      const bool is_plain_column = named >= 0;
      const bool may_use_column =
          is_plain_column ? named == index : absl::StrContainsIgnoreCase(key.sql, name);
      if (!may_use_column || (is_plain_column && unless_plain)) continue;
      return absl::FailedPreconditionError(absl::StrCat("column ", Quoted(name),
                                                        " is in the table's sort order (", Printable(key.sql),
                                                        "); change or reset that first"));
    }
    return absl::OkStatus();
  }

  absl::Status CheckNotInKey(const Column& column, std::string_view change) const {
    if (!table_.key || !table_.key->Uses(column.id)) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("column ", Quoted(column.name),
                     column.id == table_.key->sequence ? " is the sequence column" : " is in the primary key",
                     ", and cannot be ", change));
  }

  absl::Status EndColumn(const Column& column) {
    columns_changed_ = true;
    for (const Column& child : column.children) HEADRACE_RETURN_IF_ERROR(EndColumn(child));
    return db_.Run(
        "UPDATE ducklake_column SET end_snapshot = ? WHERE table_id = ? AND column_id = ? AND end_snapshot "
        "IS NULL",
        {snapshot_.id(), table_.id, column.id});
  }

  // Starts a new row for the column, unless this snapshot has done so, and gives it its name and type.
  absl::Status Revise(const Column& column) {
    columns_changed_ = true;
    const std::string old_row =
        " WHERE table_id = ?2 AND column_id = ?3 AND end_snapshot IS NULL AND begin_snapshot < ?1";
    HEADRACE_RETURN_IF_ERROR(db_.Run(
        "INSERT INTO ducklake_column SELECT column_id, ?1, NULL, table_id, column_order, column_name, "
        "column_type, initial_default, default_value, nulls_allowed, parent_column, "
        "default_value_type, default_value_dialect FROM ducklake_column" +
            old_row,
        {snapshot_.id(), table_.id, column.id}));
    HEADRACE_RETURN_IF_ERROR(db_.Run("UPDATE ducklake_column SET end_snapshot = ?1" + old_row,
                                     {snapshot_.id(), table_.id, column.id}));
    return db_.Run(
        "UPDATE ducklake_column SET column_name = ?, column_type = ? WHERE table_id = ? AND column_id = ? "
        "AND end_snapshot IS NULL",
        {column.name, column.type.DuckLakeName(), table_.id, column.id});
  }

  absl::Status Drop(const std::string& name) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table_.columns, name));
    HEADRACE_RETURN_IF_ERROR(CheckNotInKey(table_.columns[index], "dropped"));
    HEADRACE_RETURN_IF_ERROR(CheckNotSortedBy(index, false));
    HEADRACE_RETURN_IF_ERROR(EndColumn(table_.columns[index]));
    table_.columns.erase(table_.columns.begin() + index);
    return absl::OkStatus();
  }

  absl::Status Rename(const std::string& from, const std::string& to) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table_.columns, from));
    HEADRACE_RETURN_IF_ERROR(CheckName("column", to));
    if (const int other = IndexOf(table_.columns, to); other >= 0 && other != index) return NameIsTaken(to);
    if (table_.columns[index].name == to) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNotSortedBy(index, true));
    for (SortExpression& key : table_.sort) {
      if (ColumnNamedBy(key, table_.columns) == index) key.sql = NameAsSql(to);
    }
    table_.columns[index].name = to;
    return Revise(table_.columns[index]);
  }

  absl::Status Widen(const arrow::Field& field) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table_.columns, field.name()));
    Column& column = table_.columns[index];
    HEADRACE_ASSIGN_OR_RETURN(const Columns wanted, ColumnsFor(arrow::Schema({field.Copy()}), false));
    HEADRACE_ASSIGN_OR_RETURN(const auto from, ArrowTypeOf(column));
    HEADRACE_ASSIGN_OR_RETURN(const auto to, ArrowTypeOf(wanted[0]));
    if (from->Equals(*to)) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNotInKey(column, "widened"));
    if (!IsWidening(*from, *to)) {
      return RefusedError(absl::StrCat(
          "column ", Quoted(column.name), " cannot go from ", Printable(SqlTypeName(*from)), " to ",
          Printable(SqlTypeName(*to)),
          "; an integer can become a wider one of the same signedness, and FLOAT can become DOUBLE"));
    }
    column.type = wanted[0].type;
    HEADRACE_RETURN_IF_ERROR(Revise(column));
    return column.type == TypeId::kDouble ? ReformatFloatsAsDoubles(column) : absl::OkStatus();
  }

  absl::Status ReformatFloatsAsDoubles(const Column& column) {
    const std::pair<std::string_view, std::string_view> tables[] = {
        {"ducklake_file_column_stats", "data_file_id"}, {"ducklake_table_column_stats", "column_id"}};
    for (const auto& [stats, key] : tables) {
      constexpr std::string_view kWhere = " WHERE table_id = ? AND column_id = ?";
      HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db_.Query(absl::StrCat("SELECT min_value, max_value, ", key,
                                                                        " FROM ", stats, kWhere),
                                                           {table_.id, column.id}));
      for (const Row& row : rows) {
        HEADRACE_RETURN_IF_ERROR(db_.Run(
            absl::StrCat("UPDATE ", stats, " SET min_value = ?, max_value = ?", kWhere, " AND ", key, " = ?"),
            {FormatAsDouble(row[0]), FormatAsDouble(row[1]), table_.id, column.id, row[2]}));
      }
    }
    if (!column.initial_default) return absl::OkStatus();
    return db_.Run(
        "UPDATE ducklake_column SET initial_default = ? WHERE table_id = ? AND column_id = ? AND "
        "end_snapshot IS NULL",
        {FormatAsDouble(*column.initial_default), table_.id, column.id});
  }

  absl::Status Add(const arrow::FieldVector& fields) {
    for (const auto& field : fields) {
      if (IndexOf(table_.columns, field->name()) >= 0) return NameIsTaken(field->name());
      if (!field->nullable())
        return RefusedError("the new column " + Quoted(field->name()) + " cannot be NOT NULL");
    }
    HEADRACE_ASSIGN_OR_RETURN(const int64_t last_id, LastColumnId(db_, table_.id));
    HEADRACE_ASSIGN_OR_RETURN(const Columns added, ColumnsFor(arrow::Schema(fields), false, last_id));
    table_.columns.insert(table_.columns.end(), added.begin(), added.end());
    columns_changed_ = true;
    return InsertColumns(db_, snapshot_.id(), table_.id, added);
  }

  static absl::Status NameIsTaken(const std::string& name) {
    return absl::AlreadyExistsError("the table already has a column " + Quoted(name));
  }

  Connection& db_;
  NewSnapshot& snapshot_;
  const Table& before_;
  Table table_;
  bool columns_changed_ = false;
};

}  // namespace

void WidenBounds(const Columns& old_columns, const Table& table, DataFile& file) {
  const auto has = [](const Columns& columns, int64_t id, TypeId type) {
    const int index = IndexOfId(columns, id);
    return index >= 0 && columns[index].type == type;
  };
  for (ColumnStats& stats : file.columns) {
    if (!has(old_columns, stats.column_id, TypeId::kFloat) ||
        !has(table.columns, stats.column_id, TypeId::kDouble))
      continue;
    stats.min = FormatAsDouble(stats.min).optional_text();
    stats.max = FormatAsDouble(stats.max).optional_text();
  }
}

absl::Status AlterTable(Connection& db, NewSnapshot& snapshot, const Table& table,
                        const TableChange& change) {
  HEADRACE_RETURN_IF_ERROR(CheckWritable(db, table, snapshot.id()));
  return Alteration(db, snapshot, table).Apply(change);
}

absl::Status AddColumns(Connection& db, NewSnapshot& snapshot, Table& table, const Columns& added) {
  HEADRACE_RETURN_IF_ERROR(InsertColumns(db, snapshot.id(), table.id, added));
  table.columns.insert(table.columns.end(), added.begin(), added.end());
  return NoteNewColumns(db, snapshot, table);
}

absl::Status StoreSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                            const SortExpressions& sort) {
  snapshot.ChangeSchema();
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE ducklake_sort_info SET end_snapshot = ? WHERE table_id = ? AND end_snapshot IS NULL",
             {snapshot.id(), table_id}));
  if (sort.empty()) return absl::OkStatus();
  const int64_t id = snapshot.TakeCatalogId();
  for (size_t i = 0; i < sort.size(); ++i) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run("INSERT INTO ducklake_sort_expression VALUES (?, ?, ?, ?, ?, ?, ?)",
               {id, table_id, i, sort[i].sql, sort[i].dialect, sort[i].descending ? "DESC" : "ASC",
                sort[i].nulls_first ? "NULLS_FIRST" : "NULLS_LAST"}));
  }
  HEADRACE_RETURN_IF_ERROR(
      db.Run("INSERT INTO ducklake_sort_info VALUES (?, ?, ?, NULL)", {id, table_id, snapshot.id()}));
  return HideOrShowSortOrder(db, &snapshot, table_id);
}

absl::Status CheckNothingPrepared(Connection& db, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<LoadState> prepared, ListPrepared(db, table.id));
  if (prepared.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("table ", Quoted(table.name.ToString()), " has the prepared load ",
                   Quoted(prepared[0].receipt.label), "; commit or abort that first"));
}

}  // namespace headrace::lake
