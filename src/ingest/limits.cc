#include "ingest/limits.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/outcome.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::ingest {
namespace {

constexpr size_t kMaxTableBytes = 1024;
constexpr size_t kMaxNameBytes = 256;
constexpr size_t kMaxPositionBytes = size_t{64} << 10;
constexpr size_t kMaxSchemaBytes = size_t{2} << 20;
constexpr size_t kMaxMetadataBytes = size_t{1} << 20;
constexpr size_t kMaxConditionBytes = size_t{1} << 20;
constexpr size_t kMaxPartsBytes = size_t{2} << 20;
// All of a spec must fit one control message.
constexpr size_t kMaxSpecBytes = size_t{7} << 19;
constexpr size_t kEntryOverhead = 8;

absl::Status CheckSize(const char* what, size_t size, size_t limit) {
  if (size <= limit) return absl::OkStatus();
  return RefusedError(absl::StrCat(what, " has ", size, " bytes; the limit is ", ByteSize(limit)));
}

absl::Status CheckTable(const std::string& table) {
  if (table.empty()) return RefusedError("the table's name is empty");
  return CheckSize("the table's name", table.size(), kMaxTableBytes);
}

absl::Status CheckPosition(const std::optional<PositionMove>& position) {
  if (!position) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckSize("the position's name", position->name.size(), kMaxNameBytes));
  const size_t longer = std::max(position->value.size(), position->expected.value_or("").size());
  return CheckSize("the position", longer, kMaxPositionBytes);
}

size_t BytesOf(const std::optional<PositionMove>& position) {
  if (!position) return 0;
  return position->name.size() + position->value.size() +
         (position->expected ? position->expected->size() : 0);
}

size_t BytesOf(const TableShape& shape) {
  size_t bytes = shape.partitioned_by.size() + shape.sorted_by.size();
  for (const std::string& column : shape.key) bytes += column.size() + kEntryOverhead;
  return bytes;
}

size_t BytesOfDemands(const LoadSpec& spec) {
  size_t bytes = spec.replace_where.size() + BytesOf(spec.shape);
  for (const SourcePart& part : spec.parts)
    bytes += part.name.size() + part.fingerprint.size() + kEntryOverhead;
  return bytes;
}

absl::Status CheckDemands(const LoadSpec& spec) {
  if ((spec.replace || spec.recreate) && !spec.replace_where.empty())
    return RefusedError("a load replaces either all rows or those that meet a condition");
  HEADRACE_RETURN_IF_ERROR(CheckSize("the condition", spec.replace_where.size(), kMaxConditionBytes));
  if (spec.parts.size() > kMaxSourceParts)
    return RefusedError(
        absl::StrCat("the load has ", spec.parts.size(), " parts; the limit is ", kMaxSourceParts));
  size_t bytes = 0;
  for (const SourcePart& part : spec.parts) {
    if (part.name.empty()) return RefusedError("the name of a part is empty");
    HEADRACE_RETURN_IF_ERROR(CheckSize("the name of a part", part.name.size(), kMaxNameBytes - 1));
    HEADRACE_RETURN_IF_ERROR(CheckFingerprint(part.fingerprint));
    bytes += part.name.size() + part.fingerprint.size();
  }
  return CheckSize("the list of parts", bytes, kMaxPartsBytes);
}

size_t BytesOfMoreTables(const LoadSpec& spec) {
  size_t bytes = 0;
  for (const TableLoad& more : spec.more_tables)
    bytes += more.table.size() + more.schema.size() + BytesOf(more.shape) + BytesOf(more.position) +
             8 * kEntryOverhead;
  return bytes;
}

absl::Status CheckMoreTables(const LoadSpec& spec) {
  if (spec.more_tables.empty()) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckTableCount(spec.table_count()));
  if (!spec.replace_where.empty() || !spec.parts.empty())
    return RefusedError("a transaction of several tables cannot have replace_where or parts");
  std::set<std::string_view> names = {spec.table};
  for (const TableLoad& more : spec.more_tables) {
    HEADRACE_RETURN_IF_ERROR(CheckTable(more.table));
    HEADRACE_RETURN_IF_ERROR(CheckSize("the schema", more.schema.size(), kMaxSchemaBytes));
    HEADRACE_RETURN_IF_ERROR(CheckPosition(more.position));
    if (!names.insert(more.table).second) return TableIsNamedTwice(more.table);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckLimits(const LoadSpec& spec) {
  HEADRACE_RETURN_IF_ERROR(CheckTable(spec.table));
  HEADRACE_RETURN_IF_ERROR(CheckSize("the format", spec.format.size(), kMaxNameBytes));
  HEADRACE_RETURN_IF_ERROR(CheckSize("the schema", spec.schema.size(), kMaxSchemaBytes));
  HEADRACE_RETURN_IF_ERROR(CheckSize("the label", spec.label.size(), kMaxNameBytes));
  HEADRACE_RETURN_IF_ERROR(CheckFingerprint(spec.fingerprint));
  HEADRACE_RETURN_IF_ERROR(CheckSize("the source", spec.source.size(), kMaxNameBytes));
  if (spec.attempt > INT64_MAX) return RefusedError("the attempt id must be below 2^63");
  HEADRACE_RETURN_IF_ERROR(CheckPosition(spec.position));
  HEADRACE_RETURN_IF_ERROR(CheckDemands(spec));
  HEADRACE_RETURN_IF_ERROR(CheckMoreTables(spec));
  size_t metadata = 0;
  for (const auto& [key, value] : spec.metadata) metadata += key.size() + value.size() + kEntryOverhead;
  HEADRACE_RETURN_IF_ERROR(CheckSize("the metadata", metadata, kMaxMetadataBytes));
  return CheckSize("the description of the load",
                   spec.schema.size() + metadata + BytesOfDemands(spec) + BytesOfMoreTables(spec),
                   kMaxSpecBytes);
}

absl::Status CheckLimits(const Question& question) {
  if (question.names.size() > kMaxRequestLabels) {
    return RefusedError(
        absl::StrCat("the call names ", question.names.size(), " labels; the limit is ", kMaxRequestLabels));
  }
  for (const std::string& name : question.names) {
    HEADRACE_RETURN_IF_ERROR(CheckSize("the label or name", name.size(), kMaxNameBytes));
  }
  return CheckTable(question.table);
}

absl::Status CheckFingerprint(const std::string& fingerprint) {
  return CheckSize("the fingerprint", fingerprint.size(), kMaxNameBytes);
}

absl::Status CheckTableCount(size_t tables) {
  if (tables <= kMaxTransactionTables) return absl::OkStatus();
  return RefusedError(
      absl::StrCat("the transaction has ", tables, " tables; the limit is ", kMaxTransactionTables));
}

absl::Status CheckChunkRows(uint64_t rows) {
  if (rows <= kMaxChunkRows) return absl::OkStatus();
  return RefusedError(absl::StrCat("a chunk of ", rows, " rows is over the limit of ", kMaxChunkRows));
}

absl::Status CheckStreamChunk(size_t chunk_bytes, size_t limit) {
  if (chunk_bytes <= limit) return absl::OkStatus();
  return RefusedError(absl::StrCat("a chunk of ", chunk_bytes, " bytes is over the limit of ", limit,
                                   " bytes (max_chunk_bytes); split it, or raise the server's "
                                   "max_message_bytes and the memory of both sides"));
}

absl::Status CheckSmallLoad(size_t chunk_bytes, size_t limit) {
  if (chunk_bytes <= limit) return absl::OkStatus();
  return RefusedError(absl::StrCat("a small load of ", chunk_bytes, " bytes is over the limit of ", limit,
                                   " bytes (max_load_bytes); send it as a stream"));
}

size_t ChargeOfSmallLoad(const LoadSpec& spec, size_t chunk_bytes) {
  constexpr size_t kFixedBytes = 1024;
  constexpr size_t kEntryBytes = 128;
  size_t charge = kFixedBytes + Aligned(chunk_bytes) + spec.table.size() + spec.format.size() +
                  spec.schema.size() + spec.label.size() + spec.fingerprint.size() + spec.source.size() +
                  BytesOf(spec.position);
  for (const auto& [key, value] : spec.metadata) charge += key.size() + value.size() + kEntryBytes;
  const size_t entries = spec.parts.size() + spec.shape.key.size() + spec.more_tables.size();
  return charge + BytesOfDemands(spec) + BytesOfMoreTables(spec) + entries * kEntryBytes;
}

}  // namespace headrace::ingest
