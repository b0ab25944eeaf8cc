// Client::Load of a record batch.
#include <latch>
#include <memory>
#include <mutex>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "clients.h"
#include "headrace/client.h"
#include "headrace/columnar.h"

namespace headrace::bench {
namespace {

// A record batch of one row, whose buffers are this object's members.
class EventBatch {
 public:
  EventBatch() {
    using arrow::Buffer;
    const auto schema =
        arrow::schema({arrow::field("id", arrow::int64()), arrow::field("customer", arrow::int64()),
                       arrow::field("amount", arrow::float64()), arrow::field("note", arrow::utf8())});
    const auto column = [&](int index, arrow::BufferVector buffers) {
      return arrow::ArrayData::Make(schema->field(index)->type(), 1, std::move(buffers), 0);
    };
    batch_ = arrow::RecordBatch::Make(
        schema, 1,
        {column(0, {nullptr, Buffer::Wrap(&event_.id, 1)}),
         column(1, {nullptr, Buffer::Wrap(&event_.customer, 1)}),
         column(2, {nullptr, Buffer::Wrap(&event_.amount, 1)}),
         column(3, {nullptr, Buffer::Wrap(offsets_, 2), Buffer::Wrap(note_, sizeof note_)})});
    if (const absl::Status status = SetSchema(spec_, *schema); !status.ok()) Die(status.message());
  }
  EventBatch(const EventBatch&) = delete;

  const LoadSpec& spec() const { return spec_; }

  // The chunk of so small a batch is a copy, and so stays valid after the next call.
  Chunk Encode(const Event& event) {
    event_ = event;
    offsets_[1] = static_cast<int32_t>(event.note.copy(note_, sizeof note_));
    auto chunks = EncodeChunks(*batch_, size_t{1} << 20);
    if (!chunks.ok()) Die(chunks.status().message());
    return std::move(chunks->front());
  }

 private:
  LoadSpec spec_{.table = "events", .create_if_missing = false};
  Event event_;
  int32_t offsets_[2] = {};
  char note_[64] = {};
  std::shared_ptr<arrow::RecordBatch> batch_;
};

std::shared_ptr<Client> ConnectClient(const std::string& address) {
  auto client = Client::Connect({.address = address, .connections = 1});
  if (!client.ok()) Die(client.status().message());
  return *std::move(client);
}

void CheckReceipt(const absl::StatusOr<Receipt>& receipt) {
  if (!receipt.ok()) Die(receipt.status().message());
  if (!receipt->durable || receipt->duplicate) Die("a receipt is not that of a new, durable row");
}

// Each answer's callback sends further rows, so all the work is done on the client's one thread.
struct LoadChain {
  void Fill() {
    for (Event event; meter->in_flight() < depth && meter->Next(event);) {
      client->Load(batch.spec(), batch.Encode(event), {}, [this](const absl::StatusOr<Receipt>& receipt) {
        CheckReceipt(receipt);
        const std::lock_guard lock(mutex);
        meter->Answered();
        Fill();
      });
    }
    if (meter->in_flight() == 0) over.count_down();
  }

  EventBatch batch;
  size_t depth = 1;
  std::recursive_mutex mutex;  // The first answers may come while the first rows are still being sent.
  Meter* meter = nullptr;
  std::latch over{1};
  std::shared_ptr<Client> client;
};

}  // namespace

Sender ConnectNative(const std::string& address, size_t depth) {
  const auto chain = std::make_shared<LoadChain>();
  chain->client = ConnectClient(address);
  chain->depth = depth;
  return [chain](Meter& meter) {
    chain->meter = &meter;
    {
      const std::lock_guard lock(chain->mutex);
      chain->Fill();
    }
    chain->over.wait();
  };
}

Sender ConnectShared(const std::string& address) {
  return [client = ConnectClient(address)](Meter& meter) {
    EventBatch batch;
    for (Event event; meter.Next(event); meter.Answered())
      CheckReceipt(client->Load(batch.spec(), batch.Encode(event)));
  };
}

}  // namespace headrace::bench
