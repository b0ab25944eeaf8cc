#include "server/visibility.h"

#include <utility>

#include "base/status.h"
#include "server/engine.h"

namespace headrace::server {

void Visibility::Await(const std::string& table, const std::string& label, absl::Duration timeout,
                       Then then) {
  const Key key{wire::SteadyNow() + timeout, next_serial_++};
  waits_.emplace(key, std::move(then));
  ++unanswered_;
  if (halted_ || timeout <= absl::ZeroDuration()) return End(key, std::nullopt);
  if (unasked_.empty()) engine_.RunRequest([this] { AskSink(); });
  unasked_.push_back({key, table, label});
  Arm();
}

void Visibility::AskSink() {
  std::unique_lock lock(engine_.mutex);
  const std::vector<Question> questions = std::exchange(unasked_, {});
  lock.unlock();
  for (const Question& question : questions) {
    const auto done = [this, mailbox = engine_.mailbox, key = question.key](absl::StatusOr<Receipt> result) {
      std::optional<Receipt> visible;
      if (result.ok() && result->visible) visible = *std::move(result);
      mailbox->Post([this, key, visible = std::move(visible)] { End(key, visible); });
    };
    const absl::Status asked = CatchExceptions("the sink's WhenVisible", [&] {
      engine_.sink->WhenVisible(question.table, question.label, done);
      return absl::OkStatus();
    });
    if (!asked.ok()) done(asked);
  }
}

void Visibility::Arm() {
  if (waits_.empty() || waits_.begin()->first.first >= alarm_) return;
  alarm_ = waits_.begin()->first.first;
  engine_.After(alarm_ - wire::SteadyNow(), [this, set_for = alarm_] {
    if (alarm_ == set_for) alarm_ = absl::InfiniteFuture();
    const absl::Time now = wire::SteadyNow();
    while (!waits_.empty() && waits_.begin()->first.first <= now) End(waits_.begin()->first, std::nullopt);
    Arm();
  });
}

void Visibility::End(const Key& key, std::optional<Receipt> visible) {
  auto wait = waits_.extract(key);
  if (wait.empty()) return;
  engine_.PostUnlocked([this, then = std::move(wait.mapped()), visible = std::move(visible)]() mutable {
    CatchExceptions("a callback", [&] {
      std::exchange(then, nullptr)(visible);
      return absl::OkStatus();
    }).IgnoreError();
    const std::lock_guard lock(engine_.mutex);
    if (--unanswered_ == 0) engine_.NoteIdler();
  });
}

void Visibility::Halt() {
  halted_ = true;
  while (!waits_.empty()) End(waits_.begin()->first, std::nullopt);
}

void MarkVisible(Receipt& receipt, const std::optional<Receipt>& visible) {
  if (!visible) return;
  receipt.visible = true;
  receipt.snapshot = visible->snapshot;
}

void MarkVisible(pb::Receipt& receipt, const std::optional<Receipt>& visible) {
  if (!visible) return;
  receipt.set_not_visible(false);
  receipt.set_has_snapshot(visible->snapshot.has_value());
  receipt.set_snapshot(visible->snapshot.value_or(0));
}

}  // namespace headrace::server
