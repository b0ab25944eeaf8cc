#include "sources/file_source.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "pipeline/load.h"
#include "pipeline/read_rows.h"
#include "sources/file_options.h"

namespace headrace {
namespace sources {

FileSource::FileSource(std::vector<io::SourceFile> files, formats::ReadOptions read,
                       const FileOptions& options)
    : files_(std::move(files)), read_(std::move(read)), options_(options) {
  constexpr size_t kBlockExpansion =
      4;  // A block and what it is parsed into take about this many times its size.
  constexpr size_t kMinBlockBytes = size_t{64} << 10;
  const size_t all_blocks = options.memory_bytes / kBlockExpansion;
  threads_ =
      std::clamp<size_t>(all_blocks / kMinBlockBytes, 1, options.threads > 0 ? options.threads : CoreCount());
  read_.block_bytes = std::min(std::max(all_blocks / threads_, kMinBlockBytes), read_.block_bytes);
}

absl::StatusOr<std::unique_ptr<pipeline::BlockReader>> FileSource::Open(
    std::shared_ptr<arrow::Schema> table) {
  // A survey for an existing table looks only at spellings, so it is no use for a new table, nor the reverse.
  if ((table == nullptr) != (read_.table == nullptr)) all_rows_.reset();
  read_.table = std::move(table);
  auto blocks = std::make_unique<FileBlocks>(files_, read_, options_.stop);
  HEADRACE_RETURN_IF_ERROR(blocks->Open());
  absl::Status chosen = blocks->ChooseTypes(all_rows_ ? &*all_rows_ : nullptr);
  if (chosen.ok()) return blocks;
  if (!formats::IsWrongGuess(chosen)) return chosen;
  if (!total_bytes()) return RefusedError(chosen.message());
  HEADRACE_RETURN_IF_ERROR(SurveyAll());
  return Open(read_.table);
}

absl::Status FileSource::Revise(const absl::Status& wrong_guess) {
  if (!total_bytes()) {
    return RefusedError(absl::StrCat(wrong_guess.message(),
                                     ", by what the first rows suggested. A pipe cannot be read ",
                                     "again: create the table first, or load from a file"));
  }
  if (options_.on_restart) options_.on_restart(wrong_guess);
  return SurveyAll();
}

absl::Status FileSource::SurveyAll() {
  using formats::TypeGuess;
  FileBlocks blocks(files_, read_, options_.stop);
  HEADRACE_RETURN_IF_ERROR(blocks.Open());
  Mutex mutex;  // Guards the next two.
  TypeGuess all_rows;
  pipeline::InBlockOrder<TypeGuess> guesses;  // So that keys become columns in the order of their first rows.
  const auto merge = [&](const TypeGuess& guess) {
    all_rows.AddRows(guess);
    if (all_rows.members().size() <= formats::kMaxColumns) return absl::OkStatus();
    return RefusedError(
        absl::StrCat("the rows have more keys than the limit of ", formats::kMaxColumns, " columns"));
  };
  const auto survey = [&](const pipeline::BlockTask& task) {
    TypeGuess guess;
    HEADRACE_RETURN_IF_ERROR(task.block->Survey(guess));
    const MutexLock lock(mutex);
    return guesses.Add(task.index, std::move(guess), merge);
  };
  const absl::Status surveyed = pipeline::PumpBlocks(
      blocks, {.threads = threads_, .memory_bytes = options_.memory_bytes, .work = survey});
  if (!surveyed.ok()) return options_.stop.stop_requested() ? pipeline::LoadStopped() : surveyed;
  all_rows_ = std::move(all_rows);
  return absl::OkStatus();
}

}  // namespace sources

absl::StatusOr<Receipt> LoadFiles(Ingest& ingest, const std::vector<std::string>& paths, LoadSpec spec,
                                  const FileOptions& options) {
  return CatchExceptions("loading files", [&]() -> absl::StatusOr<Receipt> {
    HEADRACE_ASSIGN_OR_RETURN(formats::ReadOptions read, sources::ToReadOptions(options));
    HEADRACE_ASSIGN_OR_RETURN(std::vector<io::SourceFile> files, io::ListFiles(paths, options.s3_endpoint));
    read.on_new_column = spec.on_new_column;
    sources::FileSource source(std::move(files), std::move(read), options);
    return pipeline::Load(ingest, source, std::move(spec), options);
  });
}

}  // namespace headrace
