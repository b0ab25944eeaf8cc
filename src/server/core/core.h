// The server without its sockets: takes streams, small loads and questions, and sees them through the sink.
// Clients reach it through server/native, and the server's own process through local_stream.h.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/label.h"
#include "ingest/question.h"
#include "server/core/context.h"
#include "server/core/load.h"
#include "server/core/merger.h"
#include "server/core/visibility.h"

namespace headrace::server {

// Callers hold the lock of its Context. It keeps the running loads by label, so that no two have the same
// label at once. It serves until Stop, is then *stopping* while open loads may finish, and is *halted* once
// that grace has ended.
//
// Each `received` is a moment at which the sender was known to be waiting. Nothing commits if the process has
// been frozen since, because the sender may have given up and retried elsewhere.
class Core final : private Load::Owner {
 public:
  // The arguments are those of Context's constructor.
  Core(std::shared_ptr<Sink> sink, Capabilities capabilities, ServerOptions options, const MemoryPlan& plan)
      : context_(std::move(sink), capabilities, std::move(options), plan) {}

  // These need no lock.
  Context& context() { return context_; }
  LabelSeries& labels() { return label_series_; }
  Merger& merger() { return merger_; }

  // Starts a stream. No event comes before this returns, and none at all if it fails.
  absl::StatusOr<std::shared_ptr<Load>> Open(LoadSpec spec, Watchdog::Moment received, Load::Events events);

  // Takes a small load, with its charge from Merger::Reserve. Returns the answer if there is one at once; the
  // load's `done` is then not called.
  std::optional<absl::StatusOr<Receipt>> Submit(sink::SmallLoad&& load);

  // In these two, `done` runs once, later, without the lock.
  void Ask(ingest::Question question, Watchdog::Moment received,
           std::function<void(absl::StatusOr<ingest::Answer>)> done);
  // Finds out from the sink's labels how a stream ended, when this server no longer has it, as after a
  // restart.
  void FindOutcome(std::string table, Attempt attempt, std::function<void(sink::Ending)> done);

  // About once a second.
  void Tick(absl::Time now);
  ServerStats Stats();

  // Refuses new loads, lets open ones finish for up to `grace`, and fails the rest. Returns whether every
  // call into the sink has returned by shortly after that.
  bool Stop(absl::Duration grace);
  bool is_stopping() const { return is_stopping_; }

 private:
  void OnConcluded(Load& load, sink::Ending ending, decltype(Load::Events::ended) ended) override;
  void OnGone(Load& load) override;

  // Whether the load may start. Ends an earlier stream with its label whose client is gone.
  absl::Status ClaimLabel(const LoadSpec& spec);
  absl::Status CheckCanOpen(const LoadSpec& spec);
  std::vector<LoadActivity> ListLoads() const;
  // What the server knows of a label, without the sink.
  LoadState StateOf(const std::string& table, const std::string& label);
  void AnswerWhenVisible(const std::string& table, ingest::Answer answer,
                         std::function<void(absl::StatusOr<ingest::Answer>)> done);

  Context context_;
  LabelSeries label_series_;
  Visibility visibility_{context_};
  Merger merger_{context_, visibility_};
  std::map<Load*, std::shared_ptr<Load>> loads_;                   // Until the sink is done with them.
  std::map<std::pair<std::string, std::string>, Load*> by_label_;  // Until their outcomes are known.
  bool is_stopping_ = false;
  bool is_halted_ = false;
};

}  // namespace headrace::server
