#include "sources/replication/catalog.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "sources/replication/column_types.h"

namespace headrace::replication {
namespace {

// The user's tables, each with the publication that has it, if any. This does not ask pg_publication_tables,
// which would lock each table, and would ignore the transaction's snapshot.
constexpr char kTablesSql[] = R"(
  WITH publications AS (SELECT oid, xmin, pubname, puballtables FROM pg_publication WHERE pubname IN ($PUBLICATIONS))
  SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'p', c.relreplident = 'f',
    c.relfilenode, has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
    row_security_active(c.oid), m.pubname, m.membership, m.attributes, m.filter,
    (SELECT array_to_string((i.indkey::int2[])[0:i.indnkeyatts - 1], ' ') FROM pg_index i
     WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
       AND CASE WHEN c.relreplident = 'n' THEN false
                WHEN c.relreplident = 'i' THEN i.indisreplident AND c.relkind = 'r' ELSE i.indisprimary END),
    -- Not by default: a partition, an extension's table, or the catalog of a lake.
    NOT c.relispartition
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
      AND NOT (c.relname ~ '^(ducklake|headrace)_' AND EXISTS (
        SELECT FROM pg_class WHERE relname = 'ducklake_metadata' AND relnamespace = n.oid))
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN LATERAL (
    SELECT p.pubname, concat_ws(' ', p.oid, p.xmin, r.oid) AS membership, $LISTS
    FROM publications p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
    WHERE r.oid IS NOT NULL OR (NOT c.relispartition AND (p.puballtables $IN_SCHEMA)) LIMIT 1) m ON true
  WHERE c.relkind IN ('r', 'p') AND c.oid >= 16384 AND c.relpersistence <> 't'
    AND (m.pubname IS NOT NULL OR $IS_CANDIDATE)
  ORDER BY c.oid)";

// Version 15 added lists of columns, row filters and whole schemas to publications.
constexpr char kListsSql[] = "r.prattrs::text AS attributes, pg_get_expr(r.prqual, r.prrelid) AS filter";
constexpr char kNoListsSql[] = "'' AS attributes, '' AS filter";
constexpr char kInSchemaSql[] =
    "OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid)";

// A partition that was created as one began empty, but one that was attached may have brought rows. ATTACH
// writes the catalog rows of its columns anew, and leaves those of its system columns as they were created.
constexpr char kPartitionsSql[] = R"(
  WITH RECURSIVE tree(root, part, began_empty) AS (
    SELECT oid, oid, true FROM pg_class WHERE oid IN ($TABLES)
    UNION ALL SELECT root, inhrelid, began_empty AND EXISTS (
      SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
      WHERE attrelid = inhrelid AND own.attnum > 0 AND own.attinhcount > 0 AND system.attnum = -1
        AND own.xmin = system.xmin AND own.cmin = system.cmin)
    FROM tree JOIN pg_inherits ON inhparent = part)
  SELECT root, c.oid, c.relfilenode, c.relkind = 'r' AND c.relpersistence = 'p', c.relreplident IN ('d', 'f'),
    began_empty,
    (SELECT string_agg(r.attnum::text, ' ') FROM pg_attribute a JOIN pg_attribute r USING (attname)
     WHERE a.attrelid = c.oid AND a.atthasmissing AND r.attrelid = root)
  FROM tree JOIN pg_class c ON c.oid = part WHERE c.relkind <> 'p' ORDER BY c.oid)";

constexpr char kColumnsSql[] = R"(
  SELECT attrelid, attnum, attname, atttypid, atttypmod, attisdropped, attgenerated, atthasmissing, xmin
  FROM pg_attribute WHERE attrelid IN ($TABLES) AND attnum > 0 ORDER BY attrelid, attnum)";

// The types that are not built in and that each table uses, at any depth. An enum has a row for each label.
constexpr char kTypesSql[] = R"(
  WITH RECURSIVE used(owner, type) AS (
    SELECT attrelid, atttypid FROM pg_attribute WHERE attrelid IN ($TABLES) AND attnum > 0 AND atttypid >= 10000
    UNION SELECT owner, part FROM used JOIN pg_type t ON t.oid = type, LATERAL (
      SELECT t.typbasetype UNION ALL SELECT t.typelem
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) AS parts(part)
    WHERE part >= 10000)
  SELECT owner, t.oid, t.typtype = 'e', t.typbasetype, t.typtypmod,
    CASE WHEN t.typinput = 'array_in'::regproc THEN t.typelem END, e.oid, e.enumlabel,
    (SELECT string_agg(attnum::text, ' ' ORDER BY attnum) FROM pg_attribute
     WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
  FROM used JOIN pg_type t ON t.oid = type LEFT JOIN pg_enum e ON e.enumtypid = t.oid
  ORDER BY coalesce(e.oid, t.oid))";

std::vector<int> NumbersIn(const Field& field) {
  std::vector<int> numbers;
  for (const std::string_view word : absl::StrSplit(field.text, ' ', absl::SkipEmpty()))
    numbers.push_back(static_cast<int>(Field{std::string(word)}.number()));
  return numbers;
}

std::string LakeNameOf(const std::string& schema, const std::string& table) {
  return QualifiedName{schema == "public" ? std::nullopt : std::optional(schema), table}.ToString();
}

// Reads the tables, and then their partitions, columns and types, with one query each.
class CatalogReader {
 public:
  CatalogReader(Connection& db, const Names& names, const std::vector<QualifiedName>& chosen)
      : db_(db), names_(names), chosen_(chosen) {}

  absl::StatusOr<Catalog> Read() {
    HEADRACE_RETURN_IF_ERROR(ReadTables());
    HEADRACE_RETURN_IF_ERROR(ReadPartitions());
    HEADRACE_RETURN_IF_ERROR(ReadColumns());
    HEADRACE_RETURN_IF_ERROR(ReadTypes());
    for (auto& [oid, found] : found_) {
      FindKey(found);
      if (found.table.columns.empty()) found.obstacle = "it has no columns";
      if (!found.obstacle.empty() && found.table.is_chosen) {
        catalog_.skipped.push_back(
            absl::StrCat("table ", Quoted(found.table.lake_name), " is not replicated: ", found.obstacle));
        found.table.is_chosen = false;
      }
      const bool is_in_ours = names_.owns_publication() && !found.table.publication.empty();
      if (found.table.is_chosen || is_in_ours) catalog_.tables.push_back(std::move(found.table));
    }
    return std::move(catalog_);
  }

 private:
  // A table, with what only this class needs to know of it.
  struct Found {
    SourceTable table;
    bool logs_whole_rows = false;        // REPLICA IDENTITY FULL
    std::vector<int> key_numbers;        // Empty if no key is its replica identity.
    std::vector<int> published_numbers;  // Empty for all.
    std::set<int> filled_numbers;        // Columns that a partition fills with a default in its older rows.
    std::string obstacle;
  };

  absl::Status ReadTables() {
    std::string is_candidate = names_.owns_publication() ? "true" : "false";
    if (!chosen_.empty()) {
      const auto lower_name = [](std::string* out, const QualifiedName& name) {
        absl::StrAppend(out, "lower(", SqlLiteral(name.table), " COLLATE \"C\")");
      };
      absl::StrAppend(&is_candidate, " AND lower(c.relname) IN (", absl::StrJoin(chosen_, ", ", lower_name),
                      ")");
    }
    const bool has_lists = db_.version() >= 15;
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                              db_.Query(absl::StrReplaceAll(
                                  kTablesSql, {{"$PUBLICATIONS", SqlLiteral(names_.publication) + ", " +
                                                                     SqlLiteral(names_.inserts_publication)},
                                               {"$LISTS", has_lists ? kListsSql : kNoListsSql},
                                               {"$IN_SCHEMA", has_lists ? kInSchemaSql : ""},
                                               {"$IS_CANDIDATE", is_candidate}})));
    for (const Row& row : rows) {
      const auto oid = static_cast<Oid>(row[0].number());
      const bool is_chosen_by_default = row[14].is_true() || !names_.owns_publication();
      found_[oid] = {.table = {.oid = oid,
                               .schema = row[1].text,
                               .name = row[2].text,
                               .lake_name = LakeNameOf(row[1].text, row[2].text),
                               .is_partitioned = row[3].is_true(),
                               .row_filter = row[12].text,
                               .is_chosen = chosen_.empty() && is_chosen_by_default,
                               .publication = row[9].text,
                               .membership = row[10].text,
                               .may_read = row[7].is_true(),
                               .has_row_security = row[8].is_true(),
                               .storage = row[6].text},
                     .logs_whole_rows = row[5].is_true(),
                     .key_numbers = NumbersIn(row[13]),
                     .published_numbers = NumbersIn(row[11]),
                     .obstacle = row[4].is_true() ? "" : "it is unlogged"};
    }
    for (const QualifiedName& name : chosen_) Choose(name);
    std::erase_if(found_, [](const auto& entry) {
      return !entry.second.table.is_chosen && entry.second.table.publication.empty();
    });
    return absl::OkStatus();
  }

  // The case of a name matters only between tables that differ in nothing else.
  void Choose(const QualifiedName& name) {
    const std::string schema = name.schema.value_or("public");
    SourceTable* best = nullptr;
    for (auto& [oid, found] : found_) {
      SourceTable& table = found.table;
      if (!absl::EqualsIgnoreCase(table.schema, schema) || !absl::EqualsIgnoreCase(table.name, name.table))
        continue;
      if (best == nullptr || (table.schema == schema && table.name == name.table)) best = &table;
    }
    if (best == nullptr) {
      catalog_.missing.push_back(name.ToString());
    } else {
      best->is_chosen = true;
    }
  }

  // Runs `sql` for the tables that meet `condition`. Each row begins with its table.
  absl::StatusOr<Rows> QueryFor(std::string_view sql, absl::FunctionRef<bool(const SourceTable&)> condition) {
    std::vector<Oid> oids;
    for (const auto& [oid, found] : found_) {
      if (condition(found.table)) oids.push_back(oid);
    }
    if (oids.empty()) return Rows();
    return db_.Query(absl::StrReplaceAll(sql, {{"$TABLES", absl::StrJoin(oids, ", ")}}));
  }
  Found& OwnerOf(const Row& row) { return found_.at(static_cast<Oid>(row[0].number())); }

  absl::Status ReadPartitions() {
    for (auto& [oid, found] : found_) {
      if (!found.table.is_partitioned) found.table.stored_in = {oid};
    }
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, QueryFor(kPartitionsSql, [](const SourceTable& table) {
                                return table.is_partitioned;
                              }));
    for (const Row& row : rows) {
      Found& root = OwnerOf(row);
      const auto oid = static_cast<Oid>(row[1].number());
      root.table.stored_in.push_back(oid);
      // The fact has the partition's storage, since the source does not send the TRUNCATE of one partition.
      root.table.partition_facts.push_back({row[1].text + " " + row[2].text, row[5].is_true()});
      if (!row[3].is_true()) root.obstacle = "one of its partitions is foreign or unlogged";
      if (!row[4].is_true()) root.key_numbers.clear();
      for (const int number : NumbersIn(row[6])) root.filled_numbers.insert(number);
      if (root.table.is_chosen && found_.contains(oid))
        found_.at(oid).obstacle = "its rows are in " + Quoted(root.table.lake_name);
    }
    return absl::OkStatus();
  }

  absl::Status ReadColumns() {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                              QueryFor(kColumnsSql, [](const SourceTable&) { return true; }));
    for (const Row& row : rows) {
      Found& found = OwnerOf(row);
      SourceTable& table = found.table;
      const SourceColumn column = {static_cast<int>(row[1].number()), row[2].text,
                                   static_cast<Oid>(row[3].number()), static_cast<int32_t>(row[4].number())};
      const bool is_dropped = row[5].is_true();
      const bool is_generated = !row[6].text.empty();
      const bool is_published =
          found.published_numbers.empty() || std::ranges::count(found.published_numbers, column.number) > 0;
      // Version 18 can send a stored generated column, and our publications ask for that.
      const bool can_be_sent =
          !is_generated || (row[6].text == "s" && db_.version() >= 18 && names_.owns_publication());
      const bool is_sent = !is_dropped && is_published && can_be_sent;
      const bool is_null_in_older_rows =
          !is_generated && !row[7].is_true() && !found.filled_numbers.contains(column.number);

      // A column that is added and dropped again is not harmless, since a later one may take its name.
      table.column_facts.push_back(
          {is_sent ? absl::StrCat(column.type_oid, " ", column.modifier, " ", column.name) : "",
           !is_dropped && (!is_sent || is_null_in_older_rows)});
      absl::StrAppend(&table.column_versions, row[8].text, " ");
      if (is_sent) table.columns.push_back(column);
      if (!is_dropped && is_published && !can_be_sent) table.unsent_generated_columns.push_back(column.name);
    }
    return absl::OkStatus();
  }

  absl::Status ReadTypes() {
    const auto has_defined_type = [](const SourceTable& table) {
      return std::ranges::any_of(
          table.columns, [](const SourceColumn& column) { return column.type_oid >= kFirstDefinedOid; });
    };
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, QueryFor(kTypesSql, has_defined_type));
    std::map<Oid, DefinedType> defined;
    for (const Row& row : rows) {
      defined[static_cast<Oid>(row[1].number())] = {row[2].is_true(), static_cast<Oid>(row[3].number()),
                                                    static_cast<int32_t>(row[4].number()),
                                                    static_cast<Oid>(row[5].number())};
      // A renamed label of an enum, or a new field of a composite, changes the text of stored values.
      std::vector<Fact>& facts = OwnerOf(row).table.type_facts;
      if (!row[6].text.empty()) facts.push_back({row[6].text + " " + row[7].text});
      if (!row[8].text.empty()) facts.push_back({row[1].text + " " + row[8].text});
    }
    for (auto& [oid, found] : found_) {
      for (SourceColumn& column : found.table.columns)
        column.type = ColumnTypeFor(column.type_oid, column.modifier, defined);
    }
    return absl::OkStatus();
  }

  void FindKey(Found& found) const {
    SourceTable& table = found.table;
    for (const int number : found.key_numbers) {
      const auto column = std::ranges::find(table.columns, number, &SourceColumn::number);
      if (column != table.columns.end())
        table.key.push_back(static_cast<int>(column - table.columns.begin()));
    }
    if (table.key.size() < found.key_numbers.size()) table.key.clear();
    // A new partition does not inherit REPLICA IDENTITY FULL, so that does not count for a partitioned table.
    table.has_identity = !table.key.empty() || (found.logs_whole_rows && !table.is_partitioned);
    // From version 18, an update fails if its replica identity has a generated column that is not sent.
    if (found.logs_whole_rows && db_.version() >= 18 && !table.unsent_generated_columns.empty())
      table.has_identity = false;
    // Without its deletes, a key may come twice. Both rows stay, as in any table of inserts.
    if (!table.has_identity) table.key.clear();
  }

  Connection& db_;
  const Names& names_;
  const std::vector<QualifiedName>& chosen_;
  std::map<Oid, Found> found_;
  Catalog catalog_;
};

}  // namespace

absl::StatusOr<Catalog> Catalog::Read(Connection& db, const Names& names,
                                      const std::vector<QualifiedName>& chosen) {
  return CatalogReader(db, names, chosen).Read();
}

}  // namespace headrace::replication
