#include "http/upload.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include "base/clock.h"
#include "base/text.h"
#include "headrace/columnar.h"
#include "http/service.h"

namespace headrace::http {
namespace {

// What a value takes while it is parsed, beside its text: 8 bytes of offset and size, and 16 of value.
constexpr size_t kCellBytes = 24;
// A block of text takes this many times its size: itself, the decoder's copy, and the largest batch.
constexpr size_t kTextExpansion = 8;
// A long row takes less for its size, since it has no more cells than a short one.
constexpr size_t kLongRowExpansion = 5;
constexpr uint64_t kMaxLoggedRows = 100;
constexpr size_t kLoggedRowBytes = 256;

absl::Status Busy() {
  return absl::ResourceExhaustedError("busy, retry: the server's memory for bodies is full");
}

constexpr char kDecoding[] = "decoding the body";

}  // namespace

Upload::Upload(Service& service, Connection& connection, const LoadOptions& options, absl::Time deadline,
               Report& report)
    : service_(service),
      connection_(connection),
      fiber_(connection.fiber()),
      options_(options),
      deadline_(deadline),
      report_(report),
      body_(connection, service.options, options.codec, deadline),
      bad_rows_({.max_ratio = options.max_filter_ratio}) {}

Upload::~Upload() {
  report_.bytes += body_.received_bytes();
  report_.reading += body_.waited();
}

Step Upload::ReadIfSmall() {
  HEADRACE_CO_RETURN_IF_ERROR(body_.Check());
  const Request& request = connection_.request();
  const bool has_begun = decoder_ != nullptr;
  const bool may_be_small =
      request.length ? *request.length <= kSmallBodyBytes : !request.expects_continue || has_begun;
  if (!may_be_small || options_.codec != io::Codec::kNone) co_return absl::OkStatus();
  co_return co_await body_.Read(text_, kSmallBodyBytes);
}

Step Upload::Begin(TableInfoPtr table) {
  HEADRACE_CO_RETURN_IF_ERROR(table->CheckKeyOptions(options_));
  if (!IsText(options_.format)) co_return co_await BeginTyped(std::move(table));
  const size_t block = service_.memory.block_bytes;
  formats::DecodeLimits limits{.row_bytes = service_.memory.row_bytes,
                               .batch_cells = block / 4,
                               .batch_rows = block / 16,

                               .reserve = [this](size_t bytes) { return ReserveMore(bytes); }};
  if (options_.names_first && options_.columns.empty())
    HEADRACE_CO_RETURN_IF_ERROR(co_await ReadNames(*table));
  const LoadOptions& options = with_names_ ? *with_names_ : options_;
  HEADRACE_CO_ASSIGN_OR_RETURN(const auto survey, BodySurvey::Make(options, table, limits));
  if (survey) {
    HEADRACE_CO_ASSIGN_OR_RETURN(table, co_await Survey(*survey));
  }
  HEADRACE_CO_ASSIGN_OR_RETURN(decoder_, BodyDecoder::ForText(options, *table, std::move(limits)));
  if (body_.ended()) co_return absl::OkStatus();
  co_return co_await ReadIfSmall();
}

Step Upload::ReadStart() {
  if (options_.codec != io::Codec::kNone) HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  co_return co_await body_.Read(text_, kSmallBodyBytes);
}

Step Upload::ReadNames(const TableInfo& table) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await ReadStart());
  HEADRACE_CO_RETURN_IF_ERROR(
      TakeNamesFromFirstRow(text_, body_.ended(), table, with_names_.emplace(options_)));
  co_return table.CheckKeyOptions(*with_names_);
}

Async<TableInfoPtr> Upload::Survey(BodySurvey& survey) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await ReadStart());
  if (body_.ended()) {
    HEADRACE_CO_RETURN_IF_ERROR(survey.Push(text_, /*last=*/true));
  } else {
    HEADRACE_CO_ASSIGN_OR_RETURN(const io::SpoolFile file, co_await SpoolBody(&survey));
    HEADRACE_CO_ASSIGN_OR_RETURN(spooled_text_,
                                 io::Input::FromSpool("the body", file, arrow::default_memory_pool()));
  }
  co_return survey.Finish();
}

// Reserves all the memory at once, and before any is held. Uploads that held some while they waited for more
// could deadlock. For the same reason, ReserveMore never waits.
Step Upload::Reserve() {
  if (memory_) co_return absl::OkStatus();
  size_t bytes = kTextExpansion * service_.memory.block_bytes;
  const std::optional<uint64_t> length = connection_.request().length;
  if (length && options_.codec == io::Codec::kNone && options_.format == formats::Format::kCsv) {
    bytes = std::min(bytes, (2 + kCellBytes) * std::min<uint64_t>(*length, bytes));
  }
  bytes += io::Decompressor::MemoryBound(options_.codec);
  const absl::Time give_up_at = std::min(deadline_, SteadyNow() + service_.options.stall_timeout);
  absl::StatusOr<Reservation> reserved = co_await fiber_.Reserve(service_.body_memory, bytes, give_up_at);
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

Step Upload::ReadBlock(size_t held_bytes) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  const size_t block = service_.memory.block_bytes;
  const size_t unfinished = text_.size() + held_bytes;
  size_t size = block;
  if (unfinished > block / 2) {
    // Doubling, since a row is scanned again each time that it proves to be unfinished.
    size = std::max(unfinished + block / 2, std::min(2 * unfinished, service_.memory.row_bytes + block));
    HEADRACE_CO_RETURN_IF_ERROR(ReserveMore(kLongRowExpansion * size));
  }
  size -= held_bytes;
  if (!spooled_text_) co_return co_await body_.Read(text_, size);
  if (SteadyNow() >= deadline_) co_return Fiber::TimedOut();
  HEADRACE_CO_ASSIGN_OR_RETURN(const auto piece, spooled_text_->Named(spooled_text_->stream().Read(size)));
  text_ = std::string_view(*piece);
  co_return absl::OkStatus();
}

Async<Upload::BatchPtr> Upload::Next() {
  while (!exhausted()) {
    absl::StatusOr<formats::ParsedRows> parsed;
    if (IsText(options_.format)) {
      parsed = co_await NextOfText();
    } else {
      parsed = co_await NextOfSpooled();
    }
    HEADRACE_CO_RETURN_IF_ERROR(parsed.status());
    for (const formats::RowFault& bad : parsed->bad_rows) {
      HEADRACE_CO_RETURN_IF_ERROR(bad_rows_.Add(decoder_->origin(), bad));
      if (++report_.bad_rows > kMaxLoggedRows) continue;
      absl::StrAppend(&report_.error_log, decoder_->origin().Describe(bad),
                      ". Row: ", Quoted(bad.text, kLoggedRowBytes), "\n");
    }
    const int64_t rows = parsed->batch ? parsed->batch->num_rows() : 0;
    report_.good_rows += rows;
    report_.unselected_rows += parsed->unselected;
    HEADRACE_CO_RETURN_IF_ERROR(bad_rows_.CheckRatio(report_.good_rows, exhausted()));
    if (rows > 0) co_return std::move(parsed->batch);
  }
  co_return nullptr;
}

Async<formats::ParsedRows> Upload::NextOfText() {
  // A body that is compressed, or has already arrived, would otherwise keep the thread to itself.
  if (std::exchange(decoding_, true)) HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_.Yield());
  if (decoder_->needs_text()) {
    if (!text_ended()) HEADRACE_CO_RETURN_IF_ERROR(co_await ReadBlock(decoder_->held_bytes()));
    decoder_->Push(text_, text_ended());
    text_.clear();
  }
  co_return decoder_->Next();
}

Async<formats::ParsedRows> Upload::NextOfSpooled() {
  if (SteadyNow() >= deadline_) co_return Fiber::TimedOut();
  const auto next = [decoder = decoder_] { return decoder->Next(); };
  co_return co_await fiber_.RunOn<formats::ParsedRows>(service_.decoder, kDecoding, deadline_, next);
}

Async<io::SpoolFile> Upload::SpoolBody(BodySurvey* survey) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  HEADRACE_CO_ASSIGN_OR_RETURN(spool_, Spool::Create(service_));
  do {
    if (survey != nullptr) HEADRACE_CO_RETURN_IF_ERROR(co_await ReadBlock(survey->held_bytes()));
    if (survey == nullptr)
      HEADRACE_CO_RETURN_IF_ERROR(co_await body_.Read(text_, service_.memory.block_bytes));
    HEADRACE_CO_RETURN_IF_ERROR(spool_->Write(text_));
    if (survey != nullptr) HEADRACE_CO_RETURN_IF_ERROR(survey->Push(text_, body_.ended()));
    text_.clear();
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_.Yield());
  } while (!body_.ended());
  co_return spool_->file();
}

Step Upload::BeginTyped(TableInfoPtr table) {
  HEADRACE_CO_ASSIGN_OR_RETURN(const io::SpoolFile file, co_await SpoolBody(nullptr));
  HEADRACE_CO_ASSIGN_OR_RETURN(decoder_turn_, co_await fiber_.Reserve(service_.decoder_turn, 1, deadline_));
  const auto open = [file, options = options_, table, pool = service_.decoder_memory.get()] {
    return BodyDecoder::ForSpooled(options, *table, file, {.bounded_pool = pool});
  };
  HEADRACE_CO_ASSIGN_OR_RETURN(decoder_, co_await fiber_.RunOn<std::shared_ptr<BodyDecoder>>(
                                             service_.decoder, kDecoding, deadline_, open));
  co_return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk>> Upload::Encode(const arrow::RecordBatch& batch, size_t max_bytes) const {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> chunks, EncodeChunks(batch, max_bytes));
  if (IsText(options_.format)) return chunks;
  // Parquet and Arrow are decoded into a bounded pool, which must be free for the next batch.
  for (Chunk& chunk : chunks) chunk = Chunk::FromString(chunk.rows, absl::StrJoin(chunk.ranges, ""));
  return chunks;
}

Step Upload::SendAll(ChunkTarget& target, BatchPtr first) {
  HEADRACE_CO_RETURN_IF_ERROR(co_await Reserve());
  HEADRACE_CO_RETURN_IF_ERROR(co_await target.Open(fiber_, schema(), options_, deadline_));
  for (BatchPtr batch = std::move(first); batch;) {
    HEADRACE_CO_ASSIGN_OR_RETURN(std::vector<Chunk> chunks,
                                 Encode(*std::exchange(batch, nullptr), target.max_chunk_bytes()));
    HEADRACE_CO_RETURN_IF_ERROR(co_await target.Append(fiber_, std::move(chunks), deadline_));
    HEADRACE_CO_ASSIGN_OR_RETURN(batch, co_await Next());
  }
  co_return absl::OkStatus();
}

}  // namespace headrace::http
