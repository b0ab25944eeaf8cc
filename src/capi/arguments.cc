#include "capi/arguments.h"

#include <algorithm>
#include <cstring>

#include "base/joined_chunks.h"

namespace headrace::capi {
namespace {

class TakenBytes final : public TakenRows {
 public:
  explicit TakenBytes(const headrace_chunk& chunk) : chunk_(chunk) {}
  ~TakenBytes() override {
    if (chunk_.release != nullptr) chunk_.release(chunk_.context);
  }

  absl::StatusOr<std::vector<Chunk>> Encode(const TableEncoder&, size_t) override {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view bytes, ViewOf(chunk_.bytes));
    if (chunk_.rows == 0 && !bytes.empty()) return RefusedError("a chunk with bytes needs its rows counted");
    if (chunk_.release == nullptr) return std::vector{Chunk::FromString(chunk_.rows, std::string(bytes))};
    return std::vector{Chunk{chunk_.rows, {bytes}, shared_from_this()}};
  }

  void GiveBack() override { chunk_.release = nullptr; }

 private:
  headrace_chunk chunk_;
};

absl::StatusOr<PositionMove> PositionOf(const headrace_load_spec& spec) {
  PositionMove move = {.name = spec.position_name};
  if (spec.position_expected.data != nullptr) {
    HEADRACE_ASSIGN_OR_RETURN(move.expected, ViewOf(spec.position_expected));
  }
  HEADRACE_ASSIGN_OR_RETURN(move.value, ViewOf(spec.position_value));
  return move;
}

}  // namespace

absl::Status CopyStruct(const char* name, const void* from, void* to, size_t size) {
  constexpr size_t kMaxStructBytes = 4096;
  const size_t given = *static_cast<const size_t*>(from);
  // A struct_size of one word is refused, because it is what taking the sizeof of a pointer by mistake gives.
  if (given <= sizeof given || given % sizeof given != 0 || given > kMaxStructBytes) {
    return RefusedError(std::string("set the struct_size of a ") + name + " to its sizeof");
  }
  const char* const bytes = static_cast<const char*>(from);
  std::memcpy(to, from, std::min(given, size));
  if (given > size && std::any_of(bytes + size, bytes + given, [](char byte) { return byte != 0; })) {
    return absl::UnimplementedError(std::string("a ") + name + " sets a field that Headrace " +
                                    headrace_version() + " does not have");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> ViewOf(headrace_bytes bytes) {
  if (bytes.size == 0) return std::string_view("");
  HEADRACE_RETURN_IF_ERROR(NotNull(bytes.data));
  return std::string_view(static_cast<const char*>(bytes.data), bytes.size);
}

absl::StatusOr<Metadata> MetadataOf(const headrace_pair* pairs, size_t count) {
  Metadata metadata;
  if (count > 0) HEADRACE_RETURN_IF_ERROR(NotNull(pairs));
  for (size_t i = 0; i < count; ++i) {
    HEADRACE_RETURN_IF_ERROR(NotNull(pairs[i].key));
    HEADRACE_ASSIGN_OR_RETURN(metadata[pairs[i].key], ViewOf(pairs[i].value));
  }
  return metadata;
}

LogOptions LogOf(headrace_log log) {
  static_assert(static_cast<int>(LogLevel::kError) == HEADRACE_LOG_ERROR);
  if (log.write == nullptr) return {};
  return {.callback = [log](LogLevel level, std::string_view message) {
    log.write(log.context, static_cast<headrace_log_level>(level), std::string(message).c_str());
  }};
}

void Override(absl::Duration& option, int64_t milliseconds) {
  if (milliseconds != 0) option = absl::Milliseconds(std::max<int64_t>(milliseconds, 0));
}

void Override(std::string& option, const char* value) {
  if (value != nullptr) option = value;
}

namespace {

absl::StatusOr<headrace_load_spec> ReadSpec(const headrace_load_spec* spec) {
  HEADRACE_RETURN_IF_ERROR(NotNull(spec));
  return ReadStruct("headrace_load_spec", spec);
}

// All but `more_tables`.
absl::StatusOr<Request> ReadOneTable(const headrace_load_spec& given) {
  Request request = {.spec = {.table = TextOf(given.table),
                              .format = TextOf(given.format),
                              .label = TextOf(given.label),
                              .fingerprint = TextOf(given.fingerprint),
                              .create_if_missing = !given.must_exist,
                              .replace = given.replace,
                              .upsert = given.upsert},
                     .encoders = {std::nullopt}};
  LoadSpec& load = request.spec;
  HEADRACE_ASSIGN_OR_RETURN(load.schema, ViewOf(given.schema));
  if (given.arrow_schema != nullptr) {
    HEADRACE_ASSIGN_OR_RETURN(request.encoders[0], SetArrowSchema(load, *given.arrow_schema));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      load.order, Choose("order", given.order, {Order::kSerial, Order::kParallel, Order::kUnordered}));
  HEADRACE_ASSIGN_OR_RETURN(load.on_new_column,
                            Choose("on_new_column", given.on_new_column,
                                   {OnNewColumn::kFail, OnNewColumn::kIgnore, OnNewColumn::kAdd}));
  HEADRACE_ASSIGN_OR_RETURN(
      load.missing_columns,
      Choose<std::optional<MissingColumns>>("missing_columns", given.missing_columns,
                                            {std::nullopt, MissingColumns::kKeep, MissingColumns::kDefault}));
  if (given.position_name != nullptr) {
    HEADRACE_ASSIGN_OR_RETURN(load.position, PositionOf(given));
  }
  HEADRACE_ASSIGN_OR_RETURN(load.metadata, MetadataOf(given.metadata, given.metadata_count));
  Override(load.visible_timeout, given.visible_timeout_ms);
  using Mode = MergeOptions::Mode;
  HEADRACE_ASSIGN_OR_RETURN(request.merge.mode,
                            Choose("merge", given.merge, {Mode::kSync, Mode::kAsync, Mode::kOff}));
  Override(request.merge.interval, given.merge_interval_ms);
  return request;
}

}  // namespace

absl::StatusOr<Request> ReadRequest(const headrace_load_spec* spec) {
  HEADRACE_ASSIGN_OR_RETURN(const headrace_load_spec given, ReadSpec(spec));
  HEADRACE_ASSIGN_OR_RETURN(Request request, ReadOneTable(given));
  if (given.more_table_count > 0) HEADRACE_RETURN_IF_ERROR(NotNull(given.more_tables));
  for (size_t i = 0; i < given.more_table_count; ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const headrace_load_spec other, ReadSpec(given.more_tables[i]));
    HEADRACE_ASSIGN_OR_RETURN(Request more, ReadOneTable(other));
    if (!more.spec.format.empty() && more.spec.format != request.spec.format)
      return RefusedError("the tables of a transaction must have one format");
    if (!more.spec.label.empty() || more.spec.position || other.more_table_count > 0)
      return RefusedError("only the first spec of a transaction has its label, its position and more_tables");
    request.spec.AddTable(std::move(more.spec));
    request.encoders.push_back(std::move(more.encoders[0]));
  }
  return request;
}

absl::StatusOr<Receipt> ReadReceipt(const headrace_receipt* receipt, uint32_t capabilities) {
  HEADRACE_ASSIGN_OR_RETURN(const headrace_receipt given, ReadStruct("headrace_receipt", receipt));
  Receipt result = {.rows = given.rows, .bytes = given.bytes, .duplicate = given.duplicate};
  if (receipt != nullptr && (capabilities & HEADRACE_SINK_LATE_VISIBILITY) != 0)
    result.visible = given.visible;
  if (given.has_snapshot) result.snapshot = given.snapshot;
  HEADRACE_ASSIGN_OR_RETURN(result.metadata, MetadataOf(given.metadata, given.metadata_count));
  return result;
}

absl::StatusOr<std::shared_ptr<TakenRows>> TakeChunk(const headrace_chunk* chunk) {
  HEADRACE_RETURN_IF_ERROR(NotNull(chunk));
  headrace_chunk given{};
  const absl::Status copied = CopyStruct("headrace_chunk", chunk, &given, sizeof given);
  const bool has_bytes = given.bytes.data != nullptr || given.bytes.size != 0 || given.release != nullptr;
  std::shared_ptr<TakenRows> bytes, array;
  if (given.arrow != nullptr) array = TakeArrowArray(*given.arrow);
  if (given.arrow == nullptr || has_bytes) bytes = std::make_shared<TakenBytes>(given);
  HEADRACE_RETURN_IF_ERROR(copied);
  if (array && (bytes || given.rows != 0))
    return RefusedError(
        "a headrace_chunk has either `arrow`, or `rows`, `bytes` and `release`, and not both");
  std::shared_ptr<TakenRows> rows = array ? array : bytes;
  rows->table = given.table;
  return rows;
}

absl::StatusOr<std::vector<Chunk>> EncodeForTable(TakenRows& rows, const std::vector<TableEncoder>& encoders,
                                                  size_t max_bytes) {
  if (rows.table >= encoders.size()) return NoSuchTable(rows.table, encoders.size());
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, rows.Encode(encoders[rows.table], max_bytes));
  for (Chunk& chunk : chunks) chunk.table = static_cast<uint32_t>(rows.table);
  return chunks;
}

}  // namespace headrace::capi
