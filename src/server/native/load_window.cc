#include "server/native/load_window.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "ingest/limits.h"
#include "server/native/frames.h"
#include "wire/convert.h"
#include "wire/payload.h"

namespace headrace::server {
namespace {

std::string EncodeAnswer(uint64_t id, const absl::StatusOr<Receipt>& result) {
  pb::Frame frame;
  frame.set_stream(id);
  *frame.mutable_loaded() = EndedWith({result});
  return wire::EncodeFrame(frame);
}

}  // namespace

absl::Status LoadWindow::Admit(Outlet& from, const pb::Frame& frame, size_t payload_bytes,
                               std::optional<sink::SmallLoad>& request) {
  const pb::SmallLoad& load = frame.load();
  const uint64_t id = frame.stream();
  if (payload_bytes != ingest::Aligned(load.bytes()) || payload_bytes > ingest::kMaxSmallLoadBytes) {
    return absl::InvalidArgumentError("the payload of a small load is not its chunk of at most 1 MiB");
  }
  if (load.round() < round_ || id < oldest_) return absl::OkStatus();
  round_ = load.round();
  connection_ = &from;
  last_active_ = SteadyNow();
  oldest_ = std::max(oldest_, load.oldest());
  loads_.erase(loads_.begin(), loads_.lower_bound(oldest_));
  if (id - oldest_ >= wire::kMaxSmallLoadsInFlight) {
    return absl::InvalidArgumentError(
        absl::StrCat("the client has over ", wire::kMaxSmallLoadsInFlight, " small loads in flight"));
  }
  if (const auto known = loads_.find(id); known != loads_.end()) {
    ++context_.stats.messages_duplicated;
    from.Queue(known->second);
    from.Wake();
    return absl::OkStatus();
  }

  const absl::Status charged = Charge(load, request.emplace());
  if (charged.ok()) return absl::OkStatus();
  request.reset();
  if (absl::IsResourceExhausted(charged)) {
    pb::Frame busy;
    busy.set_stream(id);
    // Start a new round, which drops the loads already sent after this one. They must not overtake it.
    busy.mutable_busy()->set_round(round_++);
    from.Send(busy);
  } else {
    loads_[id];
    Answer(id, charged);
  }
  return absl::OkStatus();
}

absl::Status LoadWindow::Charge(const pb::SmallLoad& load, sink::SmallLoad& request) {
  request.client = client_;
  request.in_doubt = load.in_doubt();
  HEADRACE_ASSIGN_OR_RETURN(request.spec, wire::FromWire(load.spec()));
  HEADRACE_ASSIGN_OR_RETURN(request.options, wire::FromWire(load.merge()));
  HEADRACE_RETURN_IF_ERROR(authorize_(request.spec));
  HEADRACE_RETURN_IF_ERROR(ingest::CheckChunkRows(load.rows()));
  if (load.in_doubt() && !context_.capabilities.labels) {
    return UnknownOutcomeError("the server has lost track of it, and its sink does not store labels");
  }
  HEADRACE_ASSIGN_OR_RETURN(request.charge, core_.merger().Reserve(request.spec, load.bytes()));
  return absl::OkStatus();
}

void LoadWindow::Accept(const pb::Frame& frame, sink::SmallLoad&& request, const absl::Status& allocation) {
  const uint64_t id = frame.stream();
  // While the chunk was being read, the client may have started a new round on another connection.
  if (frame.load().round() < round_ || !loads_.try_emplace(id).second) {
    return core_.merger().Release(request.charge);
  }
  if (!allocation.ok()) {
    core_.merger().Release(request.charge);
    return Answer(id, allocation);
  }
  ++context_.stats.messages_received;
  context_.stats.bytes_received += frame.load().bytes();
  // Capturing `this` is safe, because the session and its window are kept while a load is unanswered.
  request.done = [this, id](const absl::StatusOr<Receipt>& result) {
    std::string answer = EncodeAnswer(id, result);
    std::shared_ptr<wire::Channel> connection;
    {
      const Context::Lock lock(context_);
      --unanswered_;
      if (!Record(id, std::move(answer))) return;
      if (unanswered_ > 0 || !core_.merger().drained()) return connection_->Wake();
      connection = connection_->shared_from_this();
    }
    // This thread has nothing else to commit, and waking another would take longer than the write.
    connection->WriteHere();
  };
  const auto answer = core_.Submit(std::move(request));
  if (answer) return Answer(id, *answer);
  ++unanswered_;
}

bool LoadWindow::Record(uint64_t id, std::string answer) {
  last_active_ = SteadyNow();
  const auto load = loads_.find(id);
  if (load == loads_.end()) return false;  // The client has given up on it.
  load->second = std::move(answer);
  if (connection_ != nullptr) connection_->Queue(load->second);
  return connection_ != nullptr;
}

void LoadWindow::Answer(uint64_t id, const absl::StatusOr<Receipt>& result) {
  if (Record(id, EncodeAnswer(id, result))) connection_->Wake();
}

void LoadWindow::Detach(const Outlet& connection) {
  if (connection_ != &connection) return;
  connection_ = nullptr;
  last_active_ = SteadyNow();
}

bool LoadWindow::InUse(absl::Time now) const {
  return unanswered_ > 0 || (!loads_.empty() && now - last_active_ <= context_.options.lease);
}

}  // namespace headrace::server
