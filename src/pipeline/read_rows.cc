#include "pipeline/read_rows.h"

#include <utility>
#include <vector>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/mutex.h"
#include "base/status.h"
#include "formats/sniff/type_guess.h"
#include "formats/spelling.h"
#include "pipeline/bad_rows.h"
#include "pipeline/mapping.h"

namespace headrace::pipeline {
namespace {

struct BadRowsOfBlock {
  formats::Origin origin;
  std::vector<formats::RowFault> rows;
};

// Fails if a look at all the rows might choose a type or a spelling that takes this bad row. Otherwise adds
// to its cause the option that would.
absl::Status CheckGuess(const formats::Block& block, std::string_view table, formats::RowFault& bad) {
  const formats::Mapping& mapping = block.mapping();
  if (!bad.misfit) return absl::OkStatus();
  bool may_be_revised = bad.guessed && mapping.provisional;
  if (!may_be_revised && bad.field >= 0) {
    const arrow::Field& column = *mapping.schema->field(bad.field);
    bool spelling_open = false;
    std::string hint;
    if (!mapping.conversion)
      hint = formats::SpellingHint(bad.value, *column.type(), mapping.style(bad.field), spelling_open);
    if (hint.empty() && !bad.guessed) hint = formats::RetypeHint(table, column, bad.value);
    bad.cause += hint;
    may_be_revised = spelling_open && mapping.provisional;
  }
  return may_be_revised ? formats::WrongGuessError(block.origin().Describe(bad)) : absl::OkStatus();
}

// Blocks are decoded in any order, but their bad rows are counted in source order, so that the same row fails
// the load whatever the number of threads. `mutex_` also keeps the options' callbacks apart.
class RowReader {
 public:
  RowReader(const Source& source, const BlockReader& reader, const FileOptions& options,
            const RowOutput& output)
      : schema_(reader.schema()),
        options_(options),
        output_(output),
        progress_{.total_bytes = source.total_bytes()},
        counter_({.max_count = options.max_bad_rows}) {}

  absl::Status Work(const BlockTask& task) {
    if (output_.begin) HEADRACE_RETURN_IF_ERROR(output_.begin(task));
    BadRowsOfBlock bad{task.block->origin()};
    const absl::Status decoded = Decode(task, bad.rows);
    // If the block failed for another reason, its bad rows and all later ones stay uncounted.
    if (decoded.ok() || bad.rows.size() > task.block->mapping().bad_rows.max_bad_rows) {
      const MutexLock lock(mutex_);
      const auto count = std::bind_front(&RowReader::Count, this);
      HEADRACE_RETURN_IF_ERROR(in_order_.Add(task.index, std::move(bad), count));
    }
    HEADRACE_RETURN_IF_ERROR(decoded);
    return output_.end ? output_.end(task) : absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Finish(const absl::Status& pumped) {
    const MutexLock lock(mutex_);
    // A block knows only its own bad rows, so the first past the limit may lie before the one that it names.
    if (!formats::IsWrongGuess(pumped)) HEADRACE_RETURN_IF_ERROR(in_order_.error());
    HEADRACE_RETURN_IF_ERROR(pumped);
    progress_.bytes = progress_.total_bytes.value_or(progress_.bytes);
    HEADRACE_RETURN_IF_ERROR(ReportProgress());
    return counter_.count();
  }

 private:
  // Sends the block's good rows, and lists its bad ones. Fails once it alone has too many of those.
  absl::Status Decode(const BlockTask& task, std::vector<formats::RowFault>& bad_rows) {
    formats::Block& block = *task.block;
    do {
      HEADRACE_ASSIGN_OR_RETURN(formats::ParsedRows parsed, block.Next());
      for (formats::RowFault& bad : parsed.bad_rows) {
        HEADRACE_RETURN_IF_ERROR(CheckGuess(block, output_.table, bad));
        bad_rows.push_back(std::move(bad));
        if (bad_rows.size() > block.mapping().bad_rows.max_bad_rows)
          return RefusedError(block.origin().Describe(bad_rows.back()));
      }
      const int64_t rows = parsed.batch ? parsed.batch->num_rows() : 0;
      if (rows > 0) {
        HEADRACE_ASSIGN_OR_RETURN(const auto batch, Widen(block.mapping(), schema_, std::move(parsed.batch)));
        HEADRACE_RETURN_IF_ERROR(output_.rows(task, *batch));
      }
      const MutexLock lock(mutex_);
      progress_.rows += rows;
      progress_.bytes += block.TakeProgress();
      HEADRACE_RETURN_IF_ERROR(ReportProgress());
    } while (!block.done());
    return absl::OkStatus();
  }

  absl::Status Count(const BadRowsOfBlock& block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const formats::RowFault& bad : block.rows) {
      HEADRACE_RETURN_IF_ERROR(counter_.Add(block.origin, bad));
      if (!options_.on_bad_row) continue;
      HEADRACE_RETURN_IF_ERROR(
          options_.on_bad_row({block.origin.name, bad.line, bad.column, bad.value, bad.cause, bad.text}));
    }
    return absl::OkStatus();
  }

  absl::Status ReportProgress() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (options_.on_progress) options_.on_progress(progress_);
    return options_.stop.stop_requested() ? LoadStopped() : absl::OkStatus();
  }

  const std::shared_ptr<arrow::Schema> schema_;
  const FileOptions& options_;
  const RowOutput& output_;
  Mutex mutex_;
  FileProgress progress_ ABSL_GUARDED_BY(mutex_);
  InBlockOrder<BadRowsOfBlock> in_order_ ABSL_GUARDED_BY(mutex_);
  BadRowCounter counter_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status LoadStopped() { return absl::CancelledError("the load was stopped; nothing was loaded"); }

absl::StatusOr<uint64_t> ReadRows(const Source& source, BlockReader& reader, const FileOptions& options,
                                  const RowOutput& output) {
  RowReader rows(source, reader, options, output);
  return rows.Finish(PumpBlocks(reader, {.threads = source.threads(),
                                         .memory_bytes = options.memory_bytes,
                                         .work = [&](const BlockTask& task) { return rows.Work(task); },
                                         .on_failure = output.on_failure}));
}

}  // namespace headrace::pipeline
