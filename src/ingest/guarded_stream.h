// The Stream of both a Client and a Server: a thin, thread-safe face of the stream's state machine.
#pragma once

#include <utility>

#include "headrace/ingest.h"

namespace headrace::ingest {

// A Handle points to a `machine` of the type Handle::Machine. Its Call runs a method of that under the lock
// that guards it. A ProducerType is made from a Handle.
template <typename Handle, typename ProducerType>
class GuardedStream final : public Stream {
 public:
  explicit GuardedStream(Handle handle) : handle_(std::move(handle)) {}
  ~GuardedStream() override { Abort(absl::CancelledError("the stream was dropped without Commit")); }

  const std::string& label() const override { return handle_.machine->label(); }
  std::optional<Receipt> duplicate() const override { return handle_.Call(&Machine::duplicate); }
  std::unique_ptr<Producer> NewProducer() override { return std::make_unique<ProducerType>(handle_); }
  absl::Status AdvanceWatermark(uint64_t watermark) override {
    return handle_.Call(&Machine::AdvanceWatermark, watermark);
  }
  absl::Status SetFingerprint(std::string fingerprint) override {
    return handle_.Call(&Machine::SetFingerprint, std::move(fingerprint));
  }
  std::string waiting_for() const override { return handle_.Call(&Machine::WaitingFor); }
  void Abort(absl::Status cause) override { handle_.Call(&Machine::Fail, cause).IgnoreError(); }

 private:
  using Machine = typename Handle::Machine;

  absl::StatusOr<Receipt> TryFinish(std::optional<absl::Duration> keep_for, const Waker& waker) override {
    return handle_.Call(&Machine::TryFinish, keep_for, waker);
  }

  const Handle handle_;
};

}  // namespace headrace::ingest
