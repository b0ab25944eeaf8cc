// For a sink that stores labels and positions: which loads of a commit may store their rows.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "headrace/sink.h"

namespace headrace::sink {

// Fill it with what is stored under the labels and position names of the loads, then show it each in order.
struct Admission {
  // Nothing if the load is to be stored; its label and position are then noted here. Otherwise its answer: a
  // duplicate's receipt or an error.
  std::optional<absl::StatusOr<Receipt>> Admit(const PendingLoad& load, bool preparing = false);

  std::map<std::string, LoadState> labels;
  std::map<std::string, std::string> positions;
};

// Gives a load that was left out its answer.
void SetAnswer(PendingLoad& load, absl::StatusOr<Receipt> answer);

}  // namespace headrace::sink
