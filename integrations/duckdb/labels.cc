#include "labels.h"

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/parser/keyword_helper.hpp>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <arrow/util/uri.h>

#include "errors.h"

namespace headrace::duck {
namespace {

constexpr absl::Duration kLabelRetention = absl::Hours(7 * 24);
// A table's identity is the digits after this text in its comment.
constexpr std::string_view kMark = "[headrace ";
constexpr size_t kMarkDigits = 16;

std::string SinkTable(const Database& database, const std::string& what) {
  return database.TableSql({"main", "headrace_sink_" + what});
}

// As a literal. A label may hold any bytes, which a text column may not, so some are stored as %XX.
std::string StoredText(std::string_view bytes) {
  std::string literal = "'";
  for (const char byte : bytes) {
    const bool is_plain = byte >= ' ' && byte <= '~' && !absl::StrContains(R"(%'\)", byte);
    literal += is_plain ? std::string(1, byte) : absl::StrFormat("%%%02X", static_cast<unsigned char>(byte));
  }
  return literal + "'";
}

// Unset if there is no such table.
std::optional<std::string> CommentOf(Database& database, const TableName& name) {
  const auto found = database.Run(
      "SELECT schema_name, table_name, coalesce(comment, '') FROM duckdb_tables() WHERE database_name = " +
      duckdb::KeywordHelper::WriteQuoted(database.catalog()) + " AND lower(table_name) = lower(" +
      duckdb::KeywordHelper::WriteQuoted(name.table) + ")");
  for (duckdb::idx_t row = 0; row < found->RowCount(); ++row) {
    const TableName each = {found->GetValue(0, row).ToString(), found->GetValue(1, row).ToString()};
    if (each.Key() == name.Key()) return found->GetValue(2, row).ToString();
  }
  return std::nullopt;
}

std::string IdentityIn(const std::string& comment) {
  const size_t mark = comment.rfind(kMark);
  return mark == std::string::npos ? "" : comment.substr(mark + kMark.size(), kMarkDigits);
}

std::optional<std::string> RecordedIdentity(Database& database, const TableName& name) {
  const auto found = database.Run("SELECT value FROM " + SinkTable(database, "position") +
                                  " WHERE name = '%table' AND table_key = " + StoredText(name.Key()));
  if (found->RowCount() == 0) return std::nullopt;
  return arrow::util::UriUnescape(found->GetValue(0, 0).ToString());
}

// Whether the labels under this name are those of a table that was dropped. A new table with rows is likely a
// copy of the old one, and keeps them.
bool WasDropped(Database& database, const TableName& name) {
  const std::optional<std::string> comment = CommentOf(database, name);
  if (!comment) return true;
  const std::optional<std::string> recorded = RecordedIdentity(database, name);
  return recorded && *recorded != IdentityIn(*comment) &&
         database.Run("SELECT 1 FROM " + database.TableSql(name) + " LIMIT 1")->RowCount() == 0;
}

}  // namespace

void CreateLabelTables(Database& database) {
  const std::string metadata = SinkTable(database, "metadata");
  database.Run("CREATE TABLE IF NOT EXISTS " + metadata + " AS SELECT 'version' AS key, '1' AS value");
  const std::string version = database.Run("SELECT max(value) FROM " + metadata + " WHERE key = 'version'")
                                  ->GetValue(0, 0)
                                  .ToString();
  if (version != "1") {
    Check(absl::FailedPreconditionError("the database's headrace_sink tables have format version " +
                                        InQuotes(version) +
                                        ", and this extension knows 1; use a newer Headrace"));
  }
  const std::string labels = SinkTable(database, "label");
  database.Run("CREATE TABLE IF NOT EXISTS " + labels + R"( (
      label TEXT NOT NULL, table_key TEXT NOT NULL, table_name TEXT NOT NULL, fingerprint TEXT NOT NULL,
      row_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, committed_at BIGINT NOT NULL, attempt BIGINT,
      PRIMARY KEY (label, table_key)))");
  database.Run("ALTER TABLE " + labels + " ADD COLUMN IF NOT EXISTS attempt BIGINT");
  database.Run("CREATE TABLE IF NOT EXISTS " + SinkTable(database, "position") + R"( (
      table_key TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (table_key, name)))");
}

bool IsLabelTable(const TableName& name) { return name.Key().starts_with(R"("main"."headrace_sink_)"); }

void RecordTable(Database& database, const TableName& name) {
  const std::optional<std::string> found = CommentOf(database, name);
  if (!found || RecordedIdentity(database, name) == IdentityIn(*found)) return;
  if (WasDropped(database, name)) ForgetLabels(database, name);
  std::string comment = *found;
  if (IdentityIn(comment).empty()) {
    const std::string random =
        absl::StrReplaceAll(duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()), {{"-", ""}});
    absl::StrAppend(&comment, comment.empty() ? "" : " ", kMark, random.substr(0, kMarkDigits), "]");
    database.Run("COMMENT ON TABLE " + database.TableSql(name) + " IS " +
                 duckdb::KeywordHelper::WriteQuoted(comment));
  }
  database.Run(absl::StrCat("INSERT OR REPLACE INTO ", SinkTable(database, "position"), " VALUES (",
                            StoredText(name.Key()), ", '%table', ", StoredText(IdentityIn(comment)), ")"));
}

LoadState FindLabel(Database& database, const TableName& name, const std::string& label) {
  const auto found = database.Run(absl::StrCat(
      "SELECT fingerprint, row_count, byte_count, coalesce(attempt, 0) FROM ", SinkTable(database, "label"),
      " WHERE label = ", StoredText(label), " AND table_key = ", StoredText(name.Key())));
  if (found->RowCount() == 0 || WasDropped(database, name)) return {};
  const auto number = [&](int column) { return found->GetValue(column, 0).GetValue<uint64_t>(); };
  return {.phase = LoadState::Phase::kVisible,
          .receipt = {.label = label, .rows = number(1), .bytes = number(2), .attempt = number(3)},
          .fingerprint = arrow::util::UriUnescape(found->GetValue(0, 0).ToString())};
}

void StoreLabel(Database& database, const TableName& name, const LoadSpec& spec,
                const std::string& fingerprint, const Receipt& totals) {
  const int64_t committed_at = spec.keep_label ? INT64_MAX : absl::ToUnixMicros(absl::Now());
  database.Run(absl::StrFormat(
      "INSERT INTO %s (label, table_key, table_name, fingerprint, row_count, byte_count, committed_at, "
      "attempt) "
      "VALUES (%s, %s, %s, %s, %d, %d, %d, %d)",
      SinkTable(database, "label"), StoredText(spec.label), StoredText(name.Key()), StoredText(spec.table),
      StoredText(fingerprint), totals.rows, totals.bytes, committed_at, spec.attempt));
}

void ForgetLabels(Database& database, const TableName& name) {
  for (const char* what : {"label", "position"})
    database.Run("DELETE FROM " + SinkTable(database, what) + " WHERE table_key = " + StoredText(name.Key()));
}

void ExpireLabels(Database& database) {
  database.Run(absl::StrCat("DELETE FROM ", SinkTable(database, "label"), " WHERE committed_at < ",
                            absl::ToUnixMicros(absl::Now() - kLabelRetention)));
}

}  // namespace headrace::duck
