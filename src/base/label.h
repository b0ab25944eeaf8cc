// Labels, as both halves make them and speak of them.
#pragma once

#include <string>

#include <absl/status/status.h>

namespace headrace {

// 32 hexadecimal digits that begin with the time, so that a sink's index of labels grows at its end.
std::string NewLabel();

// For a load that may have committed although `cause` happened.
absl::Status UnknownOutcomeOf(const std::string& label, const absl::Status& cause);

// For a load that was to commit, and found its label prepared.
absl::Status LabelIsPrepared(const std::string& label);

}  // namespace headrace
