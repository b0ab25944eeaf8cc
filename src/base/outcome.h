// The one answer to "was that commit mine?".
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "headrace/load.h"

namespace headrace {

// One try to commit a label.
struct Attempt {
  Receipt receipt;  // What it would get: its label, its attempt id and its totals.
  std::string fingerprint;
  bool prepares = false;  // It asks for Prepare, not Commit.
  bool in_doubt = false;  // It was sent to another server before, which may have committed it.
};

// How an attempt ends that got no receipt from a commit of its own. `error` is what it got instead, and
// `stored` is what the sink holds under its label.
//
//   The label is...                  The result is...
//   not stored                       `error`, so an unknown outcome stays unknown
//   stored for other data            a refusal
//   prepared, and we do not prepare  an error that says so
//   stored by this attempt           its receipt
//   stored by another                that one's receipt, as a duplicate
absl::StatusOr<Receipt> ResolveOutcome(const Attempt& attempt, const absl::Status& error,
                                       const LoadState& stored);

// What a sink must have stored if it answers with this duplicate.
LoadState StateOfDuplicate(const Receipt& duplicate);

// For a load that may have committed although `cause` happened.
absl::Status UnknownOutcomeOf(const std::string& label, const absl::Status& cause);

// For a load that was to commit, and found its label prepared.
absl::Status LabelIsPrepared(const std::string& label);

absl::Status LabelHasOtherData(const std::string& label);
absl::Status LabelInUse(const std::string& table, const std::string& label);

// For a transaction whose label the table `has` has stored, and the table `lacks` has not.
absl::Status LabelIsOfOtherTables(const std::string& label, const std::string& has, const std::string& lacks);
absl::Status TableIsNamedTwice(const std::string& table);

}  // namespace headrace
