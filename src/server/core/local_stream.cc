#include "server/core/local_stream.h"

#include <utility>

#include "base/wait.h"
#include "ingest/guarded_stream.h"
#include "server/core/local_load.h"

namespace headrace::server {
namespace {

struct LocalHandle {
  using Machine = LocalLoad;

  // Calls a method of the load under the server's lock.
  template <typename Method, typename... Arguments>
  auto Call(Method method, Arguments&&... arguments) const {
    const Context::Lock lock(core->context());
    return (*machine.*method)(std::forward<Arguments>(arguments)...);
  }

  std::shared_ptr<Core> core;
  std::shared_ptr<LocalLoad> machine;
};

class LocalProducer final : public Producer {
 public:
  explicit LocalProducer(LocalHandle stream) : stream_(std::move(stream)) {
    stream_.Call(&LocalLoad::AddProducer, state_);
  }
  ~LocalProducer() override { stream_.Call(&LocalLoad::RemoveProducer, state_); }

  absl::Status BeginBatch(uint64_t index, uint64_t watermark) override {
    return stream_.Call(&LocalLoad::BeginBatch, state_, index, watermark);
  }
  absl::Status EndBatch(uint64_t watermark) override {
    return stream_.Call(&LocalLoad::EndBatch, state_, watermark);
  }

  absl::Status Append(Chunk chunk) override {
    Context& context = stream_.core->context();
    const Context::Lock lock(context);
    // Most appends do not wait, and need no waker made for them.
    absl::Status status = stream_.machine->TryAppend(state_, chunk, {});
    if (!IsBlocked(status)) return status;
    ++state_.appends;
    status = context.Unlocked(
        [&] { return WaitWhileBlocked([&](const Waker& waker) { return TryAppend(chunk, waker); }); });
    --state_.appends;
    return status;
  }

  absl::Status TryAppend(const Chunk& chunk, const Waker& waker) override {
    return stream_.Call(&LocalLoad::TryAppend, state_, chunk, waker);
  }

  // The server holds each chunk from the moment that it is appended.
  absl::Status TryFlush(const Waker&) override { return stream_.Call(&LocalLoad::status); }
  void Abort(absl::Status cause) override { stream_.Call(&LocalLoad::Fail, cause).IgnoreError(); }
  size_t max_chunk_bytes() const override { return stream_.machine->max_chunk_bytes(); }

 private:
  const LocalHandle stream_;
  LocalLoad::ProducerState state_;  // Guarded by the server's lock.
};

using LocalStream = ingest::GuardedStream<LocalHandle, LocalProducer>;

}  // namespace

void OpenLocalStream(const std::shared_ptr<Core>& core, LoadSpec spec,
                     Ingest::Callback<absl::StatusOr<std::unique_ptr<Stream>>> done) {
  core->labels().FillIn(spec);
  const LocalHandle handle = {core, std::make_shared<LocalLoad>(*core, spec)};
  const Waker answered = [handle, done = std::move(done)] {
    const absl::Status status = handle.Call(&LocalLoad::status);
    if (!status.ok()) return done(status);
    done(std::make_unique<LocalStream>(handle));
  };
  handle.Call(&LocalLoad::Open, std::move(spec), answered);
}

}  // namespace headrace::server
