#include "base/outcome.h"

#include "base/status.h"
#include "base/text.h"

namespace headrace {
namespace {

bool IsOwnCommit(const Attempt& attempt, const absl::Status& error, const Receipt& stored) {
  const Receipt& ours = attempt.receipt;
  if (ours.attempt != 0 && stored.attempt != 0) return ours.attempt == stored.attempt;
  // A sink need not store attempt ids. Then the totals are all that there is to go by.
  const bool may_have_committed = attempt.in_doubt || IsUnknownOutcome(error);
  return may_have_committed && ours.rows == stored.rows && ours.bytes == stored.bytes;
}

}  // namespace

absl::StatusOr<Receipt> ResolveOutcome(const Attempt& attempt, const absl::Status& error,
                                       const LoadState& stored) {
  using Phase = LoadState::Phase;
  const std::string& label = attempt.receipt.label;
  if (stored.phase < Phase::kPrepared) return error;
  // An empty fingerprint matches any.
  if (!attempt.fingerprint.empty() && !stored.fingerprint.empty() &&
      attempt.fingerprint != stored.fingerprint) {
    return LabelHasOtherData(label);
  }
  if (stored.phase == Phase::kPrepared && !attempt.prepares) return LabelIsPrepared(label);
  Receipt receipt = stored.receipt;
  receipt.label = label;
  receipt.duplicate = !IsOwnCommit(attempt, error, stored.receipt);
  if (stored.phase != Phase::kVisible) receipt.visible = false;
  return receipt;
}

LoadState StateOfDuplicate(const Receipt& duplicate) {
  return {.phase = duplicate.visible ? LoadState::Phase::kVisible : LoadState::Phase::kCommitted,
          .receipt = duplicate};
}

absl::Status UnknownOutcomeOf(const std::string& label, const absl::Status& cause) {
  return UnknownOutcomeError("the outcome of the load is unknown (" + MessageOf(cause) +
                             "); ask for its label " + Quoted(label, SIZE_MAX) +
                             ", or retry with that label");
}

absl::Status LabelIsPrepared(const std::string& label) {
  return absl::FailedPreconditionError("the label " + Quoted(label) +
                                       " belongs to a prepared load; use CommitPrepared or AbortPrepared");
}

absl::Status LabelHasOtherData(const std::string& label) {
  return RefusedError("the label " + Quoted(label) +
                      " was already used for different data or options; choose another label");
}

absl::Status LabelIsOfOtherTables(const std::string& label, const std::string& has,
                                  const std::string& lacks) {
  return RefusedError("the label " + Quoted(label) + " was already used for table " + Quoted(has) +
                      ", but not for table " + Quoted(lacks) + "; choose another label");
}

absl::Status TableIsNamedTwice(const std::string& table) {
  return RefusedError("the transaction names table " + Quoted(table) + " twice");
}

absl::Status LabelInUse(const std::string& table, const std::string& label) {
  return absl::AlreadyExistsError("the label " + Quoted(label) + " of table " + Quoted(table) +
                                  " is in use by a running load; retry when that has ended");
}

}  // namespace headrace
