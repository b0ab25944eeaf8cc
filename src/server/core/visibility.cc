#include "server/core/visibility.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::server {

void Visibility::Await(const std::string& table, Receipt receipt, absl::Duration timeout, Then then) {
  const absl::Time now = SteadyNow();
  Question question{{now + timeout, next_serial_++}, table, receipt.label};
  waits_.emplace(question.key, Wait{table, now, std::move(receipt), std::move(then)});
  context_.BeginWork();
  if (halted_ || timeout <= absl::ZeroDuration()) return End(question.key, std::nullopt);
  if (unasked_.empty()) {
    context_.RunJob([this] {
      const std::vector<Question> questions = std::exchange(unasked_, {});
      context_.Unlocked([&] {
        for (const Question& each : questions) AskSink(each);
      });
    });
  }
  unasked_.push_back(std::move(question));
  ArmTimer();
}

void Visibility::AskSink(const Question& question) {
  const auto done = [this, mailbox = context_.mailbox, key = question.key](absl::StatusOr<Receipt> result) {
    std::optional<Receipt> visible;
    if (result.ok() && result->visible) visible = *std::move(result);
    mailbox.Post([this, key, visible = std::move(visible)] { End(key, visible); });
  };
  const absl::Status asked = CatchExceptions(
      "the sink's WhenVisible", [&] { context_.sink->WhenVisible(question.table, question.label, done); });
  if (!asked.ok()) done(asked);
}

void Visibility::ArmTimer() {
  const auto first_deadline = [this] {
    return waits_.empty() ? absl::InfiniteFuture() : waits_.begin()->first.first;
  };
  if (first_deadline() >= alarm_) return;
  alarm_ = first_deadline();
  const auto ring = [this, first_deadline, set_for = alarm_] {
    if (alarm_ == set_for) alarm_ = absl::InfiniteFuture();
    for (const absl::Time now = SteadyNow(); first_deadline() <= now;)
      End(waits_.begin()->first, std::nullopt);
    ArmTimer();
  };
  context_.mailbox.Post(ring, alarm_ - SteadyNow());
}

void Visibility::End(const Key& key, const std::optional<Receipt>& visible) {
  auto found = waits_.extract(key);
  if (found.empty()) return;
  Wait& wait = found.mapped();
  if (visible) {
    wait.receipt.visible = true;
    wait.receipt.snapshot = visible->snapshot;
  }
  context_.mailbox.executor->Post([&context = context_, wait = std::move(wait)]() mutable {
    IgnoreExceptions([&] { std::exchange(wait.then, nullptr)(std::move(wait.receipt)); });
    const Context::Lock lock(context);
    context.EndWork();
  });
}

void Visibility::Describe(std::vector<LoadActivity>& loads) const {
  const absl::Duration to_wall_time = WallNow() - SteadyNow();
  std::map<std::string, LoadActivity> by_table;
  for (const auto& [key, wait] : waits_) {
    const LoadActivity none = {
        .table = wait.table, .loads = 0, .time = absl::InfiniteFuture(), .waiting_for = "a publish"};
    LoadActivity& entry = by_table.try_emplace(wait.table, none).first->second;
    ++entry.loads;
    entry.time = std::min(entry.time, wait.since + to_wall_time);
    entry.rows += wait.receipt.rows;
    entry.bytes += wait.receipt.bytes;
  }
  for (auto& [table, entry] : by_table) loads.push_back(std::move(entry));
}

void Visibility::Halt() {
  halted_ = true;
  while (!waits_.empty()) End(waits_.begin()->first, std::nullopt);
}

}  // namespace headrace::server
