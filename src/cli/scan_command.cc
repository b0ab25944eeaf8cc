// headrace scan
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <limits>
#include <memory>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/row_output.h"
#include "cli/values.h"
#include "headrace/lake.h"

namespace headrace::cli {
namespace {

struct Arguments {
  std::string table;
  std::string lake;
  std::optional<std::string> snapshot;
  std::string format = "table";
  bool count = false;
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
  if (!options.snapshot) {  // So that the rows and their count agree.
    HEADRACE_ASSIGN_OR_RETURN(const TableInfo info, lake.DescribeTable(arguments.table));
    options.snapshot = info.snapshot;
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto rows, lake.Scan(arguments.table, options));
  const auto write_lines = [terminal = isatty(STDOUT_FILENO) != 0](std::string_view lines) {
    return terminal ? WriteToStdout(ForTerminal(lines)) : WriteToStdout(lines);
  };
  if (arguments.format == "csv") return WriteCsv(*rows, write_lines, arguments.for_spreadsheet);
  if (arguments.format == "jsonl") return WriteJsonLines(*rows, write_lines);
  if (arguments.format == "parquet") return WriteParquet(*rows, WriteToStdout);
  HEADRACE_ASSIGN_OR_RETURN(const uint64_t count, lake.Count(arguments.table, options));
  return WriteTable(*rows, count, WriteToStdout);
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
    HEADRACE_ASSIGN_OR_RETURN(options.snapshot, ParseInteger("--snapshot", *arguments.snapshot, 0,
                                                             std::numeric_limits<int64_t>::max()));
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, Lake::Open(arguments.lake));
  std::signal(SIGPIPE, SIG_IGN);
  const absl::Status status = PrintRows(*lake, arguments, options);
  return absl::IsCancelled(status) ? absl::OkStatus() : status;
}

}  // namespace

Command ScanCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "scan",
      .summary = "Print a table's rows, in the order in which they were loaded",
      .footer = R"(The format `table` shows the first 40 rows. The others print them all.
In CSV, NULL is an empty field and the empty string is "". Lists, structs and maps are JSON.

Examples:
  headrace scan orders --lake ./lake
  headrace scan orders --lake ./lake --count --snapshot 3
  headrace scan orders --lake ./lake --format parquet > orders.parquet)",
      .options = {{"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true},
                  {"--lake", "DIR", "The lake's folder", &arguments->lake, true},
                  {"--snapshot", "N", "Read the table as it was at this snapshot", &arguments->snapshot},
                  {"--format", "FORMAT", "table, csv, jsonl or parquet", &arguments->format},
                  {"--for-spreadsheet", "", "In CSV, put ' before text that starts like a formula",
                   &arguments->for_spreadsheet},
                  {"--count", "", "Print only the number of rows", &arguments->count}},
      .run = [arguments] { return Scan(*arguments); },
  };
}

}  // namespace headrace::cli
