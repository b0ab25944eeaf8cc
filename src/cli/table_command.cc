// headrace table create | alter | show | list | rename | restore | drop
#include <memory>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/json_line.h"
#include "cli/lake_location.h"
#include "cli/text_table.h"
#include "cli/values.h"
#include "headrace/lake.h"
#include "lake/schema/file_options.h"
#include "lake/schema/parse_columns.h"
#include "lake/schema/partitioning.h"
#include "lake/schema/primary_key.h"
#include "lake/schema/sort_order.h"
#include "lake/schema/table_name.h"

namespace headrace::cli {
namespace {

struct TableArguments {
  std::string table;
  LakeLocation lake;
  std::string columns;
  std::vector<std::string> settings;
  std::optional<std::string> sorted_by;
  bool reset_sort = false;
  std::optional<std::string> partitioned_by;
  bool reset_partitions = false;
  std::string new_name;
  std::string snapshot;
  std::optional<std::string> key;
  std::optional<std::string> buckets;
  std::string sequence;
  std::vector<std::string> add;
  std::vector<std::string> drop;
  std::vector<std::string> rename;
  std::vector<std::string> widen;
  std::vector<std::string> retype;
  std::string memory = "1GB";
  bool json = false;
};

absl::StatusOr<TableOptions> ReadSettings(const TableArguments& arguments) {
  TableOptions options;
  for (const std::string& setting : arguments.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) return WrongCall("--set takes NAME=VALUE, not " + Quoted(setting));
    options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  HEADRACE_RETURN_IF_ERROR(AsWrongCall("--set", lake::NormalizeOptions(options).status()));
  return options;
}

absl::StatusOr<SortOrder> ReadSortOrder(const TableArguments& arguments) {
  absl::StatusOr<SortOrder> order = arguments.sorted_by ? ParseSortOrder(*arguments.sorted_by) : SortOrder();
  HEADRACE_RETURN_IF_ERROR(AsWrongCall("--sorted-by", order.status()));
  return order;
}

absl::StatusOr<arrow::FieldVector> ReadFields(std::string_view option,
                                              const std::vector<std::string>& definitions) {
  if (definitions.empty()) return arrow::FieldVector();
  const std::string text = absl::StrJoin(definitions, ", ");
  const auto columns = ParseColumns(text);
  if (!columns.ok() && absl::StrContains(absl::AsciiStrToLower(text), "primary key"))
    return WrongCall(
        absl::StrCat(option, ": a primary key goes in `table create --key`, not among the columns"));
  HEADRACE_RETURN_IF_ERROR(AsWrongCall(option, columns.status()));
  return (*columns)->fields();
}

absl::StatusOr<TableLayout> ReadLayout(const TableArguments& arguments, lake::Columns columns) {
  TableLayout layout = {.sequence = arguments.sequence,
                        .partitioned_by = arguments.partitioned_by.value_or("")};
  HEADRACE_RETURN_IF_ERROR(
      AsWrongCall("--partitioned-by", lake::ParsePartitioning(layout.partitioned_by, columns).status()));
  HEADRACE_ASSIGN_OR_RETURN(layout.sorted_by, ReadSortOrder(arguments));
  HEADRACE_RETURN_IF_ERROR(
      AsWrongCall("--sorted-by", lake::ExpressionsFor(layout.sorted_by, columns).status()));
  if (arguments.buckets) {
    HEADRACE_ASSIGN_OR_RETURN(layout.buckets,
                              ParseInteger("--buckets", *arguments.buckets, 1, lake::kMaxBuckets));
  }
  if (arguments.key) layout.key = SplitNames(*arguments.key);
  HEADRACE_RETURN_IF_ERROR(AsWrongCall("--key", lake::PrimaryKey::For(layout, columns).status()));
  return layout;
}

absl::Status Create(const TableArguments& arguments) {
  // Check every argument before opening the lake, so that a mistake does not leave a new, empty lake behind.
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector fields, ReadFields("--columns", {arguments.columns}));
  const arrow::Schema columns(fields);
  HEADRACE_ASSIGN_OR_RETURN(const TableOptions options, ReadSettings(arguments));
  HEADRACE_ASSIGN_OR_RETURN(const lake::Columns stored, lake::ColumnsFor(columns, true));
  HEADRACE_ASSIGN_OR_RETURN(const TableLayout layout, ReadLayout(arguments, stored));
  if (const auto name = lake::TableName::Parse(arguments.table); !name.ok())
    return WrongCall(MessageOf(name.status()));

  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open({.create_if_missing = true}));
  HEADRACE_RETURN_IF_ERROR(lake->CreateTable(arguments.table, columns, options, layout));
  Say("created table " + Quoted(arguments.table));
  return absl::OkStatus();
}

absl::Status Alter(const TableArguments& arguments) {
  if (arguments.reset_sort && arguments.sorted_by)
    return WrongCall("give either --sorted-by or --reset-sort");
  if (arguments.reset_partitions && arguments.partitioned_by)
    return WrongCall("give either --partitioned-by or --reset-partitions");
  if (arguments.partitioned_by == "") return WrongCall("--partitioned-by is empty");
  TableChange change = {.drop_columns = arguments.drop,
                        .partitioned_by = arguments.reset_partitions ? "" : arguments.partitioned_by};
  for (const std::string& names : arguments.rename) {
    std::string_view rest = names;
    std::string from = TakeQuotedName(rest).value_or("");
    const size_t equals = rest.find('=');
    if (equals == std::string_view::npos)
      return WrongCall("--rename-column takes OLD=NEW, not " + Quoted(names));
    change.rename_columns.emplace_back(from.append(rest.substr(0, equals)), rest.substr(equals + 1));
  }
  HEADRACE_ASSIGN_OR_RETURN(change.retype_columns, ReadFields("--retype-column", arguments.retype));
  HEADRACE_ASSIGN_OR_RETURN(change.widen_columns, ReadFields("--widen-column", arguments.widen));
  HEADRACE_ASSIGN_OR_RETURN(change.add_columns, ReadFields("--add-column", arguments.add));
  HEADRACE_ASSIGN_OR_RETURN(change.options, ReadSettings(arguments));
  if (arguments.reset_sort || arguments.sorted_by) {
    HEADRACE_ASSIGN_OR_RETURN(change.sorted_by, ReadSortOrder(arguments));
  } else if (arguments.add.empty() && arguments.drop.empty() && arguments.rename.empty() &&
             arguments.widen.empty() && arguments.retype.empty() && arguments.settings.empty() &&
             !change.partitioned_by) {
    return WrongCall("say what to change (see `headrace table alter --help`)");
  }
  RewriteOptions options;
  HEADRACE_ASSIGN_OR_RETURN(options.memory_bytes, ParseSize("--memory", arguments.memory, 16 << 20));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  // Only a rewrite watches for Ctrl-C. Any other change is simply ended by it.
  std::optional<Interrupt> interrupt;
  if (!arguments.retype.empty()) options.stop = interrupt.emplace().token();
  HEADRACE_RETURN_IF_ERROR(lake->AlterTable(arguments.table, change, options));
  Say("altered table " + Quoted(arguments.table));
  return absl::OkStatus();
}

// `rows` is unset if they cannot be counted.
std::string TableAsJson(const TableInfo& info, std::optional<uint64_t> rows) {
  std::vector<JsonLine> columns;
  for (const ColumnInfo& column : info.columns) {
    JsonLine& added = columns.emplace_back().Add("name", column.name).Add("type", column.type);
    added.Add("nullable", column.nullable).Add("default", column.default_value);
  }
  JsonLine options;
  for (const auto& [name, value] : info.options) options.Add(name, value);
  JsonLine line;
  line.Add("table", info.name).Add("snapshot", info.snapshot).Add("rows", rows).Add("columns", columns);
  line.Add("inlined_rows", info.inlined_rows).Add("files", info.files).Add("file_bytes", info.file_bytes);
  line.Add("smallest_file_bytes", info.smallest_file_bytes)
      .Add("largest_file_bytes", info.largest_file_bytes);
  line.Add("history_bytes", info.history_bytes).Add("key", info.key).Add("buckets", info.buckets);
  line.Add("sequence", info.sequence).Add("waiting_versions", info.waiting_versions);
  line.Add("partitioned_by", info.partitioned_by).Add("partitions", info.partitions);
  line.Add("sorted_by", info.sorted_by).Add("unsorted_files", info.unsorted_files);
  line.Add("overlapping_files", info.overlapping_files).Add("overlap_depth", info.overlap_depth);
  return line.Add("options", options).Finish();
}

absl::Status Show(const TableArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const TableInfo info, lake->DescribeTable(arguments.table));
  const absl::StatusOr<uint64_t> rows = lake->Count(arguments.table, {.snapshot = info.snapshot});
  if (!absl::IsUnimplemented(rows.status())) HEADRACE_RETURN_IF_ERROR(rows.status());
  if (arguments.json) return Print(TableAsJson(info, rows.ok() ? std::optional(*rows) : std::nullopt));
  TextTable facts = {.rows = {
                         {"table", info.name},
                         {"rows", rows.ok() ? absl::StrCat(*rows) : "unknown: " + MessageOf(rows.status())},
                         {"inlined rows", absl::StrCat(info.inlined_rows)},
                         {"files", absl::StrCat(info.files, " (", ByteSize(info.file_bytes), ")")},
                     }};
  if (info.files > 1) {
    facts.rows.push_back(
        {"file sizes", ByteSize(info.smallest_file_bytes) + " to " + ByteSize(info.largest_file_bytes)});
  }
  if (info.history_bytes > 0) {
    const char* const advice = info.history_bytes > info.file_bytes
                                   ? ", more than the live data; `headrace expire --retain TIME` frees it"
                                   : "";
    facts.rows.push_back({"history", ByteSize(info.history_bytes) + advice});
  }
  if (!info.key.empty()) {
    facts.rows.push_back({"primary key", absl::StrJoin(info.key, ", ")});
    facts.rows.push_back({"buckets", absl::StrCat(info.buckets)});
    if (!info.sequence.empty()) facts.rows.push_back({"sequence column", info.sequence});
    facts.rows.push_back({"waiting versions", absl::StrCat(info.waiting_versions)});
  }
  if (!info.partitioned_by.empty()) {
    facts.rows.push_back({"partitioned by", info.partitioned_by});
    facts.rows.push_back({"partitions", absl::StrCat(info.partitions)});
  }
  if (!info.sorted_by.empty()) facts.rows.push_back({"sorted by", info.sorted_by});
  if (info.overlap_depth > 0) {
    facts.rows.push_back({"unsorted files", absl::StrCat(info.unsorted_files)});
    facts.rows.push_back({"overlapping files", absl::StrCat(info.overlapping_files)});
    facts.rows.push_back({"overlap depth", absl::StrCat(info.overlap_depth)});
  }
  facts.rows.push_back({"snapshot", absl::StrCat(info.snapshot)});
  for (const auto& [name, value] : info.options) facts.rows.push_back({name, value});
  TextTable columns = {.rows = {{"column", "type"}}, .header_rows = 1};
  for (const ColumnInfo& column : info.columns) {
    std::string type = column.type + (column.nullable ? "" : " NOT NULL");
    if (column.default_value) absl::StrAppend(&type, " DEFAULT ", Quoted(*column.default_value));
    columns.rows.push_back({column.name, type});
  }
  return Print(facts.Render() + "\n" + columns.Render());
}

absl::Status List(const TableArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, lake->ListTables());
  return PrintLines(names, "table", arguments.json);
}

absl::Status RenameTable(const TableArguments& arguments) {
  if (arguments.new_name.empty()) return WrongCall("the new name is empty");
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_RETURN_IF_ERROR(lake->AlterTable(arguments.table, {.new_name = arguments.new_name}));
  Say("renamed table " + Quoted(arguments.table) + " to " + Quoted(arguments.new_name));
  return absl::OkStatus();
}

absl::Status Restore(const TableArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ParseInteger("--snapshot", arguments.snapshot, 0));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const int64_t made, lake->RestoreTable(arguments.table, snapshot));
  Say(absl::StrCat("in snapshot ", made, ", table ", Quoted(arguments.table), " is as it was in snapshot ",
                   snapshot));
  return absl::OkStatus();
}

absl::Status Drop(const TableArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_RETURN_IF_ERROR(lake->DropTable(arguments.table));
  Say("dropped table " + Quoted(arguments.table));
  return absl::OkStatus();
}

}  // namespace

Command TableCommand() {
  const auto arguments = std::make_shared<TableArguments>();
  const Option table = {"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true};
  const Option lake = arguments->lake.Required();
  const Option message = arguments->lake.CommitMessage();
  const Option set = {"--set", "NAME=VALUE", "A table option; may be repeated", &arguments->settings};
  const Option sorted_by = {"--sorted-by", "SQL", "EXPR [ASC|DESC] [NULLS FIRST|LAST], separated by commas",
                            &arguments->sorted_by};
  const Option partitioned_by = {
      "--partitioned-by", "SQL",
      "COLUMN, year|month|day|hour(COLUMN) or bucket(N, COLUMN), separated by commas",
      &arguments->partitioned_by};
  const Command create = {
      .name = "create",
      .summary = "Create a table, and the lake if there is none",
      .footer = R"(Types:
  BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT, UTINYINT, USMALLINT, UINTEGER, UBIGINT,
  FLOAT, DOUBLE, DECIMAL(P,S), VARCHAR, BLOB, JSON, UUID, DATE, TIME, INTERVAL,
  TIMESTAMP, TIMESTAMPTZ, TIMESTAMP_S, TIMESTAMP_MS, TIMESTAMP_NS,
  TYPE[], STRUCT(NAME TYPE, ...), MAP(TYPE, TYPE)

Options for --set:
  target_file_size            512MiB by default
  parquet_compression         snappy (the default), zstd, gzip, brotli, lz4 or uncompressed
  parquet_compression_level   for zstd
  parquet_row_group_size      122880 rows by default
  parquet_version             2 by default; 1 keeps to the encodings that old readers know
  hive_file_pattern           true by default; false leaves out the folders of partitions
  auto_compact                true by default; false compacts the table only when it is named
  rewrite_delete_threshold    the share of a file's rows, from 0 to 1, whose deletion has it rewritten
  data_inlining_row_limit     500 rows by default; 0 always writes files
  sort_on_insert              true by default; false leaves sorting to compaction
  on_new_column               for HTTP: fail (the default), ignore or add a column that the table lacks
  time_precision              exact by default; truncate drops the digits of a time that do not fit
  async_publish               with a key: true by default; false publishes after each commit
  deleted_key_retention       with a sequence column: how long a delete beats older rows; 7d by default

With --key, every load is an upsert, and a row whose __op column is 1 or "delete" deletes its key.

Examples:
  headrace table create users --lake ./lake --columns 'id BIGINT, name VARCHAR' --key id
  headrace table create orders --lake ./lake --set parquet_compression=zstd \
      --columns 'id BIGINT NOT NULL, "placed at" TIMESTAMP, tags VARCHAR[]')",
      .options = {table,
                  lake,
                  {"--columns", "SQL", "NAME TYPE [NOT NULL] [DEFAULT VALUE], separated by commas",
                   &arguments->columns, true},
                  {"--key", "A,B,...", "The columns of the primary key", &arguments->key},
                  {"--buckets", "N", "Tablets, which are published in parallel (default: 1)",
                   &arguments->buckets},
                  {"--sequence", "COLUMN", "Of two rows with one key, the larger value here wins",
                   &arguments->sequence},
                  sorted_by,
                  partitioned_by,
                  set,
                  message},
      .run = [arguments] { return Create(*arguments); },
  };
  const Command alter = {
      .name = "alter",
      .summary = "Change a table's columns, sort order, partitioning or options",
      .footer = R"(All the changes are one transaction, in the order above. Only --retype-column rewrites
files: `headrace compact` applies a new sort order or partitioning to the rows that are there.

Example:
  headrace table alter orders --lake ./lake --rename-column total=amount \
      --add-column 'note VARCHAR' --sorted-by 'customer, amount DESC')",
      .options = {table,
                  lake,
                  {"--retype-column", "SQL",
                   "NAME TYPE: any type that holds every value; may be repeated, like the next four",
                   &arguments->retype},
                  {"--drop-column", "NAME", "Drop a column", &arguments->drop},
                  {"--rename-column", "OLD=NEW", "Rename a column", &arguments->rename},
                  {"--widen-column", "SQL", "NAME TYPE: a wider integer, or DOUBLE for a FLOAT",
                   &arguments->widen},
                  {"--add-column", "SQL", "NAME TYPE [DEFAULT VALUE]: the rows so far get that, or NULL",
                   &arguments->add},
                  sorted_by,
                  {"--reset-sort", "", "Remove the sort order", &arguments->reset_sort},
                  partitioned_by,
                  {"--reset-partitions", "", "Remove the partitioning", &arguments->reset_partitions},
                  set,
                  {"--memory", "SIZE", "The most memory that --retype-column sorts in", &arguments->memory},
                  message},
      .run = [arguments] { return Alter(*arguments); },
  };
  Command command = {
      .name = "table",
      .summary = "Create, alter, show, list, rename, restore or drop the tables of a lake",
      .subcommands =
          {create,
           alter,
           {.name = "show",
            .summary = "Show a table's columns, options, files and sort order",
            .options = {table, lake, JsonFlag(arguments->json)},
            .run = [arguments] { return Show(*arguments); }},
           {.name = "list",
            .summary = "Print the name of each table",
            .options = {lake, JsonFlag(arguments->json)},
            .run = [arguments] { return List(*arguments); }},
           {.name = "rename",
            .summary = "Give a table a new name in its schema",
            .options = {table, {"NEW", "", "Its new name", &arguments->new_name, true}, lake, message},
            .run = [arguments] { return RenameTable(*arguments); }},
           {.name = "restore",
            .summary = "Make a table as it was at an earlier snapshot",
            .footer = "This makes a new snapshot, so it can be undone too. The loads that it undoes can run "
                      "again:\ntheir labels and files count as not loaded, and positions go back.",
            .options = {table,
                        lake,
                        {"--snapshot", "N", "One that `headrace history` lists", &arguments->snapshot, true},
                        message},
            .run = [arguments] { return Restore(*arguments); }},
           {.name = "drop",
            .summary = "Drop a table, with its labels and positions",
            .footer = "Its files stay, and `headrace scan --snapshot` still reads its earlier snapshots.",
            .options = {table, lake, message},
            .run = [arguments] { return Drop(*arguments); }}},
  };
  return arguments->lake.WithData(std::move(command));
}

}  // namespace headrace::cli
