#include <cstring>
#include <span>
#include <unordered_map>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/encoder.h"
#include "columnar/validate.h"
#include "encoder/message.h"
#include "headrace/columnar.h"

namespace headrace {
namespace {

using arrow::ipc::Message;

// Lets Arrow read a chunk in place, and keeps the chunk alive meanwhile.
class ChunkBuffer final : public arrow::Buffer {
 public:
  ChunkBuffer(std::string_view bytes, std::shared_ptr<const void> owner)
      : arrow::Buffer(bytes), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<const void> owner_;
};

// A well-formed chunk is read in place. Whatever asks for memory (a compressed body, which could claim any
// size; a misaligned buffer; a dictionary delta) is refused before anything is allocated.
class NoMemory final : public arrow::ProxyMemoryPool {
 public:
  NoMemory() : arrow::ProxyMemoryPool(arrow::system_memory_pool()) {}

  arrow::Status Allocate(int64_t, int64_t, uint8_t**) override {
    return arrow::Status::Invalid("its buffers are compressed, misaligned or incomplete");
  }
};

// The chunk's bytes in one aligned piece, as they already are when they come over the wire.
arrow::Result<std::shared_ptr<arrow::Buffer>> BytesOf(const Chunk& chunk) {
  if (chunk.ranges.size() == 1 && reinterpret_cast<uintptr_t>(chunk.ranges[0].data()) % 8 == 0) {
    return std::make_shared<ChunkBuffer>(chunk.ranges[0], chunk.owner);
  }
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> copy, arrow::AllocateBuffer(chunk.size()));
  char* out = copy->mutable_data_as<char>();
  for (std::string_view range : chunk.ranges) out += range.copy(out, range.size());
  return copy;
}

// The body of a chunk that still lies where the encoder left it: after the metadata, a range for each buffer.
// Arrow reads it only with ReadAt.
class ScatteredBody final : public arrow::io::RandomAccessFile {
 public:
  explicit ScatteredBody(const Chunk& chunk) : owner_(chunk.owner) {
    for (const std::string_view range : std::span(chunk.ranges).subspan(1)) {
      by_position_[size_] = range;
      size_ += std::ssize(range);
    }
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t position, int64_t size) override {
    const auto range = by_position_.find(position);
    if (range == by_position_.end() || std::ssize(range->second) != size) return Unexpected();
    return std::make_shared<ChunkBuffer>(range->second, owner_);
  }

  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Result<int64_t> Read(int64_t, void*) override { return Unexpected(); }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t) override { return Unexpected(); }
  arrow::Result<int64_t> Tell() const override { return Unexpected(); }
  arrow::Status Seek(int64_t) override { return Unexpected(); }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  static arrow::Status Unexpected() { return arrow::Status::Invalid("a buffer is not a range of its own"); }

  std::shared_ptr<const void> owner_;
  std::unordered_map<int64_t, std::string_view> by_position_;
  int64_t size_ = 0;
};

// Reads the IPC messages of a buffer, after `first` if there is one. Every length is checked against what is
// there before it is used.
class Messages final : public arrow::ipc::MessageReader {
 public:
  Messages(std::unique_ptr<Message> first, std::shared_ptr<arrow::Buffer> bytes, int64_t position)
      : first_(std::move(first)), bytes_(std::move(bytes)), position_(position) {}

  bool done() const { return position_ == bytes_->size(); }

  arrow::Result<std::unique_ptr<Message>> ReadNextMessage() override {
    if (first_ != nullptr) return std::move(first_);
    ARROW_ASSIGN_OR_RAISE(const auto prefix, Take(encoder::kMessagePrefixBytes));
    uint32_t words[2];
    std::memcpy(words, prefix->data(), sizeof words);
    if (words[0] != encoder::kMessageMarker) return arrow::Status::Invalid("it is not an Arrow IPC message");
    ARROW_ASSIGN_OR_RAISE(auto metadata, Take(words[1]));
    // The body's length is in the metadata. The last message has the rest, which saves opening it twice.
    ARROW_ASSIGN_OR_RAISE(auto message, Message::Open(metadata, arrow::SliceBuffer(bytes_, position_)));
    ARROW_ASSIGN_OR_RAISE(auto body, Take(message->body_length()));
    if (done()) return message;
    return Message::Open(std::move(metadata), std::move(body));
  }

 private:
  arrow::Result<std::shared_ptr<arrow::Buffer>> Take(int64_t size) {
    if (size < 0 || size > bytes_->size() - position_ || size % 8 != 0) {
      return arrow::Status::Invalid("a length of ", size, " at byte ", position_, " does not fit");
    }
    position_ += size;
    return arrow::SliceBuffer(bytes_, position_ - size, size);
  }

  std::unique_ptr<Message> first_;
  std::shared_ptr<arrow::Buffer> bytes_;
  int64_t position_;
};

arrow::Result<std::unique_ptr<Message>> SchemaMessage(std::shared_ptr<arrow::Buffer> bytes) {
  ARROW_ASSIGN_OR_RAISE(auto message, Messages(nullptr, std::move(bytes), 0).ReadNextMessage());
  // ReadSchema does not check the kind of a message, and would read unverified bytes from any other kind.
  if (message->type() != arrow::ipc::MessageType::SCHEMA) return arrow::Status::Invalid("it is not a schema");
  return message;
}

absl::Status Malformed(std::string_view what, const arrow::Status& status) {
  return RefusedError("the Arrow " + std::string(what) + " is malformed: " + Printable(status.message()));
}

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::Schema>> DecodeSchema(std::string_view bytes) {
  const auto message = SchemaMessage(arrow::Buffer::FromString(std::string(bytes)));
  if (!message.ok()) return Malformed("schema", message.status());
  arrow::ipc::DictionaryMemo memo;
  auto schema = arrow::ipc::ReadSchema(**message, &memo);
  if (!schema.ok()) return Malformed("schema", schema.status());
  if (!(*schema)->is_native_endian()) return RefusedError("the Arrow schema is big-endian; convert it first");
  return schema.MoveValueUnsafe();
}

struct ChunkDecoder::State {
  // Null unless the chunk is just as the encoder makes it. ReadGathered then decodes it, or says what is
  // wrong.
  std::shared_ptr<arrow::RecordBatch> ReadScattered(const Chunk& chunk) const;
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadGathered(const Chunk& chunk) const;

  std::shared_ptr<arrow::Schema> schema;
  uint64_t signature = 0;
  std::shared_ptr<arrow::Buffer> schema_bytes;  // Set if the schema has dictionaries.
  NoMemory no_memory;
  const arrow::ipc::IpcReadOptions options{
      .memory_pool = &no_memory,
      .use_threads = false,
      .ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment};
};

std::shared_ptr<arrow::RecordBatch> ChunkDecoder::State::ReadScattered(const Chunk& chunk) const {
  constexpr size_t kMetadataStart = sizeof signature + encoder::kMessagePrefixBytes;
  if (chunk.ranges.size() < 2 || schema_bytes != nullptr) return nullptr;
  const std::string_view head = chunk.ranges[0];
  if (head.size() <= kMetadataStart || reinterpret_cast<uintptr_t>(head.data()) % 8 != 0 ||
      std::memcmp(head.data(), &signature, sizeof signature) != 0)
    return nullptr;
  ScatteredBody body(chunk);
  const arrow::ipc::DictionaryMemo none;
  return arrow::ipc::ReadRecordBatch(arrow::Buffer(head.substr(kMetadataStart)), schema, &none, options,
                                     &body)
      .ValueOr(nullptr);
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> ChunkDecoder::State::ReadGathered(
    const Chunk& chunk) const {
  ARROW_ASSIGN_OR_RAISE(auto bytes, BytesOf(chunk));
  if (bytes->size() < int64_t{sizeof signature} ||
      std::memcmp(bytes->data(), &signature, sizeof signature) != 0) {
    return arrow::Status::Invalid("its column names or types are not those that the stream was opened with");
  }
  std::unique_ptr<Message> first;
  if (schema_bytes != nullptr) {
    ARROW_ASSIGN_OR_RAISE(first, SchemaMessage(schema_bytes));
  }
  auto messages = std::make_unique<Messages>(std::move(first), std::move(bytes), sizeof signature);
  const Messages& rest = *messages;
  std::shared_ptr<arrow::RecordBatchReader> reader;
  std::shared_ptr<arrow::RecordBatch> batch;
  if (schema_bytes != nullptr) {
    // Only Arrow's stream reader can resolve dictionaries.
    ARROW_ASSIGN_OR_RAISE(reader, arrow::ipc::RecordBatchStreamReader::Open(std::move(messages), options));
    ARROW_RETURN_NOT_OK(reader->ReadNext(&batch));
  } else {
    ARROW_ASSIGN_OR_RAISE(const auto message, messages->ReadNextMessage());
    const arrow::ipc::DictionaryMemo none;
    ARROW_ASSIGN_OR_RAISE(batch, arrow::ipc::ReadRecordBatch(*message, schema, &none, options));
  }
  if (batch == nullptr || !rest.done())
    return arrow::Status::Invalid("it must hold exactly one record batch");
  return batch;
}

ChunkDecoder::ChunkDecoder(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<ChunkDecoder> ChunkDecoder::Make(const LoadSpec& spec) {
  if (spec.format != kArrowFormat) {
    return RefusedError(
        "this sink reads the format " + Quoted(kArrowFormat) + ", not " + Quoted(spec.format) +
        (spec.format.empty() ? "; give the load an Arrow schema (SetSchema, or arrow_schema in C)" : ""));
  }
  auto state = std::make_shared<State>();
  HEADRACE_ASSIGN_OR_RETURN(state->schema, DecodeSchema(spec.schema));
  const std::vector<encoder::Field> columns = columnar::EncoderFieldsOf(state->schema->fields());
  state->signature = encoder::Signature(columns);
  if (encoder::HasDictionary(columns)) state->schema_bytes = arrow::Buffer::FromString(spec.schema);
  return ChunkDecoder(std::move(state));
}

const std::shared_ptr<arrow::Schema>& ChunkDecoder::schema() const { return state_->schema; }

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ChunkDecoder::Decode(const Chunk& chunk) const {
  std::shared_ptr<arrow::RecordBatch> batch = state_->ReadScattered(chunk);
  if (batch == nullptr) {
    auto gathered = state_->ReadGathered(chunk);
    if (!gathered.ok()) return Malformed("chunk", gathered.status());
    batch = *std::move(gathered);
  }
  const int64_t rows = batch->num_rows();
  if (rows < 0 || rows > encoder::kMaxChunkRows)
    return Malformed("chunk",
                     arrow::Status::Invalid("it has ", rows, " rows; the limit is ", encoder::kMaxChunkRows));
  if (std::cmp_not_equal(rows, chunk.rows))
    return Malformed("chunk", arrow::Status::Invalid("it has ", rows, " rows but was sent as ", chunk.rows));
  HEADRACE_RETURN_IF_ERROR(columnar::ValidateBatch(*batch));
  return batch;
}

}  // namespace headrace
