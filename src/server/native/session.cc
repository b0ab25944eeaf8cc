#include "server/native/session.h"

#include <functional>

#include "base/clock.h"
#include "base/outcome.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "server/native/frames.h"
#include "sink/errors.h"
#include "wire/convert.h"
#include "wire/frame.h"

namespace headrace::server {
namespace {

// The most answers that a session keeps. Past this the oldest is dropped, and a client that still wants it is
// answered from the sink's labels.
constexpr size_t kMaxAnswers = 16384;

pb::Frame EndedFrame(uint64_t id, pb::Ended ended) {
  pb::Frame frame;
  frame.set_stream(id);
  *frame.mutable_ended() = std::move(ended);
  return frame;
}

pb::Frame ResponseFrame(uint64_t id, bool commits, const absl::StatusOr<ingest::Answer>& answer) {
  pb::Frame frame;
  frame.set_stream(id);
  absl::Status status = answer.status();
  if (answer.ok()) *frame.mutable_response() = wire::ToWire(*answer);
  if (frame.ByteSizeLong() > wire::kMaxControlBytes - 64) {
    const std::string message = "the sink's answer is over the limit of " + ByteSize(wire::kMaxControlBytes);
    status = commits ? UnknownOutcomeError(message) : absl::ResourceExhaustedError(message);
    frame.clear_response();
  }
  if (!status.ok()) *frame.mutable_response()->mutable_error() = wire::ToWire(status);
  return frame;
}

}  // namespace

Session::Session(Core& core, std::shared_ptr<const Gate> gate, std::optional<std::string> user)
    : core_(core), gate_(std::move(gate)), user_(std::move(user)), id_(RandomNumber()) {}

void Session::NoteCredentials(Visitor visitor, std::string token) {
  visitor_ = std::move(visitor);
  token_ = std::move(token);
}

absl::Status Session::CheckStillAdmitted() {
  if (gate_->IsCurrent(visitor_)) return absl::OkStatus();
  Visitor checked = visitor_;
  HEADRACE_ASSIGN_OR_RETURN(const std::string user, gate_->Authenticate(checked, token_));
  if (user != user_)
    return absl::UnauthenticatedError("these credentials are now another user's; connect again");
  visitor_ = std::move(checked);
  return absl::OkStatus();
}

absl::Status Session::Authorize(const std::string& table) {
  if (!user_) return absl::OkStatus();
  absl::Status verdict = CheckStillAdmitted();
  if (verdict.ok()) verdict = gate_->Authorize(*user_, table);
  if (!verdict.ok()) ++core_.context().stats.access_refusals;
  return verdict;
}

absl::Status Session::AuthorizeLoad(LoadSpec& spec) {
  if (!user_) return absl::OkStatus();
  spec.requester = {*user_, visitor_.peer.address};
  absl::Status verdict = Authorize(spec.table);
  for (size_t i = 0; verdict.ok() && i < spec.more_tables.size(); ++i)
    verdict = Authorize(spec.more_tables[i].table);
  if (verdict.ok()) {
    verdict = gate_->AuthorizeOperations(spec);
    if (!verdict.ok()) ++core_.context().stats.access_refusals;
  }
  if (!verdict.ok()) core_.context().activity.NoteFailure(ActivityOf(spec), verdict);
  return verdict;
}

void Session::Attach(Outlet& connection) {
  std::erase(connections_, &connection);
  connections_.push_back(&connection);
}

void Session::Detach(Outlet& connection) {
  std::erase(connections_, &connection);
  small_loads_.Detach(connection);
  for (const auto& [id, load] : loads_) Announce(id);
}

void Session::Send(const pb::Frame& frame) {
  if (!connections_.empty()) connections_.back()->Send(frame);
}

std::optional<Credit> Session::CreditOf(uint64_t id) const {
  const auto found = loads_.find(id);
  return found == loads_.end() ? std::nullopt : std::optional(found->second.load->credit());
}

void Session::Announce(uint64_t id) {
  if (const auto answer = answers_.find(id); answer != answers_.end()) {
    return Send(EndedFrame(id, answer->second.ended));
  }
  if (const auto found = loads_.find(id); found == loads_.end() || !found->second.load->opened()) return;
  pb::Frame opened;
  opened.set_stream(id);
  opened.mutable_opened();
  Send(opened);
  SendCredit(id);
}

void Session::SendCredit(uint64_t id) {
  if (!connections_.empty()) connections_.back()->SendAck(id);
}

void Session::Renew(uint64_t id) {
  if (const auto load = loads_.find(id); load != loads_.end()) load->second.last_heard = SteadyNow();
  if (const auto answer = answers_.find(id); answer != answers_.end())
    answer->second.last_heard = SteadyNow();
}

void Session::RenewAll() {
  for (const auto& [id, load] : loads_) Renew(id);
}

std::shared_ptr<Load> Session::Hear(Outlet& from, uint64_t id) {
  if (connections_.back() != &from) Attach(from);
  Renew(id);
  if (const auto load = loads_.find(id); load != loads_.end()) return load->second.load;
  if (answers_.contains(id)) {
    Announce(id);
    return nullptr;
  }
  pb::Ended ended =
      EndedWith({absl::AbortedError("the server has lost the load: it restarted, or the lease ran out")});
  ended.set_forgotten(true);
  from.Send(EndedFrame(id, std::move(ended)));
  return nullptr;
}

absl::Status Session::OnFrame(Outlet& from, const pb::Frame& frame) {
  const uint64_t id = frame.stream();
  Attach(from);
  switch (frame.body_case()) {
    case pb::Frame::kHeartbeat: {
      for (uint64_t stream : frame.heartbeat().streams()) {
        Renew(stream);
        Announce(stream);
      }
      pb::Frame reply;
      reply.mutable_heartbeat();
      from.Send(reply);
      break;
    }
    case pb::Frame::kOpen:
      Knows(id) ? Announce(id) : Open(from, id, frame.open());
      break;
    case pb::Frame::kResume:
      if (Hear(from, id) != nullptr) Announce(id);
      break;
    case pb::Frame::kLoanRequest:
      if (const auto load = Hear(from, id))
        load->OnLoanRequest(frame.loan_request().serial(), LoanRequestFrom(frame.loan_request()));
      break;
    case pb::Frame::kRefund:
      if (const auto load = Hear(from, id)) load->OnRefund(frame.refund().credit());
      break;
    case pb::Frame::kFinalize:
      if (!Knows(id)) return FindOutcome(from, frame);
      if (const auto load = Hear(from, id)) load->OnFinalize(TotalsFrom(frame.finalize()));
      break;
    case pb::Frame::kAbort: {
      const absl::Status cause =
          absl::CancelledError("the client gave up: " + MessageOf(wire::FromWire(frame.abort())));
      if (!Knows(id)) {
        // The Abort overtook its Open. Record the end, so that the Open begins no load when it comes.
        OnEnded(id, {cause});
      } else if (const auto load = Hear(from, id)) {
        load->Fail(cause);
      }
      break;
    }
    case pb::Frame::kRequest:
      return Ask(from, frame);
    default:
      return absl::InvalidArgumentError("the client sent a kind of frame that this server does not take");
  }
  return absl::OkStatus();
}

absl::Status Session::Ask(Outlet& from, const pb::Frame& frame) {
  const uint64_t id = frame.stream();
  // A list of loads is not about one table, so each of its entries is authorized instead.
  const bool lists_loads = frame.request().kind() == pb::Request::LIST_LOADS && user_.has_value();
  if (const absl::Status allowed = lists_loads ? CheckStillAdmitted() : Authorize(frame.request().table());
      !allowed.ok()) {
    from.Send(ResponseFrame(id, /*commits=*/false, allowed));
    return absl::OkStatus();
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto send, from.ExpectAnswer(frame));
  const bool commits = frame.request().kind() == pb::Request::COMMIT_PREPARED;
  ingest::Question question = wire::FromWire(frame.request());
  const bool ends_prepared = commits || question.kind == ingest::Question::Kind::kAbortPrepared;
  // This shares the gate, since the question may outlive the session.
  if (ends_prepared && user_ && gate_->limits_users()) {
    question.authorize = std::bind_front(&Gate::AuthorizeEnding, gate_,
                                         Requester{*user_, visitor_.peer.address}, question.table);
  }
  if (lists_loads && user_)
    question.may_see = std::bind_front(&Gate::MaySee, gate_, Requester{*user_, visitor_.peer.address});
  core_.Ask(std::move(question), from.opened(),
            [send, id, commits](const auto& answer) { send(ResponseFrame(id, commits, answer)); });
  return absl::OkStatus();
}

absl::Status Session::FindOutcome(Outlet& from, const pb::Frame& frame) {
  const uint64_t id = frame.stream();
  const pb::Finalize& finalize = frame.finalize();
  if (const absl::Status allowed = Authorize(finalize.table()); !allowed.ok()) {
    from.Send(EndedFrame(id, EndedWith({UnknownOutcomeOf(finalize.label(), allowed)})));
    return absl::OkStatus();
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto send, from.ExpectAnswer(frame));
  core_.FindOutcome(finalize.table(), AttemptFrom(finalize),
                    [send, id](const sink::Ending& ending) { send(EndedFrame(id, EndedWith(ending))); });
  return absl::OkStatus();
}

void Session::Open(const Outlet& from, uint64_t id, const pb::Open& open) {
  // A session stays while it has a load, so the events cannot outlive it.
  Load::Events events = {.opened = [this, id] { Announce(id); },
                         .got_credit = [this, id] { SendCredit(id); },
                         .ended = [this, id](const sink::Ending& ending) { OnEnded(id, ending); },
                         .is_abandoned = [this] { return connections_.empty(); }};
  const auto load = [&]() -> absl::StatusOr<std::shared_ptr<Load>> {
    HEADRACE_ASSIGN_OR_RETURN(LoadSpec spec, wire::FromWire(open));
    HEADRACE_RETURN_IF_ERROR(AuthorizeLoad(spec));
    return core_.Open(std::move(spec), from.opened(), std::move(events));
  }();
  if (!load.ok()) return OnEnded(id, {load.status()});
  loads_.emplace(id, OpenStream{*load, SteadyNow()});
}

void Session::OnEnded(uint64_t id, const sink::Ending& ending) {
  loads_.erase(id);
  if (answers_.size() >= kMaxAnswers) answers_.erase(answers_.begin());
  answers_[id] = {EndedWith(ending), SteadyNow()};
  Announce(id);
}

bool Session::Expire(absl::Time now) {
  const absl::Duration lease = core_.context().options.lease;
  std::erase_if(answers_, [&](const auto& entry) { return now - entry.second.last_heard > lease; });
  for (auto next = loads_.begin(); next != loads_.end();) {
    const OpenStream stream = (next++)->second;  // A copy, since failing the load removes it.
    if (now - stream.last_heard <= lease) continue;
    stream.load->Fail(
        absl::AbortedError("the lease ran out: the client was silent for " + absl::FormatDuration(lease)));
  }
  return !connections_.empty() || !loads_.empty() || !answers_.empty() || small_loads_.InUse(now);
}

Sessions::Sessions(Core& core, std::shared_ptr<const Gate> gate)
    : core_(core), gate_(std::move(gate)), server_id_(RandomNumber()) {}

absl::StatusOr<Session*> Sessions::FindOrAdd(const std::optional<std::string>& user,
                                             const std::string& client_id) {
  if (core_.is_stopping() && !sessions_.contains({user, client_id})) return sink::ServerStopping();
  return &sessions_.try_emplace({user, client_id}, core_, gate_, user).first->second;
}

void Sessions::Expire(absl::Time now) {
  for (auto session = sessions_.begin(); session != sessions_.end();) {
    session = session->second.Expire(now) ? std::next(session) : sessions_.erase(session);
  }
}

}  // namespace headrace::server
