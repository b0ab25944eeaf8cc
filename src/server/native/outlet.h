// The sending half of an accepted connection: what waits to be written, and its limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/core/context.h"
#include "server/core/messages.h"
#include "wire/channel.h"

namespace headrace::server {

// Sessions answer through this class, and Connection adds the receiving half. Called with the server's lock
// held.
class Outlet : public wire::Channel {
 public:
  void Send(const pb::Frame& frame);
  // Like Send, for a result of EncodeFrame. The caller must then call Wake or WriteHere.
  void Queue(std::string_view encoded);
  // Sends the stream's credit and loan as they will be when the socket has room.
  void SendAck(uint64_t stream);

  // For a question that is answered later: returns the function that sends its answer, which is called once,
  // without the lock. Fails if too many questions are waiting.
  absl::StatusOr<std::function<void(const pb::Frame&)>> ExpectAnswer(const pb::Frame& question);

  // When the connection was accepted. A client sends requests only after the handshake, so each was sent
  // after this moment, however long it lay unread. The check for a frozen server starts from here.
  const Watchdog::Moment& opened() const { return opened_; }

 protected:
  Outlet(Context& context, wire::EventLoop& loop)
      : Channel(loop), context_(context), opened_(context.watchdog.Mark()) {}

  // Queues an ack, which tells the client that the server now holds this message.
  void Acknowledge(uint64_t stream, uint64_t number);
  // Gives `writer` all that waits. `credit_of` returns nothing for a stream that has ended.
  void WriteOut(wire::FrameWriter& writer, const std::function<std::optional<Credit>(uint64_t)>& credit_of);
  // Fails if the client has left too many answers unread.
  absl::Status CheckClientReads() const;
  void DropFurtherOutput() { is_closed_ = true; }

  Context& context_;

 private:
  const Watchdog::Moment opened_;
  bool is_closed_ = false;
  std::string outgoing_;                            // Encoded frames.
  std::map<uint64_t, std::vector<uint64_t>> acks_;  // The numbers of messages, by stream.
  size_t unread_bytes_ = 0;                         // The size of `outgoing_` and `acks_`.
  size_t questions_weight_ = 0;
};

}  // namespace headrace::server
