#include "server/native/connection.h"

#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "ingest/limits.h"
#include "server/native/frames.h"
#include "wire/convert.h"
#include "wire/payload.h"

namespace headrace::server {

Connection::Connection(Sessions& sessions, wire::EventLoop& loop, bool local,
                       std::function<void(Connection&)> on_closed)
    : Outlet(sessions.core().context(), loop),
      sessions_(sessions),
      local_(local),
      on_closed_(std::move(on_closed)) {}

void Connection::Expire(absl::Time now) {
  const ServerOptions& options = context_.options;
  if (!opened().CheckNotFrozenSince().ok()) {
    Close(absl::UnavailableError("the server was frozen for longer than its lease"));
  } else if (session_ == nullptr && now - opened().time > options.handshake_timeout) {
    Close(absl::UnavailableError("no handshake within " + absl::FormatDuration(options.handshake_timeout)));
  } else if (session_ != nullptr && now - last_heard() > options.lease) {
    Close(absl::UnavailableError("the client was silent for " + absl::FormatDuration(options.lease)));
  } else if (session_ != nullptr && mid_payload_ && last_heard() > last_tick_) {
    // On a slow link, the client's heartbeats may be queued behind this message for longer than a lease.
    session_->RenewAll();
    pb::Frame alive;
    alive.mutable_heartbeat();
    Send(alive);
  }
  last_tick_ = now;
}

absl::Status Connection::Greet(const pb::Frame& frame) {
  if (!frame.has_hello()) return absl::InvalidArgumentError("the first frame must be a handshake");
  const pb::Hello& hello = frame.hello();
  if (hello.min_version() > wire::kVersion || hello.max_version() < wire::kOldestVersion) {
    return absl::FailedPreconditionError(absl::StrCat("the client speaks wire versions ", hello.min_version(),
                                                      " to ", hello.max_version(), ", and the server ",
                                                      wire::kOldestVersion, " to ", wire::kVersion));
  }
  if (hello.client_id().size() < 16 || hello.client_id().size() > 64) {
    return absl::InvalidArgumentError("the client's id must have 16 to 64 bytes");
  }
  std::optional<std::string> user;
  Visitor visitor = {peer()};
  if (!local_) {
    // Without the lock, since the host's check of a password may take a while.
    absl::StatusOr<std::string> known =
        context_.Unlocked([&] { return sessions_.gate().Authenticate(visitor, hello.token()); });
    context_.stats.access_refusals += known.ok() ? 0 : 1;
    HEADRACE_ASSIGN_OR_RETURN(user, std::move(known));
  }
  HEADRACE_ASSIGN_OR_RETURN(session_, sessions_.FindOrAdd(user, hello.client_id()));
  session_->NoteCredentials(std::move(visitor), hello.token());
  pb::Frame reply;
  pb::Welcome& welcome = *reply.mutable_welcome();
  welcome.set_version(std::min(hello.max_version(), wire::kVersion));
  welcome.set_max_message_bytes(context_.ledger.plan().max_message_bytes);
  welcome.set_lease_ms(absl::ToInt64Milliseconds(context_.options.lease));
  welcome.set_max_load_bytes(sessions_.core().merger().max_load_bytes());
  welcome.set_session(session_->id());
  welcome.set_server(sessions_.server_id());
  Send(reply);
  session_->Attach(*this);
  return absl::OkStatus();
}

std::optional<Message> Connection::Admit(const pb::Frame& frame, size_t payload_bytes) {
  const std::shared_ptr<Load> load = session_->Hear(*this, frame.stream());
  if (load == nullptr) return std::nullopt;
  Message message = MessageFrom(frame.data());
  const absl::Status shape = CheckShape(frame.data(), payload_bytes);
  const absl::StatusOr<bool> wanted = shape.ok() ? load->Admit(message) : shape;
  if (!wanted.ok()) {
    load->Fail(wanted.status());
    return std::nullopt;
  }
  if (!*wanted) {
    ++context_.stats.messages_duplicated;
    return std::nullopt;
  }
  // If another connection is still receiving this message, the client has given up on that one. Close it: the
  // message is charged only once, so it may have only one buffer.
  const MessageId id{frame.stream(), frame.data().number()};
  for (Outlet* other : session_->connections()) {
    if (static_cast<Connection*>(other)->receiving_ == id)
      other->Close(absl::UnavailableError("its message came again on another connection"));
  }
  receiving_ = id;
  mid_payload_ = true;
  // If the message came on credit although a slot was lent for it, Admit has just returned that slot. Let the
  // load act on that.
  load->Step();
  return message;
}

absl::StatusOr<char*> Connection::OnControl(const pb::Frame& frame, size_t payload_bytes) {
  if (frame.has_load()) return AdmitSmallLoad(frame, payload_bytes);
  if (!frame.has_data()) {
    if (payload_bytes > 0) return absl::InvalidArgumentError("a frame that is not data has a payload");
    return nullptr;
  }
  {
    const Context::Lock lock(context_);
    if (session_ == nullptr) return Greet(frame);
    if (const size_t limit = context_.ledger.plan().max_message_bytes; payload_bytes > limit) {
      return absl::InvalidArgumentError(absl::StrCat("a frame has a payload of ", ByteSize(payload_bytes),
                                                     "; the limit is ", ByteSize(limit),
                                                     " (max_message_bytes)"));
    }
    admitted_ = Admit(frame, payload_bytes);
  }
  return admitted_ && !frame.data().chunks().empty() ? Allocate(payload_bytes) : nullptr;
}

char* Connection::Allocate(size_t bytes) {
  allocation_ = CatchExceptions("allocating memory for a message",
                                [&] { payload_ = context_.buffers->Allocate(bytes); });
  return payload_.get();
}

absl::StatusOr<char*> Connection::AdmitSmallLoad(const pb::Frame& frame, size_t payload_bytes) {
  {
    const Context::Lock lock(context_);
    if (session_ == nullptr) return Greet(frame);
    HEADRACE_RETURN_IF_ERROR(session_->small_loads().Admit(*this, frame, payload_bytes, small_load_));
    mid_payload_ = true;
  }
  return small_load_ && payload_bytes > 0 ? Allocate(payload_bytes) : nullptr;
}

void Connection::OnSmallLoad(const pb::Frame& frame) {
  if (!small_load_) return;
  small_load_->received = opened();
  const char* const data = payload_.get();
  small_load_->chunk = {.rows = frame.load().rows(),
                        .ranges = {{data, data == nullptr ? 0 : frame.load().bytes()}},
                        .owner = std::move(payload_)};
  session_->small_loads().Accept(frame, *std::move(small_load_),
                                 std::exchange(allocation_, absl::OkStatus()));
  small_load_.reset();
}

absl::StatusOr<std::vector<Chunk>> Connection::Unpack(const pb::Data& data) {
  HEADRACE_RETURN_IF_ERROR(std::exchange(allocation_, absl::OkStatus()));
  const std::shared_ptr<char> payload = std::exchange(payload_, nullptr);
  std::vector<Chunk> chunks;
  chunks.reserve(data.chunks_size());
  const char* at = payload.get();
  for (const auto& header : data.chunks()) {
    if (header.codec() == pb::Data::NONE) {
      chunks.push_back({.rows = header.rows(), .ranges = {{at, header.bytes()}}, .owner = payload});
      at += ingest::Aligned(header.bytes());
      continue;
    }
    const std::shared_ptr<char> inflated = context_.buffers->Allocate(header.bytes());
    HEADRACE_RETURN_IF_ERROR(
        wire::Inflate(header.codec(), {at, header.compressed_bytes()}, {inflated.get(), header.bytes()}));
    chunks.push_back(
        {.rows = header.rows(), .ranges = {{inflated.get(), header.bytes()}}, .owner = inflated});
    at += ingest::Aligned(header.compressed_bytes());
  }
  return chunks;
}

void Connection::OnData(const pb::Frame& frame) {
  absl::StatusOr<std::vector<Chunk>> chunks;
  if (admitted_) chunks = CatchExceptions("unpacking a message", [&] { return Unpack(frame.data()); });

  const Context::Lock lock(context_);
  receiving_.reset();
  if (!session_->CreditOf(frame.stream())) return;
  const std::shared_ptr<Load> load = session_->Hear(*this, frame.stream());
  if (admitted_ && chunks.ok()) {
    load->Accept(*admitted_, *std::move(chunks));
  } else if (admitted_) {
    load->Fail(chunks.status());
  }
  Acknowledge(frame.stream(), frame.data().number());
}

absl::Status Connection::OnFrame(pb::Frame& frame) {
  if (frame.has_data()) OnData(frame);
  const Context::Lock lock(context_);
  absl::Status status;
  mid_payload_ = false;
  if (frame.has_load()) {
    OnSmallLoad(frame);
  } else if (!frame.has_data()) {
    status = session_ == nullptr ? Greet(frame) : session_->OnFrame(*this, frame);
  }
  HEADRACE_RETURN_IF_ERROR(CheckClientReads());
  return status;
}

void Connection::Pull(wire::FrameWriter& writer) {
  const Context::Lock lock(context_);
  WriteOut(writer, [this](uint64_t stream) { return session_->CreditOf(stream); });
}

void Connection::OnClosing(const absl::Status& cause, wire::FrameWriter& writer) {
  payload_.reset();
  const Context::Lock lock(context_);
  DropFurtherOutput();
  receiving_.reset();
  if (small_load_) sessions_.core().merger().Release(small_load_->charge);
  small_load_.reset();
  pb::Frame goodbye;
  *goodbye.mutable_goodbye() = wire::ToWire(cause);
  writer.Add(goodbye);
  context_.Log(absl::IsUnavailable(cause) ? LogLevel::kDebug : LogLevel::kWarning,
               "closed a connection: " + MessageOf(cause));
  if (session_ != nullptr) std::exchange(session_, nullptr)->Detach(*this);
  on_closed_(*this);
}

}  // namespace headrace::server
