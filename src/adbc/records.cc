#include "adbc/records.h"

#include <limits>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::adbc {
namespace {

constexpr std::string_view kFormatVersion = "1";

// The time of commit of a label that is kept as long as its table. Unlike a column of its own, this also
// keeps the label from the expiry of an older server that shares the database.
constexpr int64_t kNeverOld = std::numeric_limits<int64_t>::max();

// A table's identity is stored as a position. No user's position has this name, since Stored escapes the %.
constexpr std::string_view kIdentityName = "'%table'";

// Labels and positions may hold any bytes, which a text column may not, so some are stored as %XX. The result
// is safe as a literal; not every driver has parameters for a query.
std::string Stored(std::string_view bytes) {
  std::string text = "'";
  for (const char c : bytes) {
    if (c < ' ' || c > '~' || c == '%' || c == '\'' || c == '\\') {
      absl::StrAppendFormat(&text, "%%%02X", static_cast<unsigned char>(c));
    } else {
      text += c;
    }
  }
  return text + "'";
}

std::string Restored(const std::optional<std::string>& stored) {
  const std::string text = stored.value_or("");
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string byte;
    const bool escaped = text[i] == '%' && absl::HexStringToBytes(text.substr(i + 1, 2), &byte);
    bytes += escaped ? byte : text.substr(i, 1);
    if (escaped) i += 2;
  }
  return bytes;
}

std::string StoredList(const std::vector<std::string>& items) {
  const auto format = [](std::string* out, const std::string& item) { *out += Stored(item); };
  return absl::StrCat("(", absl::StrJoin(items, ", ", format), ")");
}

}  // namespace

Records::Records(const Dialect& dialect)
    : dialect_(dialect),
      metadata_(dialect.Locate({.schema = dialect.traits.own_schema, .table = "headrace_sink_metadata"})),
      labels_(dialect.Locate({.schema = dialect.traits.own_schema, .table = "headrace_sink_label"})),
      positions_(dialect.Locate({.schema = dialect.traits.own_schema, .table = "headrace_sink_position"})) {}

absl::Status Records::CreateTables(Connection& db) {
  // Check for the table first, because a user who may not create tables is refused even with IF NOT EXISTS.
  const auto create = [&](const TableName& name, std::string_view definition,
                          const std::string& index = "") -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(TableDefinition table, dialect_.Describe(db, name));
    if (!table.columns.empty()) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN"));
    absl::Status created = db.Run(absl::StrCat("CREATE TABLE ", name.sql, " ", definition));
    if (created.ok() && !index.empty()) created = db.Run(index);
    if (created.ok()) created = db.Run("COMMIT");
    if (created.ok()) return created;
    db.Run("ROLLBACK").IgnoreError();
    // The failure is harmless if another server has just created the table.
    HEADRACE_ASSIGN_OR_RETURN(table, dialect_.Describe(db, name));
    return table.columns.empty() ? Annotate(created, "creating " + name.table) : absl::OkStatus();
  };
  // Create and fill the table in one statement, so that no other server finds it empty.
  HEADRACE_RETURN_IF_ERROR(create(metadata_, absl::StrCat("AS SELECT CAST('version' AS TEXT) AS key, CAST(",
                                                          SqlLiteral(kFormatVersion), " AS TEXT) AS value")));
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT value FROM " + metadata_.sql + " WHERE key = 'version'"));
  if (const std::string version = rows.empty() ? "" : rows[0][0].value_or(""); version != kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the database's headrace_sink tables have format version ", Quoted(version),
                     ", and this program knows ", kFormatVersion, "; use a newer Headrace"));
  }
  // SQLite takes no schema in this place, and PostgreSQL needs one if its search path lacks ours.
  const std::string indexed = dialect_.traits.own_schema ? labels_.sql : "headrace_sink_label";
  HEADRACE_RETURN_IF_ERROR(create(
      labels_,
      "(label TEXT NOT NULL, table_key TEXT NOT NULL, table_name TEXT NOT NULL, fingerprint TEXT NOT NULL, "
      "row_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, committed_at BIGINT NOT NULL, attempt BIGINT, "
      "PRIMARY KEY (label, table_key))",
      dialect_.traits.has_zone_maps
          ? ""
          : "CREATE INDEX headrace_sink_label_age ON " + indexed + " (committed_at)"));
  HEADRACE_ASSIGN_OR_RETURN(stores_attempts_, AddAttemptColumn(db));
  return create(
      positions_,
      "(table_key TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (table_key, name))");
}

absl::StatusOr<bool> Records::AddAttemptColumn(Connection& db) const {
  constexpr size_t kColumnsWithAttempt = 8;
  HEADRACE_ASSIGN_OR_RETURN(const TableDefinition table, dialect_.Describe(db, labels_));
  // A user who may only insert into the table goes on without attempt ids.
  return table.columns.size() >= kColumnsWithAttempt ||
         db.Run("ALTER TABLE " + labels_.sql + " ADD COLUMN attempt BIGINT").ok();
}

absl::StatusOr<std::map<std::string, LoadState>> Records::FindLabels(
    Connection& db, const TableName& table, const std::vector<std::string>& labels) const {
  std::map<std::string, LoadState> found;
  if (labels.empty()) return found;
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(absl::StrCat("SELECT label, fingerprint, row_count, byte_count, ",
                            stores_attempts_ ? "attempt" : "0", " FROM ", labels_.sql, " WHERE label IN ",
                            StoredList(labels), " AND table_key = ", Stored(table.key))));
  for (const Row& row : rows) {
    LoadState& state = found[Restored(row[0])];
    state.phase = LoadState::Phase::kVisible;
    state.receipt.label = Restored(row[0]);
    state.fingerprint = Restored(row[1]);
    if (!absl::SimpleAtoi(row[2].value_or(""), &state.receipt.rows) ||
        !absl::SimpleAtoi(row[3].value_or(""), &state.receipt.bytes) ||
        !absl::SimpleAtoi(row[4].value_or("0"), &state.receipt.attempt)) {
      return absl::DataLossError("a row of " + labels_.table + " has a count that is not a number");
    }
  }
  return found;
}

absl::StatusOr<std::map<std::string, std::string>> Records::FindPositions(
    Connection& db, const TableName& table, const std::vector<std::string>& names, bool for_update) const {
  std::map<std::string, std::string> found;
  if (names.empty()) return found;
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(absl::StrCat("SELECT name, value FROM ", positions_.sql,
                            " WHERE table_key = ", Stored(table.key), " AND name IN ", StoredList(names),
                            for_update ? dialect_.traits.lock_rows : "")));
  for (const Row& row : rows) found[Restored(row[0])] = Restored(row[1]);
  return found;
}

absl::StatusOr<std::multimap<std::string, std::string>> Records::FindTables(
    Connection& db, const std::vector<std::string>& labels) const {
  std::multimap<std::string, std::string> found;
  if (labels.empty()) return found;
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query(absl::StrCat("SELECT label, table_name FROM ", labels_.sql,
                                                  " WHERE label IN ", StoredList(labels))));
  for (const Row& row : rows) found.emplace(Restored(row[0]), Restored(row[1]));
  return found;
}

absl::Status Records::AddLabels(Connection& db, const TableName& table, const std::string& given_name,
                                std::span<const PendingLoad* const> loads) const {
  const std::string names = absl::StrCat(Stored(table.key), ", ", Stored(given_name));
  const int64_t now = absl::ToUnixMicros(WallNow());
  std::string values;
  for (const PendingLoad* load : loads) {
    const Receipt& receipt = load->receipt;
    if (receipt.label.empty()) continue;
    absl::StrAppend(&values, values.empty() ? "(" : ", (", Stored(receipt.label), ", ", names, ", ",
                    Stored(load->fingerprint), ", ", receipt.rows, ", ", receipt.bytes, ", ",
                    load->keep_label ? kNeverOld : now);
    absl::StrAppend(&values, stores_attempts_ ? absl::StrCat(", ", receipt.attempt) : "", ")");
  }
  if (values.empty()) return absl::OkStatus();
  return db.Run(
      absl::StrCat("INSERT INTO ", labels_.sql,
                   " (label, table_key, table_name, fingerprint, row_count, byte_count, committed_at",
                   stores_attempts_ ? ", attempt" : "", ") VALUES ", values));
}

absl::Status Records::SetPosition(Connection& db, const TableName& table, const std::string& name,
                                  const std::string& value, bool is_new) const {
  // Use INSERT and not an upsert: if two loads both found the position unset, one must fail.
  if (is_new) {
    return db.Run(absl::StrCat("INSERT INTO ", positions_.sql, " (table_key, name, value) VALUES ",
                               StoredList({table.key, name, value})));
  }
  return db.Run(absl::StrCat("UPDATE ", positions_.sql, " SET value = ", Stored(value),
                             " WHERE table_key = ", Stored(table.key), " AND name = ", Stored(name)));
}

absl::StatusOr<Standing> Records::StandingOf(Connection& db, const TableName& table, bool for_update) const {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> identity, dialect_.IdentityOf(db, table));
  if (!identity) return Standing::kRecorded;
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows found,
      db.Query(absl::StrCat("SELECT value FROM ", positions_.sql, " WHERE table_key = ", Stored(table.key),
                            " AND name = ", kIdentityName, for_update ? dialect_.traits.lock_rows : "")));
  if (found.empty()) return Standing::kUnrecorded;
  const std::string recorded = Restored(found[0][0]);
  if (recorded == *identity) return Standing::kRecorded;

  const auto scope = [](const std::string& text) { return text.substr(0, text.rfind('/') + 1); };
  if (scope(recorded) != scope(*identity)) return Standing::kUnrecorded;
  // A new table with rows is likely a copy of the old one, as a migration makes. It keeps the labels, or a
  // retry would double its rows.
  HEADRACE_ASSIGN_OR_RETURN(const Rows any, db.Query("SELECT 1 FROM " + table.sql + " LIMIT 1"));
  return any.empty() ? Standing::kRecreated : Standing::kUnrecorded;
}

absl::Status Records::RecordIdentity(Connection& db, const TableName& table) const {
  HEADRACE_ASSIGN_OR_RETURN(std::optional<std::string> identity, dialect_.IdentityOf(db, table));
  if (identity == "") {
    HEADRACE_RETURN_IF_ERROR(dialect_.Mark(db, table));
    HEADRACE_ASSIGN_OR_RETURN(identity, dialect_.IdentityOf(db, table));
  }
  if (!identity) return absl::OkStatus();
  return db.Run(absl::StrCat("INSERT INTO ", positions_.sql, " (table_key, name, value) VALUES (",
                             Stored(table.key), ", ", kIdentityName, ", ", Stored(*identity),
                             ") ON CONFLICT (table_key, name) DO UPDATE SET value = excluded.value"));
}

absl::Status Records::Forget(Connection& db, const TableName& table) const {
  const std::string where = " WHERE table_key = " + Stored(table.key);
  HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("DELETE FROM ", labels_.sql, where)));
  return db.Run(absl::StrCat("DELETE FROM ", positions_.sql, where));
}

absl::Status Records::Expire(Connection& db, absl::Time before) const {
  std::string old = absl::StrCat("committed_at < ", absl::ToUnixMicros(std::max(before, absl::UnixEpoch())));
  if (const std::string_view skip = dialect_.traits.skip_locked; !skip.empty()) {
    old = absl::StrCat("(label, table_key) IN (SELECT label, table_key FROM ", labels_.sql, " WHERE ", old,
                       skip, ")");
  }
  return db.Run(absl::StrCat("DELETE FROM ", labels_.sql, " WHERE ", old));
}

}  // namespace headrace::adbc
