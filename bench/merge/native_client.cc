// Client::Load of a record batch. Each answer's callback sends the next row, so the work is done on the
// client's one thread.
#include <latch>
#include <memory>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "clients.h"
#include "headrace/client.h"
#include "headrace/columnar.h"

namespace headrace::bench {
namespace {

class NativeClient {
 public:
  NativeClient(const std::string& address, bool merged) {
    auto client = Client::Connect({.address = address, .connections = 1});
    if (!client.ok()) Die(client.status().message());
    client_ = *std::move(client);
    if (const absl::Status status = SetSchema(spec_, *schema_); !status.ok()) Die(status.message());
    if (!merged) merge_.mode = MergeOptions::Mode::kOff;
  }

  void Run(Meter& meter) {
    SendNext(meter);
    over_.wait();
  }

 private:
  void SendNext(Meter& meter) {
    if (!meter.Next(event_)) return over_.count_down();
    offsets_[1] = static_cast<int32_t>(event_.note.size());
    const auto column = [&](int index, arrow::BufferVector buffers) {
      return arrow::ArrayData::Make(schema_->field(index)->type(), 1, std::move(buffers), 0);
    };
    using arrow::Buffer;
    const auto batch = arrow::RecordBatch::Make(
        schema_, 1,
        {column(0, {nullptr, Buffer::Wrap(&event_.id, 1)}),
         column(1, {nullptr, Buffer::Wrap(&event_.customer, 1)}),
         column(2, {nullptr, Buffer::Wrap(&event_.amount, 1)}),
         column(3, {nullptr, Buffer::Wrap(offsets_, 2), std::make_shared<Buffer>(event_.note)})});
    auto chunks = EncodeChunks(*batch, size_t{1} << 20);
    if (!chunks.ok()) Die(chunks.status().message());
    client_->Load(spec_, std::move(chunks->front()), merge_,
                  [this, &meter](const absl::StatusOr<Receipt>& receipt) {
                    if (!receipt.ok()) Die(receipt.status().message());
                    if (!receipt->durable || receipt->duplicate)
                      Die("a receipt is not that of a new, durable row");
                    SendNext(meter);
                  });
  }

  const std::shared_ptr<arrow::Schema> schema_ =
      arrow::schema({arrow::field("id", arrow::int64()), arrow::field("customer", arrow::int64()),
                     arrow::field("amount", arrow::float64()), arrow::field("note", arrow::utf8())});
  LoadSpec spec_{.table = "events", .create_if_missing = false};
  MergeOptions merge_;
  Event event_;  // The chunk under way points into these two.
  int32_t offsets_[2] = {};
  std::latch over_{1};
  std::unique_ptr<Client> client_;
};

}  // namespace

Sender ConnectNative(const std::string& address, bool merged) {
  return [client = std::make_shared<NativeClient>(address, merged)](Meter& meter) { client->Run(meter); };
}

}  // namespace headrace::bench
