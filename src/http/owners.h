// Which of several servers on one sink has an open transaction.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/executor.h"
#include "base/random.h"
#include "headrace/http.h"
#include "http/fiber.h"

namespace headrace::http {

// A transaction lives in the memory of the server on which it began, until it is prepared. That server claims
// its label through HttpOptions::claim, and notes where it can be reached. Without that option, every call
// finds the label free. Thread-safe.
class Owners {
 public:
  // Frees the label soon after it is dropped.
  using Claim = std::shared_ptr<const void>;

  struct Owner {
    bool is_this_server = false;
    std::string url;  // As the client reached it, such as "http://a:8030".
    std::string user;
  };

  Owners(const HttpOptions& options, Executor& thread) : options_(options), thread_(thread) {}

  // Fails with LabelTaken if another server has the label.
  Async<Claim> Take(Fiber& fiber, const std::string& db, const std::string& label, const std::string& url,
                    const std::string& user, absl::Time deadline);
  Async<std::optional<Owner>> Find(Fiber& fiber, const std::string& db, const std::string& label,
                                   absl::Time deadline);
  // Fails if this server has lost a label that it took, as when it was frozen.
  Step CheckStillOwned(Fiber& fiber, const std::string& db, const std::string& label, absl::Time deadline);
  // Waits until the other servers see that the claims dropped so far are gone.
  Step AwaitReleases(Fiber& fiber, absl::Time deadline);

 private:
  const HttpOptions& options_;
  Executor& thread_;
  const std::string id_ = RandomId();
};

}  // namespace headrace::http
