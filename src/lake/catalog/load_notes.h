// Which loads a snapshot has, for the lake's history. The notes are stored as its commit_extra_info, so they
// cost no statement of their own, and expire with it. See docs/stored-format.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::lake {

// The loads of one user and source into one table.
struct LoadNote {
  int64_t table_id = 0;
  std::string action;  // As in HistoryEntry.
  uint64_t loads = 1;
  uint64_t rows = 0;
  std::string user;
  std::string source;
  std::string label;  // Of the first.
};

// "replace", "upsert" or "load".
std::string LoadAction(bool replaces, bool has_key);

inline constexpr size_t kMostLoadNotes = 16;

// Counts `more` into the note with its action, user and source, or adds it. All are of one table. Once there
// are `most` notes, the last stands for all further users and sources.
void AddLoadNote(LoadNote more, std::vector<LoadNote>& notes, size_t most = kMostLoadNotes);

// Appends a line for each note, with `table_id` in place of the note's own.
void AppendLoadNotes(const std::vector<LoadNote>& notes, int64_t table_id, std::string& text);
// Passes over what other programs have written.
std::vector<LoadNote> ParseLoadNotes(std::string_view text);

}  // namespace headrace::lake
