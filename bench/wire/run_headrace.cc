#include <atomic>
#include <optional>

#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/thread.h"
#include "contenders.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/server.h"
#include "loopback.h"

namespace headrace::bench {
namespace {

using Check = std::function<absl::Status(const Chunk&)>;

// Ordered and parallel, as a database's sink would be.
class NullSink final : public Sink {
 public:
  explicit NullSink(Check check) : check_(std::move(check)) {}
  uint64_t rows() const { return rows_; }

  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext&, const Waker&) override {
    return std::make_unique<Drop>(*this);
  }

 private:
  struct Drop final : Insert, Writer {
    explicit Drop(NullSink& owner) : sink(owner) {}
    Concurrency concurrency() const override { return Concurrency::kParallelOrdered; }
    absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override { return std::make_unique<Drop>(sink); }
    absl::Status Commit(std::span<PendingLoad>, const Waker&) override { return absl::OkStatus(); }
    absl::Status Write(Batch& batch, const Waker&) override {
      for (const Chunk& chunk : batch.chunks) HEADRACE_RETURN_IF_ERROR(sink.check_(chunk));
      sink.rows_ += batch.rows;
      return absl::OkStatus();
    }
    NullSink& sink;
  };

  Check check_;
  std::atomic<uint64_t> rows_ = 0;
};

struct Source {
  LoadSpec spec{.table = "bench", .order = Order::kParallel};
  size_t chunks = 0;
  size_t chunks_per_batch = 1;
  uint64_t rows = 0;
  std::function<absl::Status(Producer&, size_t chunk)> append;
};

Sample Run(const Source& source, Check check, HeadraceRun run) {
  const auto sink = std::make_shared<NullSink>(std::move(check));
  const auto server = Unwrap(Server::Start(sink, {.listen = "127.0.0.1:0"}));
  std::optional<DelayProxy> proxy;
  if (run.round_trip > absl::ZeroDuration()) proxy.emplace(server->address(), run.round_trip / 2);
  const auto client = Unwrap(Client::Connect({.address = proxy ? proxy->address() : server->address()}));

  const Sample sample = Measure([&] {
    const auto stream = Unwrap(client->OpenStream(source.spec));
    std::atomic<size_t> next_batch = 0;
    InParallel(CoreCount(), [&](int) {
      const auto producer = stream->NewProducer();
      for (size_t batch = next_batch++; batch * source.chunks_per_batch < source.chunks;
           batch = next_batch++) {
        Require(producer->BeginBatch(batch));
        const size_t first = batch * source.chunks_per_batch;
        for (size_t chunk = first; chunk < std::min(source.chunks, first + source.chunks_per_batch);
             ++chunk) {
          Require(source.append(*producer, chunk));
          if (run.wait_for_each_ack) Require(producer->Flush());
        }
      }
      Require(producer->EndBatch());
    });
    Require(stream->Commit().status());
  });
  Require(sink->rows() == source.rows, "Headrace delivered the wrong number of rows");
  return sample;
}

}  // namespace

Sample RunHeadrace(const ArrowWork& work, HeadraceRun run) {
  Source source;
  Require(SetSchema(source.spec, *work.schema));
  source.chunks = work.chunks.size();
  source.chunks_per_batch = kLargeRows / work.chunks.front()->num_rows();
  source.rows = work.rows;
  source.append = [&](Producer& producer, size_t chunk) { return Append(producer, *work.chunks[chunk]); };
  const ChunkDecoder decoder = Unwrap(ChunkDecoder::Make(source.spec));
  return Run(source, [&](const Chunk& chunk) { return decoder.Decode(chunk).status(); }, run);
}

Sample RunHeadrace(const OpaqueWork& work) {
  Source source;
  source.chunks = source.rows = work.chunks.size();
  source.chunks_per_batch = 8;
  source.append = [&](Producer& producer, size_t chunk) {
    return producer.Append({.rows = 1, .ranges = {work.chunks[chunk]}, .owner = work.storage});
  };
  return Run(source, [](const Chunk&) { return absl::OkStatus(); }, {});
}

}  // namespace headrace::bench
