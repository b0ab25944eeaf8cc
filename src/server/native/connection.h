// One accepted connection: the handshake, receiving payloads, and acknowledging them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/native/session.h"
#include "sink/small_load.h"

namespace headrace::server {

// A connection has no session until its first frame, which must be a Hello, has been accepted.
//
// A frame with a payload comes in two steps. OnControl charges it and finds memory for it, and OnFrame takes
// it once the payload has been read. Both run on the loop's thread under the Channel's lock, and take the
// server's lock only for their bookkeeping.
class Connection final : public Outlet {
 public:
  // `local`: from the server's own process, so not subject to Access. `on_closed` runs with the lock held.
  Connection(Sessions& sessions, wire::EventLoop& loop, bool local,
             std::function<void(Connection&)> on_closed);

  // Closes the connection if the client has been silent for a lease, the handshake has timed out, or the
  // server has been frozen. Needs the server's lock.
  void Expire(absl::Time now);

 private:
  using MessageId = std::pair<uint64_t, uint64_t>;  // Stream and number.

  absl::StatusOr<char*> OnControl(const pb::Frame& frame, size_t payload_bytes) override;
  absl::Status OnFrame(pb::Frame& frame) override;
  void Pull(wire::FrameWriter& writer) override;
  void OnClosing(const absl::Status& cause, wire::FrameWriter& writer) override;

  absl::Status Greet(const pb::Frame& frame);
  std::optional<Message> Admit(const pb::Frame& frame, size_t payload_bytes);
  absl::StatusOr<std::vector<Chunk>> Unpack(const pb::Data& data);
  char* Allocate(size_t bytes);
  void OnData(const pb::Frame& frame);
  absl::StatusOr<char*> AdmitSmallLoad(const pb::Frame& frame, size_t payload_bytes);
  void OnSmallLoad(const pb::Frame& frame);

  Sessions& sessions_;
  const bool local_;
  const std::function<void(Connection&)> on_closed_;

  // Only the loop's thread touches these.
  std::optional<Message> admitted_;  // Charged, and waiting for its chunks.
  absl::Status allocation_;          // The error, if there was no memory for the payload.
  std::shared_ptr<char> payload_;
  std::optional<sink::SmallLoad> small_load_;  // Charged, and waiting for its chunk.

  // Guarded by the server's lock.
  Session* session_ = nullptr;
  std::optional<MessageId> receiving_;
  bool mid_payload_ = false;
  absl::Time last_tick_;
};

}  // namespace headrace::server
