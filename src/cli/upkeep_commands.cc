// headrace flush | compact | snapshots | expire | check
#include <limits>
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/lake_location.h"
#include "cli/text_table.h"
#include "cli/upkeep.h"
#include "cli/values.h"

namespace headrace::cli {
namespace {

struct LakeArguments {
  std::optional<std::string> table;
  LakeLocation lake;
  std::string memory = "1GB";
  std::optional<std::string> threads;
  std::string limit = "1000";
  std::optional<std::string> retain;
  std::string keep_files = "1h";
};

using Rewrite = absl::StatusOr<RewriteResult> (Lake::*)(const std::string&, const RewriteOptions&);

std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string DescribeRewrite(const RewriteResult& result) {
  if (result.rows_flushed == 0 && result.files_replaced == 0) return "nothing to do";
  std::string text;
  if (result.rows_flushed > 0) absl::StrAppend(&text, "flushed ", Counted(result.rows_flushed, "row"), ", ");
  if (result.files_replaced > 0) {
    absl::StrAppend(&text, "replaced ", Counted(result.files_replaced, "file"), " (", result.files_presorted,
                    " already in order), ");
  }
  absl::StrAppend(&text, "wrote ", Counted(result.files_written, "file"), " (",
                  ByteSize(result.bytes_written), ")");
  if (result.bytes_spilled > 0) absl::StrAppend(&text, ", spilled ", ByteSize(result.bytes_spilled));
  return text;
}

// One table that cannot be rewritten does not keep the others from it.
absl::Status RewriteTables(const LakeArguments& arguments, Rewrite rewrite) {
  RewriteOptions options;
  HEADRACE_ASSIGN_OR_RETURN(options.memory_bytes, ParseSize("--memory", arguments.memory, 16 << 20));
  if (arguments.threads) {
    HEADRACE_ASSIGN_OR_RETURN(options.threads, ParseInteger("--threads", *arguments.threads, 1, 1024));
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> tables,
                            arguments.table ? std::vector{*arguments.table} : lake->ListTables());
  const Interrupt interrupt;
  options.stop = interrupt.token();
  absl::Status failure;
  for (const std::string& table : tables) {
    const absl::StatusOr<RewriteResult> result = (*lake.*rewrite)(table, options);
    if (result.ok()) {
      Say(absl::StrCat("table ", Quoted(table), ": ", DescribeRewrite(*result)));
      continue;
    }
    if (!failure.ok()) Say(MessageOf(failure));
    failure = arguments.table ? result.status() : Annotate(result.status(), "table " + Quoted(table));
    if (options.stop.stop_requested()) break;
  }
  return failure;
}

absl::Status PrintSnapshots(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t limit,
                            ParseInteger("--limit", arguments.limit, 1, std::numeric_limits<int32_t>::max()));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(std::vector<SnapshotInfo> snapshots, lake->ListSnapshots(limit + 1));
  if (std::ssize(snapshots) > limit) {
    snapshots.erase(snapshots.begin());
    Say(absl::StrCat("these are the newest ", limit, "; raise --limit for more"));
  }
  TextTable table = {.rows = {{"snapshot", "time", "changes"}}, .header_rows = 1, .right_aligned = {true}};
  for (const SnapshotInfo& snapshot : snapshots) {
    table.rows.push_back({absl::StrCat(snapshot.id),
                          absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", snapshot.time, absl::UTCTimeZone()),
                          snapshot.changes});
  }
  return Print(table.Render());
}

absl::Status ExpireSnapshots(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const UpkeepOptions options,
                            (UpkeepArguments{arguments.retain, arguments.keep_files}.Read()));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const ExpireResult result, lake->Expire(options.expire));
  Say(absl::StrCat(
      "expired ", Counted(result.snapshots, "snapshot"), arguments.retain ? "" : " (no --retain was given)",
      ", deleted ", Counted(result.files_deleted, "file"),
      result.files_waiting > 0 ? absl::StrCat(", kept ", result.files_waiting, " that readers may still need")
                               : ""));
  return absl::OkStatus();
}

absl::Status CheckFiles(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> faults, lake->Check());
  for (const std::string& fault : faults) HEADRACE_RETURN_IF_ERROR(Print(fault + "\n"));
  return faults.empty() ? Print("ok\n")
                        : absl::DataLossError("the lake has " + Counted(faults.size(), "fault"));
}

}  // namespace

std::vector<Command> UpkeepCommands() {
  const auto arguments = std::make_shared<LakeArguments>();
  const Option lake = arguments->lake.Required();
  const std::vector<Option> rewriting = {
      {"TABLE", "", "The table, as NAME or SCHEMA.NAME (default: all)", &arguments->table},
      lake,
      {"--memory", "SIZE", "The most memory to sort in; the rest goes to disk", &arguments->memory},
      {"--threads", "N", "Threads that read, sort and write (default: one per core)", &arguments->threads}};
  std::vector<Command> commands = {
      {.name = "flush",
       .summary = "Move inlined rows from the catalog to Parquet files",
       .footer = "It runs beside loads, and changes no row of any snapshot.",
       .options = rewriting,
       .run = [arguments] { return RewriteTables(*arguments, &Lake::Flush); }},
      {.name = "compact",
       .summary = "Flush, merge small files, and apply the sort order",
       .footer = R"(It runs beside loads, and changes no row of any snapshot. The files that it replaces
stay on disk until `headrace expire`.

Example:
  headrace table alter orders --lake ./lake --sorted-by 'customer, placed DESC'
  headrace compact orders --lake ./lake --memory 4GB)",
       .options = rewriting,
       .run = [arguments] { return RewriteTables(*arguments, &Lake::Compact); }},
      {.name = "snapshots",
       .summary = "List the lake's snapshots, oldest first",
       .options = {lake, {"--limit", "N", "Only the newest N", &arguments->limit}},
       .run = [arguments] { return PrintSnapshots(*arguments); }},
      {.name = "expire",
       .summary = "Remove old snapshots, and delete the files that nothing needs",
       .footer = R"(The newest snapshot, labels, and the files of running and prepared loads always stay.

Examples:
  headrace expire --lake ./lake --retain 7d
  headrace expire --lake ./lake --retain 0 --keep-files 0    only while nothing reads the lake)",
       .options = {lake,
                   {"--retain", "TIME", "Expire snapshots older than this (default: keep all)",
                    &arguments->retain},
                   {"--keep-files", "TIME", "How long a file that is no longer listed stays for its readers",
                    &arguments->keep_files}},
       .run = [arguments] { return ExpireSnapshots(*arguments); }},
      {.name = "check",
       .summary = "Find files that are missing, cut short or miscounted",
       .footer = "Prints `ok`, or a line for each fault and then exits with 1. It reads footers, not rows.",
       .options = {lake},
       .run = [arguments] { return CheckFiles(*arguments); }},
  };
  for (Command& command : commands) arguments->lake.DeclareData(command.options);
  return commands;
}

}  // namespace headrace::cli
