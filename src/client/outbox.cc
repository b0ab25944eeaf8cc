#include "client/outbox.h"

#include <algorithm>
#include <utility>

namespace headrace::client {

Outbox::Stamp Outbox::StampOf(const Message& message) {
  const pb::Data& data = message.frame.data();
  return {data.batch(), data.sequence(), data.number()};
}

void Outbox::Add(Message message) {
  const uint64_t number = next_number_++;
  message.frame.mutable_data()->set_number(number);
  if (message.charge == 0) {
    cleared_.push_back(number);
  } else {
    unpaid_.insert(StampOf(message));
  }
  messages_.emplace(number, std::move(message));
}

bool Outbox::CanAfford(const Message& message, uint64_t head) const {
  const uint64_t held_back = message.frame.data().batch() > head ? head_credit_ : 0;
  return message.charge + held_back <= credit_ - spent_;
}

bool Outbox::CanSend(uint64_t head) const {
  return !cleared_.empty() || (!unpaid_.empty() && CanAfford(Lowest(), head));
}

const Message* Outbox::Starved(uint64_t head) const {
  return unpaid_.empty() || CanAfford(Lowest(), head) ? nullptr : &Lowest();
}

const Message* Outbox::Next(int link, uint64_t head) {
  if (!CanSend(head)) return nullptr;
  Message* message = nullptr;
  if (cleared_.empty()) {
    message = &messages_.at(std::get<2>(unpaid_.extract(unpaid_.begin()).value()));
    spent_ += message->charge;
  } else {
    message = &messages_.at(cleared_.front());
    cleared_.pop_front();
  }
  message->link = link;
  ++message->sends;
  return message;
}

std::vector<Message> Outbox::OnAck(const pb::Ack& ack) {
  if (ack.credit() >= credit_) {
    credit_ = ack.credit();
    head_credit_ = ack.head_credit();
  }
  // Ignore a loan for a message that has meanwhile been sent on credit. The server takes the slot back when
  // that message arrives.
  const auto lent = ack.has_loan() ? messages_.find(ack.loan()) : messages_.end();
  if (lent != messages_.end() && unpaid_.erase(StampOf(lent->second)) > 0) {
    lent->second.frame.mutable_data()->set_on_loan(true);
    cleared_.push_front(ack.loan());
  }
  std::vector<Message> held;
  for (uint64_t number : ack.numbers()) {
    const auto message = messages_.find(number);
    if (message == messages_.end() || message->second.sends == 0) continue;
    if (message->second.link == Message::kUnsent) std::erase(cleared_, number);
    held.push_back(std::move(message->second));
    messages_.erase(message);
  }
  return held;
}

void Outbox::RefundIfIdle() {
  const bool is_idle = std::exchange(added_at_last_look_, added()) == added() && unpaid_.empty();
  if (!is_idle || spent_ == credit_) return;
  refunded_ += credit_ - spent_;
  spent_ = credit_;
  refund_is_due_ = true;
}

uint64_t Outbox::TakeRefund() {
  refund_is_due_ = false;
  return refunded_;
}

void Outbox::OnLinkLost(int link) {
  refund_is_due_ = refunded_ > 0;  // That connection may have carried it.
  std::vector<Stamp> lost;
  for (auto& [number, message] : messages_) {
    if (message.link != link) continue;
    message.link = Message::kUnsent;
    lost.push_back(StampOf(message));
  }
  std::ranges::sort(lost);
  for (const Stamp& stamp : lost) cleared_.push_back(std::get<2>(stamp));
}

std::vector<Message> Outbox::TakeAll() {
  std::vector<Message> all;
  all.reserve(messages_.size());
  for (auto& [number, message] : messages_) all.push_back(std::move(message));
  messages_.clear();
  unpaid_.clear();
  cleared_.clear();
  return all;
}

}  // namespace headrace::client
