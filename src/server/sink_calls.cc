#include "server/sink_calls.h"

#include "base/status.h"
#include "base/text.h"
#include "wire/convert.h"
#include "wire/frame.h"

namespace headrace::server {
namespace {

absl::Status Lacks(const std::string& feature) {
  return absl::UnimplementedError("this server's sink does not support " + feature);
}

absl::Status Fill(Sink& sink, const pb::Request& request, bool label_running, pb::Response& response) {
  HEADRACE_RETURN_IF_ERROR(wire::CheckLimits(request));
  const std::string& table = request.table();
  const std::string name = request.names().empty() ? "" : request.names(0);
  switch (request.kind()) {
    case pb::Request::DESCRIBE: {
      HEADRACE_ASSIGN_OR_RETURN(const TableSchema schema, sink.Describe(table));
      response.set_format(schema.format);
      response.set_schema(schema.schema);
      return absl::OkStatus();
    }
    case pb::Request::LOOKUP: {
      HEADRACE_ASSIGN_OR_RETURN(LoadState state, sink.Lookup(table, name));
      if (state.phase == LoadState::Phase::kAbsent && label_running) state.phase = LoadState::Phase::kRunning;
      *response.add_loads() = wire::ToWire(state);
      return absl::OkStatus();
    }
    case pb::Request::READ_POSITION: {
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> position, sink.ReadPosition(table, name));
      if (position) response.add_position(*position);
      return absl::OkStatus();
    }
    case pb::Request::COMMIT_PREPARED: {
      const std::vector<std::string> labels(request.names().begin(), request.names().end());
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<Receipt> receipts, sink.CommitPrepared(table, labels));
      for (const Receipt& receipt : receipts) *response.add_receipts() = wire::ToWire(receipt);
      return absl::OkStatus();
    }
    case pb::Request::ABORT_PREPARED:
      return sink.AbortPrepared(table, name);
    case pb::Request::LIST_PREPARED: {
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<LoadState> loads, sink.ListPrepared(table));
      for (const LoadState& load : loads) *response.add_loads() = wire::ToWire(load);
      return absl::OkStatus();
    }
    default:
      return absl::UnimplementedError(
          "this server does not know that request; it may be older than the client");
  }
}

}  // namespace

absl::Status CheckCapabilities(const Capabilities& capabilities, const LoadSpec& spec) {
  if (spec.replace && !capabilities.replace) return Lacks("replacing a table's rows");
  if (spec.position && !capabilities.positions) return Lacks("positions");
  if (spec.on_new_column == OnNewColumn::kAdd && !capabilities.add_columns) return Lacks("adding columns");
  return absl::OkStatus();
}

absl::Status CheckCanPrepare(const Capabilities& capabilities) {
  return capabilities.prepare ? absl::OkStatus() : Lacks("prepared loads");
}

pb::Ended EndedWith(const absl::Status& error) {
  pb::Ended ended;
  *ended.mutable_error() = wire::ToWire(error);
  return ended;
}

absl::StatusOr<std::optional<pb::Ended>> FindStored(Sink& sink, const std::string& table,
                                                    const std::string& label,
                                                    const std::string& fingerprint) {
  HEADRACE_ASSIGN_OR_RETURN(LoadState state,
                            CatchExceptions("the sink's Lookup", [&] { return sink.Lookup(table, label); }));
  if (state.phase == LoadState::Phase::kAbsent) return std::nullopt;
  const std::string named = "the label " + Quoted(label) + " of table " + Quoted(table);
  if (state.phase == LoadState::Phase::kRunning)
    return absl::AlreadyExistsError(named + " is in use by a running load");
  if (!fingerprint.empty() && !state.fingerprint.empty() && fingerprint != state.fingerprint) {
    return std::optional(
        EndedWith(RefusedError(named + " was already used for different data; choose another label")));
  }
  pb::Ended ended;
  state.receipt.label = label;
  state.receipt.duplicate = true;
  *ended.mutable_receipt() = wire::ToWire(state.receipt);
  ended.set_prepared(state.phase == LoadState::Phase::kPrepared);
  return std::optional(std::move(ended));
}

pb::Ended SettleForgotten(Sink& sink, const Capabilities& capabilities, const pb::Finalize& finalize) {
  const auto unknown = [&](const std::string& why) {
    return EndedWith(UnknownOutcomeError("the outcome of the load with the label " +
                                         Quoted(finalize.label(), SIZE_MAX) +
                                         " is unknown: the server has lost track of it, and " + why));
  };
  if (!capabilities.labels) return unknown("its sink does not store labels");
  const auto stored = FindStored(sink, finalize.table(), finalize.label(), finalize.fingerprint());
  if (!stored.ok()) return unknown("asking the sink failed: " + MessageOf(stored.status()));
  // Not a failure: the server that had the stream may be stopping with that commit still under way.
  if (!stored->has_value())
    return unknown("its label has not committed so far; it is safe to retry with that label");
  pb::Ended ended = **stored;
  if (ended.prepared() && finalize.prepare_for_ms() == 0) {
    return EndedWith(
        absl::AbortedError("the load was not committed: another load was prepared under its label"));
  }
  // Different totals show that it was another attempt that committed.
  if (ended.has_receipt() && ended.receipt().rows() == finalize.rows() &&
      ended.receipt().bytes() == finalize.bytes()) {
    ended.mutable_receipt()->set_duplicate(false);
  }
  return ended;
}

pb::Response Answer(Sink& sink, const pb::Request& request, bool label_running) {
  pb::Response response;
  bool threw = true;
  absl::Status status = CatchExceptions("the sink", [&] {
    absl::Status filled = Fill(sink, request, label_running, response);
    threw = false;
    return filled;
  });
  if (status.ok() && response.ByteSizeLong() > wire::kMaxControlBytes - 64) {
    status = absl::ResourceExhaustedError("the sink's answer is over the limit of " +
                                          ByteSize(wire::kMaxControlBytes));
    threw = true;
  }
  if (status.ok()) return response;
  if (threw && request.kind() == pb::Request::COMMIT_PREPARED)
    status = UnknownOutcomeError(MessageOf(status));
  response.Clear();
  *response.mutable_error() = wire::ToWire(status);
  return response;
}

}  // namespace headrace::server
