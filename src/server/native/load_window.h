// One client's small loads on the server: drops resends, keeps their order, and keeps the answers that the
// client may have missed.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "headrace.pb.h"
#include "server/core/core.h"
#include "server/native/outlet.h"
#include "sink/small_load.h"

namespace headrace::server {

// Each load comes in two steps: Admit for its control part, and Accept once its chunk has been read. Its
// answer is kept until the client names a later load as its oldest, so that a resend gets the same answer.
// Callers hold the server's lock.
class LoadWindow {
 public:
  using Authorizer = std::function<absl::Status(LoadSpec&)>;

  // `client` is as in SmallLoad.
  LoadWindow(Core& core, uint64_t client, Authorizer authorize)
      : core_(core), context_(core.context()), client_(client), authorize_(std::move(authorize)) {}

  // The control part of a small load has arrived. Sets `request`, charged, if its chunk is wanted. An error
  // ends the connection.
  absl::Status Admit(Outlet& from, const pb::Frame& frame, size_t payload_bytes,
                     std::optional<sink::SmallLoad>& request);
  // The chunk of an admitted load has arrived. `allocation` is an error if there was no memory for it.
  void Accept(const pb::Frame& frame, sink::SmallLoad&& request, const absl::Status& allocation);

  void Detach(const Outlet& connection);
  // Whether the window must be kept: a load is unanswered, or a client that reconnects could still want an
  // answer.
  bool InUse(absl::Time now) const;

 private:
  absl::Status Charge(const pb::SmallLoad& load, sink::SmallLoad& request);
  // Keeps the answer. Returns whether it is also queued on `connection_`, which must then write.
  bool Record(uint64_t id, std::string answer);
  void Answer(uint64_t id, const absl::StatusOr<Receipt>& result);

  Core& core_;
  Context& context_;
  const uint64_t client_;
  const Authorizer authorize_;
  // Loads come in order on one connection. The client starts a new round whenever it goes back to send some
  // again, and what still arrives of an earlier round is dropped.
  uint64_t round_ = 0;
  Outlet* connection_ = nullptr;
  uint64_t oldest_ = 0;
  std::map<uint64_t, std::string> loads_;  // The encoded answers by load id. Empty while a load is running.
  size_t unanswered_ = 0;
  absl::Time last_active_;
};

}  // namespace headrace::server
