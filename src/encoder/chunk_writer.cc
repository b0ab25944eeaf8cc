#include "encoder/chunk_writer.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "encoder/body_writer.h"
#include "encoder/message.h"
#include "headrace/load.h"

namespace headrace::encoder {
namespace {

// A chunk with no more rows and data than this is copied into one range, and lets go of its source.
constexpr int64_t kMaxTinyRows = 64;
constexpr size_t kMaxTinyBytes = 2048;

constexpr char kZeros[8] = {};

size_t Padding(size_t size) { return -size & 7; }

size_t BytesOf(const Body& body) {
  size_t bytes = 0;
  for (const std::string_view buffer : body.buffers) bytes += buffer.size() + Padding(buffer.size());
  return bytes;
}

// The tables are those of Arrow's Message.fbs.
void AddRecordBatch(FlatBufferWriter& out, FlatBufferWriter::Slot from, const Body& body) {
  constexpr int64_t kSlot = FlatBufferWriter::kSlot;
  // RecordBatch: length, nodes, buffers, compression, variadicBufferCounts
  const auto batch = body.view_buffer_counts.empty()
                         ? out.AddTable(from, {body.rows, kSlot, kSlot})
                         : out.AddTable(from, {body.rows, kSlot, kSlot, FlatBufferWriter::kAbsent, kSlot});
  out.BeginVector(batch[1], body.nodes.size());
  for (const Body::Node& node : body.nodes) {
    out.Put<int64_t>(node.rows);
    out.Put<int64_t>(node.nulls);
  }
  out.BeginVector(batch[2], body.buffers.size());
  size_t offset = 0;
  for (const std::string_view buffer : body.buffers) {
    out.Put<int64_t>(offset);
    out.Put<int64_t>(buffer.size());
    offset += buffer.size() + Padding(buffer.size());
  }
  if (body.view_buffer_counts.empty()) return;
  out.BeginVector(batch[4], body.view_buffer_counts.size());
  for (const int64_t count : body.view_buffer_counts) out.Put<int64_t>(count);
}

// Appends the message that goes before the body.
void AppendHeader(const Body& body, std::string& header) {
  const MessageKind kind = body.dictionary_id ? kDictionaryMessage : kRecordBatchMessage;
  AppendMessage(header, kind, BytesOf(body), [&](FlatBufferWriter& out, FlatBufferWriter::Slot from) {
    // DictionaryBatch: id, data
    if (body.dictionary_id) from = out.AddTable(from, {body.dictionary_id, FlatBufferWriter::kSlot})[1];
    AddRecordBatch(out, from, body);
  });
}

// About the size of that message.
size_t HeaderBytes(const Body& body) { return 160 + 16 * (body.nodes.size() + body.buffers.size()); }

// What a chunk's ranges point into.
struct ChunkParts {
  std::shared_ptr<const void> source;
  std::forward_list<std::string> copies;
};

class ChunkWriter {
 public:
  ChunkWriter(const Rows& rows, size_t max_bytes) : rows_(rows), max_bytes_(max_bytes) {}

  // Encodes the run, and if that is over `max_bytes`, cuts it into even pieces and encodes each of those.
  // `expected_bytes` is a piece's share of its parent's size. A piece that is half as large again still
  // carries its parent's dictionaries or views, and is compacted.
  absl::Status WriteSplitting(Run run, size_t expected_bytes, std::vector<Chunk>& chunks) const {
    int64_t pieces = (run.length - 1) / kMaxChunkRows + 1;
    size_t size = 0;
    if (pieces == 1) {
      HEADRACE_ASSIGN_OR_RETURN(Chunk chunk, WriteWhole(run, /*compacts=*/false));
      size = chunk.size();
      if (size > max_bytes_ && (run.length == 1 || size / 3 > expected_bytes / 2)) {
        HEADRACE_ASSIGN_OR_RETURN(chunk, WriteWhole(run, /*compacts=*/true));
        size = chunk.size();
      }
      if (size <= max_bytes_) {
        chunks.push_back(std::move(chunk));
        return absl::OkStatus();
      }
      if (run.length == 1) {
        return RefusedError(absl::StrCat("a single row of ", ByteSize(size), " is larger than the limit of ",
                                         ByteSize(max_bytes_), " for a chunk; raise the memory limits"));
      }
      // Leave an eighth to spare, so that rows of uneven size seldom need a second split.
      pieces = std::min<int64_t>(run.length, (size + size / 8) / std::max<size_t>(max_bytes_, 1) + 1);
    }
    int64_t step = (run.length - 1) / pieces + 1;
    if (step > 64) step &= ~int64_t{7};  // Bitmaps are copied unless they are cut at a byte.
    for (int64_t start = run.start; start < run.end(); start += step)
      HEADRACE_RETURN_IF_ERROR(
          WriteSplitting({start, std::min(step, run.end() - start)}, size / pieces, chunks));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Chunk> WriteWhole(Run run, bool compacts) const {
    BodyWriter writer(compacts);
    Body batch = {.rows = run.length};
    for (size_t i = 0; i < rows_.fields.size(); ++i) {
      const absl::Status added = writer.Add(rows_.fields[i], rows_.columns[i], {run}, batch);
      if (!added.ok()) return Annotate(added, "column " + Quoted(rows_.fields[i].name) + " is malformed");
    }
    const bool is_tiny =
        run.length <= kMaxTinyRows && writer.dictionaries.empty() && BytesOf(batch) <= kMaxTinyBytes;
    return is_tiny ? CopyOf(batch) : PointingTo(batch, writer);
  }

  std::string_view signature() const {
    return {reinterpret_cast<const char*>(&signature_), sizeof signature_};
  }

  Chunk CopyOf(const Body& batch) const {
    std::string bytes;
    bytes.reserve(HeaderBytes(batch) + BytesOf(batch));
    bytes = signature();
    AppendHeader(batch, bytes);
    for (const std::string_view buffer : batch.buffers)
      bytes.append(buffer).append(kZeros, Padding(buffer.size()));
    return Chunk::FromString(batch.rows, std::move(bytes));
  }

  // Each header and each buffer is a range of its own, which lets ChunkDecoder read them where they lie.
  Chunk PointingTo(const Body& batch, BodyWriter& writer) const {
    const auto parts = std::make_shared<ChunkParts>();
    parts->source = rows_.owner;
    parts->copies = std::move(writer.copies);
    Chunk chunk = {.rows = static_cast<uint64_t>(batch.rows), .owner = parts};
    chunk.ranges.reserve(1 + 2 * batch.buffers.size());
    const auto add_message = [&](const Body& body) {
      std::string& header = parts->copies.emplace_front();
      header.reserve(HeaderBytes(body));
      if (chunk.ranges.empty()) header = signature();
      AppendHeader(body, header);
      chunk.ranges.emplace_back(header);
      for (const std::string_view buffer : body.buffers) {
        if (!buffer.empty()) chunk.ranges.push_back(buffer);
        if (const size_t padding = Padding(buffer.size())) chunk.ranges.emplace_back(kZeros, padding);
      }
    };
    std::ranges::for_each(writer.dictionaries, add_message);
    add_message(batch);
    return chunk;
  }

  const Rows& rows_;
  const size_t max_bytes_;
  const uint64_t signature_ = Signature(rows_.fields);
};

}  // namespace

absl::StatusOr<std::vector<Chunk>> WriteChunks(const Rows& rows, size_t max_bytes) {
  std::vector<Chunk> chunks;
  if (rows.run.length <= 0) return chunks;
  HEADRACE_RETURN_IF_ERROR(ChunkWriter(rows, max_bytes).WriteSplitting(rows.run, SIZE_MAX, chunks));
  return chunks;
}

}  // namespace headrace::encoder
