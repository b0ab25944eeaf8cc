#include "sources/load_columns.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "formats/column_names.h"
#include "formats/csv/block.h"
#include "formats/pandas.h"
#include "formats/typed_block.h"
#include "io/listing.h"
#include "pipeline/mapping.h"
#include "types/parse_values.h"

namespace headrace::sources {
namespace {

using formats::Format;

template <typename... Pieces>
absl::Status Refuse(const Pieces&... pieces) {
  return RefusedError(absl::StrCat(pieces...));
}

absl::Status CheckColumnCount(std::string_view file, size_t count) {
  if (count == 0) return Refuse(file, " has no columns");
  if (count > formats::kMaxColumns)
    return Refuse(file, " has more columns than the limit of ", formats::kMaxColumns);
  return absl::OkStatus();
}

// Where the column is that FitNames would take this name for, or -1.
int IndexOfName(const arrow::FieldVector& columns, const std::string& name) {
  const std::vector<std::string> names = arrow::Schema(columns).field_names();
  const auto found = std::ranges::find(names, formats::FitNames({name}, names)[0]);
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

// DuckDB names the folder of NULLs so.
bool IsNullInFolder(const std::string& text, const arrow::DataType& type) {
  return type.id() != arrow::Type::STRING && (text.empty() || text == "NULL");
}

absl::Status CheckFolderValues(const std::set<std::string>& values, const TypePtr& type, bool exact) {
  arrow::StringBuilder builder;
  for (const std::string& text : values) {
    if (!formats::IsUtf8(text)) return Refuse(Quoted(text), " is not UTF-8");
    if (!IsNullInFolder(text, *type)) HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Append(text)));
  }
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr texts, FromArrow(builder.Finish()));
  if (exact && texts->length() == 0) return Refuse("there is no value to tell its type");
  return FromArrow(ParseStrings(*texts, type, {.exact = exact}).status());
}

TypePtr GuessFolderType(const std::set<std::string>& values) {
  for (const TypePtr& type :
       {arrow::boolean(), arrow::int64(), arrow::date32(), arrow::timestamp(arrow::TimeUnit::MICRO)}) {
    if (CheckFolderValues(values, type, /*exact=*/true).ok()) return type;
  }
  return arrow::utf8();
}

// A lake has no TIMESTAMPTZ with nine decimals. So a new column of such times gets microseconds if those keep
// every digit, and otherwise is a TIMESTAMP_NS that holds UTC.
std::shared_ptr<arrow::Field> WithEveryDigit(const std::shared_ptr<arrow::Field>& column,
                                             const formats::TypeGuess* guess) {
  if (column->type()->id() != arrow::Type::TIMESTAMP) return column;
  const bool has_zone = !static_cast<const arrow::TimestampType&>(*column->type()).timezone().empty();
  if (guess != nullptr && guess->NeedsNanoseconds()) {
    const auto nanos = arrow::field(column->name(), arrow::timestamp(arrow::TimeUnit::NANO));
    return has_zone ? WithMetadata(*nanos, kGuessedTypeKey) : nanos;
  }
  if (!formats::MayHideNanoseconds(*column)) return column;
  return arrow::field(column->name(), arrow::timestamp(arrow::TimeUnit::MICRO, has_zone ? "UTC" : ""));
}

}  // namespace

LoadColumns::LoadColumns(formats::ReadOptions options, std::span<const io::SourceFile> files)
    : options_(std::move(options)) {
  arrow::FieldVector known = options_.table ? options_.table->fields() : arrow::FieldVector();
  for (const std::shared_ptr<arrow::Field>& declared : options_.types) {
    if (options_.adds_columns() && IndexOfName(known, declared->name()) < 0) known.push_back(declared);
  }
  known_ = arrow::schema(std::move(known));
  options_.truncate_times |= TableOption(options_.table.get(), kTimePrecisionKey) == "truncate";
  has_many_files_ = files.size() > 1;
  for (const io::SourceFile& file : files) NoteFolders(file.path);
}

std::vector<io::FolderValue> LoadColumns::ValuesOfPath(const std::string& path) const {
  std::vector<io::FolderValue> values = io::FolderValuesOf(path);
  if (!options_.filename_column.empty()) values.push_back({options_.filename_column, path});
  return values;
}

void LoadColumns::NoteFolders(const std::string& path) {
  for (const io::FolderValue& value : ValuesOfPath(path)) {
    auto column = std::ranges::find_if(folder_columns_, [&](const FolderColumn& other) {
      return absl::EqualsIgnoreCase(other.name, value.name);
    });
    if (column == folder_columns_.end()) column = folder_columns_.insert(column, {value.name});
    if (value.text) column->values.insert(*value.text);
  }
}

bool LoadColumns::IsNew(const std::string& name) const {
  return options_.adds_columns() && IndexOfName(known_->fields(), name) < 0;
}

absl::StatusOr<bool> LoadColumns::Takes(const std::string& file, const std::string& name) const {
  if (options_.skips && options_.skips(name)) return false;
  const bool has_key = HasPrimaryKey(options_.table.get());
  if (known_->GetFieldIndex(name) >= 0 || IsMarkerColumn(name, options_.table.get())) return true;
  if (has_key && absl::EqualsIgnoreCase(name, kDorisOperationColumn))
    return Refuse(file, ": ", kDorisOperationRefusal);
  if (options_.adds_columns()) return true;
  if (options_.on_new_column == OnNewColumn::kIgnore) return false;
  return Refuse(file, ": the table has no column ", Quoted(name), formats::kNewColumnHint);
}

absl::StatusOr<arrow::FieldVector> LoadColumns::NamedColumns(const FileReader& reader,
                                                             std::vector<std::string>* skipped) const {
  arrow::FieldVector columns = reader.columns();
  if (reader.format() == Format::kJson) return columns;
  HEADRACE_RETURN_IF_ERROR(CheckColumnCount(reader.name(), columns.size()));
  if (!options_.columns.empty() && options_.columns.size() != columns.size()) {
    return Refuse(reader.name(), " has ", columns.size(), " columns, but --columns names ",
                  options_.columns.size());
  }
  if (options_.columns.empty() && !IsText(reader.format())) formats::NamePandasIndex(columns, known_.get());

  std::vector<std::string> names = options_.columns;
  for (size_t i = names.size(); i < columns.size(); ++i)
    names.push_back(columns[i] ? columns[i]->name() : "");
  std::vector<std::string> spellings = known_->field_names();
  for (const std::shared_ptr<arrow::Field>& column : noted_) {
    if (known_->GetFieldIndex(column->name()) < 0) spellings.push_back(column->name());
  }
  names = formats::FitNames(std::move(names), spellings);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i]) continue;
    if (!formats::IsUtf8(names[i]))
      return Refuse(reader.name(), ": the column name ", Quoted(names[i]), " ", formats::kNotUtf8InFile);
    if (absl::EqualsIgnoreCase(names[i], options_.filename_column))
      return Refuse(reader.name(), " has a column ", Quoted(names[i]),
                    " of its own; give --filename-column another name");
    HEADRACE_ASSIGN_OR_RETURN(const bool is_taken, Takes(reader.name(), names[i]));
    if (!is_taken && skipped != nullptr && std::ranges::count(*skipped, names[i]) == 0)
      skipped->push_back(names[i]);
    columns[i] = is_taken ? pipeline::InputColumn(*columns[i], names[i]) : nullptr;
  }
  if (std::ranges::count(columns, nullptr) == std::ssize(columns))
    return Refuse(reader.name(), " has no column of the table");
  return columns;
}

// Files may differ in their columns, but one that has nothing in common with the others is not meant to be
// among them.
absl::Status LoadColumns::CheckCanJoin(const FileReader& reader, const arrow::FieldVector& columns) const {
  const Format format = reader.format();
  if (format != format_ && (IsText(format_) || IsText(format))) {
    return Refuse(first_name_, " is ", NameOf(format_), " but ", reader.name(), " is ", NameOf(format),
                  "; load them separately");
  }
  if (reader.lacks_names() && unnamed_width_ > 0 && columns.size() != unnamed_width_) {
    return Refuse(reader.name(), " has ", columns.size(), " columns but ", first_name_, " has ",
                  unnamed_width_, ", and they have no names to be matched by");
  }
  const auto is_shared = [&](const std::shared_ptr<arrow::Field>& column) {
    return column && (noted_by_name_.contains(column->name()) || known_->GetFieldIndex(column->name()) >= 0);
  };
  if (noted_.empty() || std::ranges::any_of(columns, is_shared)) return absl::OkStatus();
  return Refuse(reader.name(), " has no column in common with ", first_name_,
                "; load them separately, or name only the files to load");
}

absl::StatusOr<TypePtr> LoadColumns::TypeWith(const FileReader& reader, const arrow::Field& column) const {
  const TypePtr& noted = noted_[noted_by_name_.at(column.name())]->type();
  // A known column keeps its type, unless a struct within it gains fields.
  const std::shared_ptr<arrow::Field> known = known_->GetFieldByName(column.name());
  if (known && (!options_.adds_columns() || known->type()->num_fields() == 0)) return noted;
  absl::StatusOr<TypePtr> common = pipeline::CommonType(noted, column.type());
  if (common.ok()) return common;
  return Annotate(common.status(), absl::StrCat("the column ", Quoted(column.name()), " of ", reader.name(),
                                                " and of ", first_name_));
}

formats::Mapping LoadColumns::MappingOf(arrow::FieldVector columns) const {
  std::erase(columns, nullptr);
  arrow::FieldVector known = known_->fields();
  if (format_ == Format::kJson) columns = known;
  if (HasPrimaryKey(options_.table.get()) && format_ == Format::kJson)
    columns.push_back(arrow::field(kOperationColumn, arrow::utf8()));
  const bool keeps_by_row = options_.has_key() && options_.if_absent == formats::IfAbsent::kKeep;
  if (keeps_by_row && format_ == Format::kJson) {
    columns.push_back(arrow::field(kKeepColumn, arrow::utf8()));
  }
  formats::Mapping mapping{
      .schema = pipeline::LoadSchema(format_, std::move(columns), known_.get(), options_.adds_columns()),
      .bad_rows = {.max_bad_rows = options_.max_bad_rows}};
  if (options_.adds_columns()) {
    // A column may be parsed in another type than the table's, and a marker is never guessed.
    known.clear();
    for (const std::shared_ptr<arrow::Field>& column : mapping.schema->fields()) {
      const bool is_marker =
          IsOperationColumn(column->name()) || (options_.has_key() && IsKeepColumn(column->name()));
      if (known_->GetFieldIndex(column->name()) >= 0 || is_marker) known.push_back(column);
    }
    mapping.known = arrow::struct_(known);
  }
  TextStyle style{
      .truncate_times = options_.truncate_times, .date_format = options_.date_format, .zone = options_.zone};
  mapping.styles = {style};
  if (format_ != Format::kCsv) return mapping;
  style.null_words = options_.csv.nulls.empty();
  style.decimal = options_.csv.decimal.value_or(kOpenDecimalMark);
  mapping.styles.assign(mapping.schema->num_fields(), style);
  for (size_t i = 0; i < mapping.styles.size(); ++i) mapping.styles[i].exact = mapping.IsGuessed(i);
  return mapping;
}

absl::StatusOr<formats::Mapping> LoadColumns::Note(const FileReader& reader) {
  if (options_.debezium && !HasPrimaryKey(options_.table.get()))
    return Refuse(
        "-o envelope=debezium needs a table with a primary key; make one with `headrace table create --key`, "
        "or for a "
        "database pass --upsert");
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector columns, NamedColumns(reader, &skipped_));
  if (first_name_.empty()) {
    first_name_ = reader.name();
    format_ = reader.format();
    delimiter_ = reader.delimiter();
    unnamed_width_ = reader.lacks_names() ? columns.size() : 0;
  }
  HEADRACE_RETURN_IF_ERROR(CheckCanJoin(reader, columns));
  NoteFolders(reader.path());
  size_t width = columns.size() - std::ranges::count(columns, nullptr);
  for (const io::FolderValue& value : ValuesOfPath(reader.path())) {
    const bool is_loaded = Takes(reader.name(), value.name).value_or(false);
    width += is_loaded && IndexOfField(columns, value.name) < 0 ? 1 : 0;
  }
  fewest_columns_ = std::min(fewest_columns_, width);
  for (const std::shared_ptr<arrow::Field>& column : columns) {
    if (!column) continue;
    const auto [place, is_new] = noted_by_name_.emplace(column->name(), noted_.size());
    if (is_new) noted_.push_back(column);
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, TypeWith(reader, *column));
    noted_[place->second] = noted_[place->second]->WithType(type);
  }
  if (format_ != Format::kJson) HEADRACE_RETURN_IF_ERROR(CheckColumnCount("the load", noted_.size()));
  formats::Mapping mapping = MappingOf(columns);
  const pipeline::MapOptions how{reader.name(), options_.on_new_column == OnNewColumn::kIgnore};
  if (format_ != Format::kJson)
    HEADRACE_RETURN_IF_ERROR(pipeline::MapColumns(format_, columns, how, mapping));
  return mapping;
}

absl::Status LoadColumns::Choose(formats::TypeGuess rows, bool complete, bool can_read_again,
                                 std::vector<std::string>& notices) {
  rows.FoldCase();
  complete_ = complete;
  chosen_ = MappingOf(noted_);
  if (IsText(format_)) {
    const formats::Surveyed surveyed{rows, complete, delimiter_.size() == 1 ? delimiter_[0] : '\0'};
    const absl::Status status = formats::ChooseTextTypes(format_, surveyed, options_, chosen_, notices);
    if (!status.ok()) return Differs(MessageOf(status));
    HEADRACE_RETURN_IF_ERROR(FindValueless(rows, can_read_again));
  } else {
    arrow::FieldVector fields = chosen_.schema->fields();
    for (size_t i = 0; i < fields.size(); ++i) {
      if (chosen_.IsGuessed(i)) fields[i] = WithEveryDigit(fields[i], rows.FindMember(fields[i]->name()));
    }
    chosen_.schema = arrow::schema(std::move(fields));
  }
  if (const absl::Status counted = CheckColumnCount(first_name_, schema()->num_fields()); !counted.ok())
    return Differs(MessageOf(counted));
  HEADRACE_RETURN_IF_ERROR(AddFolderColumns());
  const bool files_differ =
      format_ != Format::kJson && std::cmp_less(fewest_columns_, schema()->num_fields());
  if (files_differ && options_.has_key() && options_.if_absent != formats::IfAbsent::kDefault &&
      IndexOfField(schema()->fields(), kKeepColumn) < 0) {
    chosen_.schema =
        schema()->AddField(schema()->num_fields(), arrow::field(kKeepColumn, arrow::utf8())).ValueOrDie();
  }
  for (const std::shared_ptr<arrow::Field>& declared : options_.types) {
    if (IndexOfName(schema()->fields(), declared->name()) >= 0 || !options_.adds_columns()) continue;
    return Differs("-o types names " + Quoted(declared->name()) + ", but no file has that column");
  }
  for (const std::string& name : options_.wanted) {
    const auto is_it = [&](const std::string& other) { return absl::EqualsIgnoreCase(name, other); };
    const bool may_come_later = !complete && can_read_again && (format_ == Format::kJson || has_many_files_);
    if (may_come_later && IndexOfName(schema()->fields(), name) < 0 && std::ranges::none_of(skipped_, is_it))
      return Differs("the first rows have no column " + Quoted(name));
  }
  chosen_.provisional = !complete && (options_.adds_columns() || can_read_again);
  return absl::OkStatus();
}

absl::Status LoadColumns::FindValueless(const formats::TypeGuess& rows, bool can_read_again) {
  arrow::FieldVector fields = schema()->fields();
  for (const std::string& name : options_.wanted) {
    const formats::TypeGuess* const guess = rows.FindMember(name);
    const bool is_in_schema = IndexOfName(fields, name) >= 0;
    const bool is_all_null = guess != nullptr ? guess->IsAllNull() : is_in_schema;
    const auto is_it = [&](const FolderColumn& column) { return absl::EqualsIgnoreCase(column.name, name); };
    const bool has_folder_values = std::ranges::any_of(folder_columns_, is_it);
    if (!is_all_null || has_folder_values || IndexOfName(known_->fields(), name) >= 0) continue;
    // A table gets no column for a key of JSON that is always null, but an expression needs one.
    if (!is_in_schema) fields.push_back(arrow::field(guess->name(), arrow::utf8()));
    if (options_.skips(name)) continue;
    if (complete_) valueless_.push_back(name);
    if (!complete_ && can_read_again) return Differs("the first rows have no value for " + Quoted(name));
  }
  chosen_.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

absl::Status LoadColumns::AddFolderColumns() {
  arrow::FieldVector fields = schema()->fields();
  for (const FolderColumn& column : folder_columns_) {
    if (IndexOfName(fields, column.name) >= 0) continue;
    const int known = IndexOfName(known_->fields(), column.name);
    const TypePtr guessed =
        column.name == options_.filename_column ? arrow::utf8() : GuessFolderType(column.values);
    const std::shared_ptr<arrow::Field> field =
        known >= 0 ? known_->field(known) : arrow::field(column.name, guessed);
    HEADRACE_ASSIGN_OR_RETURN(
        const bool is_taken,
        Takes(column.name == options_.filename_column
                  ? "--filename-column"
                  : absl::StrCat("the folders ", Printable(column.name), "=... above ", first_name_),
              field->name()));
    if (is_taken) fields.push_back(field);
    if (!is_taken) skipped_.push_back(column.name);
  }
  chosen_.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

absl::StatusOr<arrow::FieldVector> LoadColumns::WithFolderValues(const FileReader& reader,
                                                                 arrow::FieldVector own) const {
  arrow::FieldVector fields = schema()->fields();
  std::erase(own, nullptr);
  for (const io::FolderValue& value : ValuesOfPath(reader.path())) {
    if (IndexOfName(own, value.name) >= 0) continue;  // The file's own column wins.
    const int index = IndexOfName(fields, value.name);
    const std::string place =
        absl::StrCat(reader.name(), ", the column ", Quoted(value.name), " of its folder");
    if (index < 0) {
      HEADRACE_ASSIGN_OR_RETURN(const bool is_taken, Takes(reader.name(), value.name));
      if (is_taken) return Differs(place + ": " + first_name_ + " lacks it");
      continue;
    }
    std::shared_ptr<arrow::Field>& field = fields[index];
    field = field->RemoveMetadata();
    if (!value.text || IsNullInFolder(*value.text, *field->type())) continue;
    const bool is_guessed = IsNew(field->name()) && field->type()->id() != arrow::Type::STRING;
    const absl::Status fits = Annotate(CheckFolderValues({*value.text}, field->type(), is_guessed), place);
    if (!fits.ok()) return is_guessed ? Differs(MessageOf(fits)) : fits;
    field = WithMetadata(*field, kDefaultKey, *value.text);
  }
  return fields;
}

absl::StatusOr<formats::Mapping> LoadColumns::Map(const FileReader& reader) const {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector columns, NamedColumns(reader));
  HEADRACE_RETURN_IF_ERROR(CheckCanJoin(reader, columns));
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector all, WithFolderValues(reader, columns));
  formats::Mapping mapping = chosen_;
  if (format_ == Format::kJson) {
    mapping.schema = arrow::schema(all);
    for (size_t i = 0; options_.has_key() && i < all.size(); ++i)
      mapping.if_absent.push_back(IfAbsentOf(reader, *all[i]));
    return mapping;
  }

  std::vector<bool> is_in_file(all.size());
  for (const std::shared_ptr<arrow::Field>& column : columns) {
    if (!column) continue;
    const std::string subject = absl::StrCat(reader.name(), " has the column ", Quoted(column->name()));
    const auto noted = noted_by_name_.find(column->name());
    if (noted == noted_by_name_.end())
      return Differs(absl::StrCat(subject, ", which ", first_name_, " lacks"));
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, TypeWith(reader, *column));
    if (!complete_ && !type->Equals(*noted_[noted->second]->type()))
      return Differs(absl::StrCat(subject, " in another type than ", first_name_));
    is_in_file[noted->second] = true;
  }
  arrow::FieldVector own;
  if (format_ == Format::kCsv) mapping.styles.clear();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_in_file[i]) continue;
    own.push_back(schema()->field(i));
    if (format_ == Format::kCsv) mapping.styles.push_back(chosen_.styles[i]);
  }
  mapping.schema = arrow::schema(std::move(own));
  HEADRACE_RETURN_IF_ERROR(pipeline::MapColumns(
      format_, columns, {reader.name(), options_.on_new_column == OnNewColumn::kIgnore}, mapping));
  if (mapping.schema->num_fields() == std::ssize(all)) return mapping;

  HEADRACE_RETURN_IF_ERROR(KeepWhatFileLacks(reader, is_in_file, all));
  absl::StatusOr<Conversion> widening =
      Conversion::Make(*mapping.schema, arrow::Schema(all), {.pass_equal_types = true});
  if (!widening.ok()) return Annotate(widening.status(), reader.name());
  mapping.widening = std::make_shared<Conversion>(*std::move(widening));
  return mapping;
}

formats::IfAbsent LoadColumns::IfAbsentOf(const FileReader& reader, const arrow::Field& column) const {
  using enum formats::IfAbsent;
  const std::string& name = column.name();
  const auto is_it = [&](const io::FolderValue& value) { return absl::EqualsIgnoreCase(value.name, name); };
  // Only key columns are described as NOT NULL, and a row without its key is bad whatever the rule.
  if (!options_.has_key() || !column.nullable() || IsOperationColumn(name) || IsKeepColumn(name) ||
      std::ranges::any_of(ValuesOfPath(reader.path()), is_it)) {
    return kDefault;
  }
  const formats::IfAbsent rule =
      options_.if_absent == kAsk && format_ != Format::kJson ? kKeep : options_.if_absent;
  return options_.if_absent_of ? options_.if_absent_of(name, rule) : rule;
}

absl::Status LoadColumns::KeepWhatFileLacks(const FileReader& reader, const std::vector<bool>& is_in_file,
                                            arrow::FieldVector& all) const {
  std::string names;
  for (size_t i = 0; i < all.size(); ++i) {
    const formats::IfAbsent rule = is_in_file[i] ? formats::IfAbsent::kDefault : IfAbsentOf(reader, *all[i]);
    if (rule == formats::IfAbsent::kKeep) AddKeptName(all[i]->name(), names);
    if (rule == formats::IfAbsent::kIsNeeded)
      return Refuse(reader.name(), " lacks the column ", Quoted(all[i]->name()), ", and ",
                    formats::kAbsentButNeeded);
  }
  if (names.empty()) return absl::OkStatus();

  const int keep = IndexOfField(all, kKeepColumn);
  const std::string lacks = absl::StrCat(reader.name(), " lacks ", Quoted(names), ", which other files have");
  if (keep < 0) return Differs(lacks);
  if (is_in_file[keep]) return Refuse(lacks, ", and has a column __keep of its own; load it separately");
  all[keep] = WithMetadata(*all[keep], kDefaultKey, names);
  return absl::OkStatus();
}

absl::Status LoadColumns::Differs(const std::string& how) const {
  return complete_ ? RefusedError(how) : formats::WrongGuessError(how);
}

}  // namespace headrace::sources
