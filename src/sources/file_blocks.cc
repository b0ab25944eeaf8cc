#include "sources/file_blocks.h"

#include <algorithm>
#include <span>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "pipeline/mapping.h"

namespace headrace::sources {
namespace {

// The sample does not follow the size of blocks, so that threads and memory have no say in a table's types.
constexpr size_t kSampleBytes = size_t{1} << 20;
constexpr size_t kSampleFiles = 100;

// Surveys about the first `bytes` of a file of text, and reduces them by as many.
absl::StatusOr<formats::TypeGuess> SurveyStart(const FileReader& reader, size_t& bytes) {
  HEADRACE_ASSIGN_OR_RETURN(const FileReader::BlockPtr block, reader.Sample(bytes));
  formats::TypeGuess guess;
  if (block) HEADRACE_RETURN_IF_ERROR(block->Survey(guess));
  return guess;
}

}  // namespace

absl::StatusOr<std::unique_ptr<FileReader>> FileBlocks::OpenNext(io::FileSeries& files) {
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(std::optional<io::Input> input, files.Next());
    if (!input) return nullptr;
    HEADRACE_ASSIGN_OR_RETURN(auto reader, FileReader::Open(*std::move(input), options_));
    if (!reader) continue;
    HEADRACE_RETURN_IF_ERROR(GiveMapping(*reader));
    return reader;
  }
}

absl::Status FileBlocks::GiveMapping(FileReader& reader) {
  HEADRACE_ASSIGN_OR_RETURN(formats::Mapping mapping,
                            is_chosen_ ? columns_.Map(reader) : columns_.Note(reader));
  if (transform_) {
    // The transform needs all the load's columns, so it takes over the widening.
    const formats::Mapping widening = {.widening = std::exchange(mapping.widening, nullptr)};
    mapping.transform = [widening, all = columns_.schema(),
                         transform = transform_](formats::ParsedRows& rows) {
      if (!rows.batch) return absl::OkStatus();
      HEADRACE_ASSIGN_OR_RETURN(rows.batch, pipeline::Widen(widening, all, std::move(rows.batch)));
      return transform->Apply(rows);
    };
  }
  reader.SetMapping(std::move(mapping));
  return absl::OkStatus();
}

absl::Status FileBlocks::UseTransform(const pipeline::TransformPlan& plan,
                                      const std::shared_ptr<arrow::Schema>& table,
                                      OnNewColumn on_new_column) {
  if (!open_) {
    schema_ = table;
    return absl::OkStatus();
  }
  pipeline::Transform::Target target = {table.get(), on_new_column, columns_.skipped()};
  // A new table would keep whatever types an expression has for NULLs, and the next load might not fit them.
  if (table) target.untyped = columns_.valueless();
  const auto transform = pipeline::Transform::Make(plan, *schema_, target);
  if (!transform.ok() && !table && !columns_.valueless().empty()) {
    return RefusedError(absl::StrCat(transform.status().message(), "; the column ",
                                     Quoted(columns_.valueless()[0]),
                                     " has no value to guess its type by, so name that with -o types="));
  }
  HEADRACE_ASSIGN_OR_RETURN(transform_, transform);
  schema_ = transform_->schema();
  return GiveMapping(*open_);
}

absl::StatusOr<bool> FileBlocks::Open() {
  HEADRACE_ASSIGN_OR_RETURN(open_, OpenNext(*files_));
  if (open_) description_ = open_->Describe();
  return open_ != nullptr;
}

absl::Status FileBlocks::ChooseTypes(const formats::TypeGuess* all_rows, bool can_read_again,
                                     std::vector<std::string>& notices) {
  formats::TypeGuess rows = all_rows != nullptr ? *all_rows : formats::TypeGuess();
  HEADRACE_ASSIGN_OR_RETURN(const bool complete, all_rows != nullptr ? true : Sample(rows));
  if (open_->format() == formats::Format::kJson && rows.FindMember(options_.filename_column) != nullptr &&
      !options_.filename_column.empty())
    return RefusedError(open_->name() + " has a key " + Quoted(options_.filename_column) +
                        " of its own; give --filename-column another name");
  HEADRACE_RETURN_IF_ERROR(columns_.Choose(std::move(rows), complete, can_read_again, notices));
  is_chosen_ = true;
  schema_ = columns_.schema();
  return GiveMapping(*open_);
}

absl::StatusOr<bool> FileBlocks::Sample(formats::TypeGuess& rows) {
  const std::span<const io::SourceFile> rest = files_->unopened();
  if (!IsText(open_->format())) {
    // Columns tend to be added over time, so a look at the last file often spares a second pass. If that file
    // is damaged, it is reported in its turn.
    io::FileSeries last(rest.last(!rest.empty() && rest.back().regular ? 1 : 0), /*digests=*/false,
                        files_->stop_token());
    OpenNext(last).IgnoreError();
    return false;
  }
  size_t bytes = kSampleBytes;
  HEADRACE_ASSIGN_OR_RETURN(const formats::TypeGuess first, SurveyStart(*open_, bytes));
  HEADRACE_RETURN_IF_ERROR(CheckIsNoEnvelope(first));
  rows.AddRows(first);
  if (files_->is_in_archive()) return false;

  const auto readable_twice = std::ranges::find(rest, false, &io::SourceFile::regular) - rest.begin();
  io::FileSeries later(rest.first(readable_twice), /*digests=*/false, files_->stop_token());
  for (size_t count = 1; count <= kSampleFiles && bytes > 0; ++count) {
    HEADRACE_ASSIGN_OR_RETURN(const auto reader, OpenNext(later));
    if (!reader) return readable_twice == std::ssize(rest);
    HEADRACE_ASSIGN_OR_RETURN(const formats::TypeGuess guess, SurveyStart(*reader, bytes));
    rows.AddRows(guess);
  }
  return false;
}

// A file that is one object with an array of objects in it, as an API answers, may be one row or many.
absl::Status FileBlocks::CheckIsNoEnvelope(const formats::TypeGuess& first_rows) const {
  if (first_rows.json_objects() != 1 || open_->is_json_array() || options_.json_root || options_.debezium)
    return absl::OkStatus();
  for (const formats::TypeGuess& key : first_rows.members()) {
    if (!key.IsListOfObjects() || !columns_.IsNew(key.name())) continue;
    return RefusedError(absl::StrCat(open_->name(), " is one object, whose key ", Quoted(key.name()),
                                     " has an array of objects; pass -o 'json_root=$.", Printable(key.name()),
                                     "' if those are the rows, or -o 'json_root=$' for one row"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<formats::Block>> FileBlocks::Next() {
  while (open_) {
    HEADRACE_ASSIGN_OR_RETURN(FileReader::BlockPtr block, open_->Next());
    if (block) return block;
    open_.reset();
    HEADRACE_ASSIGN_OR_RETURN(open_, OpenNext(*files_));
  }
  return nullptr;
}

}  // namespace headrace::sources
