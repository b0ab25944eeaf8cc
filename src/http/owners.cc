#include "http/owners.h"

#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "http/labels.h"

namespace headrace::http {
namespace {

std::string ClaimName(const std::string& db, const std::string& label) {
  return "transaction " + LabelKey(db, label);
}

}  // namespace

Async<Owners::Claim> Owners::Take(Fiber& fiber, const std::string& db, const std::string& label,
                                  const std::string& url, const std::string& user, absl::Time deadline) {
  if (!options_.claim) co_return nullptr;
  const auto take = [this, label, name = ClaimName(db, label),
                     note = absl::StrCat(id_, " ", url, " ", user)]() -> absl::StatusOr<Claim> {
    HEADRACE_ASSIGN_OR_RETURN(Claim held, options_.claim(name, note));
    if (!held) return LabelTaken(label, {.phase = LoadState::Phase::kRunning});
    // Releasing it may block, which a connection's thread must not.
    return Claim(this, [&thread = thread_, held = std::move(held)](const void*) mutable {
      thread.Post([held = std::move(held)]() mutable { held.reset(); });
    });
  };
  co_return co_await fiber.RunOn<Claim>(thread_, "claim", deadline, take);
}

Async<std::optional<Owners::Owner>> Owners::Find(Fiber& fiber, const std::string& db,
                                                 const std::string& label, absl::Time deadline) {
  if (!options_.find_claim) co_return std::nullopt;
  const auto find = [this, name = ClaimName(db, label)] { return options_.find_claim(name); };
  HEADRACE_CO_ASSIGN_OR_RETURN(const std::string note,
                               co_await fiber.RunOn<std::string>(thread_, "find_claim", deadline, find));
  const std::vector<std::string> parts = absl::StrSplit(note, absl::MaxSplits(' ', 2));
  if (parts.size() < 3) co_return std::nullopt;
  co_return Owner{.is_this_server = parts[0] == id_, .url = parts[1], .user = parts[2]};
}

Step Owners::CheckStillOwned(Fiber& fiber, const std::string& db, const std::string& label,
                             absl::Time deadline) {
  if (!options_.find_claim) co_return absl::OkStatus();
  HEADRACE_CO_ASSIGN_OR_RETURN(const std::optional<Owner> owner, co_await Find(fiber, db, label, deadline));
  if (owner && owner->is_this_server) co_return absl::OkStatus();
  co_return absl::AbortedError("the server was out of touch for too long, and has lost the transaction");
}

Step Owners::AwaitReleases(Fiber& fiber, absl::Time deadline) {
  if (!options_.claim) co_return absl::OkStatus();
  const auto wait = [&](const auto& done) { thread_.Post([done] { done(absl::OkStatus()); }); };
  co_return co_await fiber.Call<absl::Status>(deadline, wait);
}

}  // namespace headrace::http
