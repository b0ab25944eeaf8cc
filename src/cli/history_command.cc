// headrace history
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "cli/command.h"
#include "cli/json_line.h"
#include "cli/lake_location.h"
#include "cli/text_table.h"
#include "cli/values.h"

namespace headrace::cli {
namespace {

struct HistoryArguments {
  std::string table;
  LakeLocation lake;
  std::string limit = "100";
  bool json = false;
};

std::string HistoryAsJson(const std::vector<HistoryEntry>& entries) {
  std::string text;
  for (const HistoryEntry& entry : entries) {
    JsonLine line;
    line.Add("snapshot", entry.snapshot).Add("time", TimeText(entry.time));
    line.Add("table", entry.table).Add("action", entry.action);
    line.Add("loads", entry.loads).Add("rows", entry.loads > 0 ? std::optional(entry.rows) : std::nullopt);
    line.Add("user", entry.user).Add("label", entry.label).Add("source", entry.source);
    text += line.Add("message", entry.message).Finish();
  }
  return text;
}

std::string HistoryAsTable(const std::vector<HistoryEntry>& entries) {
  TextTable table = {.rows = {{"snapshot", "time", "table", "action", "rows", "user", "label", "source"}},
                     .header_rows = 1,
                     .right_aligned = {true, false, false, false, true}};
  for (const HistoryEntry& entry : entries) {
    const std::string rows = entry.loads > 0 ? absl::StrCat(entry.rows) : "";
    const std::string labels =
        entry.loads > 1 ? absl::StrCat(entry.label, " and ", entry.loads - 1, " more") : entry.label;
    table.rows.push_back({absl::StrCat(entry.snapshot), TimeText(entry.time), entry.table, entry.action, rows,
                          entry.user, labels, entry.source});
  }
  return table.Render();
}

absl::Status PrintHistory(const HistoryArguments& arguments) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t limit, ParseInteger("--limit", arguments.limit, 1, INT32_MAX));
  HEADRACE_ASSIGN_OR_RETURN(const auto lake, arguments.lake.Open());
  HEADRACE_ASSIGN_OR_RETURN(std::vector<HistoryEntry> entries, lake->History(limit + 1, arguments.table));
  KeepNewest(limit, entries);
  return Print(arguments.json ? HistoryAsJson(entries) : HistoryAsTable(entries));
}

}  // namespace

Command HistoryCommand() {
  const auto arguments = std::make_shared<HistoryArguments>();
  return arguments->lake.WithData({
      .name = "history",
      .summary = "List what has been loaded into a lake or changed in it, oldest first",
      .footer = R"(Each line is what one snapshot has done to one table. History expires with its snapshots.

Examples:
  headrace history --lake ./lake
  headrace history orders --lake ./lake --limit 5 --json)",
      .options = {{"TABLE", "", "The table, as NAME or SCHEMA.NAME (default: all)", &arguments->table},
                  arguments->lake.Required(),
                  {"--limit", "N", "Only the newest N lines", &arguments->limit},
                  JsonFlag(arguments->json)},
      .run = [arguments] { return PrintHistory(*arguments); },
  });
}

}  // namespace headrace::cli
