// What differs between the databases.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "adbc/connection.h"
#include "columnar/names.h"
#include "types/logical_type.h"

namespace headrace::adbc {

struct TableName {
  std::string schema;
  std::string table;
  std::string sql;  // Qualified and quoted.
  std::string key;  // The same for every spelling of one table.
};

struct Column {
  std::string name;
  TypePtr type;  // What values are cast to, without loss. Null if the column takes any type.
  bool nullable = true;
  bool has_default = false;
  // Set if the driver cannot write the column's type: values then pass through a temporary table, from which
  // the database casts them to this.
  std::string cast;
  // Set, with `cast`, to the column's type if the database would silently round or cut values to fit it.
  std::string narrow_type;
  size_t max_characters = 0;            // If not zero, the database would silently drop spaces beyond these.
  bool parses_numbers = false;          // The database turns text that reads as a number into one.
  std::string default_sql = "DEFAULT";  // What an UPDATE sets it to, to reset it.
};

struct TableDefinition {
  TableName name;
  std::vector<Column> columns;  // Empty if there is no such table.
  bool staged = false;          // Its rows must pass through a temporary table, whatever their columns.
};

// All but kAppend shut other writers out.
enum class TableUse { kAppend, kRewrite, kAlter };

struct TableToUse {
  TableName name;
  TableUse use = TableUse::kAppend;
};

// The column that counts the rows of a temporary table, since only DuckDB keeps those in order.
inline constexpr char kOrdinalColumn[] = "headrace_ordinal";

// Immutable, and so thread-safe.
class Dialect {
 public:
  struct Traits {
    Classifier classify;
    size_t max_name_bytes = kMaxNameBytes;
    bool one_writer = false;
    bool waits_for_others = false;  // Any statement may wait for another transaction.
    // The driver ingests whole rows, so a load that leaves a column to its default is staged.
    bool whole_rows = false;
    bool has_zone_maps = false;  // The database finds the oldest rows without an index.
    // The schema of the sink's own tables. Set if the database's default schema depends on the session.
    std::optional<std::string> own_schema;
    std::string_view lock_rows;          // Ends a query for rows that the transaction will update.
    std::string_view skip_locked;        // The same, leaving out those that another transaction has.
    std::string_view with_given_values;  // Has an INSERT take the load's values for an identity column.
  };

  explicit Dialect(Traits traits) : traits(std::move(traits)) {}
  virtual ~Dialect() = default;

  // Configures a new connection.
  virtual absl::Status SetUp(Connection& db, absl::Duration busy_timeout) const = 0;

  virtual TableName Locate(const QualifiedName& name) const = 0;

  virtual absl::StatusOr<TableDefinition> Describe(Connection& db, const TableName& name) const = 0;

  // Text that tells the table from any other that has had its name. It stays the same while the table is
  // altered. Two identities can be compared only if they agree up to their last slash, if any. It is empty
  // until Mark has been called, and unset if there is no such table or the sink cannot keep track of it.
  virtual absl::StatusOr<std::optional<std::string>> IdentityOf(Connection& db,
                                                                const TableName& name) const = 0;
  // Gives the table an identity, in a database that has none of its own for tables.
  virtual absl::Status Mark(Connection& /*db*/, const TableName& /*name*/) const { return absl::OkStatus(); }

  // The names of the columns of its primary key, a row each. Empty if it has none.
  virtual absl::StatusOr<Rows> PrimaryKeyOf(Connection& db, const TableName& name) const = 0;

  // Begins a transaction in which nobody else can change the tables' columns, and locks them in this order.
  // If another has one, and without `wait`, the error is DeadlineExceeded.
  virtual absl::Status Begin(Connection& db, std::span<const TableToUse> tables, bool wait) const = 0;

  // Called in a transaction that has changed nothing yet, before the table is created. Returns whether that
  // has lost the locks of Begin, so that the caller must start again.
  virtual absl::StatusOr<bool> MakeSchema(Connection& db, const TableName& name) const = 0;

  // The other tables whose rows a foreign key deletes or changes when this one's are deleted.
  virtual absl::StatusOr<Rows> CascadesOf(Connection& db, const TableName& name) const = 0;

  // How a new column declares a PlainType.
  virtual std::string DeclaredType(const arrow::DataType& type) const = 0;

  // Turns values of the column's type into those that the driver is given. The result's type depends on the
  // column alone.
  virtual absl::StatusOr<ArrayPtr> Encode(const Column& column, const ArrayPtr& values) const = 0;

  // Inserts encoded rows in their order. `table` has just their columns.
  virtual absl::Status Append(Connection& db, const TableDefinition& table,
                              const arrow::RecordBatchVector& rows) const = 0;

  // Puts encoded rows of these columns into a temporary table, and returns its name.
  virtual absl::StatusOr<std::string> Stage(Connection& db, const std::vector<Column>& columns,
                                            const arrow::RecordBatchVector& rows) const;
  // Once the staged values have been used: refuses any that their columns have changed. The stage has
  // kOrdinalColumn.
  virtual absl::Status CheckStaged(Connection& db, const std::vector<Column>& columns,
                                   const std::string& stage) const;
  // Gets rid of the rows of a temporary table.
  virtual absl::Status EndStage(Connection& db, const std::string& stage) const;

  const Traits traits;
};

// Each asks `db` what it needs to know of the database.
absl::StatusOr<std::unique_ptr<Dialect>> MakeDuckDb(Connection& db);
absl::StatusOr<std::unique_ptr<Dialect>> MakePostgres(Connection& db);
absl::StatusOr<std::unique_ptr<Dialect>> MakeSqlite(Connection& db);

// The type of a SQLite column that is declared so, in capitals. Null if it takes any type.
TypePtr SqliteTypeOf(const std::string& declared);

// Whether Arrow lacks this type of DuckDB's, or DuckDB exports it as something which it does not read back.
bool IsDuckDbTextType(std::string_view declared);

// A column of the temporary table with the alias `s`, in the type that its table has.
std::string StagedValue(const Column& column);
// The rows with kOrdinalColumn as their last, which counts from 1.
absl::StatusOr<arrow::RecordBatchVector> WithOrdinals(arrow::RecordBatchVector rows);

// The quoted names, with commas.
std::string ColumnList(const std::vector<Column>& columns);

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts);

// The type of `declared` if it reads such as NAME(10,2), for a decimal that Arrow can hold. Otherwise null.
TypePtr DecimalOf(std::string_view declared);

// Refuses an interval with a part of a microsecond, at any depth. The drivers would drop it.
absl::Status CheckWholeMicroseconds(const arrow::Array& values);

}  // namespace headrace::adbc
