#include "wire/convert.h"

#include <algorithm>

#include "base/demands.h"
#include "base/status.h"
#include "base/text.h"
#include "ingest/limits.h"

namespace headrace::wire {
namespace {

using Entries = google::protobuf::RepeatedPtrField<pb::Entry>;

constexpr size_t kMaxErrorBytes = size_t{8} << 10;

void ToWire(const Metadata& metadata, Entries& entries) {
  for (const auto& [key, value] : metadata) {
    pb::Entry& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

Metadata FromWire(const Entries& entries) {
  Metadata metadata;
  for (const pb::Entry& entry : entries) metadata[entry.key()] = entry.value();
  return metadata;
}

pb::Open::MissingColumns ToWire(std::optional<MissingColumns> rule) {
  if (!rule) return pb::Open::NOT_SAID;
  return rule == MissingColumns::kKeep ? pb::Open::KEEP : pb::Open::DEFAULT;
}

absl::StatusOr<std::optional<MissingColumns>> FromWire(pb::Open::MissingColumns rule) {
  if (rule == pb::Open::NOT_SAID) return std::nullopt;
  if (rule == pb::Open::KEEP) return MissingColumns::kKeep;
  if (rule == pb::Open::DEFAULT) return MissingColumns::kDefault;
  return RefusedError("the load asks for a missing_columns that this server does not know");
}

absl::StatusOr<OnNewColumn> FromWire(pb::Open::OnNewColumn rule) {
  if (rule >= pb::Open::FAIL && rule <= pb::Open::ADD) return static_cast<OnNewColumn>(rule);
  return RefusedError("the load asks for an on_new_column that this server does not know");
}

void ToWire(const TableShape& shape, pb::Open::Shape& wire) {
  for (const std::string& column : shape.key) wire.add_key(column);
  wire.set_partitioned_by(shape.partitioned_by);
  wire.set_sorted_by(shape.sorted_by);
}

TableShape FromWire(const pb::Open::Shape& wire) {
  return {{wire.key().begin(), wire.key().end()}, wire.partitioned_by(), wire.sorted_by()};
}

void ToWire(const PositionMove& position, pb::Open::Position& wire) {
  wire.set_name(position.name);
  wire.set_expects_value(position.expected.has_value());
  wire.set_expected(position.expected.value_or(""));
  wire.set_value(position.value);
}

PositionMove FromWire(const pb::Open::Position& wire) {
  PositionMove position = {.name = wire.name(), .value = wire.value()};
  if (wire.expects_value()) position.expected = wire.expected();
  return position;
}

void ToWire(const LoadActivity& load, pb::LoadActivity& wire) {
  wire.set_table(load.table);
  wire.set_loads(load.loads);
  wire.set_label(load.label);
  wire.set_user(load.requester.user);
  wire.set_address(load.requester.address);
  wire.set_source(load.source);
  wire.set_time_unix_ms(absl::ToUnixMillis(load.time));
  wire.set_rows(load.rows);
  wire.set_bytes(load.bytes);
  wire.set_waiting_for(load.waiting_for);
  if (!load.failure.ok()) *wire.mutable_failure() = wire::ToWire(load.failure);
}

LoadActivity FromWire(const pb::LoadActivity& load) {
  return {.table = load.table(),
          .loads = load.loads(),
          .label = load.label(),
          .requester = {load.user(), load.address()},
          .source = load.source(),
          .time = absl::FromUnixMillis(load.time_unix_ms()),
          .rows = load.rows(),
          .bytes = load.bytes(),
          .waiting_for = load.waiting_for(),
          .failure = load.has_failure() ? wire::FromWire(load.failure()) : absl::OkStatus()};
}

// Whether a server of release 0.1.0 would load the wrong rows if it overlooked a field that it lacks.
bool NeedsDemands(const LoadSpec& spec) {
  return HasDemands(spec) || spec.upsert || !spec.more_tables.empty() ||
         spec.missing_columns == MissingColumns::kKeep;
}

void DemandsToWire(const LoadSpec& spec, pb::Open& open) {
  pb::Open::Demands& demands = *open.mutable_demands();
  demands.set_on_new_column(open.on_new_column());
  open.set_on_new_column(pb::Open::SEE_DEMANDS);
  demands.set_replace_where(spec.replace_where);
  if (!spec.shape.empty()) ToWire(spec.shape, *demands.mutable_shape());
  demands.set_recreate(spec.recreate);
  for (const SourcePart& part : spec.parts) {
    pb::Entry& entry = *demands.add_parts();
    entry.set_key(part.name);
    entry.set_value(part.fingerprint);
  }
  demands.set_upsert(spec.upsert);
  for (const TableLoad& more : spec.more_tables) {
    pb::Open::Table& table = *demands.add_more_tables();
    table.set_table(more.table);
    table.set_schema(more.schema);
    table.set_create_if_missing(more.create_if_missing);
    table.set_replace(more.replace);
    table.set_on_new_column(static_cast<pb::Open::OnNewColumn>(more.on_new_column));
    table.set_missing_columns(ToWire(more.missing_columns));
    table.set_upsert(more.upsert);
    table.set_recreate(more.recreate);
    if (!more.shape.empty()) ToWire(more.shape, *table.mutable_shape());
    if (more.position) ToWire(*more.position, *table.mutable_position());
  }
}

absl::Status DemandsFromWire(const pb::Open::Demands& demands, LoadSpec& spec) {
  spec.replace_where = demands.replace_where();
  spec.shape = FromWire(demands.shape());
  spec.recreate = demands.recreate();
  for (const pb::Entry& part : demands.parts()) spec.parts.push_back({part.key(), part.value()});
  spec.upsert = demands.upsert();
  HEADRACE_RETURN_IF_ERROR(ingest::CheckTableCount(1 + demands.more_tables().size()));
  for (const pb::Open::Table& table : demands.more_tables()) {
    TableLoad more = {.table = table.table(),
                      .schema = table.schema(),
                      .create_if_missing = table.create_if_missing(),
                      .replace = table.replace(),
                      .upsert = table.upsert(),
                      .recreate = table.recreate(),
                      .shape = FromWire(table.shape())};
    if (table.has_position()) more.position = FromWire(table.position());
    HEADRACE_ASSIGN_OR_RETURN(more.on_new_column, FromWire(table.on_new_column()));
    HEADRACE_ASSIGN_OR_RETURN(more.missing_columns, FromWire(table.missing_columns()));
    spec.more_tables.push_back(std::move(more));
  }
  return absl::OkStatus();
}

}  // namespace

pb::Error ToWire(const absl::Status& error) {
  pb::Error wire;
  wire.set_code(static_cast<int>(error.code()));
  wire.set_message(MessageOf(error).substr(0, kMaxErrorBytes));
  wire.set_outcome_unknown(IsUnknownOutcome(error));
  return wire;
}

absl::Status FromWire(const pb::Error& error) {
  const std::string message =
      error.message().empty() ? "the peer gave no reason" : Printable(error.message());
  if (error.outcome_unknown()) return UnknownOutcomeError(message);
  const bool known = error.code() > 0 && error.code() <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  return {known ? static_cast<absl::StatusCode>(error.code()) : absl::StatusCode::kUnknown, message};
}

static_assert(static_cast<int>(OnNewColumn::kAdd) == pb::Open::ADD);

pb::Open ToWire(const LoadSpec& spec) {
  pb::Open open;
  open.set_table(spec.table);
  open.set_format(spec.format);
  open.set_schema(spec.schema);
  open.set_order(spec.order == Order::kParallel    ? pb::Open::PARALLEL
                 : spec.order == Order::kUnordered ? pb::Open::UNORDERED
                                                   : pb::Open::SERIAL);
  open.set_label(spec.label);
  open.set_fingerprint(spec.fingerprint);
  open.set_create_if_missing(spec.create_if_missing);
  open.set_replace(spec.replace);
  open.set_on_new_column(static_cast<pb::Open::OnNewColumn>(spec.on_new_column));
  if (spec.position) ToWire(*spec.position, *open.mutable_position());
  open.set_visible_timeout_ms(std::max<int64_t>(0, absl::ToInt64Milliseconds(spec.visible_timeout)));
  ToWire(spec.metadata, *open.mutable_metadata());
  open.set_attempt(spec.attempt);
  open.set_chosen_label(!spec.label_is_only_a_name);
  open.set_keep_label(spec.keep_label);
  open.set_source(spec.source);
  open.set_missing_columns(ToWire(spec.missing_columns));
  if (NeedsDemands(spec)) DemandsToWire(spec, open);
  return open;
}

absl::StatusOr<LoadSpec> FromWire(const pb::Open& open) {
  const bool has_demands = open.on_new_column() == pb::Open::SEE_DEMANDS;
  HEADRACE_ASSIGN_OR_RETURN(const OnNewColumn on_new_column,
                            FromWire(has_demands ? open.demands().on_new_column() : open.on_new_column()));
  if (!pb::Open::Order_IsValid(open.order()))
    return RefusedError("the load asks for an order that this server does not know");
  LoadSpec spec{
      .table = open.table(),
      .format = open.format(),
      .schema = open.schema(),
      .order = open.order() == pb::Open::PARALLEL    ? Order::kParallel
               : open.order() == pb::Open::UNORDERED ? Order::kUnordered
                                                     : Order::kSerial,
      .label = open.label(),
      .fingerprint = open.fingerprint(),
      .create_if_missing = open.create_if_missing(),
      .replace = open.replace(),
      .on_new_column = on_new_column,
      .visible_timeout = absl::Milliseconds(std::min<uint64_t>(open.visible_timeout_ms(), INT64_MAX)),
      .metadata = FromWire(open.metadata()),
      .attempt = open.attempt(),
      .label_is_only_a_name = !open.chosen_label(),
      .keep_label = open.keep_label(),
      .source = open.source()};
  if (open.has_position()) spec.position = FromWire(open.position());
  HEADRACE_ASSIGN_OR_RETURN(spec.missing_columns, FromWire(open.missing_columns()));
  if (has_demands) HEADRACE_RETURN_IF_ERROR(DemandsFromWire(open.demands(), spec));
  if (spec.label.empty()) return RefusedError("the load has no label");
  HEADRACE_RETURN_IF_ERROR(ingest::CheckLimits(spec));
  return spec;
}

pb::Receipt ToWire(const Receipt& receipt) {
  pb::Receipt wire;
  wire.set_label(receipt.label);
  wire.set_rows(receipt.rows);
  wire.set_bytes(receipt.bytes);
  wire.set_has_snapshot(receipt.snapshot.has_value());
  wire.set_snapshot(receipt.snapshot.value_or(0));
  wire.set_duplicate(receipt.duplicate);
  wire.set_not_durable(!receipt.durable);
  wire.set_not_visible(!receipt.visible);
  ToWire(receipt.metadata, *wire.mutable_metadata());
  wire.set_attempt(receipt.attempt);
  return wire;
}

Receipt FromWire(const pb::Receipt& receipt) {
  return {.label = receipt.label(),
          .rows = receipt.rows(),
          .bytes = receipt.bytes(),
          .snapshot = receipt.has_snapshot() ? std::optional(receipt.snapshot()) : std::nullopt,
          .duplicate = receipt.duplicate(),
          .durable = !receipt.not_durable(),
          .visible = !receipt.not_visible(),
          .metadata = FromWire(receipt.metadata()),
          .attempt = receipt.attempt()};
}

static_assert(static_cast<int>(LoadState::Phase::kVisible) == pb::LoadState::VISIBLE);

pb::LoadState ToWire(const LoadState& state) {
  pb::LoadState wire;
  wire.set_phase(static_cast<pb::LoadState::Phase>(state.phase));
  *wire.mutable_receipt() = ToWire(state.receipt);
  wire.set_fingerprint(state.fingerprint);
  if (state.expires != absl::InfiniteFuture()) wire.set_expires_unix_ms(absl::ToUnixMillis(state.expires));
  if (!state.failure.ok()) *wire.mutable_failure() = ToWire(state.failure);
  return wire;
}

LoadState FromWire(const pb::LoadState& state) {
  const int64_t expires = state.expires_unix_ms();
  return {.phase = static_cast<LoadState::Phase>(state.phase()),
          .receipt = FromWire(state.receipt()),
          .fingerprint = state.fingerprint(),
          .expires = expires == 0 ? absl::InfiniteFuture() : absl::FromUnixMillis(expires),
          .failure = state.has_failure() ? FromWire(state.failure()) : absl::OkStatus()};
}

static_assert(static_cast<int>(MergeOptions::Mode::kOff) == pb::Merge::OFF);

pb::Merge ToWire(const MergeOptions& options) {
  pb::Merge merge;
  merge.set_mode(static_cast<pb::Merge::Mode>(options.mode));
  merge.set_interval_us(std::max<int64_t>(0, absl::ToInt64Microseconds(options.interval)));
  return merge;
}

absl::StatusOr<MergeOptions> FromWire(const pb::Merge& merge) {
  if (!pb::Merge::Mode_IsValid(merge.mode())) {
    return RefusedError("the load asks for a way of merging that this server does not know");
  }
  return MergeOptions{.mode = static_cast<MergeOptions::Mode>(merge.mode()),
                      .interval = absl::Microseconds(std::min<uint64_t>(merge.interval_us(), INT64_MAX))};
}

static_assert(static_cast<int>(ingest::Question::Kind::kListLoads) == pb::Request::LIST_LOADS);

pb::Request ToWire(const ingest::Question& question) {
  pb::Request request;
  request.set_kind(static_cast<pb::Request::Kind>(question.kind));
  request.set_table(question.table);
  for (const std::string& name : question.names) request.add_names(name);
  return request;
}

ingest::Question FromWire(const pb::Request& request) {
  return {static_cast<ingest::Question::Kind>(request.kind()), request.table(),
          std::vector<std::string>(request.names().begin(), request.names().end())};
}

pb::Response ToWire(const ingest::Answer& answer) {
  pb::Response response;
  response.set_format(answer.schema.format);
  response.set_schema(answer.schema.schema);
  for (const LoadState& load : answer.loads) *response.add_loads() = ToWire(load);
  if (answer.position) response.add_position(*answer.position);
  for (const Receipt& receipt : answer.receipts) *response.add_receipts() = ToWire(receipt);
  for (const LoadActivity& load : answer.activity) ToWire(load, *response.add_activity());
  return response;
}

ingest::Answer FromWire(const pb::Response& response) {
  ingest::Answer answer{.schema = {response.format(), response.schema()}};
  for (const pb::LoadState& load : response.loads()) answer.loads.push_back(FromWire(load));
  if (!response.position().empty()) answer.position = response.position(0);
  for (const pb::Receipt& receipt : response.receipts()) answer.receipts.push_back(FromWire(receipt));
  for (const pb::LoadActivity& load : response.activity()) answer.activity.push_back(FromWire(load));
  return answer;
}

}  // namespace headrace::wire
