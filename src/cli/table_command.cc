// headrace table create | show | list | drop
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/text_table.h"
#include "headrace/lake.h"
#include "lake/schema/file_options.h"
#include "lake/schema/table_name.h"

namespace headrace::cli {
namespace {

struct Arguments {
  std::string table;
  std::string lake;
  std::string columns;
  std::vector<std::string> settings;
};

absl::Status Create(const Arguments& arguments) {
  // All before the lake is opened, so that a mistake creates none.
  const auto columns = ParseColumns(arguments.columns);
  if (!columns.ok()) return WrongCall("--columns: " + MessageOf(columns.status()));
  TableOptions options;
  for (const std::string& setting : arguments.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) return WrongCall("--set takes NAME=VALUE, not " + Quoted(setting));
    options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  if (const absl::Status status = lake::NormalizeOptions(options).status(); !status.ok()) {
    return WrongCall("--set: " + MessageOf(status));
  }
  if (const auto name = lake::TableName::Parse(arguments.table); !name.ok())
    return WrongCall(MessageOf(name.status()));

  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(arguments.lake, {.create_if_missing = true}));
  HEADRACE_RETURN_IF_ERROR(lake->CreateTable(arguments.table, **columns, options));
  Say("created table " + Quoted(arguments.table));
  return absl::OkStatus();
}

absl::Status Show(const Arguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(arguments.lake));
  HEADRACE_ASSIGN_OR_RETURN(const TableInfo info, lake->DescribeTable(arguments.table));
  const absl::StatusOr<uint64_t> rows = lake->Count(arguments.table, {.snapshot = info.snapshot});
  if (!absl::IsUnimplemented(rows.status())) HEADRACE_RETURN_IF_ERROR(rows.status());
  TextTable facts = {
      .rows = {{"table", info.name},
               {"rows", rows.ok() ? absl::StrCat(*rows) : "unknown: " + MessageOf(rows.status())},
               {"files", absl::StrCat(info.files, " (", ByteSize(info.file_bytes), ")")},
               {"snapshot", absl::StrCat(info.snapshot)}}};
  for (const auto& [name, value] : info.options) facts.rows.push_back({name, value});
  TextTable columns = {.rows = {{"column", "type"}}, .header_rows = 1};
  for (const ColumnInfo& column : info.columns) {
    columns.rows.push_back({column.name, column.type + (column.nullable ? "" : " NOT NULL")});
  }
  return Print(facts.Render() + "\n" + columns.Render());
}

absl::Status List(const Arguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(arguments.lake));
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, lake->ListTables());
  std::string text;
  for (const std::string& name : names) absl::StrAppend(&text, Printable(name), "\n");
  return Print(text);
}

absl::Status Drop(const Arguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(arguments.lake));
  HEADRACE_RETURN_IF_ERROR(lake->DropTable(arguments.table));
  Say("dropped table " + Quoted(arguments.table));
  return absl::OkStatus();
}

}  // namespace

Command TableCommand() {
  const auto arguments = std::make_shared<Arguments>();
  const Option table = {"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true};
  const Option lake = {"--lake", "DIR", "The lake's folder", &arguments->lake, true};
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

Example:
  headrace table create orders --lake ./lake --set parquet_compression=zstd \
      --columns 'id BIGINT NOT NULL, "placed at" TIMESTAMP, tags VARCHAR[]')",
      .options = {table,
                  lake,
                  {"--columns", "SQL", "NAME TYPE [NOT NULL], separated by commas", &arguments->columns,
                   true},
                  {"--set", "NAME=VALUE", "A table option; may be repeated", &arguments->settings}},
      .run = [arguments] { return Create(*arguments); },
  };
  return {
      .name = "table",
      .summary = "Create, show, list or drop the tables of a lake",
      .subcommands =
          {create,
           {.name = "show",
            .summary = "Show a table's columns, options and size",
            .options = {table, lake},
            .run = [arguments] { return Show(*arguments); }},
           {.name = "list",
            .summary = "Print the name of each table",
            .options = {lake},
            .run = [arguments] { return List(*arguments); }},
           {.name = "drop",
            .summary = "Drop a table, with its labels and positions",
            .footer = "Its files stay, and `headrace scan --snapshot` still reads its earlier snapshots.",
            .options = {table, lake},
            .run = [arguments] { return Drop(*arguments); }}},
  };
}

}  // namespace headrace::cli
