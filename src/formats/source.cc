#include "formats/source.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <arrow/util/utf8.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/text_columns.h"

namespace headrace::formats {
namespace {

// Not tied to the size of blocks, so that threads and memory have no say in a table's types.
constexpr size_t kSampleBytes = size_t{1} << 20;
constexpr size_t kSampleFiles = 100;

template <typename... Pieces>
absl::Status Refuse(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

std::string Key(const arrow::Field& field) { return absl::AsciiStrToLower(field.name()); }

// Of a repeated name, the first place.
std::map<std::string, size_t> PlacesByName(const arrow::FieldVector& fields) {
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < fields.size(); ++i) places.emplace(Key(*fields[i]), i);
  return places;
}

}  // namespace

Source::Source(const std::vector<SourceFile>& files, ReadOptions options, const std::stop_token& stop)
    : files_(files), options_(std::move(options)), forward_stop_(stop, [this] { Stop(); }) {}

absl::StatusOr<std::unique_ptr<Source>> Source::Open(const std::vector<SourceFile>& files,
                                                     ReadOptions options, std::vector<TypeGuess> guesses,
                                                     const std::stop_token& stop) {
  std::unique_ptr<Source> source(new Source(files, std::move(options), stop));
  HEADRACE_RETURN_IF_ERROR(source->Start(std::move(guesses)));
  return source;
}

absl::Status Source::Start(std::vector<TypeGuess> guesses) {
  for (; index_ < files_.size(); ++index_) {
    HEADRACE_ASSIGN_OR_RETURN(open_.reader, OpenReader(files_[index_], options_, stop_.get_token()));
    if (open_.reader) break;
  }
  // Often all that a failed export leaves, and with `replace` it would empty the table.
  if (!open_.reader)
    return Refuse(files_[0].name, files_.size() > 1 ? " and the files after it are" : " is", " empty");
  first_name_ = files_[index_].name;
  typed_ = open_.reader->typed();
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector columns, NamedColumns(*open_.reader, files_[index_]));
  if (!typed_ && options_.table) {
    columns = TableTypes(std::move(columns));
  } else if (!typed_) {
    if (guesses.size() != columns.size()) {
      SetSchema(columns);
      HEADRACE_ASSIGN_OR_RETURN(guesses, Sample());
    }
    for (size_t i = 0; i < columns.size(); ++i) columns[i] = columns[i]->WithType(guesses[i].type());
  }
  SetSchema(std::move(columns));
  return absl::OkStatus();
}

void Source::SetSchema(arrow::FieldVector columns) {
  std::vector<size_t> places(columns.size());
  std::iota(places.begin(), places.end(), 0);
  schema_ = arrow::schema(std::move(columns));
  open_.layout = std::make_shared<Layout>(schema_, std::move(places), !typed_ && !options_.table);
}

absl::StatusOr<arrow::FieldVector> Source::NamedColumns(const FileReader& reader,
                                                        const SourceFile& file) const {
  arrow::FieldVector columns = reader.columns();
  if (columns.empty() || columns.size() > kMaxColumns) {
    return Refuse(file.name, " has ", columns.size(), " columns; a load takes 1 to ", kMaxColumns);
  }
  if (!options_.columns.empty() && options_.columns.size() != columns.size()) {
    return Refuse(file.name, " has ", columns.size(), " columns, but --columns names ",
                  options_.columns.size());
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    // That one file has no NULLs in a column says nothing of the next.
    columns[i] = columns[i]->WithNullable(true);
    if (!options_.columns.empty()) columns[i] = columns[i]->WithName(options_.columns[i]);
  }
  const std::map<std::string, size_t> places = PlacesByName(columns);
  arrow::util::InitializeUTF8();
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& name = columns[i]->name();
    if (!arrow::util::ValidateUTF8(name)) {
      return Refuse(file.name, ": the column name ", Quoted(name),
                    " is not UTF-8 (convert the file with iconv)");
    }
    if (places.at(Key(*columns[i])) != i) {
      return Refuse(file.name, " has two columns named ", Quoted(name), "; give each a name with --columns");
    }
  }
  return columns;
}

// A column that the table lacks stays text; whether it is allowed is for the sink to say.
arrow::FieldVector Source::TableTypes(arrow::FieldVector columns) const {
  const std::map<std::string, size_t> places = PlacesByName(options_.table->fields());
  for (std::shared_ptr<arrow::Field>& column : columns) {
    const auto place = places.find(Key(*column));
    if (place == places.end()) continue;
    const arrow::Field& known = *options_.table->field(place->second);
    column = arrow::field(known.name(), ParsedType(known.type()), known.nullable());
  }
  return columns;
}

absl::StatusOr<std::vector<TypeGuess>> Source::Sample() {
  std::vector<TypeGuess> guesses(schema_->num_fields());
  size_t bytes = kSampleBytes;
  const auto survey = [&](const OpenFile& file) -> absl::Status {
    if (!file.reader) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Block> block, file.reader->Sample(file.layout, bytes));
    return block->Survey(guesses);
  };
  HEADRACE_RETURN_IF_ERROR(survey(open_));
  const size_t end = std::min(files_.size(), index_ + kSampleFiles);
  for (size_t i = index_ + 1; i < end && bytes > 0 && files_[i].regular; ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const OpenFile file, OpenLater(files_[i]));
    HEADRACE_RETURN_IF_ERROR(survey(file));
  }
  return guesses;
}

absl::StatusOr<Source::OpenFile> Source::OpenLater(const SourceFile& file) const {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<FileReader> reader,
                            OpenReader(file, options_, stop_.get_token()));
  if (!reader) return OpenFile{};
  if (reader->typed() != typed_) {
    return Refuse(typed_ ? file.name : first_name_, " is CSV but ", typed_ ? first_name_ : file.name,
                  " is not; load them separately");
  }
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector columns, NamedColumns(*reader, file));
  std::map<std::string, size_t> places = PlacesByName(columns);
  Layout layout{.schema = schema_, .guessed = !typed_ && !options_.table};
  for (const std::shared_ptr<arrow::Field>& field : schema_->fields()) {
    const auto place = places.extract(Key(*field));
    if (!place) {
      return Refuse(file.name, " lacks the column ", Quoted(field->name()), ", which ", first_name_, " has");
    }
    const arrow::DataType& type = *columns[place.mapped()]->type();
    if (typed_ && !type.Equals(*field->type())) {
      return Refuse("the column ", Quoted(field->name()), " is ", Printable(type.ToString()), " in ",
                    file.name, " but ", Printable(field->type()->ToString()), " in ", first_name_,
                    "; load them separately");
    }
    layout.file_columns.push_back(place.mapped());
  }
  if (!places.empty()) {
    return Refuse(file.name, " has the column ", Quoted(columns[places.begin()->second]->name()), ", which ",
                  first_name_, " lacks");
  }
  return OpenFile{std::move(reader), std::make_shared<Layout>(std::move(layout))};
}

absl::StatusOr<std::unique_ptr<Block>> Source::Next() {
  while (index_ < files_.size()) {
    if (open_.reader) {
      HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Block> block, open_.reader->Next(open_.layout));
      if (block) return block;
    }
    open_ = {};
    HEADRACE_RETURN_IF_ERROR(CheckUnchanged(files_[index_]));
    if (++index_ < files_.size()) {
      HEADRACE_ASSIGN_OR_RETURN(open_, OpenLater(files_[index_]));
    }
  }
  return nullptr;
}

}  // namespace headrace::formats
