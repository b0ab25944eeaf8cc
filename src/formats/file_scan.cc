#include "formats/file_scan.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"

namespace headrace::formats {
namespace {

// A block and what it is parsed into take about this many times its size.
constexpr size_t kBlockExpansion = 4;
constexpr size_t kMinBlockBytes = size_t{64} << 10;

// Passes on what blocks 0, 1, 2... produce in that order, whichever ends first. Not thread-safe.
template <typename T>
class InBlockOrder {
 public:
  // `take` is Status(T&). After its first error nothing more is passed on, and every call returns that.
  template <typename Take>
  absl::Status Add(uint64_t index, T item, Take take) {
    waiting_.emplace(index, std::move(item));
    while (error_.ok() && waiting_.contains(next_)) error_ = take(waiting_.extract(next_++).mapped());
    return error_;
  }

  const absl::Status& error() const { return error_; }

 private:
  std::map<uint64_t, T> waiting_;
  uint64_t next_ = 0;
  absl::Status error_;
};

}  // namespace

absl::Status LoadStopped() { return absl::CancelledError("the load was stopped; nothing was loaded"); }

FileScan::FileScan(std::vector<SourceFile> files, ReadOptions read, const FileOptions& options)
    : files_(std::move(files)), read_(std::move(read)), options_(options) {
  const size_t blocks = options.memory_bytes / kBlockExpansion;
  threads_ =
      std::clamp<size_t>(blocks / kMinBlockBytes, 1, options.threads > 0 ? options.threads : CoreCount());
  read_.block_bytes = std::min(std::max(blocks / threads_, kMinBlockBytes), read_.block_bytes);
}

absl::StatusOr<std::unique_ptr<Source>> FileScan::Open(std::shared_ptr<arrow::Schema> table) {
  // A survey for a table's columns and one for a new table do not look for the same things.
  if (!table != !read_.table) all_rows_.reset();
  read_.table = std::move(table);
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, Source::Open(files_, read_, options_.stop));
  absl::Status settled = source->Settle(all_rows_ ? &*all_rows_ : nullptr);
  if (settled.ok()) return source;
  if (!IsWrongGuess(settled)) return settled;
  if (!TotalSize(files_)) return RefusedError(settled.message());
  HEADRACE_RETURN_IF_ERROR(SurveyAll());
  return Open(read_.table);
}

absl::Status FileScan::Read(Source& source, const Output& output) {
  Mutex mutex;  // Guards the next two and `bad_rows_`, and keeps the callbacks apart.
  FileProgress progress{.total_bytes = TotalSize(files_)};
  InBlockOrder<std::vector<BadRow>> bad_blocks;
  bad_rows_ = 0;

  const auto count = [&](const std::vector<BadRow>& rejected) {
    for (const BadRow& row : rejected) {
      if (++bad_rows_ > read_.max_bad_rows) {
        const std::string place = DescribeRejected(row, source.is_text() ? "line" : "row");
        if (read_.max_bad_rows == 0) return RefusedError(place);
        return RefusedError(
            absl::StrCat(place, "; that is more bad rows than the limit of ", read_.max_bad_rows));
      }
      if (options_.on_bad_row) HEADRACE_RETURN_IF_ERROR(options_.on_bad_row(row));
    }
    return absl::OkStatus();
  };
  const auto work = [&](const BlockTask& task) {
    if (output.begin) HEADRACE_RETURN_IF_ERROR(output.begin(task));
    const auto emit = [&](const arrow::RecordBatch& batch, uint64_t stored_bytes) {
      if (batch.num_rows() > 0) HEADRACE_RETURN_IF_ERROR(output.rows(task, batch));
      const MutexLock lock(mutex);
      progress.rows += batch.num_rows();
      progress.bytes += stored_bytes;
      if (options_.on_progress) options_.on_progress(progress);
      return options_.stop.stop_requested() ? LoadStopped() : absl::OkStatus();
    };
    std::vector<BadRow> rejected;
    const absl::Status decoded = task.block->Decode(emit, rejected);
    {
      const MutexLock lock(mutex);
      // The rows after a block that failed otherwise do not count.
      if (decoded.ok() || rejected.size() > read_.max_bad_rows)
        HEADRACE_RETURN_IF_ERROR(bad_blocks.Add(task.index, std::move(rejected), count));
    }
    HEADRACE_RETURN_IF_ERROR(decoded);
    return output.end ? output.end(task) : absl::OkStatus();
  };
  const absl::Status pumped = PumpBlocks(source, {.threads = threads_,
                                                  .memory_bytes = options_.memory_bytes,
                                                  .work = work,
                                                  .on_failure = output.on_failure});
  // A block knows only its own bad rows, so the first past the limit may lie before the one that it names.
  if (!IsWrongGuess(pumped)) HEADRACE_RETURN_IF_ERROR(bad_blocks.error());
  HEADRACE_RETURN_IF_ERROR(pumped);
  progress.bytes = progress.total_bytes.value_or(progress.bytes);
  if (options_.on_progress) options_.on_progress(progress);
  return options_.stop.stop_requested() ? LoadStopped() : absl::OkStatus();
}

absl::Status FileScan::Revise(const absl::Status& wrong_guess) {
  if (!TotalSize(files_)) {
    return RefusedError(absl::StrCat(wrong_guess.message(),
                                     ", by what the first rows suggested. A pipe cannot be read ",
                                     "again: create the table first, or load from a file"));
  }
  if (options_.on_restart) options_.on_restart(wrong_guess);
  return SurveyAll();
}

absl::Status FileScan::SurveyAll() {
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source, Source::Open(files_, read_, options_.stop));
  Mutex mutex;
  TypeGuess all_rows;
  InBlockOrder<TypeGuess> guesses;  // New keys become columns in the order in which they first appear.
  const auto merge = [&](const TypeGuess& guess) {
    all_rows.AddRows(guess);
    if (all_rows.members().size() <= kMaxColumns) return absl::OkStatus();
    return RefusedError(absl::StrCat("the rows have more keys than the limit of ", kMaxColumns, " columns"));
  };
  const auto survey = [&](const BlockTask& task) {
    TypeGuess guess;
    HEADRACE_RETURN_IF_ERROR(task.block->Survey(guess));
    const MutexLock lock(mutex);
    return guesses.Add(task.index, std::move(guess), merge);
  };
  const absl::Status surveyed =
      PumpBlocks(*source, {.threads = threads_, .memory_bytes = options_.memory_bytes, .work = survey});
  if (!surveyed.ok()) return options_.stop.stop_requested() ? LoadStopped() : surveyed;
  all_rows_ = std::move(all_rows);
  return absl::OkStatus();
}

}  // namespace headrace::formats
