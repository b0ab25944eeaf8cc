// headrace scan
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/lake_location.h"
#include "cli/row_output.h"
#include "cli/values.h"
#include "expr/syntax.h"
#include "headrace/lake.h"

namespace headrace::cli {
namespace {

struct Arguments {
  std::string table;
  LakeLocation lake;
  std::optional<std::string> snapshot;
  std::string format = "table";
  std::optional<std::string> columns;
  std::optional<std::string> where;
  std::optional<std::string> changes_since;
  std::optional<std::string> limit;
  bool count = false;
  bool json = false;
  bool for_spreadsheet = false;
};

// Cancelled if the reader has closed the pipe, as `head` does when it has enough.
absl::Status WriteToStdout(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EPIPE) {
      return absl::CancelledError();
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot write to standard output");
    }
  }
  return absl::OkStatus();
}

absl::Status PrintRows(const Lake& lake, const Arguments& arguments, ScanOptions options) {
  if (arguments.count) {
    HEADRACE_ASSIGN_OR_RETURN(const uint64_t count, lake.Count(arguments.table, options));
    return WriteToStdout(absl::StrCat(count, "\n"));
  }
  if (!options.snapshot) {  // Pin a snapshot, so that the rows and their count agree.
    HEADRACE_ASSIGN_OR_RETURN(const TableInfo info, lake.DescribeTable(arguments.table));
    options.snapshot = info.snapshot;
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto rows, lake.Scan(arguments.table, options));
  // The next scan of changes starts from here.
  if (options.changes_since) Say(absl::StrCat("these are the changes up to snapshot ", *options.snapshot));
  const auto write_lines = [terminal = isatty(STDOUT_FILENO) != 0](std::string_view lines) {
    return terminal ? WriteToStdout(ForTerminal(lines)) : WriteToStdout(lines);
  };
  if (arguments.format == "csv") return WriteCsv(*rows, write_lines, arguments.for_spreadsheet);
  if (arguments.format == "jsonl") return WriteJsonLines(*rows, write_lines);
  if (arguments.format == "parquet") return WriteParquet(*rows, WriteToStdout);
  // Report what Count has skipped, since it goes through all the files. Printing the first rows may stop
  // early.
  if (options.report) *options.report = {};
  HEADRACE_ASSIGN_OR_RETURN(const uint64_t count, lake.Count(arguments.table, options));
  const ScanReport counted = options.report ? *options.report : ScanReport();
  HEADRACE_RETURN_IF_ERROR(WriteTable(*rows, count, WriteToStdout));
  if (options.report) *options.report = counted;
  return absl::OkStatus();
}

absl::Status Scan(const Arguments& arguments) {
  const std::string& format = arguments.format;
  if (format != "table" && format != "csv" && format != "jsonl" && format != "parquet") {
    return WrongCall("--format must be table, csv, jsonl or parquet, not " + Quoted(format));
  }
  if (format == "parquet" && !arguments.count && isatty(STDOUT_FILENO) != 0) {
    return WrongCall("Parquet is not text; send it to a file, as in `> rows.parquet`");
  }
  if (arguments.for_spreadsheet && format != "csv") return WrongCall("--for-spreadsheet needs --format csv");
  ScanOptions options;
  if (arguments.snapshot) {
    HEADRACE_ASSIGN_OR_RETURN(options.snapshot, ParseInteger("--snapshot", *arguments.snapshot, 0));
  }
  if (arguments.limit) {
    HEADRACE_ASSIGN_OR_RETURN(options.limit, ParseInteger("--limit", *arguments.limit, 0));
  }
  if (arguments.columns) {
    options.columns = SplitNames(*arguments.columns);
    if (std::ranges::count(options.columns, "") > 0)
      return WrongCall("--columns takes names, separated by commas");
  }
  if (arguments.changes_since) {
    HEADRACE_ASSIGN_OR_RETURN(options.changes_since,
                              ParseInteger("--changes-since", *arguments.changes_since, 0));
  }
  if (arguments.where) {
    HEADRACE_RETURN_IF_ERROR(AsWrongCall("--where", expr::Parse(*arguments.where).status()));
    options.where = {.condition = *arguments.where};
    options.report = std::make_shared<ScanReport>();
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  std::signal(SIGPIPE, SIG_IGN);
  const absl::Status status = PrintRows(*lake, arguments, options);
  if (const ScanReport* report = options.report.get();
      report != nullptr && report->files > 0 && status.ok()) {
    Say(absl::StrCat("skipped ", report->files_skipped, " of ", report->files, " files, and ",
                     report->row_groups_skipped, " of ", report->row_groups,
                     " row groups in the files that were opened"));
  }
  return absl::IsCancelled(status) ? absl::OkStatus() : status;
}

}  // namespace

Command ScanCommand() {
  const auto arguments = std::make_shared<Arguments>();
  Command command = {
      .name = "scan",
      .summary = "Print a table's rows, now or at an earlier snapshot",
      .footer = R"(Rows come in the order in which they were loaded, or file by file if the table is sorted.
The format `table` shows the first 40 rows. The others print them all.
In CSV, NULL is an empty field and the empty string is "". Lists, structs and maps are JSON.

Examples:
  headrace scan orders --lake ./lake
  headrace scan orders --lake ./lake --count --snapshot 3
  headrace scan orders --lake ./lake --columns id,total --where 'total >= 100' --limit 10
  headrace scan orders --lake ./lake --format parquet > orders.parquet)",
      .options = {{"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true},
                  arguments->lake.Required(),
                  {"--snapshot", "N", "Read the table as it was at this snapshot", &arguments->snapshot},
                  {"--columns", "A,B,...", "Only these columns, in this order", &arguments->columns},
                  {"--where", "EXPR", "Only the rows that meet this condition, in SQL", &arguments->where},
                  {"--changes-since", "N",
                   "The deletes, inserts and updates since this snapshot, with a column __op",
                   &arguments->changes_since},
                  {"--limit", "N", "At most this many rows", &arguments->limit},
                  {"--format", "FORMAT", "table, csv, jsonl or parquet", &arguments->format},
                  {"--for-spreadsheet", "", "In CSV, put ' before text that starts like a formula",
                   &arguments->for_spreadsheet},
                  {"--json", "", "The same as --format jsonl", &arguments->json},
                  {"--count", "", "Print only the number of rows", &arguments->count}},
      .run =
          [arguments] {
            if (arguments->json && arguments->format != Arguments().format)
              return WrongCall("give either --json or --format");
            if (arguments->json) arguments->format = "jsonl";
            return Scan(*arguments);
          },
  };
  return arguments->lake.WithData(std::move(command));
}

}  // namespace headrace::cli
