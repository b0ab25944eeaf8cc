#include "http/upload.h"

#include <absl/strings/str_cat.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/row_reader.h"
#include "http/service.h"
#include "http/typed_file.h"

namespace headrace::http {
namespace {

// Text, the copy that it is parsed from, and a batch of as many cells as it may have.
constexpr size_t kTextExpansion = 8;
// A long row has no more cells than a short one.
constexpr size_t kLongRowExpansion = 5;
constexpr uint64_t kMaxLoggedRows = 100;
constexpr size_t kLoggedRowBytes = 256;

absl::Status Busy() {
  return absl::ResourceExhaustedError("busy, retry: the server's memory for bodies is full");
}

bool IsText(BodyFormat format) { return format == BodyFormat::kCsv || format == BodyFormat::kJson; }

// Runs `job` on the decoder's thread. It must own what it uses, since the wait may end first.
template <typename T>
Async<T> Decode(Service& service, Fiber& fiber, absl::Time deadline, std::function<absl::StatusOr<T>()> job) {
  const auto start = [&](std::function<void(absl::StatusOr<T>)> done) {
    service.decoder.Post([job, done = std::move(done)] { done(CatchExceptions("decoding the body", job)); });
  };
  co_return co_await fiber.Call<absl::StatusOr<T>>(deadline, start);
}

}  // namespace

Upload::Upload(Service& service, Connection& connection, const LoadOptions& options, absl::Time deadline,
               Report& report)
    : service_(service),
      connection_(connection),
      fiber_(connection.fiber()),
      options_(options),
      deadline_(deadline),
      report_(report),
      body_(connection, service.options, options.codec, deadline) {}

Upload::~Upload() {
  report_.bytes += body_.received_bytes();
  report_.reading += body_.waited();
}

Step Upload::ReadIfSmall() {
  HEADRACE_CO_RETURN_IF_ERROR(body_.Check());
  const Request& request = connection_.request();
  const bool may_be_small =
      request.length ? *request.length <= kSmallBodyBytes : !request.expects_continue || shape_;
  if (!may_be_small || options_.codec != Codec::kNone) co_return absl::OkStatus();
  co_return co_await body_.Read(text_, kSmallBodyBytes);
}

Step Upload::Begin(TablePtr table) {
  HEADRACE_CO_RETURN_IF_ERROR(table->CheckKeyOptions(options_));
  has_key_ = table->has_key();
  if (!IsText(options_.format)) co_return co_await Spool(std::move(table));
  HEADRACE_CO_ASSIGN_OR_RETURN(shape_, table->ShapeFor(options_));
  const size_t block = service_.memory.block_bytes;
  ReadLimits limits{.row_bytes = service_.memory.row_bytes,
                    .batch_cells = block / 4,
                    .batch_rows = block / 16,
                    .reserve = [this](size_t bytes) { return ReserveMore(bytes); }};
  HEADRACE_CO_ASSIGN_OR_RETURN(reader_, RowReader::Make(options_, shape_, std::move(limits)));
  if (body_.ended()) co_return absl::OkStatus();
  co_return co_await ReadIfSmall();
}

// All at once, and before anything is held: uploads that each waited for more could stop one another for
// good.
Step Upload::Reserve() {
  if (memory_) co_return absl::OkStatus();
  size_t bytes = kTextExpansion * service_.memory.block_bytes;
  const std::optional<uint64_t> length = connection_.request().length;
  if (length && options_.codec == Codec::kNone && options_.format == BodyFormat::kCsv) {
    bytes = std::min(bytes, (2 + kCellBytes) * std::min<uint64_t>(*length, bytes));
  }
  bytes += Inflater::MemoryOf(options_.codec);
  const absl::Time patience = std::min(deadline_, SteadyNow() + service_.options.stall_timeout);
  absl::StatusOr<Reservation> reserved = co_await fiber_.Reserve(service_.body_memory, bytes, patience);
  if (absl::IsDeadlineExceeded(reserved.status())) co_return Busy();
  HEADRACE_CO_ASSIGN_OR_RETURN(memory_, std::move(reserved));
  co_return absl::OkStatus();
}

absl::Status Upload::ReserveMore(size_t bytes) {
  if (bytes <= more_bytes_) return absl::OkStatus();
  more_memory_.reset();
  absl::StatusOr<Reservation> reserved = service_.body_memory.TryReserve(bytes, {});
  if (IsBlocked(reserved.status())) return Busy();
  HEADRACE_ASSIGN_OR_RETURN(more_memory_, std::move(reserved));
  more_bytes_ = bytes;
  return absl::OkStatus();
}

Step Upload::ReadBlock() {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  const size_t block = service_.memory.block_bytes;
  const size_t unfinished = text_.size() + reader_->held_bytes();
  size_t size = block;
  if (unfinished > block / 2) {
    // Doubling, since a row is scanned again each time that it proves to be unfinished.
    size = std::max(unfinished + block / 2, std::min(2 * unfinished, service_.memory.row_bytes + block));
    HEADRACE_CO_RETURN_IF_ERROR(ReserveMore(kLongRowExpansion * size));
  }
  co_return co_await body_.Read(text_, size - reader_->held_bytes());
}

bool Upload::exhausted() const { return file_ ? file_->exhausted() : read_last_ && !reader_->has_more(); }

Async<Upload::BatchPtr> Upload::Next() { return file_ ? NextOfFile() : NextOfText(); }

Async<Upload::BatchPtr> Upload::NextOfText() {
  while (!exhausted()) {
    // A body that is compressed, or already here, would otherwise keep the thread to itself.
    if (memory_ || read_last_) HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_.Yield());
    if (!reader_->has_more() && !body_.ended()) HEADRACE_CO_RETURN_IF_ERROR(co_await ReadBlock());
    read_last_ = body_.ended();
    HEADRACE_CO_ASSIGN_OR_RETURN(formats::ParsedRows parsed, reader_->Read(text_, read_last_));
    for (const formats::RowFault& bad : parsed.bad_rows) {
      if (++report_.bad_rows > kMaxLoggedRows) continue;
      const std::string fault = absl::StrCat(options_.format == BodyFormat::kCsv ? "row " : "line ", bad.line,
                                             bad.column.empty() ? ": " : ", ", bad.Describe());
      if (first_bad_row_.empty()) first_bad_row_ = fault;
      absl::StrAppend(&report_.error_log, fault, ". Row: ", Quoted(bad.text, kLoggedRowBytes), "\n");
    }
    const int64_t rows = parsed.batch ? parsed.batch->num_rows() : 0;
    report_.good_rows += rows;
    HEADRACE_CO_RETURN_IF_ERROR(CheckBadRows());
    if (rows > 0) co_return Complete(std::move(parsed.batch));
  }
  co_return nullptr;
}

absl::StatusOr<Upload::BatchPtr> Upload::Complete(BatchPtr batch) const {
  if (!has_key_ || !batch) return batch;
  return WithOperation(*batch, options_.all_deletes.value_or(false));
}

absl::Status Upload::CheckBadRows() const {
  const uint64_t rows = report_.good_rows + report_.bad_rows;
  // With any other ratio, good rows may yet make up for the bad ones.
  if (report_.bad_rows == 0 || (options_.max_filter_ratio > 0 && !exhausted())) return absl::OkStatus();
  if (static_cast<double>(report_.bad_rows) / static_cast<double>(rows) <= options_.max_filter_ratio) {
    return absl::OkStatus();
  }
  return RefusedError(absl::StrCat("too many filtered rows (", report_.bad_rows, " of ", rows,
                                   ", and max_filter_ratio is ", options_.max_filter_ratio,
                                   "); the first is ", first_bad_row_));
}

Step Upload::Spool(TablePtr table) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  HEADRACE_CO_ASSIGN_OR_RETURN(file_,
                               TypedFile::Create(service_.server.options().spill_folder, service_.spool));
  do {
    HEADRACE_CO_RETURN_IF_ERROR(co_await body_.Read(text_, service_.memory.block_bytes));
    HEADRACE_CO_RETURN_IF_ERROR(file_->Write(text_));
    text_.clear();
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_.Yield());
  } while (!body_.ended());
  HEADRACE_CO_ASSIGN_OR_RETURN(decoder_turn_, co_await fiber_.Reserve(service_.decoder_turn, 1, deadline_));
  const auto open = [file = file_, options = options_, table, pool = service_.decoder_memory.get()] {
    return file->Open(options, *table, *pool);
  };
  HEADRACE_CO_ASSIGN_OR_RETURN(file_schema_, co_await Decode<std::string>(service_, fiber_, deadline_, open));
  co_return absl::OkStatus();
}

Async<Upload::BatchPtr> Upload::NextOfFile() {
  const auto next = [file = file_] { return file->Next(); };
  while (!file_->exhausted()) {
    if (SteadyNow() >= deadline_) co_return Fiber::TimedOut();
    HEADRACE_CO_ASSIGN_OR_RETURN(BatchPtr batch,
                                 co_await Decode<BatchPtr>(service_, fiber_, deadline_, next));
    if (batch && batch->num_rows() == 0) continue;
    if (batch) report_.good_rows += batch->num_rows();
    co_return Complete(std::move(batch));
  }
  co_return nullptr;
}

Step Upload::SendAll(Feed& feed, BatchPtr first) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  HEADRACE_CO_RETURN_IF_ERROR(co_await feed.Open(fiber_, schema(), deadline_));
  for (BatchPtr batch = std::move(first); batch;) {
    HEADRACE_CO_RETURN_IF_ERROR(co_await feed.Append(fiber_, *batch, deadline_));
    batch.reset();
    HEADRACE_CO_ASSIGN_OR_RETURN(batch, co_await Next());
  }
  co_return absl::OkStatus();
}

}  // namespace headrace::http
