// headrace flush | compact | snapshots | expire | check | reindex | adopt
#include <limits>
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/json_line.h"
#include "cli/lake_location.h"
#include "cli/text_table.h"
#include "cli/upkeep.h"
#include "cli/values.h"
#include "lake/schema/file_options.h"

namespace headrace::cli {
namespace {

struct LakeArguments {
  std::optional<std::string> table;
  LakeLocation lake;
  std::string memory = "1GB";
  std::optional<std::string> threads;
  std::string limit = "1000";
  UpkeepArguments expiry;
  bool purge = false;
  bool quick = false;
  bool keep_newest = false;
  bool json = false;
};

using Rewrite = absl::StatusOr<RewriteResult> (Lake::*)(const std::string&, const RewriteOptions&);

std::string DescribeRewrite(const RewriteResult& result) {
  if (result.rows_flushed == 0 && result.files_replaced == 0) return "nothing to do";
  std::string text;
  if (result.rows_flushed > 0) absl::StrAppend(&text, "flushed ", CountOf(result.rows_flushed, "row"), ", ");
  if (result.files_replaced > 0) {
    absl::StrAppend(&text, "replaced ", CountOf(result.files_replaced, "file"), " (", result.files_presorted,
                    " already in order), ");
  }
  absl::StrAppend(&text, "wrote ", CountOf(result.files_written, "file"), " (",
                  ByteSize(result.bytes_written), ")");
  if (result.bytes_spilled > 0) absl::StrAppend(&text, ", spilled ", ByteSize(result.bytes_spilled));
  return text;
}

// Returns true for a table that cannot be described, so that its rewrite runs and reports the error.
bool AutoCompacts(const Lake& lake, const std::string& table) {
  const absl::StatusOr<TableInfo> info = lake.DescribeTable(table);
  return !info.ok() || lake::FileOptions::From(info->options).value_or(lake::FileOptions()).auto_compact;
}

// One table that cannot be rewritten does not keep the others from it.
absl::Status RewriteTables(const LakeArguments& arguments, Rewrite rewrite) {
  RewriteOptions options = {.purge = arguments.purge};
  HEADRACE_ASSIGN_OR_RETURN(options.memory_bytes, ParseSize("--memory", arguments.memory, 16 << 20));
  if (arguments.threads) {
    HEADRACE_ASSIGN_OR_RETURN(options.threads, ParseInteger("--threads", *arguments.threads, 1, 1024));
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> tables,
                            arguments.table ? std::vector{*arguments.table} : lake->ListTables());
  HEADRACE_RETURN_IF_ERROR(lake->BeginWriting());
  const Interrupt interrupt;
  options.stop = interrupt.token();
  absl::Status failure;
  for (const std::string& table : tables) {
    // An erasure must not pass over a table.
    if (!arguments.table && !arguments.purge && !AutoCompacts(*lake, table)) {
      Say(absl::StrCat("table ", Quoted(table),
                       ": left alone, since its auto_compact is false; name it to go ahead"));
      continue;
    }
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
  KeepNewest(limit, snapshots);
  std::string json;
  TextTable table = {.rows = {{"snapshot", "time", "changes"}}, .header_rows = 1, .right_aligned = {true}};
  for (const SnapshotInfo& snapshot : snapshots) {
    const std::string time = TimeText(snapshot.time);
    table.rows.push_back({absl::StrCat(snapshot.id), time, snapshot.changes});
    json +=
        JsonLine().Add("snapshot", snapshot.id).Add("time", time).Add("changes", snapshot.changes).Finish();
  }
  return Print(arguments.json ? json : table.Render());
}

absl::Status ExpireSnapshots(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const UpkeepOptions options, arguments.expiry.Read());
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const ExpireResult result, lake->Expire(options.expire));
  const bool keeps_all = !arguments.expiry.retain && result.snapshots == 0;
  Say(absl::StrCat(
      "expired ", CountOf(result.snapshots, "snapshot"), keeps_all ? " (no --retain was given)" : "",
      ", deleted ", CountOf(result.files_deleted, "file"),
      result.files_waiting > 0 ? absl::StrCat(", kept ", result.files_waiting, " that readers may still need")
                               : ""));
  if (result.held_back) Say("another program has a transaction open; run this again later to free the rest");
  return absl::OkStatus();
}

absl::Status CheckFiles(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> faults, lake->Check({.quick = arguments.quick}));
  HEADRACE_RETURN_IF_ERROR(PrintLines(faults, "fault", arguments.json));
  if (!faults.empty()) return absl::DataLossError("the lake has " + CountOf(faults.size(), "fault"));
  return arguments.json ? absl::OkStatus() : Print("ok\n");
}

absl::Status ReindexKeys(const LakeArguments& arguments) {
  ReindexOptions options = {.keep_newest = arguments.keep_newest};
  HEADRACE_ASSIGN_OR_RETURN(options.memory_bytes, ParseSize("--memory", arguments.memory, 16 << 20));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  const Interrupt interrupt;
  options.stop = interrupt.token();
  HEADRACE_ASSIGN_OR_RETURN(const ReindexResult result, lake->Reindex(*arguments.table, options));
  HEADRACE_RETURN_IF_ERROR(PrintLines(result.examples, "key", arguments.json));
  const std::string table = "table " + Quoted(*arguments.table);
  if (result.duplicate_keys > 0 && !options.keep_newest) {
    return absl::FailedPreconditionError(
        absl::StrCat(table, " has two rows or more for ", CountOf(result.duplicate_keys, "key"),
                     "; delete the wrong rows in DuckDB and run this again, or pass --keep-newest"));
  }
  Say(absl::StrCat(table, " has ", CountOf(result.keys, "key"), ", each with one row",
                   result.rows_deleted > 0 ? "; deleted " + CountOf(result.rows_deleted, "older row") : ""));
  return absl::OkStatus();
}

absl::Status AdoptFiles(const LakeArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_RETURN_IF_ERROR(lake->Adopt());
  Say("this catalog now owns the lake's files; run `headrace check` to see whether it has all that it lists");
  return absl::OkStatus();
}

}  // namespace

std::vector<Command> UpkeepCommands() {
  const auto arguments = std::make_shared<LakeArguments>();
  const Option lake = arguments->lake.Required();
  const Option memory = {"--memory", "SIZE", "The most memory to sort in; the rest goes to disk",
                         &arguments->memory};
  const Option message = arguments->lake.CommitMessage();
  std::vector<Option> expiring = arguments->expiry.ExpiryOptions();
  expiring.insert(expiring.begin(), lake);
  const std::vector<Option> rewriting = {
      {"TABLE", "", "The table, as NAME or SCHEMA.NAME (default: all)", &arguments->table},
      lake,
      memory,
      message,
      {"--threads", "N", "Threads that read, sort and write (default: one per core)", &arguments->threads}};
  std::vector<Option> compacting = rewriting;
  compacting.push_back({"--purge", "",
                        "Rewrite every file that has a deleted row, so that `expire` can erase it",
                        &arguments->purge});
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
       .options = compacting,
       .run = [arguments] { return RewriteTables(*arguments, &Lake::Compact); }},
      {.name = "snapshots",
       .summary = "List the lake's snapshots, oldest first",
       .options = {lake, {"--limit", "N", "Only the newest N", &arguments->limit}, JsonFlag(arguments->json)},
       .run = [arguments] { return PrintSnapshots(*arguments); }},
      {.name = "expire",
       .summary = "Remove old snapshots, and delete the files that nothing needs",
       .footer = R"(The newest snapshot, labels, and the files of running and prepared loads always stay.

Examples:
  headrace expire --lake ./lake --retain 7d
  headrace expire --lake ./lake --retain 0 --keep-files 0    only while nothing reads the lake)",
       .options = expiring,
       .run = [arguments] { return ExpireSnapshots(*arguments); }},
      {.name = "check",
       .summary = "Find files that are missing or damaged, and keys with two rows",
       .footer = "Prints `ok`, or a line for each fault and then exits with 1.",
       .options = {lake,
                   {"--quick", "", "Read only the footers of files, and no keys", &arguments->quick},
                   JsonFlag(arguments->json)},
       .run = [arguments] { return CheckFiles(*arguments); }},
      {.name = "reindex",
       .summary = "Let a table with a key take loads again after another program has written to it",
       .footer = "Prints the first hundred keys that have two rows. If there is any, it changes nothing and "
                 "exits with 1,\nunless --keep-newest is given.",
       .options = {{"TABLE", "", "The table, as NAME or SCHEMA.NAME", &arguments->table, true},
                   lake,
                   {"--keep-newest", "", "Delete all rows of a key but the newest", &arguments->keep_newest},
                   memory,
                   message,
                   JsonFlag(arguments->json)},
       .run = [arguments] { return ReindexKeys(*arguments); }},
      {.name = "adopt",
       .summary = "Make this catalog the owner of the lake's files, after a restore",
       .footer = "From then on, any other catalog that names these files refuses to write.",
       .options = {lake},
       .run = [arguments] { return AdoptFiles(*arguments); }},
  };
  for (Command& command : commands) arguments->lake.DeclareData(command.options);
  return commands;
}

}  // namespace headrace::cli
