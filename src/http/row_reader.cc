#include "http/row_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/utf8.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/json_rows.h"

namespace headrace::http {
namespace {

using formats::ParsedRows;
using formats::RowFault;

size_t RowsPerBatch(const Shape& shape, const ReadLimits& limits) {
  return std::clamp<size_t>(limits.batch_cells / shape.sources.size(), 1, limits.batch_rows);
}

bool IsAsciiText(std::string_view text) {
  uint64_t bits = 0;
  for (; text.size() >= 8; text.remove_prefix(8)) bits |= LoadLittleEndian(&text[0]);
  for (const char byte : text) bits |= static_cast<unsigned char>(byte);
  return (bits & 0x8080808080808080) == 0;
}

class CsvBodyReader final : public RowReader {
 public:
  CsvBodyReader(const LoadOptions& options, std::shared_ptr<const Shape> shape, ReadLimits limits)
      : options_(options),
        shape_(std::move(shape)),
        limits_(std::move(limits)),
        style_{.zone = options.zone} {}

  absl::StatusOr<ParsedRows> Read(std::string& text, bool last) override {
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    if (at_start_ && text.size() < kByteOrderMark.size() && !last) return ParsedRows();
    if (std::exchange(at_start_, false) && text.starts_with(kByteOrderMark))
      text.erase(0, kByteOrderMark.size());

    CsvFields splitter(options_.dialect, text, last);
    // A whole row has a byte for each field, but perhaps for the last.
    Block block(shape_->sources.size(),
                std::min(RowsPerBatch(*shape_, limits_), text.size() / shape_->fields + 1));
    const bool ascii = IsAsciiText(text);
    has_more_ = false;
    while (splitter.taken() < text.size()) {
      has_more_ = block.rows.size() == block.capacity || block.bad_rows.size() == limits_.batch_rows;
      if (has_more_) break;
      const CsvFields::Row row = splitter.Next(shape_->fields);
      const bool whole = row == CsvFields::Row::kWhole || row == CsvFields::Row::kTextAfterQuote;
      // What is not whole yet may include most of its row end.
      const size_t room = limits_.row_bytes + (whole ? 0 : options_.dialect.row_end.size());
      if ((whole ? splitter.raw().size() : text.size() - splitter.taken()) > room) {
        return RefusedError(
            absl::StrCat("row ", number_ + 1, " is longer than the limit of ", ByteSize(limits_.row_bytes)));
      }
      if (row == CsvFields::Row::kIncomplete) break;
      // Not just a bad row: it has swallowed all the rows after it.
      if (!whole) return RefusedError(absl::StrCat("row ", number_ + 1, " has a quote that is never closed"));
      if (++number_ <= options_.skip_rows || (splitter.raw().empty() && shape_->fields > 1)) continue;
      Add(splitter, row, ascii, block);
    }
    HEADRACE_ASSIGN_OR_RETURN(ParsedRows parsed, Parse(splitter.values(), block));
    text.erase(0, splitter.taken());
    return parsed;
  }

  bool has_more() const override { return has_more_; }

 private:
  struct Block {
    Block(size_t columns, size_t max_rows)
        : capacity(max_rows), fields(std::make_unique_for_overwrite<TextField[]>(columns * max_rows)) {}

    const size_t capacity;
    const std::unique_ptr<TextField[]> fields;                // Column by column, `capacity` each.
    std::vector<std::pair<uint64_t, std::string_view>> rows;  // The number and the text of each.
    std::vector<RowFault> bad_rows;                           // Not among `rows`.
  };

  void Add(const CsvFields& splitter, CsvFields::Row row, bool ascii, Block& block) const {
    const auto reject = [&](std::string cause, std::string column) {
      block.bad_rows.push_back({.column = std::move(column),
                                .cause = std::move(cause),
                                .line = number_,
                                .text = std::string(splitter.raw())});
    };
    if (row == CsvFields::Row::kTextAfterQuote) {
      return reject("a field goes on after its closing quote (inside quotes, a quote is written twice)", "");
    }
    if (const size_t count = splitter.field_count(); count != shape_->fields) {
      return reject(
          absl::StrCat("the row has ", count, count == 1 ? " field" : " fields", ", not ", shape_->fields,
                       " (column_separator is ", Quoted(options_.dialect.separator), ")"),
          "");
    }
    for (size_t column = 0; column < shape_->sources.size(); ++column) {
      const TextField field = splitter.fields()[shape_->sources[column]];
      block.fields[column * block.capacity + block.rows.size()] = field;
      if (ascii) continue;
      arrow::util::InitializeUTF8();
      const std::string_view value = splitter.values().substr(field.begin, field.size);
      if (!arrow::util::ValidateUTF8(value)) {
        return reject(Quoted(value) + " is not UTF-8",
                      shape_->schema->field(static_cast<int>(column))->name());
      }
    }
    block.rows.emplace_back(number_, splitter.raw());
  }

  absl::StatusOr<ParsedRows> Parse(std::string_view values, Block& block) const {
    ParsedRows parsed;
    if (!block.rows.empty()) {
      std::vector<TextColumn> columns(shape_->sources.size());
      for (size_t i = 0; i < columns.size(); ++i) {
        columns[i] = {// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the fields give the sizes.
                      values.data(),
                      {&block.fields[i * block.capacity], block.rows.size()},
                      kCsvNull,
                      &style_};
      }
      HEADRACE_ASSIGN_OR_RETURN(parsed,
                                formats::ParseRows(columns, shape_->schema, {.strict = options_.strict}));
    }
    for (RowFault& bad : parsed.bad_rows) std::tie(bad.line, bad.text) = block.rows[bad.row];
    if (block.bad_rows.empty()) return parsed;
    std::ranges::move(block.bad_rows, std::back_inserter(parsed.bad_rows));
    std::ranges::sort(parsed.bad_rows, {}, &RowFault::line);
    return parsed;
  }

  const LoadOptions& options_;
  const std::shared_ptr<const Shape> shape_;
  const ReadLimits limits_;
  const TextStyle style_;
  uint64_t number_ = 0;  // Of the last row, counting those that were skipped.
  bool at_start_ = true;
  bool has_more_ = false;
};

class JsonBodyReader final : public RowReader {
 public:
  JsonBodyReader(const LoadOptions& options, std::shared_ptr<const Shape> shape, ReadLimits limits,
                 formats::JsonOptions json, std::unique_ptr<formats::JsonRows> rows)
      : options_(options),
        shape_(std::move(shape)),
        limits_(std::move(limits)),
        json_(std::move(json)),
        splitter_(json_.limits),
        rows_(std::move(rows)) {}

  absl::StatusOr<ParsedRows> Read(std::string& text, bool last) override {
    if (!has_more()) {
      splitter_.Add(text);
      text.clear();
      next_ = 0;
      HEADRACE_ASSIGN_OR_RETURN(split_, splitter_.Take(last));
      // The splitter gives the rows before an error first.
      if (last) HEADRACE_RETURN_IF_ERROR(splitter_.Take(last).status());
      if (!has_more()) return ParsedRows();
    }
    formats::JsonText batch = TakeBatch();
    if (!json_.root.empty() && limits_.reserve) {
      const size_t cells = std::ranges::count(batch.bytes, '{') * shape_->sources.size();
      if (cells > limits_.batch_cells) HEADRACE_RETURN_IF_ERROR(limits_.reserve(cells * kCellBytes));
    }
    if (!options_.all_deletes && (json_.paths.empty() || shape_->has_key))
      HEADRACE_RETURN_IF_ERROR(RefuseOperations(batch));
    HEADRACE_ASSIGN_OR_RETURN(ParsedRows parsed, rows_->Parse(batch));
    if (parsed.batch) return parsed;
    return RefusedError(absl::StrCat("line ", parsed.bad_rows[0].line, ": there are more than the limit of ",
                                     json_.policy.max_bad_rows, " bad rows under json_root"));
  }

  bool has_more() const override { return next_ < split_.rows.size(); }
  size_t held_bytes() const override { return splitter_.held_bytes(); }

 private:
  formats::JsonText TakeBatch() {
    const size_t count = std::min(RowsPerBatch(*shape_, limits_), split_.rows.size() - next_);
    if (count == split_.rows.size()) return std::exchange(split_, {});
    const auto rows = std::span(split_.rows).subspan(std::exchange(next_, next_ + count), count);
    const uint32_t begin = rows.front().begin;
    formats::JsonText batch{
        .bytes = split_.bytes.substr(begin, rows.back().begin + rows.back().size - begin + kTextPadding),
        .rows = {rows.begin(), rows.end()}};
    for (formats::JsonText::Row& row : batch.rows) row.begin -= begin;
    return batch;
  }

  // Like any key that the table lacks it would be skipped, and a row that is to be deleted would be added.
  absl::Status RefuseOperations(const formats::JsonText& batch) const {
    if (memmem(batch.bytes.data(), batch.bytes.size(), "\"__", 3) == nullptr) return absl::OkStatus();
    for (const std::string_view name : kOperationColumns) {
      if (absl::EqualsIgnoreCase(shape_->schema->fields().back()->name(), name)) continue;
      if (!absl::StrContainsIgnoreCase(batch.bytes, name)) continue;
      const auto takes_it = [&](std::string_view path) {
        path = path.substr(0, path.find_last_not_of("\"'] ") + 1);
        return absl::EqualsIgnoreCase(path.substr(path.find_last_of(".\"'") + 1), name);
      };
      if (std::ranges::any_of(options_.jsonpaths, takes_it)) continue;
      const auto schema = arrow::schema({arrow::field(std::string(name), arrow::utf8())});
      HEADRACE_ASSIGN_OR_RETURN(const auto probe, formats::JsonRows::Make(schema, {.root = json_.root,
                                                                                   .skip_unknown_keys = true,
                                                                                   .limits = json_.limits}));
      formats::JsonText copy = batch;
      HEADRACE_ASSIGN_OR_RETURN(const ParsedRows found, probe->Parse(copy));
      if (found.batch && found.batch->column_data(0)->GetNullCount() < found.batch->num_rows()) {
        if (!shape_->has_key) return NeedsKeyTable("the key " + Quoted(name));
        if (!json_.paths.empty()) {
          return RefusedError("the rows have the key " + Quoted(name) +
                              ", which \"jsonpaths\" must then name; in \"columns\", call it __op to obey "
                              "it, or by a name that the table lacks to skip it");
        }
        return RefusedError("the rows have the key " + Quoted(name) +
                            ", which the header \"columns\" or \"hidden_columns\" must then name");
      }
    }
    return absl::OkStatus();
  }

  const LoadOptions& options_;
  const std::shared_ptr<const Shape> shape_;
  const ReadLimits limits_;
  const formats::JsonOptions json_;
  formats::JsonSplitter splitter_;
  const std::unique_ptr<formats::JsonRows> rows_;
  formats::JsonText split_;
  size_t next_ = 0;  // The first row of `split_` that has not been parsed.
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> RowReader::Make(const LoadOptions& options,
                                                           std::shared_ptr<const Shape> shape,
                                                           ReadLimits limits) {
  if (options.format == BodyFormat::kCsv) {
    return std::make_unique<CsvBodyReader>(options, std::move(shape), std::move(limits));
  }
  formats::JsonOptions json{.root = options.json_root,
                            .skip_unknown_keys = true,
                            .needs_a_column = true,
                            .style = {.zone = options.zone},
                            .policy = {.strict = options.strict, .max_bad_rows = limits.batch_rows},
                            .limits = {.max_row_bytes = limits.row_bytes}};
  if (!options.jsonpaths.empty()) {
    if (options.jsonpaths.size() != shape->fields) {
      return RefusedError(absl::StrCat("the header \"jsonpaths\" has ", options.jsonpaths.size(),
                                       " paths for ", shape->fields,
                                       " columns; name their columns in the header \"columns\""));
    }
    for (const size_t source : shape->sources) json.paths.push_back(options.jsonpaths[source]);
  }
  HEADRACE_ASSIGN_OR_RETURN(auto rows, formats::JsonRows::Make(shape->schema, json));
  return std::make_unique<JsonBodyReader>(options, std::move(shape), std::move(limits), std::move(json),
                                          std::move(rows));
}

}  // namespace headrace::http
