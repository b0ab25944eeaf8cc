// CSV. A block is a run of whole rows, which becomes one batch.
#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/csv_rows.h"
#include "formats/reader.h"
#include "formats/text_columns.h"

namespace headrace::formats {
namespace {

struct CsvFile {
  std::string name;
  std::string null;
};

class CsvBlock : public Block {
 public:
  CsvBlock(std::shared_ptr<const CsvFile> file, CsvText text, uint64_t stored_bytes,
           std::shared_ptr<const Layout> layout)
      : file_(std::move(file)),
        text_(std::move(text)),
        stored_bytes_(stored_bytes),
        layout_(std::move(layout)) {}

  absl::Status Decode(const Emit& emit) override {
    HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::RecordBatch> batch, Parse());
    text_ = {};  // Emitting may wait for long.
    return emit(*batch, stored_bytes_);
  }

  absl::Status Survey(std::vector<TypeGuess>& guesses) override {
    const CsvRows rows(text_, width());
    for (size_t i = 0; i < width(); ++i) HEADRACE_RETURN_IF_ERROR(guesses[i].Add(Column(rows, i)));
    return Fault(rows);
  }

  size_t memory_bytes() const override {
    constexpr size_t kBytesPerField = sizeof(TextField) + sizeof(int64_t);
    return 2 * text_.size + kBytesPerField * std::min<size_t>(text_.size, (text_.line_ends + 1) * width());
  }

 private:
  size_t width() const { return layout_->file_columns.size(); }

  TextColumn Column(const CsvRows& rows, size_t field) const {
    return rows.Column(layout_->file_columns[field], file_->null);
  }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Parse() {
    const CsvRows rows(text_, width());
    arrow::ArrayDataVector arrays;
    // The offset of the first bad value in the text, its field and its row.
    std::optional<std::tuple<size_t, size_t, size_t>> first_bad;
    for (size_t i = 0; i < width(); ++i) {
      const TextStyle style{.exact = layout_->guessed};
      TextColumn column = Column(rows, i);
      column.style = &style;
      HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed, ParseColumn(column, *layout_->schema->field(i), 0));
      if (!parsed.array) {
        const std::tuple<size_t, size_t, size_t> bad(column.fields[parsed.bad_rows[0]].begin, i,
                                                     parsed.bad_rows[0]);
        first_bad = std::min(first_bad.value_or(bad), bad);
      }
      arrays.push_back(std::move(parsed.array));
    }
    if (first_bad) return BadValue(rows, std::get<1>(*first_bad), std::get<2>(*first_bad));
    HEADRACE_RETURN_IF_ERROR(Fault(rows));
    return arrow::RecordBatch::Make(layout_->schema, rows.size(), std::move(arrays));
  }

  std::string Place(uint64_t line, std::optional<size_t> field) const {
    return absl::StrCat(file_->name, " line ", line,
                        field ? ", column " + Quoted(layout_->schema->field(*field)->name()) : "", ": ");
  }

  absl::Status BadValue(const CsvRows& rows, size_t field, size_t row) const {
    const TextColumn column = Column(rows, field);
    const TextField& value = column.fields[row];
    const std::string start = Place(rows.LineOf(value.begin), field) + Quoted(column.Value(value));
    if (IsBlank(column, value))
      return absl::InvalidArgumentError(start + " is NULL, but the column is NOT NULL");
    std::string message = start + " is not " + DescribeType(*layout_->schema->field(field)->type());
    if (layout_->guessed) return WrongGuessError(message);
    for (const std::string_view null : {"NULL", "null", "NA", "N/A", "n/a", "\\N", "None"}) {
      if (column.Value(value) == null && !value.quoted) {
        absl::StrAppend(&message, " (if it stands for NULL, pass -o null='", null, "')");
      }
    }
    return absl::InvalidArgumentError(message);
  }

  absl::Status Fault(const CsvRows& rows) const {
    if (!rows.fault()) return absl::OkStatus();
    std::optional<size_t> field;
    if (const std::optional<size_t> column = rows.fault()->column) {
      field = std::ranges::find(layout_->file_columns, *column) - layout_->file_columns.begin();
    }
    return absl::InvalidArgumentError(Place(rows.fault()->line, field) + rows.fault()->what);
  }

  const std::shared_ptr<const CsvFile> file_;
  CsvText text_;
  const uint64_t stored_bytes_;
  const std::shared_ptr<const Layout> layout_;
};

class CsvReader : public FileReader {
 public:
  CsvReader(Input input, CsvDialect dialect, size_t block_bytes)
      : input_(std::move(input)),
        dialect_(std::move(dialect)),
        file_(std::make_shared<CsvFile>(input_.file().name, dialect_.null)),
        block_bytes_(block_bytes),
        line_(dialect_.first_line) {}

  arrow::FieldVector columns() const override {
    arrow::FieldVector fields;
    for (const std::string& name : dialect_.names) fields.push_back(arrow::field(name, arrow::utf8()));
    return fields;
  }

  bool typed() const override { return false; }

  absl::StatusOr<std::unique_ptr<Block>> Next(const std::shared_ptr<const Layout>& layout) override {
    HEADRACE_ASSIGN_OR_RETURN(CsvText text, TakeRows(input_, dialect_.delimiter, block_bytes_, line_));
    if (text.size == 0) return nullptr;
    line_ += text.line_ends;
    const uint64_t before = std::exchange(reported_, input_.stored_position());
    return std::make_unique<CsvBlock>(file_, std::move(text), reported_ - before, layout);
  }

  absl::StatusOr<std::unique_ptr<Block>> Sample(const std::shared_ptr<const Layout>& layout,
                                                size_t& bytes) override {
    HEADRACE_ASSIGN_OR_RETURN(CsvText text, PeekRows(input_, dialect_.delimiter, bytes, line_));
    bytes = input_.stream().came_short() ? bytes - std::min(bytes, text.size) : 0;
    return std::make_unique<CsvBlock>(file_, std::move(text), 0, layout);
  }

 private:
  const Input input_;
  const CsvDialect dialect_;
  const std::shared_ptr<const CsvFile> file_;
  const size_t block_bytes_;
  uint64_t line_;
  uint64_t reported_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FileReader>> OpenCsv(Input input, const ReadOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(CsvDialect dialect, ReadCsvHead(input, options));
  if (dialect.names.empty()) return nullptr;
  return std::make_unique<CsvReader>(std::move(input), std::move(dialect), options.block_bytes);
}

}  // namespace headrace::formats
