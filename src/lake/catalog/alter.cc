#include "lake/catalog/alter.h"

#include <set>
#include <tuple>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/names.h"
#include "expr/syntax.h"
#include "lake/catalog/guessed_columns.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/partitions.h"
#include "lake/catalog/table_stats.h"
#include "lake/schema/file_options.h"
#include "lake/schema/retype.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// Copies rows, to begin at the snapshot in parameter 1.
constexpr std::string_view kCopyColumns =
    "INSERT INTO ducklake_column SELECT column_id, ?1, NULL, table_id, column_order, column_name, "
    "column_type, initial_default, default_value, nulls_allowed, parent_column, default_value_type, "
    "default_value_dialect FROM ducklake_column";

// Call once, after all changes to the columns.
absl::Status NoteNewColumns(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db, table));
  if (table.key) HEADRACE_RETURN_IF_ERROR(CheckNoOperationColumn(table.columns));
  snapshot.Note(absl::StrCat("altered_table:", table.id));
  HEADRACE_RETURN_IF_ERROR(NoteSchemaVersion(db, snapshot, table.id).status());
  return RenewInlinedTable(db, snapshot, table);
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

// Fails if a sort key is this column, or an expression that may use it. With
// `unless_plain`, a key that is just the column is allowed.
absl::Status CheckNotSortedBy(const Table& table, int index, bool unless_plain) {
  const std::string& name = table.columns[index].name;
  for (const SortExpression& key : table.sort) {
    const int named = ColumnNamedBy(key, table.columns);
    const bool is_plain_column = named >= 0;
    const absl::StatusOr<expr::Syntax> syntax = expr::Parse(key.sql);
    const bool is_in_text =
        syntax.ok() ? expr::UsesColumn(*syntax, name) : absl::StrContainsIgnoreCase(key.sql, name);
    const bool may_use_column = is_plain_column ? named == index : is_in_text;
    if (!may_use_column || (is_plain_column && unless_plain)) continue;
    return absl::FailedPreconditionError(absl::StrCat("column ", Quoted(name),
                                                      " is in the table's sort order (", Printable(key.sql),
                                                      "); change or reset that first"));
  }
  return absl::OkStatus();
}

absl::Status CheckNotPartitionedBy(const Table& table, const Column& column) {
  if (std::ranges::count(table.partitioning, column.id, &PartitionField::column_id) == 0)
    return absl::OkStatus();
  return absl::FailedPreconditionError("the table is partitioned by column " + Quoted(column.name) +
                                       "; change or reset that first");
}

absl::Status CheckNotInKey(const Table& table, const Column& column, std::string_view change) {
  if (!table.key || !table.key->Uses(column.id)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("column ", Quoted(column.name),
                   column.id == table.key->sequence ? " is the sequence column" : " is in the primary key",
                   ", and cannot be ", change));
}

// Inserts the columns and fields that `grown` has after those of `before`.
absl::Status InsertNewColumns(Connection& db, int64_t snapshot, int64_t table_id, const Columns& before,
                              const Columns& grown, const Value& parent) {
  for (size_t i = 0; i < before.size(); ++i) {
    HEADRACE_RETURN_IF_ERROR(
        InsertNewColumns(db, snapshot, table_id, before[i].children, grown[i].children, before[i].id));
  }
  return InsertColumns(db, snapshot, table_id, Columns(grown.begin() + std::ssize(before), grown.end()),
                       parent);
}

class Alteration {
 public:
  Alteration(Connection& db, NewSnapshot& snapshot, const Table& table)
      : db_(db), snapshot_(snapshot), before_(table), table_(table) {}

  absl::Status Apply(const TableChange& change) {
    HEADRACE_RETURN_IF_ERROR(Retype(change.retype_columns));
    if (change.sorted_by) table_.sort.clear();
    if (change.partitioned_by) table_.partitioning.clear();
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
    if (change.partitioned_by) HEADRACE_RETURN_IF_ERROR(Repartition(*change.partitioned_by));
    if (!change.new_name.empty()) HEADRACE_RETURN_IF_ERROR(RenameTo(change.new_name));

    HEADRACE_ASSIGN_OR_RETURN(const TableOptions options, NormalizeOptions(change.options));
    for (const auto& [key, value] : options) {
      const bool is_described = key == kOnNewColumnOption || key == kTimePrecisionOption;
      if (is_described && table_.options[key] != value) NoteNewDescription();
      HEADRACE_RETURN_IF_ERROR(
          db_.Run("DELETE FROM ducklake_metadata WHERE key = ? AND scope = 'table' AND scope_id = ?",
                  {key, table_.id}));
      HEADRACE_RETURN_IF_ERROR(
          db_.Run("INSERT INTO ducklake_metadata VALUES (?, ?, 'table', ?)", {key, value, table_.id}));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Repartition(const std::string& sql) {
    HEADRACE_ASSIGN_OR_RETURN(Partitioning fields, ParsePartitioning(sql, table_.columns));
    table_.partitioning = WithTablets(std::move(fields), table_.key, table_.columns);
    if (table_.partitioning == before_.partitioning) return absl::OkStatus();
    snapshot_.Note(absl::StrCat("altered_table:", table_.id));
    return StorePartitioning(db_, snapshot_, table_);
  }

  absl::Status RenameTo(const std::string& text) {
    HEADRACE_ASSIGN_OR_RETURN(const QualifiedName name, QualifiedName::Parse(text));
    if (name.schema && !absl::EqualsIgnoreCase(*name.schema, table_.name.schema))
      return RefusedError("a table stays in its schema, which is " + Quoted(table_.name.schema));
    if (name.table == table_.name.table) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db_, table_));
    return RenameTable(db_, snapshot_, table_, name.table);
  }

  // Starts a new schema version, by which every process caches its answers to Describe.
  void NoteNewDescription() {
    snapshot_.ChangeSchema();
    snapshot_.Note(absl::StrCat("altered_table:", table_.id));
  }

  // Compares the resolved orders too, because another program may have written the same order in different
  // SQL.
  bool HasSameSort() const {
    if (table_.sort == before_.sort) return true;
    const auto old_sort = ResolveSort(before_.sort, before_.columns);
    return !columns_changed_ && old_sort.ok() && old_sort == ResolveSort(table_.sort, table_.columns);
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
    HEADRACE_RETURN_IF_ERROR(
        db_.Run(absl::StrCat(kCopyColumns, old_row), {snapshot_.id(), table_.id, column.id}));
    HEADRACE_RETURN_IF_ERROR(db_.Run("UPDATE ducklake_column SET end_snapshot = ?1" + old_row,
                                     {snapshot_.id(), table_.id, column.id}));
    return db_.Run(
        "UPDATE ducklake_column SET column_name = ?, column_type = ? WHERE table_id = ? AND column_id = ? "
        "AND end_snapshot IS NULL",
        {column.name, column.type.DuckLakeName(), table_.id, column.id});
  }

  absl::Status Retype(const arrow::FieldVector& fields) {
    if (fields.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const Columns rewritten, ColumnsToRewriteFor(db_, table_, fields));
    for (const auto& field : fields) {
      const int index = IndexOf(table_.columns, field->name());
      Column& column = table_.columns[index];
      HEADRACE_ASSIGN_OR_RETURN(const bool was_guessed, ForgetGuessedColumn(db_, table_.id, column.id));
      if (was_guessed) NoteNewDescription();
      const bool is_rewritten = SignatureOf(rewritten[index]) != SignatureOf(column);
      HEADRACE_RETURN_IF_ERROR(is_rewritten ? Replace(column, rewritten[index]) : Widen(*field));
    }
    return absl::OkStatus();
  }

  absl::Status Replace(Column& column, const Column& retyped) {
    for (const Column& child : column.children) HEADRACE_RETURN_IF_ERROR(EndColumn(child));
    column = retyped;
    HEADRACE_RETURN_IF_ERROR(Revise(column));
    HEADRACE_RETURN_IF_ERROR(InsertColumns(db_, snapshot_.id(), table_.id, column.children, column.id));
    snapshot_.TakeFileId();  // DuckDB caches a table's statistics by this counter.
    HEADRACE_RETURN_IF_ERROR(ForgetColumnBounds(db_, table_.id, column.id));
    return db_.Run(
        "UPDATE ducklake_column SET initial_default = NULL, default_value = ?, default_value_type = ? "
        "WHERE table_id = ? AND column_id = ? AND end_snapshot IS NULL",
        {column.default_value.value_or("NULL"), column.default_is_computed ? "expression" : "literal",
         table_.id, column.id});
  }

  absl::Status Drop(const std::string& name) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table_.columns, name));
    HEADRACE_RETURN_IF_ERROR(CheckNotInKey(table_, table_.columns[index], "dropped"));
    HEADRACE_RETURN_IF_ERROR(CheckNotSortedBy(table_, index, false));
    HEADRACE_RETURN_IF_ERROR(CheckNotPartitionedBy(table_, table_.columns[index]));
    HEADRACE_RETURN_IF_ERROR(EndColumn(table_.columns[index]));
    table_.columns.erase(table_.columns.begin() + index);
    return absl::OkStatus();
  }

  absl::Status Rename(const std::string& from, const std::string& to) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table_.columns, from));
    HEADRACE_RETURN_IF_ERROR(CheckName("column", to));
    if (const int other = IndexOf(table_.columns, to); other >= 0 && other != index) return NameIsTaken(to);
    if (table_.columns[index].name == to) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNotSortedBy(table_, index, true));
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
    HEADRACE_RETURN_IF_ERROR(CheckNotInKey(table_, column, "widened"));
    if (!IsWidening(*from, *to)) {
      return RefusedError(absl::StrCat(
          "column ", Quoted(column.name), " cannot go from ", Printable(SqlTypeName(*from)), " to ",
          Printable(SqlTypeName(*to)),
          "; an integer can become a wider one of the same signedness, and FLOAT can become DOUBLE. ",
          "For any other change, retype the column"));
    }
    column.type = wanted[0].type;
    HEADRACE_RETURN_IF_ERROR(Revise(column));
    return column.type == TypeId::kDouble ? ReformatFloatsAsDoubles(column) : absl::OkStatus();
  }

  absl::Status ReformatFloatsAsDoubles(const Column& column) {
    // Leave alone the files from before the column was retyped to FLOAT, whose bounds are of another type.
    constexpr std::string_view kOfFloats =
        " AND data_file_id IN (SELECT data_file_id FROM ducklake_data_file WHERE table_id = ?1 "
        "AND begin_snapshot >= (SELECT coalesce(max(end_snapshot), 0) FROM ducklake_column "
        "WHERE table_id = ?1 AND column_id = ?2 AND column_type <> 'float32'))";
    const std::tuple<std::string_view, std::string_view, std::string_view> tables[] = {
        {"ducklake_file_column_stats", "data_file_id", kOfFloats},
        {"ducklake_table_column_stats", "column_id", ""}};
    for (const auto& [stats, key, condition] : tables) {
      constexpr std::string_view kWhere = " WHERE table_id = ?1 AND column_id = ?2";
      HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db_.Query(absl::StrCat("SELECT min_value, max_value, ", key,
                                                                        " FROM ", stats, kWhere, condition),
                                                           {table_.id, column.id}));
      for (const Row& row : rows) {
        HEADRACE_RETURN_IF_ERROR(
            db_.Run(absl::StrCat("UPDATE ", stats, " SET min_value = ?3, max_value = ?4", kWhere, " AND ",
                                 key, " = ?5"),
                    {table_.id, column.id, FormatAsDouble(row[0]), FormatAsDouble(row[1]), row[2]}));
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
    }
    HEADRACE_ASSIGN_OR_RETURN(const int64_t last_id, LastColumnId(db_, table_.id));
    HEADRACE_ASSIGN_OR_RETURN(Columns added, ColumnsFor(arrow::Schema(fields), /*declared=*/true, last_id));
    for (Column& column : added) {
      if (!column.nullable && !column.default_value)
        return RefusedError("the new column " + Quoted(column.name) +
                            " cannot be NOT NULL without a DEFAULT");
      column.initial_default = column.default_value;
    }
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
  HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
  return Alteration(db, snapshot, table).Apply(change);
}

absl::StatusOr<Columns> ColumnsToRewriteFor(Connection& db, const Table& table,
                                            const arrow::FieldVector& fields) {
  HEADRACE_ASSIGN_OR_RETURN(int64_t last_id, LastColumnId(db, table.id));
  Columns columns = table.columns;
  std::set<int> seen;
  for (const auto& field : fields) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(columns, field->name()));
    const Column& column = table.columns[index];
    if (!seen.insert(index).second)
      return RefusedError("column " + Quoted(column.name) + " is retyped twice");
    const bool has_default = field->metadata() && field->metadata()->Contains(kDefaultKey);
    if (has_default || (!field->nullable() && column.nullable)) {
      return RefusedError("column " + Quoted(column.name) +
                          " keeps its NOT NULL and its default, so give only its type");
    }
    HEADRACE_ASSIGN_OR_RETURN(const Columns wanted, ColumnsFor(arrow::Schema({field}), /*declared=*/false));
    HEADRACE_ASSIGN_OR_RETURN(const auto from, ArrowTypeOf(column));
    HEADRACE_ASSIGN_OR_RETURN(const auto to, ArrowTypeOf(wanted[0]));
    if (from->Equals(*to)) continue;
    // A key's type decides its bucket, and its bytes in the indexes and among the deleted keys.
    HEADRACE_RETURN_IF_ERROR(CheckNotInKey(table, column, "retyped; load the rows into a new table"));
    if (IsWidening(*from, *to)) continue;
    HEADRACE_RETURN_IF_ERROR(CheckNotSortedBy(table, index, /*unless_plain=*/to->num_fields() == 0));
    HEADRACE_RETURN_IF_ERROR(CheckNotPartitionedBy(table, column));
    HEADRACE_ASSIGN_OR_RETURN(columns[index], Retyped(column, *field, last_id));
  }
  return columns;
}

absl::Status AddColumns(Connection& db, NewSnapshot& snapshot, Table& table, const Columns& grown) {
  HEADRACE_RETURN_IF_ERROR(InsertNewColumns(db, snapshot.id(), table.id, table.columns, grown, {}));
  table.columns = grown;
  return NoteNewColumns(db, snapshot, table);
}

absl::Status RestoreSchema(Connection& db, NewSnapshot& snapshot, const Table& table, const Table& then,
                           int64_t restored) {
  Table now = table;
  now.columns = then.columns;
  now.partitioning = then.partitioning;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> changes, ListColumnChanges(db, table.id));
  if (changes.back() > restored) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run("UPDATE ducklake_column SET end_snapshot = ?3 "
               "WHERE table_id = ?2 AND end_snapshot IS NULL AND begin_snapshot > ?1",
               {restored, table.id, snapshot.id()}));
    HEADRACE_RETURN_IF_ERROR(db.Run(
        absl::StrCat(kCopyColumns, " WHERE table_id = ?2 AND begin_snapshot <= ?3 AND end_snapshot > ?3"),
        {snapshot.id(), table.id, restored}));
    HEADRACE_ASSIGN_OR_RETURN(
        const std::vector<int64_t> retyped,
        db.Numbers(
            "SELECT column_id FROM ducklake_column WHERE table_id = ? AND coalesce(end_snapshot, ?) > ? "
            "GROUP BY 1 HAVING count(DISTINCT column_type) > 1",
            {table.id, kNewestSnapshot, restored}));
    for (const int64_t id : retyped) HEADRACE_RETURN_IF_ERROR(ForgetColumnBounds(db, table.id, id));
    HEADRACE_RETURN_IF_ERROR(NoteNewColumns(db, snapshot, now));
  }
  if (then.sort != table.sort) HEADRACE_RETURN_IF_ERROR(StoreSortOrder(db, snapshot, table.id, then.sort));
  return then.partitioning == table.partitioning ? absl::OkStatus() : StorePartitioning(db, snapshot, now);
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
