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
  WITH publications AS (
    SELECT oid, xmin, pubname, puballtables, to_jsonb(p) ->> 'pubgencols' = 's' AS sends_generated
    FROM pg_publication p WHERE pubname IN ($PUBLICATIONS)),
  schemas(publication, schema, oid) AS ($SCHEMAS)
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
        SELECT FROM pg_class WHERE relname = 'ducklake_metadata' AND relnamespace = n.oid)),
    m.sends_generated, (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN LATERAL (
    -- A table that is not named in its publication also leaves that while it is unlogged or in another schema.
    SELECT p.pubname, p.sends_generated, $LISTS, concat_ws(' ', p.oid, p.xmin, r.oid, s.oid, CASE WHEN r.oid IS NULL THEN
      concat_ws(' ', c.relfilenode, (SELECT d.xmin FROM pg_depend d WHERE d.classid = 'pg_class'::regclass
        AND d.objid = c.oid AND d.refclassid = 'pg_namespace'::regclass)) END) AS membership
    FROM publications p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
    LEFT JOIN schemas s ON s.publication = p.oid AND s.schema = n.oid
    -- A partition is sent under its parent's name, if that is published.
    WHERE r.oid IS NOT NULL OR (p.puballtables AND NOT c.relispartition) OR (s.oid IS NOT NULL AND NOT (
      c.relispartition AND EXISTS (
        SELECT FROM pg_inherits JOIN pg_class parent ON parent.oid = inhparent
        JOIN schemas ON publication = p.oid AND schema = parent.relnamespace WHERE inhrelid = c.oid)))
    LIMIT 1) m ON true
  WHERE c.relkind IN ('r', 'p') AND c.oid >= 16384 AND c.relpersistence <> 't'
    AND (m.pubname IS NOT NULL OR $IS_CANDIDATE)
  ORDER BY c.oid)";

// Version 15 added lists of columns, row filters and whole schemas to publications. A table's filter does not
// count if all of its schema is published.
constexpr char kListsSql[] =
    "r.prattrs::text AS attributes, CASE WHEN s.oid IS NULL THEN pg_get_expr(r.prqual, r.prrelid) END AS "
    "filter";
constexpr char kNoListsSql[] = "'' AS attributes, '' AS filter";
constexpr char kSchemasSql[] = "SELECT pnpubid, pnnspid, oid FROM pg_publication_namespace";
constexpr char kNoSchemasSql[] = "SELECT 0::oid, 0::oid, 0::oid";

// A partition that was created as one began empty, but one that was attached may have brought rows. ATTACH
// writes the catalog rows of its columns anew, and leaves those of its system columns as they were created.
// A table's first storage has the table's own id. `links` differs after each ATTACH.
constexpr char kPartitionsSql[] = R"(
  WITH RECURSIVE tree(root, part, links, began_empty) AS (
    SELECT oid, oid, '', true FROM pg_class WHERE oid IN ($TABLES)
    UNION ALL SELECT root, inhrelid, links || ' ' || i.xmin::text, began_empty AND EXISTS (
      SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
      WHERE attrelid = inhrelid AND own.attnum > 0 AND own.attinhcount > 0 AND system.attnum = -1
        AND own.xmin = system.xmin AND own.cmin = system.cmin)
    FROM tree JOIN pg_inherits i ON inhparent = part)
  SELECT root, c.oid, c.relfilenode || links, c.relkind = 'r' AND c.relpersistence = 'p', c.relreplident IN ('d', 'f'),
    began_empty AND c.relfilenode = c.oid,
    (SELECT string_agg(r.attnum::text, ' ') FROM pg_attribute a JOIN pg_attribute r USING (attname)
     WHERE a.attrelid = c.oid AND a.atthasmissing AND r.attrelid = root),
    (SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum = -1)
  FROM tree JOIN pg_class c ON c.oid = part WHERE c.relkind <> 'p' ORDER BY c.oid)";

constexpr char kColumnsSql[] = R"(
  SELECT attrelid, attnum, attname, atttypid, atttypmod, attisdropped, attgenerated, atthasmissing, xmin
  FROM pg_attribute WHERE attrelid IN ($TABLES) AND attnum > 0 ORDER BY attrelid, attnum)";

// The types that are not built in and that each table uses, at any depth. An enum has a row for each label.
// A type is nested if it is within an array, a composite or a range.
constexpr char kTypesSql[] = R"(
  WITH RECURSIVE used(owner, type, is_nested) AS (
    SELECT attrelid, atttypid, false FROM pg_attribute WHERE attrelid IN ($TABLES) AND attnum > 0 AND atttypid >= 10000
    UNION SELECT owner, part, is_nested OR part <> t.typbasetype FROM used JOIN pg_type t ON t.oid = type, LATERAL (
      SELECT t.typbasetype UNION ALL SELECT t.typelem
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
      UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) AS parts(part)
    WHERE part >= 10000)
  SELECT owner, t.oid, t.typtype = 'e', t.typbasetype, t.typtypmod,
    CASE WHEN t.typinput = 'array_in'::regproc THEN t.typelem END, e.oid, e.enumlabel,
    (SELECT string_agg(attnum::text, ' ' ORDER BY attnum) FROM pg_attribute
     WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped), is_nested
  FROM (SELECT owner, type, bool_or(is_nested) AS is_nested FROM used GROUP BY owner, type) AS uses
  JOIN pg_type t ON t.oid = type LEFT JOIN pg_enum e ON e.enumtypid = t.oid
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
    bool sends_generated = false;        // Its publication's option.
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
                                               {"$SCHEMAS", has_lists ? kSchemasSql : kNoSchemasSql},
                                               {"$IS_CANDIDATE", is_candidate}})));
    for (const Row& row : rows) {
      const auto oid = static_cast<Oid>(row[0].number());
      const bool is_chosen_by_default = row[14].is_true() || !names_.owns_publication();
      found_[oid] = {.table = {.oid = oid,
                               .schema = row[1].text,
                               .name = row[2].text,
                               .lake_name = LakeNameOf(row[1].text, row[2].text),
                               .is_partitioned = row[3].is_true(),
                               .key_constraint = static_cast<Oid>(row[16].number()),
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
                     .sends_generated = row[15].is_true(),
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
      root.table.partition_creators[oid] = static_cast<uint32_t>(row[7].number());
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
      // Version 18 sends a stored generated column if a publication asks for all, as ours do, or lists it.
      const bool is_asked_for =
          names_.owns_publication() || found.sends_generated || !found.published_numbers.empty();
      const bool can_be_sent = !is_generated || (row[6].text == "s" && db_.version() >= 18 && is_asked_for);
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
    std::map<Oid, std::set<std::string, std::less<>>> labels;
    for (const Row& row : rows) {
      const auto type = static_cast<Oid>(row[1].number());
      defined[type] = {row[2].is_true(), static_cast<Oid>(row[3].number()),
                       static_cast<int32_t>(row[4].number()), static_cast<Oid>(row[5].number())};
      // A renamed label of an enum, or a new field of a composite, changes the text of stored values.
      std::vector<Fact>& facts = OwnerOf(row).table.type_facts;
      if (!row[6].text.empty()) {
        // A new label may have been renamed already. That shows in a plain value, but not in a nested one.
        facts.push_back({row[6].text + " " + row[7].text, /*is_harmless_if_new=*/!row[9].is_true()});
        labels[type].insert(row[7].text);
      }
      if (!row[8].text.empty()) facts.push_back({row[1].text + " " + row[8].text});
    }
    for (auto& [oid, found] : found_) {
      for (SourceColumn& column : found.table.columns) {
        column.type = ColumnTypeFor(column.type_oid, column.modifier, defined);
        Oid base = column.type_oid;
        while (defined.contains(base) && defined.at(base).base != 0) base = defined.at(base).base;
        if (labels.contains(base)) column.labels = labels.at(base);
      }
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
