#include "lake/catalog/load_notes.h"

#include <algorithm>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/text.h"

namespace headrace::lake {

std::string LoadAction(bool replaces, bool has_key) {
  if (replaces) return "replace";
  return has_key ? "upsert" : "load";
}

void AddLoadNote(LoadNote more, std::vector<LoadNote>& notes, size_t most) {
  auto same = std::ranges::find_if(notes, [&](const LoadNote& note) {
    return note.user == more.user && note.source == more.source && note.action == more.action;
  });
  if (same == notes.end() && notes.size() < most) return notes.push_back(std::move(more));
  if (same == notes.end()) {
    --same;
    if (same->user != more.user) same->user = "(several)";
    if (same->source != more.source) same->source = "(several)";
    if (more.action == "replace") same->action = more.action;
  }
  same->loads += more.loads;
  same->rows += more.rows;
}

void AppendLoadNotes(const std::vector<LoadNote>& notes, int64_t table_id, std::string& text) {
  for (const LoadNote& note : notes) {
    // Printable leaves no tab or line feed in a field, and nothing that a text column would refuse.
    absl::StrAppend(&text, "headrace\t", table_id, "\t", note.action, "\t", note.loads, "\t", note.rows, "\t",
                    Printable(note.user), "\t", Printable(note.source), "\t", Printable(note.label), "\n");
  }
}

std::vector<LoadNote> ParseLoadNotes(std::string_view text) {
  std::vector<LoadNote> notes;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    if (fields.size() < 8 || fields[0] != "headrace") continue;
    LoadNote note = {.action = fields[2], .user = fields[5], .source = fields[6], .label = fields[7]};
    if (absl::SimpleAtoi(fields[1], &note.table_id) && absl::SimpleAtoi(fields[3], &note.loads) &&
        absl::SimpleAtoi(fields[4], &note.rows)) {
      notes.push_back(std::move(note));
    }
  }
  return notes;
}

}  // namespace headrace::lake
