#include "server/native/outlet.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "server/native/frames.h"

namespace headrace::server {
namespace {

// Bounds the answers that pile up for a client that sends but does not read.
constexpr size_t kMaxUnreadBytes = size_t{32} << 20;
constexpr size_t kNumbersPerAck = 65536;

}  // namespace

void Outlet::Send(const pb::Frame& frame) {
  Queue(wire::EncodeFrame(frame));
  Wake();
}

void Outlet::Queue(std::string_view encoded) {
  // Past the limit nothing more is kept, and the next read or write closes the connection.
  if (is_closed_ || unread_bytes_ > kMaxUnreadBytes) return;
  unread_bytes_ += encoded.size();
  outgoing_ += encoded;
}

void Outlet::SendAck(uint64_t stream) {
  acks_.try_emplace(stream);
  Wake();
}

void Outlet::Acknowledge(uint64_t stream, uint64_t number) {
  acks_[stream].push_back(number);
  unread_bytes_ += sizeof number;
}

absl::StatusOr<std::function<void(const pb::Frame&)>> Outlet::ExpectAnswer(const pb::Frame& question) {
  const size_t weight = wire::WeightOfRequest(question.ByteSizeLong());
  // Twice what a client allows itself, which leaves room for requests that it has given up on.
  if (questions_weight_ + weight > 2 * wire::kMaxRequestWeight) {
    return absl::UnavailableError("over " + ByteSize(2 * wire::kMaxRequestWeight) +
                                  " of requests are waiting on one connection");
  }
  questions_weight_ += weight;
  return [this, self = shared_from_this(), weight](const pb::Frame& answer) {
    const Context::Lock lock(context_);
    questions_weight_ -= weight;
    Send(answer);
  };
}

void Outlet::WriteOut(wire::FrameWriter& writer,
                      const std::function<std::optional<Credit>(uint64_t)>& credit_of) {
  writer.AddEncoded(std::exchange(outgoing_, {}));
  for (const auto& [stream, numbers] : std::exchange(acks_, {})) {
    const std::optional<Credit> credit = credit_of(stream);
    if (!credit) continue;
    size_t start = 0;
    do {
      const size_t end = std::min(numbers.size(), start + kNumbersPerAck);
      pb::Frame frame;
      frame.set_stream(stream);
      frame.mutable_ack()->mutable_numbers()->Add(numbers.data() + start, numbers.data() + end);
      FillAck(*credit, *frame.mutable_ack());
      writer.Add(frame);
      start = end;
    } while (start < numbers.size());
  }
  if (const absl::Status reads = CheckClientReads(); !reads.ok()) Close(reads);
  unread_bytes_ = 0;
}

absl::Status Outlet::CheckClientReads() const {
  if (unread_bytes_ <= kMaxUnreadBytes) return absl::OkStatus();
  return absl::UnavailableError("the client does not read its answers");
}

}  // namespace headrace::server
