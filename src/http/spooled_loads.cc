#include "http/spooled_loads.h"

#include <algorithm>
#include <cstring>

#include <absl/strings/match.h>
#include <arrow/buffer.h>

#include "headrace/columnar.h"
#include "http/service.h"

namespace headrace::http {
namespace {

// Precedes each chunk in the file.
struct ChunkHead {
  uint64_t table;
  uint64_t rows;
  uint64_t bytes;
};

absl::StatusOr<std::string> ReadExactly(io::Input& input, size_t size) {
  HEADRACE_ASSIGN_OR_RETURN(const auto bytes, input.Named(input.stream().Read(size)));
  if (std::cmp_less(bytes->size(), size)) return absl::DataLossError("a temporary file was cut short");
  return bytes->ToString();
}

}  // namespace

absl::StatusOr<TableInfoPtr> SpooledLoads::Choose(TableInfoPtr table, LoadSpec spec) {
  const auto is_it = [&](const Table& known) {
    return absl::EqualsIgnoreCase(known.info->name(), table->name());
  };
  chosen_ = std::ranges::find_if(tables_, is_it) - tables_.begin();
  if (chosen_ == tables_.size()) {
    HEADRACE_ASSIGN_OR_RETURN(Reservation memory, service_.transactions.Reserve(table->description().size()));
    tables_.push_back({std::move(table), std::move(spec), std::move(memory)});
  }
  return tables_[chosen_].info;
}

Step SpooledLoads::Open(Fiber&, const std::string& schema, const LoadOptions& options, absl::Time) {
  if (!spool_) {
    HEADRACE_CO_ASSIGN_OR_RETURN(spool_, Spool::Create(service_));
  }
  co_return FitSpecToBody(*tables_[chosen_].info, schema, options, tables_[chosen_].spec);
}

Step SpooledLoads::Append(Fiber&, std::vector<Chunk> chunks, absl::Time) {
  for (const Chunk& chunk : chunks) {
    const ChunkHead head = {chosen_, chunk.rows, chunk.size()};
    HEADRACE_CO_RETURN_IF_ERROR(spool_->Write({reinterpret_cast<const char*>(&head), sizeof head}));
    for (const std::string_view range : chunk.ranges) HEADRACE_CO_RETURN_IF_ERROR(spool_->Write(range));
    ++chunks_;
  }
  co_return absl::OkStatus();
}

Step SpooledLoads::SendTo(std::optional<Feed>& feed, Fiber& fiber, absl::Time deadline) {
  if (tables_.empty()) co_return RefusedError("the transaction has had no load, and so has no table");
  LoadSpec spec = tables_[0].spec;
  for (size_t i = 1; i < tables_.size(); ++i) spec.AddTable(tables_[i].spec);
  feed.emplace(service_, tables_[0].info, std::move(spec));
  HEADRACE_CO_RETURN_IF_ERROR(co_await feed->OpenStream(fiber, deadline));
  for (const Table& table : tables_) {
    const bool may_grow = table.spec.on_new_column == OnNewColumn::kAdd;
    HEADRACE_CO_RETURN_IF_ERROR(
        co_await service_.tables.CheckUnchanged(fiber, *table.info, may_grow, deadline));
  }

  HEADRACE_CO_ASSIGN_OR_RETURN(io::Input input, io::Input::FromSpool("the transaction's rows", spool_->file(),
                                                                     arrow::default_memory_pool()));
  for (size_t i = 0; i < chunks_; ++i) {
    HEADRACE_CO_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, ReadBack(input, feed->max_chunk_bytes()));
    HEADRACE_CO_RETURN_IF_ERROR(co_await feed->Append(fiber, std::move(chunks), deadline));
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber.Yield());
  }
  co_return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk>> SpooledLoads::ReadBack(io::Input& input, size_t max_bytes) const {
  ChunkHead head{};
  HEADRACE_ASSIGN_OR_RETURN(const std::string head_bytes, ReadExactly(input, sizeof head));
  std::memcpy(&head, head_bytes.data(), sizeof head);
  HEADRACE_ASSIGN_OR_RETURN(std::string bytes, ReadExactly(input, head.bytes));
  std::vector<Chunk> chunks = {Chunk::FromString(head.rows, std::move(bytes))};

  if (head.bytes > max_bytes) {
    HEADRACE_ASSIGN_OR_RETURN(const auto decoder, ChunkDecoder::Make(tables_[head.table].spec));
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, decoder.Decode(chunks[0]));
    HEADRACE_ASSIGN_OR_RETURN(chunks, EncodeChunks(*batch, max_bytes));
  }
  for (Chunk& chunk : chunks) chunk.table = head.table;
  return chunks;
}

}  // namespace headrace::http
