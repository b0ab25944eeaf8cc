#include "sink/admission.h"

#include <algorithm>
#include <utility>

#include "base/outcome.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::sink {

std::optional<absl::StatusOr<Receipt>> Admission::Admit(const PendingLoad& load, bool preparing) {
  const std::string& label = load.receipt.label;
  if (const auto first = labels.find(label); first != labels.end()) {
    // Leave out the attempt id, because a sink answers every repeat of a label as a duplicate.
    const Attempt repeat{.receipt = {.label = label}, .fingerprint = load.fingerprint, .prepares = preparing};
    return ResolveOutcome(repeat, absl::OkStatus(), first->second);
  }
  if (const std::optional<PositionMove>& move = load.position) {
    const auto found = positions.find(move->name);
    const auto stored = found == positions.end() ? std::nullopt : std::optional(found->second);
    if (stored != move->expected) {
      const auto format = [](const std::optional<std::string>& value) {
        return value ? Quoted(*value) : "unset";
      };
      return absl::StatusOr<Receipt>(
          RefusedError("the position " + Quoted(move->name) + " is " + format(stored) + ", not " +
                       format(move->expected) + " as this load expects; read it again and go on from there"));
    }
    positions[move->name] = move->value;
  }
  if (!label.empty()) labels[label] = {LoadState::Phase::kVisible, load.receipt, load.fingerprint};
  return std::nullopt;
}

absl::StatusOr<std::optional<Receipt>> AdmitToAll(std::span<Admission> tables,
                                                  std::span<const std::string> names,
                                                  std::span<const PendingLoad> loads, bool preparing) {
  for (const PendingLoad& load : loads) {
    const std::string& label = load.receipt.label;
    const auto has_label = [&](const Admission& table) { return table.labels.contains(label); };
    const size_t has = std::ranges::find_if(tables, has_label) - tables.begin();
    const size_t lacks = std::ranges::find_if_not(tables, has_label) - tables.begin();
    if (has < tables.size() && lacks < tables.size())
      return LabelIsOfOtherTables(label, names[has], names[lacks]);

    if (const std::optional<absl::StatusOr<Receipt>> answer = tables[0].Admit(load, preparing)) {
      if (loads.size() > 1) return RefusedError("some of the merged transactions cannot commit");
      HEADRACE_RETURN_IF_ERROR(answer->status());
      return std::optional(**answer);
    }
    for (Admission& table : tables.subspan(1))
      table.Admit({.receipt = load.receipt, .fingerprint = load.fingerprint});
  }
  return std::nullopt;
}

void SetAnswer(PendingLoad& load, absl::StatusOr<Receipt> answer) {
  load.status = answer.status();
  if (answer.ok()) load.receipt = *std::move(answer);
}

}  // namespace headrace::sink
