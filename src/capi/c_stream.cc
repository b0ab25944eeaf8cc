// headrace_stream_* and headrace_producer_*
#include "base/text.h"
#include "capi/arguments.h"
#include "capi/c_client.h"

// NOLINTBEGIN(readability-identifier-naming)
struct headrace_stream {
  std::unique_ptr<headrace::Stream> stream;
  std::vector<headrace::capi::TableEncoder> encoders;
};

struct headrace_producer {
  std::unique_ptr<headrace::Producer> producer;
  std::vector<headrace::capi::TableEncoder> encoders;
};
// NOLINTEND(readability-identifier-naming)

namespace headrace::capi {
namespace {

absl::Status AppendChunk(headrace_producer* handle, const headrace_chunk* chunk,
                         const headrace_waker* waker) {
  HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<TakenRows> rows, TakeChunk(chunk));
  HEADRACE_RETURN_IF_ERROR(NotNull(handle));
  Producer& producer = *handle->producer;
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> chunks,
                            EncodeForTable(*rows, handle->encoders, producer.max_chunk_bytes()));
  if (waker == nullptr) {
    for (Chunk& each : chunks) HEADRACE_RETURN_IF_ERROR(producer.Append(std::move(each)));
    return absl::OkStatus();
  }
  if (chunks.size() > 1) {
    return RefusedError("an Arrow array that is appended with a waker may take at most " +
                        ByteSize(producer.max_chunk_bytes()) + "; slice it");
  }
  if (chunks.empty()) return absl::OkStatus();
  absl::Status status = TryOrWait(
      waker, [&](const std::shared_ptr<Wake>& wake) { return producer.TryAppend(chunks[0], WakerOf(wake)); });
  if (IsBlocked(status)) rows->GiveBack();
  return status;
}

// Commits the stream, or prepares it if `keep_for` is set. Without a waker, it waits for the result.
absl::StatusOr<Receipt> EndStream(Stream& stream, std::optional<absl::Duration> keep_for,
                                  const headrace_waker* waker) {
  if (waker == nullptr) return keep_for ? stream.Prepare(*keep_for) : stream.Commit();
  return TryOrWait(waker, [&](const std::shared_ptr<Wake>& wake) {
    return keep_for ? stream.TryPrepare(*keep_for, WakerOf(wake)) : stream.TryCommit(WakerOf(wake));
  });
}

}  // namespace

extern "C" {

headrace_error* headrace_stream_open(headrace_client* client, const headrace_load_spec* spec,
                                     headrace_stream** stream) {
  return GuardResult(stream, [&]() -> absl::StatusOr<headrace_stream*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client));
    HEADRACE_ASSIGN_OR_RETURN(Request request, ReadRequest(spec));
    HEADRACE_ASSIGN_OR_RETURN(auto opened, client->client->OpenStream(std::move(request.spec)));
    return new headrace_stream{std::move(opened), std::move(request.encoders)};
  });
}

headrace_error* headrace_stream_open_async(headrace_client* client, const headrace_load_spec* spec,
                                           void (*done)(void*, headrace_error*, headrace_stream*),
                                           void* context) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, done));
    HEADRACE_ASSIGN_OR_RETURN(Request request, ReadRequest(spec));
    const auto answer = [done, context,
                         encoders = request.encoders](absl::StatusOr<std::unique_ptr<Stream>> opened) {
      headrace_stream* stream = nullptr;
      headrace_error* const error = GuardResult(&stream, [&]() -> absl::StatusOr<headrace_stream*> {
        if (!opened.ok()) return opened.status();
        return new headrace_stream{*std::move(opened), encoders};
      });
      done(context, error, stream);
    };
    client->client->OpenStream(std::move(request.spec), answer);
    return absl::OkStatus();
  });
}

const char* headrace_stream_label(const headrace_stream* stream) {
  return stream != nullptr ? stream->stream->label().c_str() : "";
}

bool headrace_stream_is_duplicate(const headrace_stream* stream) {
  bool duplicate = false;
  headrace_error_free(Guard([&] { duplicate = stream != nullptr && stream->stream->duplicate(); }));
  return duplicate;
}

headrace_error* headrace_stream_advance_watermark(headrace_stream* stream, uint64_t watermark) {
  return Guard(
      [&] { return stream != nullptr ? stream->stream->AdvanceWatermark(watermark) : NotNull(stream); });
}

headrace_error* headrace_stream_commit(headrace_stream* stream, const headrace_waker* waker,
                                       headrace_receipt** receipt) {
  return Guard([&]() -> absl::Status {
    Clear(receipt);
    HEADRACE_RETURN_IF_ERROR(NotNull(stream));
    return GiveReceipt(EndStream(*stream->stream, std::nullopt, waker), receipt);
  });
}

headrace_error* headrace_stream_prepare(headrace_stream* stream, int64_t keep_for_ms,
                                        const headrace_waker* waker, headrace_receipt** receipt) {
  return Guard([&]() -> absl::Status {
    Clear(receipt);
    HEADRACE_RETURN_IF_ERROR(NotNull(stream));
    absl::Duration keep_for = absl::Hours(24);
    Override(keep_for, keep_for_ms);
    return GiveReceipt(EndStream(*stream->stream, keep_for, waker), receipt);
  });
}

void headrace_stream_abort(headrace_stream* stream, const char* cause) {
  if (stream == nullptr) return;
  headrace_error_free(Guard([&] {
    TextOf(cause).empty() ? stream->stream->Abort() : stream->stream->Abort(absl::CancelledError(cause));
  }));
}

void headrace_stream_free(headrace_stream* stream) { delete stream; }

headrace_error* headrace_producer_new(headrace_stream* stream, headrace_producer** producer) {
  return GuardResult(producer, [&]() -> absl::StatusOr<headrace_producer*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(stream));
    return new headrace_producer{stream->stream->NewProducer(), stream->encoders};
  });
}

headrace_error* headrace_producer_begin_batch(headrace_producer* producer, uint64_t index,
                                              uint64_t watermark) {
  return Guard([&] {
    return producer != nullptr ? producer->producer->BeginBatch(index, watermark) : NotNull(producer);
  });
}

headrace_error* headrace_producer_end_batch(headrace_producer* producer, uint64_t watermark) {
  return Guard(
      [&] { return producer != nullptr ? producer->producer->EndBatch(watermark) : NotNull(producer); });
}

headrace_error* headrace_producer_append(headrace_producer* producer, const headrace_chunk* chunk,
                                         const headrace_waker* waker) {
  return Guard([&] {
    absl::Status status = CatchExceptions("Headrace", [&] { return AppendChunk(producer, chunk, waker); });
    if (!status.ok() && !IsBlocked(status) && producer != nullptr) producer->producer->Abort(status);
    return status;
  });
}

size_t headrace_producer_max_chunk_bytes(const headrace_producer* producer) {
  return producer != nullptr ? producer->producer->max_chunk_bytes() : 0;
}

void headrace_producer_free(headrace_producer* producer) { delete producer; }

}  // extern "C"
}  // namespace headrace::capi
