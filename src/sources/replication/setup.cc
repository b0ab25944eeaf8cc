#include "sources/replication/setup.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/keyed_table.h"
#include "ingest/limits.h"
#include "sources/replication/positions.h"

namespace headrace::replication {
namespace {

constexpr int kOldestVersion = 14;
constexpr size_t kMaxTables = ingest::kMaxTransactionTables - 1;  // One more holds the position.
constexpr int kNameLockClass = 0x68647270;                        // "hdrp"

absl::Status NeedsStatements(std::string_view problem, const std::vector<std::string>& statements) {
  return absl::FailedPreconditionError(absl::StrCat(
      problem, "; have an administrator run: ", Printable(absl::StrJoin(statements, "; ")), ";"));
}

std::string WantedPublication(const Names& names, const SourceTable& table) {
  if (!table.is_chosen) return "";
  return table.has_identity ? names.publication : names.inserts_publication;
}

absl::StatusOr<std::vector<std::string>> ExistingPublications(Connection& db, const Names& names) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query(absl::StrCat("SELECT pubname FROM pg_publication WHERE pubname IN (",
                                                  SqlLiteral(names.publication), ", ",
                                                  SqlLiteral(names.inserts_publication), ") ORDER BY 1")));
  std::vector<std::string> existing;
  for (const Row& row : rows) existing.push_back(row[0].text);
  return existing;
}

absl::Status CheckColumnNames(const SourceTable& table) {
  std::set<std::string> seen;
  for (const SourceColumn& column : table.columns) {
    const bool is_reserved = IsOperationColumn(column.name) || IsKeepColumn(column.name);
    if (!is_reserved && seen.insert(absl::AsciiStrToLower(column.name)).second) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "table ", Quoted(table.lake_name), " has a column ", Quoted(column.name),
        is_reserved ? ", a name that the lake keeps for itself" : " and another that differs only in case",
        "; rename it, or leave the table out with --tables"));
  }
  return absl::OkStatus();
}

absl::Status CheckNames(const Catalog& catalog) {
  std::map<std::string, std::string> by_lake_name = {{kStateTable, "the one that holds the position"}};
  for (const SourceTable& table : catalog.tables) {
    if (!table.is_chosen) continue;
    HEADRACE_RETURN_IF_ERROR(CheckColumnNames(table));
    const std::string name(absl::StripPrefix(absl::AsciiStrToLower(table.lake_name), "main."));
    const auto [other, is_new] = by_lake_name.emplace(name, Printable(table.SqlName()));
    if (is_new) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the table ", Printable(table.SqlName()), " and ", other->second,
                     " would have one name in the lake; leave one out with --tables"));
  }
  if (by_lake_name.size() - 1 <= kMaxTables) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("there are ", by_lake_name.size() - 1, " tables, and one replication takes ", kMaxTables,
                   "; split them with --tables, and give each part its own --name"));
}

}  // namespace

absl::Status CheckServer(Connection& db) {
  if (db.version() < kOldestVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the source is PostgreSQL ", db.version(), ", and replication needs ", kOldestVersion, " or later"));
  }
  // Amazon RDS grants replication through a role.
  HEADRACE_ASSIGN_OR_RETURN(const Row row, db.QueryRow(R"(
    SELECT current_setting('wal_level'), current_setting('max_wal_senders'), current_setting('max_replication_slots'),
      rolname, rolsuper OR rolreplication OR EXISTS (
        SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))
    FROM pg_roles WHERE rolname = current_user)"));
  std::vector<std::string> problems;
  std::vector<std::string> statements;
  const auto need = [&](bool is_met, std::string problem, std::string statement) {
    if (is_met) return;
    problems.push_back(std::move(problem));
    statements.push_back(std::move(statement));
  };
  need(row[0].text == "logical", "wal_level is " + row[0].text, "ALTER SYSTEM SET wal_level = logical");
  // A copy of a table takes a second slot and a second sender for its snapshot.
  need(row[1].number() >= 2, "max_wal_senders is " + row[1].text, "ALTER SYSTEM SET max_wal_senders = 10");
  need(row[2].number() >= 2, "max_replication_slots is " + row[2].text,
       "ALTER SYSTEM SET max_replication_slots = 10");
  const bool needs_restart = !problems.empty();
  need(row[4].is_true(), "the user " + Quoted(row[3].text) + " may not replicate",
       "ALTER ROLE " + SqlIdentifier(row[3].text) + " REPLICATION");
  if (problems.empty()) return absl::OkStatus();
  const absl::Status status =
      NeedsStatements("in the source, " + absl::StrJoin(problems, ", and "), statements);
  return {status.code(), absl::StrCat(status.message(), needs_restart ? " and then restart PostgreSQL" : "")};
}

absl::Status LockName(Connection& db, const Names& names) {
  // Wait a little, since the source may not have noticed yet that the last holder has died.
  absl::Status status = db.Run(absl::StrCat("SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_lock(",
                                            kNameLockClass, ", hashtext(", SqlLiteral(names.name), "))"));
  if (!absl::IsUnavailable(status) || !db.Run("SELECT").ok()) return status;
  return absl::UnavailableError("another process is replicating under the name " + Quoted(names.name));
}

absl::Status CheckTables(Connection& db, const Catalog& catalog) {
  HEADRACE_RETURN_IF_ERROR(CheckNames(catalog));
  std::set<std::string> schemas;
  std::vector<std::string> unreadable;
  std::string with_policy;
  for (const SourceTable& table : catalog.tables) {
    if (table.is_chosen && table.has_row_security) with_policy = table.lake_name;
    if (!table.is_chosen || table.may_read) continue;
    schemas.insert(SqlIdentifier(table.schema));
    unreadable.push_back(table.SqlName());
  }
  if (unreadable.empty() && with_policy.empty()) return absl::OkStatus();

  HEADRACE_ASSIGN_OR_RETURN(const Row row, db.QueryRow("SELECT current_user"));
  const std::string user = SqlIdentifier(row[0].text);
  if (unreadable.empty()) {
    return NeedsStatements("row security may hide rows of table " + Quoted(with_policy) + " from this user",
                           {"ALTER ROLE " + user + " BYPASSRLS"});
  }
  return NeedsStatements("the user " + Quoted(row[0].text) + " may not read every table",
                         {absl::StrCat("GRANT USAGE ON SCHEMA ", absl::StrJoin(schemas, ", "), " TO ", user),
                          absl::StrCat("GRANT SELECT ON ", absl::StrJoin(unreadable, ", "), " TO ", user)});
}

absl::StatusOr<std::string> CheckUsersPublication(Connection& db, const Names& names,
                                                  const Catalog& catalog) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query(R"(
    SELECT pubviaroot, concat_ws(' or ', CASE WHEN NOT pubinsert THEN 'inserts' END, CASE WHEN NOT pubupdate THEN 'updates' END,
      CASE WHEN NOT pubdelete THEN 'deletes' END, CASE WHEN NOT pubtruncate THEN 'truncations' END)
    FROM pg_publication WHERE pubname = )" + SqlLiteral(names.publication)));
  if (rows.empty())
    return absl::FailedPreconditionError("the source has no publication " + Quoted(names.publication));
  if (!rows[0][0].is_true() && std::ranges::any_of(catalog.tables, &SourceTable::is_partitioned)) {
    return NeedsStatements("the publication sends each partition as a table of its own",
                           {"ALTER PUBLICATION " + SqlIdentifier(names.publication) +
                            " SET (publish_via_partition_root = true)"});
  }
  return rows[0][1].text;
}

bool IsPublished(const Names& names, const Catalog& catalog) {
  if (!names.owns_publication()) return true;  // The catalog then has only the tables of the user's one.
  return std::ranges::all_of(catalog.tables, [&](const SourceTable& table) {
    return table.publication == WantedPublication(names, table);
  });
}

absl::Status Publish(Connection& db, const Names& names, const Catalog& catalog) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> existing, ExistingPublications(db, names));
  std::vector<std::string> statements;
  // Create both now, even if one stays empty. The source cannot decode WAL that is older than a publication.
  for (const std::string& publication : {names.publication, names.inserts_publication}) {
    std::vector<std::string> added;
    std::vector<std::string> dropped;
    for (const SourceTable& table : catalog.tables) {
      const bool is_wanted = WantedPublication(names, table) == publication;
      if (is_wanted != (table.publication == publication))
        (is_wanted ? added : dropped).push_back("ONLY " + table.SqlName());
    }
    const std::string name = SqlIdentifier(publication);
    if (std::ranges::count(existing, publication) == 0) {
      statements.push_back(
          absl::StrCat("CREATE PUBLICATION ", name, " WITH (publish_via_partition_root = true",
                       publication == names.publication ? "" : ", publish = 'insert, truncate'",
                       db.version() >= 18 ? ", publish_generated_columns = stored)" : ")"));
    }
    if (!dropped.empty())
      statements.push_back(
          absl::StrCat("ALTER PUBLICATION ", name, " DROP TABLE ", absl::StrJoin(dropped, ", ")));
    if (!added.empty())
      statements.push_back(
          absl::StrCat("ALTER PUBLICATION ", name, " ADD TABLE ", absl::StrJoin(added, ", ")));
  }
  if (statements.empty()) return absl::OkStatus();
  absl::Status status = db.Run(absl::StrJoin(statements, "; "));
  return absl::IsPermissionDenied(status) ? NeedsStatements(status.message(), statements) : status;
}

absl::StatusOr<std::vector<std::string>> DropPublications(Connection& db, const Names& names) {
  if (!names.owns_publication()) return std::vector<std::string>();
  HEADRACE_ASSIGN_OR_RETURN(std::vector<std::string> existing, ExistingPublications(db, names));
  if (existing.empty()) return existing;
  // Our own names need no quotes.
  const std::string statement = "DROP PUBLICATION " + absl::StrJoin(existing, ", ");
  const absl::Status status = db.Run(statement);
  if (absl::IsPermissionDenied(status)) return NeedsStatements(status.message(), {statement});
  HEADRACE_RETURN_IF_ERROR(status);
  return existing;
}

}  // namespace headrace::replication
