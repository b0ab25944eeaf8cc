// For a sink that stores labels and positions: which loads of a commit may store their rows.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "headrace/sink.h"

namespace headrace::sink {

// Fill `labels` and `positions` with what the sink has stored under the loads' labels and position names.
// Then call Admit for each load, in order.
struct Admission {
  // Returns nothing if the load is to be stored, and then notes its label and position for the loads after
  // it. Otherwise returns the load's answer: a duplicate's receipt or an error.
  std::optional<absl::StatusOr<Receipt>> Admit(const PendingLoad& load, bool preparing = false);

  std::map<std::string, LoadState> labels;
  std::map<std::string, std::string> positions;
};

// Admits the loads of a transaction to all its tables, which have these names. Only the first has positions.
// Returns nothing if all are to be stored, or the first receipt if the only load is a duplicate. A
// transaction cannot leave one of several loads out, so that is a refusal, after which the server tries
// smaller groups.
absl::StatusOr<std::optional<Receipt>> AdmitToAll(std::span<Admission> tables,
                                                  std::span<const std::string> names,
                                                  std::span<const PendingLoad> loads, bool preparing = false);

// Gives a load that was left out its answer.
void SetAnswer(PendingLoad& load, absl::StatusOr<Receipt> answer);

}  // namespace headrace::sink
