// The push form, headrace_batch_to_arrow and headrace_reply_*
#include "capi/c_sink.h"

#include <functional>

#include "base/text.h"
#include "capi/c_access.h"
#include "sink/function_writer.h"

struct headrace_reply {  // NOLINT(readability-identifier-naming)
  uint32_t capabilities = 0;
  std::optional<headrace::TableSchema> schema;
  headrace::LoadState state;
  std::optional<std::string> position;
  // Set if the host's answer could not be read. It is kept here so that, even if the host ignores the error,
  // the empty reply is not taken for "no such label".
  absl::Status error;
};

namespace headrace::capi {
namespace {

class HostInsert final : public Insert {
 public:
  HostInsert(const headrace_sink& host, const LoadSpec& spec, std::shared_ptr<const ArrowLoad> arrow)
      : host_(host), view_(spec, std::move(arrow)) {}
  ~HostInsert() override { Abort(absl::AbortedError("the load was dropped")); }

  absl::Status Begin() {
    absl::Status status = TakeError(host_.begin(host_.context, view_.get(), &load_));
    open_ = status.ok();
    return status;
  }

  Concurrency concurrency() const override {
    return (host_.capabilities & HEADRACE_SINK_PARALLEL_ORDERED) != 0 ? Concurrency::kParallelOrdered
                                                                      : Concurrency::kSerial;
  }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(std::bind_front(&HostInsert::Write, this));
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
    fingerprint_ = loads.front().fingerprint;
    HEADRACE_RETURN_IF_ERROR(CheckNoNul({fingerprint_}));
    view_.get()->fingerprint = fingerprint_.c_str();
    Receipt& receipt = loads.front().receipt;
    ReceiptResult shown(receipt);
    HEADRACE_RETURN_IF_ERROR(TakeError(host_.commit(load_, shown.get())));
    open_ = false;
    // The load has committed, so a receipt that cannot be read is ignored and does not fail it.
    if (absl::StatusOr<Receipt> given = ReadReceipt(shown.get(), host_.capabilities); given.ok()) {
      given->label = receipt.label;
      receipt = *std::move(given);
    }
    host_.end(load_, nullptr);
    return absl::OkStatus();
  }

  void Abort(const absl::Status& cause) override {
    if (!std::exchange(open_, false)) return;
    headrace_error* const error = ToError(cause.ok() ? absl::AbortedError("the load has ended") : cause);
    host_.end(load_, error);
    headrace_error_free(error);
  }

 private:
  absl::Status Write(Batch& batch, const Waker&) {
    BatchResult shown(std::move(batch), view_.arrow);
    return TakeError(host_.write(load_, shown.get()));
  }

  const headrace_sink host_;
  SpecView view_;
  std::string
      fingerprint_;  // The final one. The first stays valid in `view_`, since the host may point at it.
  void* load_ = nullptr;
  bool open_ = false;
};

template <typename Callback, typename... Arguments>
absl::StatusOr<headrace_reply> AskHost(const headrace_sink& host, Callback callback, Arguments... arguments) {
  headrace_reply reply = {.capabilities = host.capabilities};
  HEADRACE_RETURN_IF_ERROR(TakeError(callback(host.context, arguments..., &reply)));
  HEADRACE_RETURN_IF_ERROR(reply.error);
  return reply;
}

template <typename Fill>
headrace_error* FillReply(headrace_reply* reply, Fill fill) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(reply));
    return reply->error = CatchExceptions("Headrace", fill);
  });
}

}  // namespace

SpecView::SpecView(LoadSpec from, std::shared_ptr<const ArrowLoad> decoded)
    : spec(std::move(from)), arrow(std::move(decoded)), metadata(PairsOf(spec.metadata)) {
  const int64_t visible_ms = absl::ToInt64Milliseconds(spec.visible_timeout);
  *get() = {.struct_size = sizeof(headrace_load_spec),
            .table = spec.table.c_str(),
            .arrow_schema = arrow ? arrow->schema() : nullptr,
            .format = spec.format.c_str(),
            .schema = BytesOf(spec.schema),
            .label = spec.label.c_str(),
            .fingerprint = spec.fingerprint.c_str(),
            .order = spec.order == Order::kSerial     ? HEADRACE_ORDER_SERIAL
                     : spec.order == Order::kParallel ? HEADRACE_ORDER_PARALLEL
                                                      : HEADRACE_ORDER_UNORDERED,
            .on_new_column = static_cast<headrace_on_new_column>(spec.on_new_column),
            .must_exist = !spec.create_if_missing,
            .replace = spec.replace,
            .metadata = metadata.data(),
            .metadata_count = metadata.size(),
            .visible_timeout_ms = visible_ms > 0 ? visible_ms : -1,
            .user = spec.requester.user.c_str(),
            .peer_address = spec.requester.address.c_str()};
  for (const Operation operation : spec.denied) get()->denied |= BitOf(operation);
  static_assert(static_cast<int>(OnNewColumn::kAdd) == HEADRACE_ON_NEW_COLUMN_ADD);
  if (spec.missing_columns) {
    get()->missing_columns = spec.missing_columns == MissingColumns::kKeep ? HEADRACE_MISSING_COLUMNS_KEEP
                                                                           : HEADRACE_MISSING_COLUMNS_DEFAULT;
  }
  if (const std::optional<PositionMove>& move = spec.position) {
    get()->position_name = move->name.c_str();
    if (move->expected) get()->position_expected = BytesOf(*move->expected);
    get()->position_value = BytesOf(move->value);
  }
}

BatchResult::BatchResult(Batch from, std::shared_ptr<const ArrowLoad> decoded)
    : batch(std::move(from)), arrow(std::move(decoded)) {
  chunks.reserve(batch.chunks.size());
  pointers.reserve(batch.chunks.size());
  for (const Chunk& chunk : batch.chunks) {
    chunks.push_back({.struct_size = sizeof(headrace_chunk),
                      .rows = chunk.rows,
                      .bytes = BytesOf(chunk.ranges.empty() ? "" : chunk.ranges[0])});
    pointers.push_back(&chunks.back());
  }
  *get() = {sizeof(headrace_batch), batch.ordinal,    batch.first_row, batch.rows,     batch.bytes,
            batch.first_index,      batch.last_index, pointers.data(), pointers.size()};
}

absl::Status CheckIsArrow(const std::shared_ptr<const ArrowLoad>& arrow) {
  return arrow ? absl::OkStatus()
               : RefusedError("the load is not in Arrow's format, or this build has no Arrow");
}

absl::StatusOr<std::shared_ptr<HostSink>> HostSink::Make(const headrace_sink* sink) {
  HEADRACE_ASSIGN_OR_RETURN(const headrace_sink host, ReadStruct("headrace_sink", sink));
  if (host.begin || host.write || host.commit || host.end) {
    if (!NotNull(host.begin, host.write, host.commit, host.end).ok()) {
      return RefusedError("a headrace_sink has all of begin, write, commit and end, or none");
    }
  }
  if (host.capabilities >= 2 * HEADRACE_SINK_LATE_VISIBILITY) {
    return absl::UnimplementedError("a headrace_sink has a capability that this release does not know");
  }
  auto result = std::make_shared<HostSink>(host);
  const Capabilities can = result->capabilities();
  if ((can.labels && !host.lookup) || (can.positions && !host.read_position)) {
    return RefusedError("a headrace_sink needs lookup to store labels, and read_position to store positions");
  }
  return result;
}

Capabilities HostSink::capabilities() const {
  const auto has = [&](uint32_t flag) { return (host_.capabilities & flag) != 0; };
  return {.labels = has(HEADRACE_SINK_LABELS),
          .replace = has(HEADRACE_SINK_REPLACE),
          .add_columns = has(HEADRACE_SINK_ADD_COLUMNS),
          .positions = has(HEADRACE_SINK_POSITIONS),
          .max_open_loads = host_.max_open_loads};
}

absl::StatusOr<std::unique_ptr<Insert>> HostSink::Begin(const InsertContext& context, const Waker& waker) {
  const LoadSpec& spec = context.spec;
  HEADRACE_RETURN_IF_ERROR(
      CheckNoNul({spec.table, spec.format, spec.label, spec.fingerprint, spec.requester.user}));
  if (spec.position) HEADRACE_RETURN_IF_ERROR(CheckNoNul({spec.position->name}));
  if (pulls()) return PullSink::Begin(context, waker);
  HEADRACE_ASSIGN_OR_RETURN(auto arrow, ArrowLoad::Make(spec));
  auto insert = std::make_unique<HostInsert>(host_, spec, std::move(arrow));
  HEADRACE_RETURN_IF_ERROR(insert->Begin());
  return insert;
}

absl::StatusOr<TableSchema> HostSink::Describe(const std::string& table) {
  if (host_.describe == nullptr) return PullSink::Describe(table);
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({table}));
  HEADRACE_ASSIGN_OR_RETURN(headrace_reply reply, AskHost(host_, host_.describe, table.c_str()));
  if (!reply.schema) return absl::NotFoundError("there is no table " + Quoted(table));
  return *std::move(reply.schema);
}

absl::StatusOr<LoadState> HostSink::Lookup(const std::string& table, const std::string& label) {
  if (host_.lookup == nullptr) return PullSink::Lookup(table, label);
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({table, label}));
  HEADRACE_ASSIGN_OR_RETURN(headrace_reply reply, AskHost(host_, host_.lookup, table.c_str(), label.c_str()));
  reply.state.receipt.label = label;
  return std::move(reply.state);
}

absl::StatusOr<std::optional<std::string>> HostSink::ReadPosition(const std::string& table,
                                                                  const std::string& name) {
  if (host_.read_position == nullptr) return PullSink::ReadPosition(table, name);
  HEADRACE_RETURN_IF_ERROR(CheckNoNul({table, name}));
  HEADRACE_ASSIGN_OR_RETURN(headrace_reply reply,
                            AskHost(host_, host_.read_position, table.c_str(), name.c_str()));
  return std::move(reply.position);
}

extern "C" {

headrace_error* headrace_batch_detach(const headrace_batch* batch, headrace_batch** detached) {
  return GuardResult(detached, [&]() -> absl::StatusOr<headrace_batch*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(batch));
    const auto& owner = static_cast<const BatchResult&>(*OwnerOf(batch));
    Batch shared = owner.batch;
    shared.Detach();
    return Publish<BatchResult>(std::move(shared), owner.arrow);
  });
}

headrace_error* headrace_batch_to_arrow(const headrace_batch* batch, ArrowArrayStream* stream) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(batch, stream));
    const auto& owner = static_cast<const BatchResult&>(*OwnerOf(batch));
    HEADRACE_RETURN_IF_ERROR(CheckIsArrow(owner.arrow));
    return owner.arrow->Export(
        {.next = [chunks = owner.batch.chunks]() mutable { return std::exchange(chunks, {}); }}, *stream);
  });
}

headrace_error* headrace_reply_schema(headrace_reply* reply, const headrace_table_schema* schema) {
  return FillReply(reply, [&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(schema));
    HEADRACE_ASSIGN_OR_RETURN(const headrace_table_schema given, ReadStruct("headrace_table_schema", schema));
    const headrace_load_spec as_load = {.struct_size = sizeof as_load,
                                        .arrow_schema = given.arrow_schema,
                                        .format = given.format,
                                        .schema = given.schema};
    HEADRACE_ASSIGN_OR_RETURN(const Request request, ReadRequest(&as_load));
    reply->schema = {request.spec.format, request.spec.schema};
    return absl::OkStatus();
  });
}

headrace_error* headrace_reply_committed(headrace_reply* reply, const headrace_receipt* receipt,
                                         const char* fingerprint) {
  return FillReply(reply, [&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(Receipt given, ReadReceipt(receipt, reply->capabilities));
    const auto phase = given.visible ? LoadState::Phase::kVisible : LoadState::Phase::kCommitted;
    reply->state = {phase, std::move(given), TextOf(fingerprint)};
    return absl::OkStatus();
  });
}

headrace_error* headrace_reply_position(headrace_reply* reply, headrace_bytes value) {
  return FillReply(reply, [&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(reply->position, ViewOf(value));
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace headrace::capi
