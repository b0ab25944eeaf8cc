#include "sources/file_blocks.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/keyed_table.h"
#include "formats/column_names.h"
#include "formats/csv/block.h"
#include "formats/sniff/text_types.h"
#include "pipeline/mapping.h"

namespace headrace::sources {

using formats::Format;

namespace {

// The sample does not follow the size of blocks, so that threads and memory have no say in a table's types.
constexpr size_t kSampleBytes = size_t{1} << 20;
constexpr size_t kSampleFiles = 100;

template <typename... Pieces>
absl::Status RefuseFiles(const Pieces&... pieces) {
  return RefusedError(absl::StrCat(pieces...));
}

absl::Status CheckColumnCount(std::string_view file, size_t count) {
  if (count == 0) return RefuseFiles(file, " has no columns");
  if (count > formats::kMaxColumns)
    return RefuseFiles(file, " has more columns than the limit of ", formats::kMaxColumns);
  return absl::OkStatus();
}

// What the table and the options say, before a look at any value. `columns` are the first file's.
formats::Mapping InitialMapping(Format format, arrow::FieldVector columns,
                                const formats::ReadOptions& options) {
  if (format == Format::kJson && options.table) {
    columns = options.table->fields();
    if (HasPrimaryKey(options.table.get())) columns.push_back(arrow::field(kOperationColumn, arrow::utf8()));
  }
  formats::Mapping mapping{.schema = pipeline::LoadSchema(format, std::move(columns), options.table.get()),
                           .bad_rows = {.max_bad_rows = options.max_bad_rows},
                           .guessed = !options.table};
  TextStyle style{.exact = mapping.guessed, .date_format = options.date_format, .zone = options.zone};
  if (format == Format::kCsv) {
    style.null_words = !options.csv.null;
    style.decimal = options.csv.decimal.value_or(kOpenDecimalMark);
  }
  mapping.styles.assign(format == Format::kCsv ? mapping.schema->num_fields() : 1, style);
  return mapping;
}

}  // namespace

absl::Status FileBlocks::Open() {
  for (; index_ < files_.size(); ++index_) {
    HEADRACE_ASSIGN_OR_RETURN(open_, FileReader::Open(files_[index_], options_, stop_.get_token()));
    if (open_) break;
  }
  // An empty file is often all that a failed export leaves, and with `replace` it would empty the table.
  if (!open_) {
    return RefuseFiles(files_[0].name, files_.size() > 1 ? " and the files after it are" : " is", " empty");
  }
  first_index_ = index_;
  format_ = open_->format();
  description_ = open_->Describe();
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector columns, NamedColumns(*open_));
  mapping_ = InitialMapping(format_, std::move(columns), options_);
  return Map(*open_);
}

absl::StatusOr<std::unique_ptr<FileReader>> FileBlocks::OpenLater(const io::SourceFile& file) const {
  HEADRACE_ASSIGN_OR_RETURN(auto reader, FileReader::Open(file, options_, stop_.get_token()));
  if (!reader) return nullptr;
  const Format format = reader->format();
  if (format != format_ && (IsText(format_) || IsText(format))) {
    return RefuseFiles(files_[first_index_].name, " is ", NameOf(format_), " but ", file.name, " is ",
                       NameOf(format), "; load them separately");
  }
  HEADRACE_RETURN_IF_ERROR(Map(*reader));
  return reader;
}

absl::Status FileBlocks::ChooseTypes(const formats::TypeGuess* all_rows) {
  const std::string& first_name = files_[first_index_].name;
  if (IsText(format_)) {
    formats::TypeGuess sample;
    HEADRACE_ASSIGN_OR_RETURN(const bool complete, all_rows != nullptr ? true : Sample(sample));
    const std::string& delimiter = open_->delimiter();
    const formats::Surveyed surveyed{all_rows != nullptr ? *all_rows : sample, complete,
                                     delimiter.size() == 1 ? delimiter[0] : '\0'};
    absl::Status chosen = formats::ChooseTextTypes(format_, surveyed, options_, mapping_);
    if (chosen.ok()) chosen = CheckColumnCount(first_name, schema()->num_fields());
    if (!chosen.ok()) return complete ? chosen : formats::WrongGuessError(chosen.message());
    mapping_.provisional = !complete && (mapping_.guessed || io::TotalSize(files_));
    HEADRACE_RETURN_IF_ERROR(Map(*open_));
  }
  if (!options_.table || options_.on_new_column != OnNewColumn::kFail) return absl::OkStatus();
  const bool has_key = HasPrimaryKey(options_.table.get());
  for (const std::string& name : schema()->field_names()) {
    if (!options_.table->GetAllFieldIndices(name).empty() || (has_key && IsOperationColumn(name))) continue;
    if (has_key && absl::EqualsIgnoreCase(name, kDorisOperationColumn))
      return RefuseFiles(first_name, ": ", kDorisOperationRefusal);
    return RefuseFiles(first_name, ": the table has no column ", Quoted(name), formats::kNewColumnHint);
  }
  return absl::OkStatus();
}

// The file's columns, under the names that they have in the load.
absl::StatusOr<arrow::FieldVector> FileBlocks::NamedColumns(const FileReader& reader) const {
  arrow::FieldVector columns = reader.columns();
  if (reader.format() == Format::kJson) return columns;
  HEADRACE_RETURN_IF_ERROR(CheckColumnCount(reader.name(), columns.size()));
  if (!options_.columns.empty() && options_.columns.size() != columns.size()) {
    return RefuseFiles(reader.name(), " has ", columns.size(), " columns, but --columns names ",
                       options_.columns.size());
  }
  std::vector<std::string> names = options_.columns;
  for (size_t i = names.size(); i < columns.size(); ++i) names.push_back(columns[i]->name());
  const std::shared_ptr<arrow::Schema>& known = options_.table ? options_.table : mapping_.schema;
  names = formats::FitNames(std::move(names), known ? known->field_names() : std::vector<std::string>());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!formats::IsUtf8(names[i])) {
      return RefuseFiles(reader.name(), ": the column name ", Quoted(names[i]), " ", formats::kNotUtf8InFile);
    }
    columns[i] = pipeline::InputColumn(*columns[i], names[i]);
  }
  return columns;
}

// Gives the reader the mapping from its file's columns to the load's.
absl::Status FileBlocks::Map(FileReader& reader) const {
  formats::Mapping mapping = mapping_;
  const std::string& first_name = files_[first_index_].name;
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector columns, NamedColumns(reader));
  const pipeline::MapOptions options{reader.name(), first_name,
                                     options_.on_new_column == OnNewColumn::kIgnore};
  if (format_ != Format::kJson) HEADRACE_RETURN_IF_ERROR(MapColumns(format_, columns, options, mapping));
  for (const size_t loaded : mapping.source_columns) columns[loaded] = nullptr;
  for (const std::shared_ptr<arrow::Field>& extra : columns) {
    if (extra)
      return RefuseFiles(reader.name(), " has the column ", Quoted(extra->name()), ", which ", first_name,
                         " lacks");
  }
  reader.SetMapping(std::move(mapping));
  return absl::OkStatus();
}

absl::StatusOr<bool> FileBlocks::Sample(formats::TypeGuess& rows) {
  size_t bytes = kSampleBytes;
  const auto survey = [&](const FileReader& reader) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const FileReader::BlockPtr block, reader.Sample(bytes));
    formats::TypeGuess guess;
    if (block) HEADRACE_RETURN_IF_ERROR(block->Survey(guess));
    rows.AddRows(guess);
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(survey(*open_));
  size_t next = index_ + 1;
  for (; next < std::min(files_.size(), index_ + kSampleFiles) && bytes > 0 && files_[next].regular; ++next) {
    HEADRACE_ASSIGN_OR_RETURN(const auto reader, OpenLater(files_[next]));
    if (reader) HEADRACE_RETURN_IF_ERROR(survey(*reader));
  }
  return next == files_.size() && bytes > 0;
}

absl::StatusOr<std::unique_ptr<formats::Block>> FileBlocks::Next() {
  while (index_ < files_.size()) {
    if (open_) {
      HEADRACE_ASSIGN_OR_RETURN(FileReader::BlockPtr block, open_->Next());
      if (block) return block;
    }
    open_.reset();
    HEADRACE_RETURN_IF_ERROR(io::CheckUnchanged(files_[index_]));
    if (++index_ < files_.size()) {
      HEADRACE_ASSIGN_OR_RETURN(open_, OpenLater(files_[index_]));
    }
  }
  return nullptr;
}

}  // namespace headrace::sources
