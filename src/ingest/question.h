// The calls of an Ingest that ask the sink something, as one pair of values.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "headrace/load.h"

namespace headrace::ingest {

struct Question {
  // Each stands for the call of Ingest with that name. The numbers are those of the wire.
  enum class Kind {
    kDescribe = 1,
    kLookup,
    kReadPosition,
    kCommitPrepared,
    kAbortPrepared,
    kListPrepared,
    kLookupParts,
    kListLoads
  };

  Kind kind = Kind::kDescribe;
  std::string table;
  std::vector<std::string> names;  // Labels, or the names of a position or of parts.
  // If set, it must allow each load that is to be committed or aborted.
  std::function<absl::Status(const LoadState&)> authorize;
  // If set, only the loads that it allows are listed.
  std::function<bool(const LoadActivity&)> may_see;
};

// Each kind of question fills at most one of these.
struct Answer {
  TableSchema schema;
  std::vector<LoadState> loads;
  std::optional<std::string> position;
  std::vector<Receipt> receipts;
  std::vector<LoadActivity> activity;
};

}  // namespace headrace::ingest
