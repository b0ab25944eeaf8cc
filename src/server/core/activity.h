// What a server remembers for its operators: the latest failures, and figures for each table.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "headrace/load.h"
#include "ingest/table_stats.h"

namespace headrace::server {

// Names the load. The caller fills in its time and its state.
LoadActivity ActivityOf(const LoadSpec& spec);

// Callers hold the server's lock. Its memory is bounded, whatever names the clients send.
class Activity {
 public:
  // It takes the place of an earlier failure with the same table and label.
  void NoteFailure(LoadActivity load, const absl::Status& cause);
  const std::deque<LoadActivity>& failures() const { return failures_; }  // Oldest first.

  // Call it only for a table that has taken a load, so that mistyped names use up no places.
  ingest::TableStats& StatsOf(const std::string& table);
  const std::map<std::string, ingest::TableStats>& tables() const { return tables_; }

 private:
  std::deque<LoadActivity> failures_;
  std::map<std::string, ingest::TableStats> tables_;
};

// The error with a message that is short enough to keep.
absl::Status Shortened(const absl::Status& error);

}  // namespace headrace::server
