// The messages of one stream, from sealing to acknowledgement. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "client/memory.h"
#include "headrace.pb.h"
#include "wire/payload.h"

namespace headrace::client {

struct ProducerState;

struct Message {
  static constexpr int kUnsent = -1;

  pb::Frame frame;  // With `data`.
  std::shared_ptr<wire::Payload> payload;
  size_t charge = 0;  // Against the server's credit.
  Memory::Usage usage;
  std::shared_ptr<ProducerState> producer;
  int link = kUnsent;  // Which connection carries it.
  int sends = 0;
};

// Numbers messages, and spends the server's credit on them, lowest stamp first. Until it is acknowledged, a
// message is in one of three states:
//
//   unpaid     It waits for credit, or for the loan of a slot in the server's reserve.
//   cleared    It may be sent without credit: it has no charge, has a loan, or was paid for and is resent.
//   in flight  A connection has taken it. If that connection is lost, it is cleared again.
class Outbox {
 public:
  void Add(Message message);

  // Whether Next would return a message. Credit is held back from batches after `head`.
  bool CanSend(uint64_t head) const;
  const Message* Next(int link, uint64_t head);

  // The message that waits for credit or a loan, if there is one.
  const Message* Starved(uint64_t head) const;

  // Returns the messages that the server now holds.
  std::vector<Message> OnAck(const pb::Ack& ack);

  // Queues the unacknowledged messages of `link` to be sent again. They spend no more credit.
  void OnLinkLost(int link);

  std::vector<Message> TakeAll();

  // Call it periodically. Gives up the unspent credit if no message has been added since the last call.
  void RefundIfIdle();
  // Whether the server must be told of that. TakeRefund returns the total to tell it.
  bool has_refund() const { return refund_is_due_; }
  uint64_t TakeRefund();

  uint64_t added() const { return next_number_; }
  bool empty() const { return messages_.empty(); }
  bool nothing_in_flight() const { return messages_.size() == unpaid_.size(); }

 private:
  using Stamp = std::tuple<uint64_t, uint64_t, uint64_t>;  // Batch, sequence, number.
  static Stamp StampOf(const Message& message);

  const Message& Lowest() const { return messages_.at(std::get<2>(*unpaid_.begin())); }
  bool CanAfford(const Message& message, uint64_t head) const;

  std::unordered_map<uint64_t, Message> messages_;  // By number.
  std::set<Stamp> unpaid_;
  std::deque<uint64_t> cleared_;  // The numbers of the cleared messages, in the order of sending.
  uint64_t next_number_ = 0;
  uint64_t credit_ = 0;  // All that the server has granted so far.
  uint64_t spent_ = 0;   // Includes what is refunded.
  uint64_t refunded_ = 0;
  bool refund_is_due_ = false;
  std::optional<uint64_t> added_at_last_look_;
  uint64_t head_credit_ = 0;  // The part of the unspent credit that batches after the head may not use.
};

}  // namespace headrace::client
