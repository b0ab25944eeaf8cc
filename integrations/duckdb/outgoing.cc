#include "outgoing.h"

#include <duckdb/common/arrow/arrow_wrapper.hpp>

#include <absl/strings/str_cat.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "errors.h"
#include "secrets.h"
#include "types.h"

namespace headrace::duck {
namespace {

absl::Status Interrupted() { return absl::CancelledError("the query was interrupted"); }

std::unique_ptr<Client> NewClient(duckdb::ClientContext& context, const CopyOptions& options) {
  CheckExternalAccess(context);
  ClientOptions client = options.client;
  ApplySecret(context, options.url, client);
  return Unwrap(Client::Create(std::move(client)));
}

using NoExtensionTypes =
    duckdb::unordered_map<duckdb::idx_t, const duckdb::shared_ptr<duckdb::ArrowTypeExtensionData>>;

// The layouts of TravelTypeOf, whatever the session's settings are. "Lossless" gives a UUID as its 16 bytes.
duckdb::ClientProperties ArrowLayout() {
  duckdb::ClientProperties layout;
  layout.arrow_lossless_conversion = true;
  return layout;
}

}  // namespace

// The answer to Lookup, on its way.
struct Outgoing::StoredLabel {
  std::mutex mutex;
  absl::StatusOr<LoadState> state = Blocked();
  Waker waker;
};

Outgoing::Outgoing(duckdb::ClientContext& context, CopyOptions options, ArrowEncoder encoder,
                   long references_before)
    : options_(std::move(options)),
      encoder_(std::move(encoder)),
      schema_(Unwrap(DecodeSchema(options_.spec.schema))),
      waiter_(context, references_before),
      client_(NewClient(context, options_)),
      parked_(context.interrupted, [this] {
        if (waiter_.HasLeft()) Abort(Interrupted());
      }) {
  // Start now, so that the server is ready by the time of the first row.
  TryGetStream({}).IgnoreError();
}

absl::StatusOr<Stream*> Outgoing::TryGetStream(const Waker& waker) {
  const std::lock_guard lock(mutex_);
  if (stream_ == nullptr) {
    auto opened = client_->TryOpenStream(options_.spec, opening_, waker);
    if (!opened.ok()) return opened.status();
    stream_ = *std::move(opened);
  }
  return stream_.get();
}

void Outgoing::Abort(const absl::Status& cause) {
  if (const absl::StatusOr<Stream*> stream = TryGetStream({}); stream.ok()) (*stream)->Abort(cause);
}

void Outgoing::AddToDigest(const ArrowArray& rows) {
  ArrowArray borrowed = rows;  // The caller still needs the buffers.
  borrowed.release = [](ArrowArray* array) { array->release = nullptr; };
  const auto batch = arrow::ImportRecordBatch(&borrowed, schema_);
  Check(batch.status());
  RowDigest part(*schema_);
  Check(part.Add(**batch));
  const std::lock_guard lock(mutex_);
  digest_.Add(part);
}

std::string Outgoing::Fingerprint() {
  const std::lock_guard lock(mutex_);
  return digest_.Fingerprint(options_.spec);
}

absl::Status Outgoing::TryCommit(const Waker& waker) {
  const absl::StatusOr<Stream*> opened = TryGetStream(waker);
  if (!opened.ok()) return opened.status();
  Stream& stream = **opened;
  const LoadSpec& spec = options_.spec;
  if (!std::exchange(is_finishing_, true) && !stream.duplicate()) {
    if ((spec.replace || !spec.replace_where.empty()) && rows_ == 0 && !options_.allow_empty) {
      return RefusedError("the query has no rows, and would empty table " + InQuotes(spec.table) +
                          ", or the part that it replaces; if that is meant, add ALLOW_EMPTY");
    }
    // Only a server of release 0.1.0 refuses this, and it can still commit.
    if (!spec.label.empty()) stream.SetFingerprint(Fingerprint()).IgnoreError();
  }

  if (waiter_.HasSurelyLeft()) Abort(Interrupted());
  const absl::StatusOr<Receipt> receipt = stream.TryCommit(waker);
  if (!receipt.ok()) return receipt.status();
  if (receipt->duplicate) return TryCompareWithFirst(waker);
  rows_added_ = receipt->rows;
  return absl::OkStatus();
}

absl::Status Outgoing::TryCompareWithFirst(const Waker& waker) {
  const LoadSpec& spec = options_.spec;
  if (stored_ == nullptr) {
    stored_ = std::make_shared<StoredLabel>();
    client_->Lookup(spec.table, spec.label, [stored = stored_](absl::StatusOr<LoadState> state) {
      const std::lock_guard lock(stored->mutex);
      stored->state = std::move(state);
      if (stored->waker) stored->waker();
    });
  }
  const std::string ours = Fingerprint();
  const std::lock_guard lock(stored_->mutex);
  stored_->waker = waker;
  if (!stored_->state.ok()) return stored_->state.status();

  const LoadState& first = *stored_->state;
  const bool is_same = first.fingerprint.empty() || first.fingerprint == ours;
  if (is_same && first.receipt.rows == rows_) return absl::OkStatus();
  return RefusedError(absl::StrCat("the label ", InQuotes(spec.label), " has committed to table ",
                                   InQuotes(spec.table), " before, with ", first.receipt.rows,
                                   " rows that are not this query's, or with other options; nothing was "
                                   "loaded, so use a new label for new rows"));
}

TaskSender::~TaskSender() {
  const std::lock_guard lock(load_.mutex_);
  if (producer_ != nullptr) load_.unfinished_.push_back(std::move(producer_));
}

absl::Status TaskSender::TryStart(const Waker& waker) {
  if (stream_ != nullptr) return absl::OkStatus();
  const absl::StatusOr<Stream*> opened = load_.TryGetStream(waker);
  if (!opened.ok()) return opened.status();
  stream_ = *opened;
  producer_ = stream_->NewProducer();
  is_duplicate_ = stream_->duplicate().has_value();
  return absl::OkStatus();
}

absl::Status TaskSender::TrySend(duckdb::DataChunk& rows, const duckdb::SourcePartitionInfo& place,
                                 const Waker& waker) {
  absl::Status status = TryStart(waker);
  if (!status.ok()) return status;
  if (!has_taken_rows_) Gather(rows, place);
  status = TryAppendEncoded(waker);
  has_taken_rows_ = !status.ok();
  return status;
}

void TaskSender::Gather(duckdb::DataChunk& rows, const duckdb::SourcePartitionInfo& place) {
  load_.rows_ += rows.size();
  if (!is_duplicate_ && place.batch_index.IsValid() && !std::exchange(has_open_batch_, true))
    Check(producer_->BeginBatch(place.batch_index.GetIndex(),
                                load_.watermark_.Note(place.min_batch_index.GetIndex())));

  for (duckdb::Vector& column : rows.data) CheckCanSend(column, rows.size());
  if (!gathered_) gathered_.emplace(types_, STANDARD_VECTOR_SIZE, ArrowLayout(), NoExtensionTypes());
  gathered_->Append(rows, 0, rows.size(), rows.size());
  // Only the few rows that a filter leaves are worth gathering. The client joins chunks into messages.
  if (gathered_->RowCount() >= STANDARD_VECTOR_SIZE / 2) EncodeGathered();
}

void TaskSender::EncodeGathered() {
  if (!gathered_) return;
  duckdb::ArrowArrayWrapper rows;
  rows.arrow_array = gathered_->Finalize();
  gathered_.reset();
  if (!load_.options_.spec.label.empty()) load_.AddToDigest(rows.arrow_array);
  if (is_duplicate_) return;
  for (Chunk& chunk : Unwrap(load_.encoder_.Encode(rows.arrow_array, producer_->max_chunk_bytes())))
    encoded_.push_back(std::move(chunk));
}

absl::Status TaskSender::TryAppendEncoded(const Waker& waker) {
  for (; !encoded_.empty(); encoded_.pop_front()) {
    if (absl::Status status = producer_->TryAppend(encoded_.front(), waker); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status TaskSender::TryEndBatch(const duckdb::SourcePartitionInfo& place, const Waker& waker) {
  if (absl::Status status = TryStart(waker); !status.ok()) return status;
  EncodeGathered();
  if (absl::Status status = TryAppendEncoded(waker); !status.ok()) return status;
  if (!place.min_batch_index.IsValid()) return absl::OkStatus();
  // A batch that a filter has emptied was never begun. The watermark tells the server not to wait for it.
  const uint64_t watermark = load_.watermark_.Note(place.min_batch_index.GetIndex());
  return std::exchange(has_open_batch_, false) ? producer_->EndBatch(watermark)
                                               : stream_->AdvanceWatermark(watermark);
}

absl::Status TaskSender::TryFinish(const duckdb::SourcePartitionInfo& place, const Waker& waker) {
  absl::Status status = TryEndBatch(place, waker);
  if (status.ok()) producer_.reset();
  return status;
}

}  // namespace headrace::duck
