#include "sources/file_source.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "io/digest.h"
#include "pipeline/load.h"
#include "pipeline/read_rows.h"
#include "sources/file_options.h"
#include "sources/new_files.h"

namespace headrace {
namespace sources {
namespace {

// For LoadSpec::source. It leaves out the text of a command, which may hold a password.
std::string DescribeFiles(const std::vector<io::SourceFile>& files) {
  if (files.empty()) return "";
  if (!files[0].command.empty()) return "a command";
  constexpr size_t kShownBytes = 200;
  std::string text = files[0].name;
  if (text.size() > kShownBytes) text = "..." + text.substr(text.size() - kShownBytes);
  if (files.size() > 1) text += " and " + std::to_string(files.size() - 1) + " more";
  return text;
}

}  // namespace

absl::StatusOr<std::unique_ptr<FileSource>> FileSource::Make(const std::vector<std::string>& paths,
                                                             const LoadSpec& spec,
                                                             const FileOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(formats::ReadOptions read, ToReadOptions(options));
  read.on_new_column = spec.on_new_column;
  read.creates_key = !spec.shape.key.empty();
  // A replace leaves no stored value to keep.
  if (!spec.missing_columns && !spec.replace) read.if_absent = formats::IfAbsent::kAsk;
  if (spec.missing_columns == MissingColumns::kKeep) read.if_absent = formats::IfAbsent::kKeep;
  read.filename_column = options.filename_column;
  HEADRACE_ASSIGN_OR_RETURN(pipeline::TransformPlan transform,
                            pipeline::TransformPlan::Make(options.transform));
  std::vector<io::SourceFile> files = {{.name = "the command's output", .command = options.from_command}};
  io::PassedOver passed_over;
  if (options.from_command.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(
        files, io::ListFiles(paths, options.s3_endpoint, &passed_over, options.new_files_only));
  } else if (!paths.empty()) {
    return RefusedError("a load takes either files or a command, not both");
  }
  auto source = std::make_unique<FileSource>(std::move(files), std::move(read), options);
  source->passed_over_ = std::move(passed_over);
  source->transform_ = std::move(transform);
  return source;
}

std::unique_ptr<FileSource> FileSource::With(std::vector<io::SourceFile> files) const {
  auto source = std::make_unique<FileSource>(std::move(files), read_, options_);
  source->passed_over_ = passed_over_;
  source->transform_ = transform_;
  return source;
}

FileSource::FileSource(std::vector<io::SourceFile> files, formats::ReadOptions read,
                       const FileOptions& options)
    : files_(std::move(files)), read_(std::move(read)), options_(options) {
  constexpr size_t kBlockExpansion =
      4;  // A block and what it is parsed into take about this many times its size.
  constexpr size_t kMinBlockBytes = size_t{64} << 10;
  const size_t all_blocks = options.memory_bytes / kBlockExpansion;
  threads_ =
      std::clamp<size_t>(all_blocks / kMinBlockBytes, 1, options.threads > 0 ? options.threads : CoreCount());
  read_.wide_block_bytes = std::max(all_blocks / threads_, kMinBlockBytes);
  read_.block_bytes = std::min(read_.wide_block_bytes, read_.block_bytes);
}

void FileSource::ReadFor(const std::shared_ptr<arrow::Schema>& table) {
  const bool transforms = !options_.transform.empty();
  const std::shared_ptr<arrow::Schema> seen = table && transforms ? transform_.TableForInput(*table) : table;
  // What a survey looks at depends on the columns that the table has.
  if (seen && read_.table ? !seen->Equals(*read_.table) : seen != read_.table) survey_.reset();
  read_.table = seen;
  if (!transforms) return;
  // Expressions may use any column. So all are read, and the transform then deals with those that the table
  // lacks.
  read_.on_new_column = OnNewColumn::kAdd;
  read_.wanted = transform_.NeededColumns();
  const bool ignores_new = table && on_new_column_ == OnNewColumn::kIgnore;
  read_.skips = [plan = transform_, seen, ignores_new](const std::string& name) {
    const bool is_ignored = ignores_new && seen->GetFieldIndex(name) < 0 && !IsMarkerColumn(name, seen.get());
    return !plan.Uses(name) && (plan.Excludes(name) || is_ignored);
  };
  read_.if_absent_of = [plan = transform_, table, ignores_new](const std::string& name,
                                                               formats::IfAbsent rule) {
    using enum formats::IfAbsent;
    const bool is_ignored = ignores_new && IndexOfField(table->fields(), name) < 0;
    if (is_ignored || plan.Excludes(name)) return kDefault;  // It has no stored value.
    if (plan.Uses(name)) return rule == kKeep ? kIsNeeded : rule;
    return plan.Derives(name) ? kDefault : rule;
  };
}

absl::StatusOr<std::unique_ptr<pipeline::BlockReader>> FileSource::Open(
    std::shared_ptr<arrow::Schema> table) {
  ReadFor(table);
  series_ = std::make_shared<io::FileSeries>(files_, digests_, options_.stop);
  notices_.clear();
  auto blocks =
      std::make_unique<FileBlocks>(series_, read_, survey_ ? survey_->columns : LoadColumns(read_, files_));
  HEADRACE_ASSIGN_OR_RETURN(const bool has_content, blocks->Open());
  if (!has_content && !(options_.allow_empty && table)) {
    // An empty file is often all that a failed export leaves.
    return RefusedError(absl::StrCat(files_[0].name,
                                     files_.size() > 1 ? " and the files after it are" : " is", " empty",
                                     read_.table ? "; if that is meant, pass --allow-empty" : ""));
  }
  absl::Status chosen;
  if (has_content)
    chosen = blocks->ChooseTypes(survey_ ? &survey_->rows : nullptr, total_bytes().has_value(), notices_);
  if (chosen.ok() && !options_.transform.empty())
    chosen = blocks->UseTransform(transform_, table, on_new_column_);
  if (chosen.ok()) return blocks;
  if (!formats::IsWrongGuess(chosen)) return chosen;
  if (!total_bytes()) return RefusedError(chosen.message());
  HEADRACE_RETURN_IF_ERROR(SurveyAll());
  return Open(std::move(table));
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

absl::StatusOr<std::string> FileSource::Digest() {
  HEADRACE_ASSIGN_OR_RETURN(const std::string content, series_->FinishDigest());
  io::Digest digest;
  digest.AddField(content);
  digest.AddField(absl::StrCat(options_.columns.size()));
  for (const std::string& column : options_.columns) digest.AddField(column);
  for (const auto& [name, value] : options_.reader_options) digest.AddField(absl::StrCat(name, "=", value));
  if (!options_.filename_column.empty()) digest.AddField("file name in " + options_.filename_column);
  return "files2:" + digest.Hex() + transform_.Digest();
}

absl::StatusOr<bool> FileSource::Matches(const std::string& stored) {
  if (!stored.starts_with(io::kSamplePrefix)) return Source::Matches(stored);
  if (!total_bytes()) return true;  // A pipe cannot be sampled, and release 0.1.0 took any for a duplicate.
  // That release had the files of a folder in the byte order of their names.
  std::vector<io::SourceFile> by_bytes = files_;
  std::ranges::sort(by_bytes, {}, &io::SourceFile::path);
  HEADRACE_ASSIGN_OR_RETURN(std::string sample, io::SampledFingerprint(files_));
  if (sample != stored && files_.size() > 1) {
    HEADRACE_ASSIGN_OR_RETURN(sample, io::SampledFingerprint(by_bytes));
  }
  return sample == stored;
}

absl::StatusOr<Receipt> FileSource::Load(Ingest& ingest, LoadSpec spec) {
  if (spec.source.empty()) spec.source = DescribeFiles(files_);
  absl::StatusOr<Receipt> receipt = pipeline::Load(ingest, *this, std::move(spec), options_);
  // The load has ended, so an exception from the callback must not change its outcome.
  if (receipt.ok() && !receipt->duplicate) IgnoreExceptions([&] { GiveNotices(); });
  return receipt;
}

void FileSource::GiveNotices() const {
  std::vector<std::string> notices = {passed_over_.Notice(), series_ ? series_->passed_over().Notice() : ""};
  notices.insert(notices.end(), notices_.begin(), notices_.end());
  for (const std::string& notice : notices) {
    if (!notice.empty() && options_.on_notice) options_.on_notice(notice);
  }
}

absl::Status FileSource::SurveyAll() {
  using formats::TypeGuess;
  FileBlocks blocks(std::make_shared<io::FileSeries>(files_, /*digests=*/false, options_.stop), read_,
                    LoadColumns(read_, files_));
  HEADRACE_RETURN_IF_ERROR(blocks.Open().status());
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
  survey_ = Survey{blocks.columns(), std::move(all_rows)};
  return absl::OkStatus();
}

}  // namespace sources

absl::StatusOr<Receipt> LoadFiles(Ingest& ingest, const std::vector<std::string>& paths, LoadSpec spec,
                                  const FileOptions& options) {
  return CatchExceptions("loading files", [&]() -> absl::StatusOr<Receipt> {
    HEADRACE_ASSIGN_OR_RETURN(const auto source, sources::FileSource::Make(paths, spec, options));
    if (options.new_files_only) return sources::LoadNewFiles(ingest, *source, spec, options);
    return source->Load(ingest, std::move(spec));
  });
}

}  // namespace headrace
