#include "sources/replication/destination.h"

#include <memory>
#include <vector>

#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "base/wait.h"
#include "headrace/columnar.h"
#include "sources/replication/connection.h"

namespace headrace::replication {
namespace {

template <typename T, typename Call>
absl::StatusOr<T> Ask(const std::stop_token& stop, Call call) {
  return WaitForCallback<absl::StatusOr<T>>(stop, call).value_or(ReplicationStopped());
}

}  // namespace

absl::StatusOr<std::optional<std::string>> Destination::ReadPosition(const std::string& table) {
  return Ask<std::optional<std::string>>(
      stop_, [&](auto done) { ingest_.ReadPosition(table, position_, std::move(done)); });
}

absl::StatusOr<std::optional<State>> Destination::ReadState() {
  // Only a lake answers this. Another sink would not refuse until a slot had been created for it.
  const absl::Status answer = Ask<std::vector<LoadState>>(stop_, [&](auto done) {
                                ingest_.LookupParts(kStateTable, {position_}, std::move(done));
                              }).status();
  if (absl::IsUnimplemented(answer))
    return absl::UnimplementedError(
        "replication needs a lake, served by this release of Headrace or a later one");
  HEADRACE_RETURN_IF_ERROR(answer);
  HEADRACE_ASSIGN_OR_RETURN(state_, ReadPosition(kStateTable));
  if (!state_) return std::nullopt;
  return State::Decode(*state_);
}

absl::StatusOr<std::optional<TableMark>> Destination::ReadMark(const std::string& table) {
  const uint64_t key = State::KeyOf(table);
  if (marks_.contains(key)) return marks_.at(key);
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> position, ReadPosition(table));
  if (position) {
    HEADRACE_ASSIGN_OR_RETURN(const TableMark mark, TableMark::Decode(*position));
    return marks_[key] = mark;
  }
  const absl::Status found =
      Ask<TableSchema>(stop_, [&](auto done) { ingest_.Describe(table, std::move(done)); }).status();
  if (absl::IsNotFound(found)) return marks_[key] = std::nullopt;
  HEADRACE_RETURN_IF_ERROR(found);
  return absl::FailedPreconditionError(
      "the lake has a table " + Quoted(table) +
      " that this replication has not made; drop or rename it, or leave it out with --tables");
}

absl::StatusOr<LoadSpec> Destination::SpecFor(const TablePlan& plan) const {
  const bool is_new = !plan.stored;
  const bool has_other_columns = !is_new && plan.stored->layout != plan.mark.layout;
  // After --recopy, the table is always created anew. That undoes any change to its columns in the lake.
  const bool begins_anew = !is_new && plan.stored->state_id != plan.mark.state_id;
  LoadSpec spec = {
      .table = plan.table.lake_name,
      .create_if_missing = is_new,
      .replace = plan.copies() || plan.truncated_at > 0,
      .on_new_column = has_other_columns && !plan.copies() ? OnNewColumn::kAdd : OnNewColumn::kFail,
      .position = PositionMove{.name = position_, .value = plan.mark.Encode()},
      .recreate = (has_other_columns || begins_anew) && plan.copies()};
  if (!is_new) spec.position->expected = plan.stored->Encode();
  if (plan.copies()) {
    for (const int column : plan.table.key) spec.shape.key.push_back(plan.table.columns[column].name);
  }
  HEADRACE_RETURN_IF_ERROR(SetSchema(spec, *plan.Schema()));
  return spec;
}

absl::StatusOr<LoadSpec> Destination::SpecFor(const State& state) const {
  LoadSpec spec = {.table = kStateTable, .position = PositionMove{position_, state_, state.Encode()}};
  HEADRACE_RETURN_IF_ERROR(SetSchema(spec, arrow::Schema({arrow::field("unused", arrow::boolean())})));
  return spec;
}

absl::Status Destination::Commit(const std::optional<State>& state, std::span<const TablePlan> plans,
                                 Fill fill) {
  HEADRACE_ASSIGN_OR_RETURN(LoadSpec spec, state ? SpecFor(*state) : SpecFor(plans[0]));
  for (const TablePlan& plan : plans.subspan(state ? 0 : 1)) {
    HEADRACE_ASSIGN_OR_RETURN(LoadSpec more, SpecFor(plan));
    spec.AddTable(std::move(more));
  }
  spec.order = Order::kParallel;
  spec.source = "replication";
  // Don't wait for a first copy's publish. The next table is read meanwhile, and the transaction that ends
  // the first copy publishes whatever still waits.
  spec.visible_timeout = absl::ZeroDuration();

  const auto open = [&](auto done) { ingest_.OpenStream(std::move(spec), std::move(done)); };
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, Ask<std::unique_ptr<Stream>>(stop_, open));
  const std::stop_callback abort(stop_, [&] { stream->Abort(ReplicationStopped()); });
  HEADRACE_RETURN_IF_ERROR(fill(*stream, state ? 1 : 0));
  HEADRACE_RETURN_IF_ERROR(stream->Commit().status());

  if (state) state_ = state->Encode();
  for (const TablePlan& plan : plans) marks_[State::KeyOf(plan.table.lake_name)] = plan.mark;
  return absl::OkStatus();
}

}  // namespace headrace::replication
