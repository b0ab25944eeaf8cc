// For a sink that stores labels and positions: which loads of a commit may store their rows.
#pragma once

#include <map>
#include <optional>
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

// Gives a load that was left out its answer.
void SetAnswer(PendingLoad& load, absl::StatusOr<Receipt> answer);

}  // namespace headrace::sink
