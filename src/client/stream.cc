#include "client/stream.h"

#include <absl/cleanup/cleanup.h>

#include "base/joined_chunks.h"
#include "base/status.h"
#include "base/wait.h"
#include "ingest/guarded_stream.h"
#include "ingest/limits.h"

namespace headrace::client {
namespace {

pb::Data::Codec CodecOf(Compression compression) {
  if (compression == Compression::kLz4) return pb::Data::LZ4;
  return compression == Compression::kZstd ? pb::Data::ZSTD : pb::Data::NONE;
}

class RemoteProducer final : public Producer {
 public:
  explicit RemoteProducer(StreamHandle stream)
      : stream_(std::move(stream)),
        state_(stream_.Call(&Sender::AddProducer)),
        max_charge_(stream_.Call(&Sender::max_charge)) {}
  ~RemoteProducer() override { stream_.Call(&Sender::RemoveProducer, state_); }

  absl::Status BeginBatch(uint64_t index, uint64_t watermark) override {
    return stream_.Call(&Sender::BeginBatch, state_, index, watermark);
  }
  absl::Status EndBatch(uint64_t watermark) override {
    return stream_.Call(&Sender::EndBatch, state_, watermark);
  }

  absl::Status Append(Chunk chunk) override {
    state_->in_append.store(true, std::memory_order_release);
    const absl::Cleanup leave = [&] { state_->in_append.store(false, std::memory_order_release); };
    HEADRACE_ASSIGN_OR_RETURN(wire::PackedChunk packed, Pack(std::move(chunk)));
    const auto attempt = [&](const Waker& waker) {
      return stream_.Call(&Sender::TryAppend, state_, packed, waker);
    };
    // Most appends do not wait, and need no waker made for them.
    const absl::Status status = attempt({});
    return IsBlocked(status) ? WaitWhileBlocked(attempt) : status;
  }

  absl::Status TryAppend(const Chunk& chunk, const Waker& waker) override {
    HEADRACE_ASSIGN_OR_RETURN(wire::PackedChunk packed, Pack(chunk));
    return stream_.Call(&Sender::TryAppend, state_, packed, waker);
  }

  absl::Status TryFlush(const Waker& waker) override {
    return stream_.Call(&Sender::TryFlush, state_, waker);
  }
  void Abort(absl::Status cause) override { stream_.Call(&Sender::Fail, cause).IgnoreError(); }

  size_t max_chunk_bytes() const override {
    return MaxSentBytes() - (tables_ > 1 ? kJoinedChunkOverhead : 0);
  }

 private:
  size_t MaxSentBytes() const {
    // The stream was a duplicate: it takes anything, and sends nothing.
    if (max_charge_ == 0) return INT32_MAX;
    const size_t room = max_charge_ - ingest::kChunkOverhead - ingest::kChunkAlignment;
    // The server holds a compressed chunk beside its inflated copy.
    return stream_.engine->options().compression == Compression::kNone ? room : room / 2;
  }

  // Checks and compresses a chunk, on the producer's thread and outside the lock.
  absl::StatusOr<wire::PackedChunk> Pack(Chunk chunk) const {
    auto packed = CatchExceptions("compressing a chunk", [&]() -> absl::StatusOr<wire::PackedChunk> {
      HEADRACE_RETURN_IF_ERROR(ingest::CheckStreamChunk(chunk.size(), max_chunk_bytes()));
      HEADRACE_ASSIGN_OR_RETURN(chunk, ChunkToSend(std::move(chunk), tables_));
      HEADRACE_RETURN_IF_ERROR(ingest::CheckChunkRows(chunk.rows));
      return wire::Pack(std::move(chunk), CodecOf(stream_.engine->options().compression), max_charge_);
    });
    if (!packed.ok()) return stream_.Call(&Sender::Fail, packed.status());
    return packed;
  }

  const StreamHandle stream_;
  const Sender::Producer state_;
  const size_t max_charge_;
  const size_t tables_ = stream_.machine->table_count();
};

}  // namespace

std::unique_ptr<Stream> MakeStream(StreamHandle handle) {
  return std::make_unique<ingest::GuardedStream<StreamHandle, RemoteProducer>>(std::move(handle));
}

}  // namespace headrace::client
