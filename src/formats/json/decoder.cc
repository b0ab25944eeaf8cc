#include "formats/json/decoder.h"

#include <algorithm>
#include <span>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/expanded_size.h"
#include "columnar/keyed_table.h"
#include "formats/json/debezium.h"
#include "formats/json/shredder.h"
#include "formats/json/splitter.h"
#include "formats/sniff/type_guess.h"
#include "headrace/load.h"

namespace headrace::formats {
namespace {

constexpr char kAskAboutAbsent[] =
    "an upsert could keep the stored value or reset it; pass --missing-columns keep or --missing-columns "
    "default";

// Takes `name` or "name" from the front of `text`. A bare one ends at any of `ends`.
std::optional<std::string> TakePathKey(std::string_view& text, std::string_view ends) {
  const bool quoted = text.starts_with('"') || text.starts_with('\'');
  const size_t end = quoted ? text.find(text[0], 1) : std::min(text.find_first_of(ends), text.size());
  if (end == 0 || end == std::string_view::npos) return std::nullopt;
  std::string key(text.substr(quoted, end - quoted));
  text.remove_prefix(end + quoted);
  return quoted || key != "*" ? std::optional(std::move(key)) : std::nullopt;
}

size_t CellsPerRow(const Mapping& mapping) {
  constexpr size_t kCellBytes = 16;
  size_t name_bytes = 0;  // Of the columns that a row may keep.
  for (size_t i = 0; i < mapping.if_absent.size(); ++i) {
    if (mapping.if_absent[i] == IfAbsent::kKeep)
      name_bytes += mapping.schema->field(static_cast<int>(i))->name().size();
  }
  return CountArrays(mapping.schema->fields()) + name_bytes / kCellBytes;
}

// The shredder sorts the values of a batch of rows into the columns of `row_`, still as text. Each column is
// then parsed as one of CSV would be, so "12" is an integer too. A key that is missing gives the column's
// default, unless the mapping says otherwise.
class JsonBlock final : public Block {
 public:
  JsonBlock(Origin origin, std::shared_ptr<const Mapping> mapping, std::shared_ptr<const JsonOptions> options,
            const DecodeLimits& limits, JsonText text)
      : Block(std::move(origin), std::move(mapping)),
        options_(std::move(options)),
        // Every column takes room in every row, however few keys the rows have.
        batch_rows_(limits.RowsPerBatch(CellsPerRow(this->mapping()))),
        text_(std::move(text)),
        row_(arrow::field("", columns_), "",
             (this->mapping().known ? this->mapping().known : columns_).get()),
        shredder_(JsonShredder::Make(*options_, this->mapping().bad_rows.strict)) {
    const std::vector<IfAbsent>& rules = this->mapping().if_absent;
    for (size_t i = 0; i < rules.size(); ++i) row_.children[i].if_absent = rules[i];
    operation_ = rules.empty() ? nullptr : row_.Find(kOperationColumn);
  }

  absl::StatusOr<ParsedRows> Next() override {
    if (next_row_ == 0) HEADRACE_RETURN_IF_ERROR(Unwrap());
    const size_t count = std::min(batch_rows_, text_.rows.size() - next_row_);
    next_row_ += count;
    return Parse(std::span(text_.rows).subspan(next_row_ - count, count));
  }

  bool done() const override { return next_row_ == text_.rows.size(); }

  absl::Status Survey(TypeGuess& guess) override {
    HEADRACE_RETURN_IF_ERROR(Unwrap());
    if (text_.rows.empty()) return absl::OkStatus();
    const JsonText::Row first_row = text_.rows[0];
    JsonSample sample;
    std::string bytes;
    // A malformed row leaves some of its values in the sample, so the survey starts again without it.
    for (bool clean = false; !clean;) {
      sample = {};
      bytes = text_.bytes;
      shredder_->Begin(bytes);
      const auto is_malformed = [&](const JsonText::Row& row) {
        if (row.fault != nullptr || bytes[row.begin] != '{') return false;
        return !shredder_->Survey({&bytes[row.begin], row.size}, kMaxColumns, sample);
      };
      clean = std::erase_if(text_.rows, is_malformed) == 0;
      shredder_->End(bytes);
    }
    // Without a column these rows may never be decoded, so say now what is wrong with them.
    if (sample.members.empty() && mapping().schema->num_fields() == 0 &&
        mapping().bad_rows.max_bad_rows == 0) {
      const std::string_view json = text_.Text(first_row);
      shredder_->Begin(text_.bytes);
      const bool is_object = first_row.fault == nullptr && json[0] == '{';
      if (!(is_object ? shredder_->Survey(json, 0, sample) : Read(json, first_row.fault))) {
        return RefusedError(origin().Place(first_row.line) + ": " + shredder_->fault.cause);
      }
    }
    const auto place = [&](const TextField& value) {
      if (value.begin >= text_.bytes.size()) return origin().name;  // It had escapes, and lies in no row.
      return origin().Place(
          std::prev(std::ranges::upper_bound(text_.rows, value.begin, {}, &JsonText::Row::begin))->line);
    };
    TextStyle exact = mapping().style(0);
    exact.exact = true;
    return guess.Add(sample, bytes.data(), exact, place);
  }

  size_t memory_bytes() const override { return 4 * text_.bytes.size(); }

 private:
  absl::StatusOr<ParsedRows> Parse(std::span<const JsonText::Row> rows) {
    const BadRowPolicy& policy = mapping().bad_rows;
    const size_t text_size = text_.bytes.size();
    row_.Truncate(0);
    shredder_->Begin(text_.bytes);
    std::vector<RowFault> bad_rows;
    size_t count = 0;
    for (; count < rows.size() && bad_rows.size() <= policy.max_bad_rows; ++count) {
      const bool is_read =
          options_->debezium ? ReadChange(rows[count]) : Read(text_.Text(rows[count]), rows[count].fault);
      if (is_read && (shredder_->absent.empty() || HandleAbsentColumns())) continue;
      shredder_->absent.clear();
      shredder_->fault.line = rows[count].line;
      if (shredder_->fault_is_fatal) return RefusedError(origin().Describe(shredder_->fault));
      bad_rows.emplace_back(std::move(shredder_->fault)).row = count;
      row_.Truncate(count);
      row_.AddNull();
    }
    shredder_->End(text_.bytes);
    if (text_.bytes.size() > INT32_MAX) return RefusedError("the rows expand to more than 2 GiB");

    arrow::ArrayDataVector arrays(row_.children.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const size_t before = bad_rows.size();
      HEADRACE_ASSIGN_OR_RETURN(
          arrays[i], row_.children[i].Build(text_.bytes.data(), mapping().style(0), policy.strict, bad_rows));
      for (size_t k = before; k < bad_rows.size(); ++k) bad_rows[k].field = static_cast<int>(i);
    }
    text_.bytes.resize(text_size);
    HEADRACE_ASSIGN_OR_RETURN(ParsedRows parsed, WithoutBadRows(mapping().schema, count, std::move(arrays),
                                                                std::move(bad_rows), policy.max_bad_rows));
    if (mapping().transform) HEADRACE_RETURN_IF_ERROR(mapping().transform(parsed));
    for (RowFault& bad : parsed.bad_rows) {
      bad.line = rows[bad.row].line;
      bad.text = text_.Text(rows[bad.row]);
    }
    return parsed;
  }

  bool Read(std::string_view json, const char* fault) {
    if (fault == nullptr && json[0] != '{' && options_->paths.empty()) fault = "is not a JSON object";
    if (fault != nullptr) return Reject(json, fault);
    const bool may_lack_all = !options_->needs_a_column || json.find_first_not_of("{} \t\r\n") == json.npos;
    if (options_->paths.empty()) {
      return shredder_->ReadRow(json, row_) &&
             (may_lack_all || shredder_->fields_found > 0 || Reject(json, "has no key that names a column"));
    }
    if (!shredder_->Find(json, options_->paths, found_)) return false;
    const bool may_be_forbidden =
        !options_->forbidden_keys.empty() && json[0] == '{' && absl::StrContains(json, "\"__");
    if (may_be_forbidden && !shredder_->CheckKeys(json)) return false;
    if (!may_lack_all && std::ranges::all_of(found_, &std::string_view::empty)) {
      return Reject(json, "has nothing at any of the JSON paths");
    }
    for (size_t i = 0; i < found_.size(); ++i) {
      if (!shredder_->Read(found_[i], row_.children[i])) return false;
    }
    row_.values.push_back({0, 0, 1});
    return true;
  }

  // For the row that was read last.
  bool HandleAbsentColumns() {
    const std::vector<const JsonColumn*> absent = std::exchange(shredder_->absent, {});
    if (operation_ != nullptr && IsDeleteOperation(shredder_->Last(*operation_)).value_or(false)) return true;

    JsonColumn* const keep = row_.Find(kKeepColumn);
    std::string names(keep != nullptr ? shredder_->Last(*keep) : "");
    for (const JsonColumn* column : absent) {
      if (column->if_absent == IfAbsent::kKeep) {
        AddKeptName(column->name, names);
        continue;
      }
      shredder_->fault_is_fatal = column->if_absent == IfAbsent::kAsk;
      shredder_->fault = {
          .column = column->name,
          .cause = absl::StrCat("the row lacks it, and ",
                                shredder_->fault_is_fatal ? kAskAboutAbsent : kAbsentButNeeded)};
      return false;
    }
    shredder_->Replace(*keep, names);
    return true;
  }

  bool ReadChange(const JsonText::Row& row) {
    const std::string_view json = text_.Text(row);
    if (!row.deletes && HasUnavailableValue(json)) return Reject(json, kUnavailableValue);
    if (!Read(json, row.fault)) return false;
    shredder_->Replace(*row_.Find(kOperationColumn), row.deletes ? "1" : "0");
    return true;
  }

  bool Reject(std::string_view json, const char* fault) {
    shredder_->fault = {.cause = absl::StrCat("the row ", Quoted(json, 60), " ", fault)};
    return false;
  }

  // Replaces each row of the text by the rows that the options say it holds.
  absl::Status Unwrap() {
    if (!options_->root.empty()) HEADRACE_RETURN_IF_ERROR(MoveToRoot());
    if (!options_->debezium) return absl::OkStatus();
    for (JsonText::Row row : std::exchange(text_.rows, {})) {
      const absl::StatusOr<DebeziumEvent> event =
          ReadDebeziumEvent(*shredder_, absl::StripAsciiWhitespace(text_.Text(row)));
      if (!event.ok()) return Annotate(event.status(), origin().Place(row.line));
      if (event->row.empty()) continue;
      row.begin = static_cast<uint32_t>(event->row.data() - text_.bytes.data());
      row.size = static_cast<uint32_t>(event->row.size());
      row.deletes = event->deletes;
      text_.rows.push_back(row);
    }
    return absl::OkStatus();
  }

  // Replaces each row of the text by the rows at the root within it.
  absl::Status MoveToRoot() {
    const std::optional<JsonPath> root = options_->root;
    for (JsonText::Row outer : std::exchange(text_.rows, {})) {
      if (outer.fault == nullptr && !shredder_->Find(text_.Text(outer), {&root, 1}, found_)) {
        outer.fault = "is not valid JSON";
      } else if (outer.fault == nullptr && !found_[0].starts_with('{') && !found_[0].starts_with('[')) {
        outer.fault = "has no object or array at the JSON root";
      }
      if (outer.fault != nullptr) {
        text_.rows.push_back(outer);
        continue;
      }
      JsonSplitter splitter(outer.size);
      splitter.Push(found_[0]);
      HEADRACE_ASSIGN_OR_RETURN(const JsonText inner, splitter.Take(/*at_end=*/true));
      const char* const start = found_[0].data();
      const uint64_t line = outer.line + std::count(text_.bytes.c_str() + outer.begin, start, '\n');
      for (JsonText::Row row : inner.rows) {
        row.begin += start - text_.bytes.data();
        row.line += line - 1;
        text_.rows.push_back(row);
      }
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const JsonOptions> options_;
  const size_t batch_rows_;
  JsonText text_;
  const std::shared_ptr<arrow::DataType> columns_ = arrow::struct_(mapping().schema->fields());
  JsonColumn row_;
  const JsonColumn* operation_ = nullptr;  // Set only if some column has a rule for its absence.
  const std::unique_ptr<JsonShredder> shredder_;
  std::vector<std::string_view> found_;  // The value at each path.
  size_t next_row_ = 0;
};

class JsonDecoder final : public TextDecoder {
 public:
  JsonDecoder(std::string name, JsonOptions options, DecodeLimits limits)
      : origin_{std::move(name), "line"},
        options_(std::make_shared<JsonOptions>(std::move(options))),
        limits_(std::move(limits)),
        splitter_(limits_.row_bytes) {}

  arrow::FieldVector columns() const override { return {}; }

  char* Reserve(size_t bytes) override { return splitter_.Reserve(bytes); }
  void PushReserved(size_t bytes) override { splitter_.PushReserved(bytes); }
  size_t held_bytes() const override { return splitter_.held_bytes(); }
  bool exhausted() const override { return exhausted_; }

  absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Mapping>& mapping) override {
    absl::StatusOr<JsonText> text = splitter_.Take(finished_);
    if (!text.ok() && origin_.name.empty()) return text.status();
    if (!text.ok()) return RefusedError(absl::StrCat(origin_.name, " ", text.status().message()));
    // The splitter gives the rows before an error first. If there is one, the next call meets it again.
    exhausted_ = finished_ && splitter_.Take(/*at_end=*/true).ok();
    if (text->rows.empty()) return nullptr;
    if (!options_->root.empty() && limits_.reserve) {
      // One outer object may hold any number of rows, and the block lists them all.
      const size_t rows = std::ranges::count(text->bytes, '{');
      if (rows > limits_.batch_cells) HEADRACE_RETURN_IF_ERROR(limits_.reserve(rows * sizeof(JsonText::Row)));
    }
    return std::make_unique<JsonBlock>(origin_, mapping, options_, limits_, *std::move(text));
  }

 private:
  const Origin origin_;
  const std::shared_ptr<const JsonOptions> options_;
  const DecodeLimits limits_;
  JsonSplitter splitter_;
  bool exhausted_ = false;
};

}  // namespace

absl::StatusOr<JsonPath> ParseJsonPath(std::string_view whole) {
  std::string_view text = absl::StripAsciiWhitespace(whole);
  JsonPath path;
  bool bare = !absl::ConsumePrefix(&text, "$");
  if (text == ".") return path;
  for (; !text.empty(); bare = false) {
    if (absl::ConsumePrefix(&text, ".[") || absl::ConsumePrefix(&text, "[")) {
      const bool is_index = !text.empty() && absl::ascii_isdigit(text[0]);
      const bool is_key = text.starts_with('"') || text.starts_with('\'');
      const std::optional<std::string> key = TakePathKey(text, "]");
      size_t index = 0;
      if (key && absl::ConsumePrefix(&text, "]") &&
          (is_key || (is_index && absl::SimpleAtoi(*key, &index)))) {
        is_key ? path.emplace_back(*key) : path.emplace_back(index);
        continue;
      }
    } else if (bare || absl::ConsumePrefix(&text, ".")) {
      if (std::optional<std::string> key = TakePathKey(text, ".[")) {
        path.emplace_back(*std::move(key));
        continue;
      }
    }
    return RefusedError(Quoted(whole) + " is not a JSON path such as $.user.tags[0]");
  }
  return path;
}

std::unique_ptr<TextDecoder> MakeJsonDecoder(std::string name, JsonOptions options, DecodeLimits limits) {
  return std::make_unique<JsonDecoder>(std::move(name), std::move(options), std::move(limits));
}

}  // namespace headrace::formats
