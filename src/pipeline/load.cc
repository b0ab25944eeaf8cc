#include "pipeline/load.h"

#include <atomic>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/label.h"
#include "base/outcome.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wait.h"
#include "columnar/keyed_table.h"
#include "columnar/row_digest.h"
#include "formats/sniff/type_guess.h"
#include "headrace/columnar.h"
#include "io/digest.h"
#include "io/files.h"
#include "pipeline/read_rows.h"

namespace headrace::pipeline {
namespace {

// A sink that fails every load as if it had restarted must not be sent the files for ever.
constexpr int kMaxStreams = 10;

// Makes attempts until one has a receipt, or another could not help. Each attempt describes the table, opens
// a pass over the source and a stream, sends every row and commits. All have the same label, so the rows load
// once even if an attempt whose outcome is unknown did commit.
class RestartingLoad {
 public:
  RestartingLoad(Ingest& ingest, Source& source, LoadSpec spec, const FileOptions& options)
      : ingest_(ingest), source_(source), spec_(std::move(spec)), options_(options) {
    if (digests_) source_.EnableDigest();
  }

  absl::StatusOr<Receipt> Run() {
    int announced = -1;  // Attempts in a row that get no stream are one outage, which is announced once.
    Backoff backoff(absl::Milliseconds(20), absl::Seconds(1));
    while (true) {
      absl::StatusOr<Receipt> result = TryOnce();
      if (result.ok()) {
        if (result->duplicate) {
          // An earlier attempt of this call may have committed it. All send the same files, and so the same
          // totals.
          Receipt ours = *result;
          ours.attempt = spec_.attempt;
          result = ResolveOutcome({ours}, unknown_, StateOfDuplicate(*result));
        }
        result->bad_rows = bad_rows_;
        return result;
      }
      const absl::Status& error = result.status();
      if (IsUnknownOutcome(error)) unknown_ = error;
      if (options_.stop.stop_requested()) return Failure(LoadStopped());
      if (formats::IsWrongGuess(error)) {
        if (const absl::Status revised = source_.Revise(error); !revised.ok()) return Failure(revised);
        last_progress_ = absl::ToUnixNanos(SteadyNow());
        continue;
      }
      const absl::Duration pause = backoff.Next();
      // Unavailable and Aborted promise that nothing was committed. AlreadyExists after an unknown outcome
      // means that our own earlier commit is still under way.
      const bool is_temporary = absl::IsUnavailable(error) || absl::IsAborted(error) ||
                                IsUnknownOutcome(error) || (absl::IsAlreadyExists(error) && !unknown_.ok());
      const bool can_read_again = source_.total_bytes().has_value();
      if (!is_temporary || !can_read_again || streams_ == kMaxStreams ||
          SteadyNow() + pause >= absl::FromUnixNanos(last_progress_) + options_.retry_for ||
          (IsUnknownOutcome(error) && absl::IsUnimplemented(CheckStoresLabels()))) {
        return Failure(error);
      }
      if (std::exchange(announced, streams_) != streams_ && options_.on_restart) options_.on_restart(error);
      Sleep(pause, options_.stop);
    }
  }

 private:
  // That a later attempt failed does not show that an earlier one has not committed.
  absl::Status Failure(const absl::Status& error) const { return unknown_.ok() ? error : unknown_; }

  // Fails with Unimplemented if the sink stores no labels. Looks up a new label, since for ours the server
  // may answer from its own memory.
  absl::Status CheckStoresLabels() {
    const auto lookup = [&](auto done) { ingest_.Lookup(spec_.table, RandomId(), std::move(done)); };
    return Await<LoadState>(options_.stop, lookup).status();
  }

  // Null if there is no table, or if the sink does not tell its columns.
  absl::StatusOr<std::shared_ptr<arrow::Schema>> DescribeTable() {
    const absl::StatusOr<TableSchema> table =
        Await<TableSchema>(options_.stop, [&](auto done) { ingest_.Describe(spec_.table, std::move(done)); });
    if (absl::IsNotFound(table.status()) || absl::IsUnimplemented(table.status())) return nullptr;
    HEADRACE_RETURN_IF_ERROR(table.status());
    if (table->format != kArrowFormat) return nullptr;
    return DecodeSchema(table->schema);
  }

  absl::StatusOr<Receipt> TryOnce() {
    // Without stored labels, a second attempt could load the rows twice.
    if (!unknown_.ok()) HEADRACE_RETURN_IF_ERROR(CheckStoresLabels());
    HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<arrow::Schema> table, DescribeTable());
    if (spec_.upsert) table = TableForUpserts(std::move(table));
    absl::StatusOr<std::unique_ptr<BlockReader>> opened = source_.Open(std::move(table));
    if (!opened.ok()) return FirstReceiptOr(opened.status());
    const std::unique_ptr<BlockReader> reader = *std::move(opened);
    HEADRACE_RETURN_IF_ERROR(SetSchema(spec_, *reader->schema()));
    const auto open = [&](auto done) { ingest_.OpenStream(spec_, std::move(done)); };
    HEADRACE_ASSIGN_OR_RETURN(const auto stream, Await<std::unique_ptr<Stream>>(options_.stop, open));
    ++streams_;
    const std::stop_callback abort(options_.stop, [&] { stream->Abort(LoadStopped()); });
    if (const std::optional<Receipt> first = stream->duplicate(); !first) {
      HEADRACE_RETURN_IF_ERROR(Fill(*reader, *stream));
    } else if (digests_ && first->attempt != spec_.attempt) {
      HEADRACE_ASSIGN_OR_RETURN(const LoadState stored, LookUpLabel());
      if (stored.phase < LoadState::Phase::kPrepared)
        return absl::AbortedError("the label was freed while the load began");
      HEADRACE_RETURN_IF_ERROR(CheckSameData(stored));
    }
    return stream->Commit();  // It refuses a duplicate that is only prepared.
  }

  absl::Status Fill(BlockReader& reader, Stream& stream) {
    has_rows_ = false;
    HEADRACE_ASSIGN_OR_RETURN(bad_rows_, Send(reader, stream));
    const bool replaces = spec_.replace || !spec_.replace_where.empty();
    if (replaces && !has_rows_ && !options_.allow_empty) return NothingToReplaceWith(spec_.table);
    if (!digests_) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const std::string digest, source_.Digest());
    absl::Status stored = stream.SetFingerprint(digest + DigestSuffix(spec_));
    if (!absl::IsUnimplemented(stored)) return stored;
    // The server wants it before the rows. So files are sent again with it; other sources cannot be.
    if (!source_.total_bytes()) return absl::OkStatus();
    spec_.fingerprint = digest + DigestSuffix(spec_);
    return absl::AbortedError(stored.message());
  }

  absl::StatusOr<LoadState> LookUpLabel() {
    const auto lookup = [&](auto done) { ingest_.Lookup(spec_.table, spec_.label, std::move(done)); };
    return Await<LoadState>(options_.stop, lookup);
  }

  absl::Status CheckSameData(const LoadState& stored) {
    if (!digests_ || stored.fingerprint.empty()) return absl::OkStatus();
    const std::string digest = stored.fingerprint.substr(0, stored.fingerprint.find(' '));
    HEADRACE_ASSIGN_OR_RETURN(const bool matches, source_.Matches(digest));
    // The samples that release 0.1.0 stored say nothing of options.
    const bool same_options =
        digest.starts_with(io::kSamplePrefix) || digest + DigestSuffix(spec_) == stored.fingerprint;
    return matches && same_options ? absl::OkStatus() : LabelHasOtherData(spec_.label);
  }

  // A retry of a load that has committed must say so, even if the files no longer fit the table.
  absl::StatusOr<Receipt> FirstReceiptOr(const absl::Status& error) {
    if (!absl::IsInvalidArgument(error) || formats::IsWrongGuess(error)) return error;
    const absl::StatusOr<LoadState> stored = LookUpLabel();
    if (!stored.ok()) return error;
    absl::StatusOr<Receipt> first =
        ResolveOutcome({{.label = spec_.label}, spec_.fingerprint}, error, *stored);
    return first.ok() && CheckSameData(*stored).ok() ? first : error;
  }

  // Returns the number of bad rows.
  absl::StatusOr<uint64_t> Send(BlockReader& reader, Stream& stream) {
    // The producers outlive the threads: dropping one mid-batch would fail the stream before the first bad
    // row is known.
    std::vector<std::unique_ptr<Producer>> producers(source_.threads());
    for (std::unique_ptr<Producer>& producer : producers) producer = stream.NewProducer();
    RowOutput output{.on_failure = [&](const absl::Status& error) { stream.Abort(error); },
                     .table = spec_.table};
    output.rows = [&](const BlockTask& task, const arrow::RecordBatch& batch) {
      HEADRACE_RETURN_IF_ERROR(Append(*producers[task.thread], batch));
      has_rows_ = true;
      last_progress_ = absl::ToUnixNanos(SteadyNow());
      return absl::OkStatus();
    };
    if (spec_.order == Order::kParallel) {
      output.begin = [&](const BlockTask& task) {
        return producers[task.thread]->BeginBatch(task.index, task.watermark);
      };
      output.end = [&](const BlockTask& task) { return producers[task.thread]->EndBatch(task.watermark); };
    }
    return ReadRows(source_, reader, options_, output);
  }

  Ingest& ingest_;
  Source& source_;
  LoadSpec spec_;
  const FileOptions& options_;
  const bool digests_ = !spec_.label_is_only_a_name && spec_.fingerprint.empty();
  std::atomic<bool> has_rows_ = false;
  std::atomic<int64_t> last_progress_ = absl::ToUnixNanos(SteadyNow());
  int streams_ = 0;        // Opened so far.
  uint64_t bad_rows_ = 0;  // Of the last attempt that read every row.
  absl::Status unknown_;   // Set once an attempt may have committed.
};

}  // namespace

absl::Status NothingToReplaceWith(const std::string& table) {
  return RefusedError("the load has no rows, so it would empty the table " + Quoted(table) +
                      ", or the part that it replaces; if that is meant, pass --allow-empty");
}

absl::StatusOr<Receipt> Load(Ingest& ingest, Source& source, LoadSpec spec, const FileOptions& options) {
  LabelSeries().FillIn(spec);  // Here, so that every restart has the same label and attempt id.
  spec.keep_label |= !spec.label_is_only_a_name;
  if (!spec.more_tables.empty()) return RefusedError("a load of files or of Arrow data has one table");
  // Blocks are decoded in parallel, and this keeps their order.
  if (spec.order != Order::kUnordered) spec.order = Order::kParallel;
  return RestartingLoad(ingest, source, std::move(spec), options).Run();
}

}  // namespace headrace::pipeline
