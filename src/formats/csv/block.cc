#include "formats/csv/block.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <new>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/utf8.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/sniff/type_guess.h"
#include "headrace/load.h"

namespace headrace::formats {
namespace {

// For CsvSyntax::control_escapes.
constexpr std::string_view kControlLetters = "ntrbfvZ0";
constexpr char kControlBytes[] = {'\n', '\t', '\r', '\b', '\f', '\v', '\x1a', '\0'};

// A number that compares equal to the byte, or to no byte if there is none. In a loop, that is cheaper than
// comparing with the optional.
int CodeOf(std::optional<char> byte) { return byte ? *byte : 256; }

TextField FieldAt(size_t begin, size_t end, bool quoted) {
  return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin), quoted};
}

// Writes the value of the field from `begin` to `end`, without its quotes and escapes, to the second half of
// the text's buffer. Returns nothing if text follows the closing quote.
std::optional<TextField> Rewrite(const CsvText& text, const CsvSyntax& syntax, size_t begin, size_t end) {
  // These are copies, since the compiler must assume that a write through a char* changes anything.
  char* const data = text.data;
  const bool quoted = data[begin] == syntax.quote;
  const int quote = CodeOf(quoted ? syntax.quote : std::nullopt);
  const int escape = CodeOf(syntax.escape);
  std::string_view rest(data + begin + quoted, data + end);
  const size_t first = text.second_half() + begin;
  size_t out = first;
  size_t escaped_end = first;  // Just after the last byte that was escaped.
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (rest[0] != quote && rest[0] != escape) [[likely]] {
      data[out++] = rest[0];
      continue;
    }
    if (const size_t size = rest[0] == escape ? syntax.EscapedSize(rest) : 0; size > 0) {
      escaped_end = out += rest.copy(data + out, size, 1);
      rest.remove_prefix(size);
      continue;
    }
    if (rest[0] == escape && syntax.control_escapes && rest.size() > 1 &&
        absl::StrContains(kControlLetters, rest[1])) {
      data[out++] = kControlBytes[kControlLetters.find(rest[1])];
      escaped_end = out;
      rest.remove_prefix(1);
      continue;
    }
    if (rest[0] == quote) {
      rest.remove_prefix(1);
      if (rest.empty() || (syntax.padded && rest.find_first_not_of(' ') == rest.npos))
        return FieldAt(first, out, true);
      if (rest[0] != quote) return std::nullopt;
    }
    data[out++] = rest[0];
  }
  if (quoted) return std::nullopt;
  while (syntax.padded && out > escaped_end && data[out - 1] == ' ') --out;
  // An escape, like quotes, keeps a value from meaning NULL.
  return FieldAt(first, out, escaped_end > first);
}

// Visits the fields of a text, from the start of a row. With `kPlain`, the syntax is simple and has no
// padding; that is the loop in which most of a large file's time is spent.
template <bool kPlain>
class FieldCursor {
 public:
  FieldCursor(const CsvText& text, const CsvSyntax& syntax, size_t row_begin)
      : next(row_begin),
        text_(text),
        syntax_(syntax),
        data_(text.data),
        delimiter_(syntax.delimiter[0]),
        quote_(CodeOf(syntax.quote)),
        drops_return_(syntax.row_end == "\n" && !absl::StrContains(syntax.delimiter, '\r')),
        word_(&text.field_ends[row_begin / 64]),
        last_word_(&text.field_ends.back()),
        bits_(*word_ >> row_begin % 64 << row_begin % 64),
        base_(row_begin / 64 * 64) {}

  // Moves to the next field. Returns false if no field is left that has an end.
  [[gnu::always_inline]] bool Next() {
    if (!FindEnd()) return false;
    if constexpr (kPlain) {
      ends_row = data_[end] != delimiter_;
      next = end + 1;
      if (!ends_row) return true;
      next += data_[end] == '\r' && data_[next] == '\n';
    } else {
      const size_t row_end_size = syntax_.RowEndSize(text_.view().substr(end));
      ends_row = row_end_size > 0 || end == text_.size;
      next = end + (ends_row ? row_end_size : syntax_.delimiter.size());
    }
    // Where rows end with "\n", a CR before it belongs to the row end.
    if (drops_return_ && ends_row && end > begin && data_[end - 1] == '\r' && end < text_.size) --end;
    return true;
  }

  // Next, for a field that should not be its row's last. Also returns false if it is.
  [[gnu::always_inline]] bool NextInRow() {
    if (!kPlain) return Next() && !ends_row;
    if (!FindEnd()) return false;
    next = end + 1;
    return data_[end] == delimiter_;
  }

  // Whether the field may have quotes, escapes or padding, and so needs Unwrap.
  bool is_wrapped() const { return !kPlain || data_[begin] == quote_; }
  // The field as it is written.
  TextField Raw() const { return FieldAt(begin, end, false); }

  // Turns a raw field into its value. Returns false if text follows the closing quote.
  [[gnu::always_inline]] bool Unwrap(TextField& value) const {
    const size_t raw_end = value.begin + value.size;
    size_t first = value.begin;
    size_t last = raw_end;
    bool has_escape = false;
    if constexpr (!kPlain) {
      while (syntax_.padded && first < last && data_[first] == ' ') ++first;
      has_escape = syntax_.escape && std::memchr(data_ + first, *syntax_.escape, last - first) != nullptr;
      while (syntax_.padded && first < last && data_[last - 1] == ' ') --last;
    }
    if (!has_escape) {
      value = FieldAt(first, last, false);
      if (data_[first] != quote_ || first == last) return true;
      value = FieldAt(first + 1, last - 1, true);
      if (std::memchr(data_ + first + 1, quote_, last - first - 1) == data_ + last - 1) return true;
    }
    const std::optional<TextField> rewritten = Rewrite(text_, syntax_, first, raw_end);
    if (rewritten) value = *rewritten;
    return rewritten.has_value();
  }

  size_t begin = 0;  // Of the field as it is written, with its quotes and padding.
  size_t end = 0;
  size_t next;  // Where the field after it begins.
  bool ends_row = false;

 private:
  [[gnu::always_inline]] bool FindEnd() {
    begin = next;
    while (bits_ == 0) {
      if (word_ == last_word_) return false;
      bits_ = *++word_;
      base_ += 64;
    }
    end = base_ + static_cast<unsigned>(std::countr_zero(bits_));
    bits_ &= bits_ - 1;
    return true;
  }

  const CsvText& text_;
  const CsvSyntax& syntax_;
  const char* const data_;
  const char delimiter_;
  const int quote_;
  const bool drops_return_;
  const uint64_t* word_;  // In CsvText::field_ends.
  const uint64_t* const last_word_;
  uint64_t bits_;  // Those of `word_` that have not been visited.
  size_t base_;    // The offset that its first bit stands for.
};

bool IsBlankRow(std::string_view row, std::string_view delimiter) {
  while (absl::ConsumePrefix(&row, delimiter) || absl::ConsumePrefix(&row, " ") ||
         absl::ConsumePrefix(&row, "\t")) {
  }
  return row.empty();
}

// A row's fields lie a batch apart. At a round distance they would all compete for one set of the cache.
size_t NotRound(size_t batch_rows) { return batch_rows % 128 == 0 ? batch_rows - 8 : batch_rows; }

// Works through its text a batch at a time. Each batch is split into `fields_`, and the rows that are
// malformed go to `faults_` instead. Rows are split in a tight loop that only notices that one is irregular;
// that row is then gone over again, slowly, to say what is wrong with it.
class CsvBlock final : public Block {
 public:
  CsvBlock(Origin origin, std::shared_ptr<const Mapping> mapping, std::shared_ptr<const CsvDialect> dialect,
           const DecodeLimits& limits, CsvText text)
      : Block(std::move(origin), std::move(mapping)),
        dialect_(std::move(dialect)),
        max_row_bytes_(limits.row_bytes),
        batch_rows_(NotRound(limits.RowsPerBatch(dialect_->width))),
        text_(std::move(text)) {}

  absl::StatusOr<ParsedRows> Next() override {
    if (fatal_) {
      const bool some_allowed = mapping().bad_rows.max_bad_rows > 0;
      return RefusedError(origin().Describe(*fatal_) +
                          (some_allowed ? "; it cannot be left out, since it may hide other rows" : ""));
    }
    Split(batch_rows_, std::min(batch_rows_, mapping().bad_rows.max_bad_rows));
    std::vector<TextColumn> columns(mapping().source_columns.size());
    for (size_t i = 0; i < columns.size(); ++i) columns[i] = Column(i);
    HEADRACE_ASSIGN_OR_RETURN(ParsedRows parsed, ParseRows(columns, mapping().schema, mapping().bad_rows));
    if (mapping().transform) HEADRACE_RETURN_IF_ERROR(mapping().transform(parsed));
    for (RowFault& bad : parsed.bad_rows) {
      const RowPlace& place = places_[bad.row];
      faults_.push_back(
          Located(bad, place, bad.field < 0 ? place.begin : OffsetOf(columns[bad.field].fields[bad.row])));
    }
    std::ranges::sort(faults_, {}, &RowFault::row);
    if (dialect_->syntax.row_end.empty()) {
      for (RowFault& bad : faults_) bad.line = LineOf(bad.row);
      if (fatal_) fatal_->line = LineOf(fatal_->row);
    }
    parsed.bad_rows = std::exchange(faults_, {});
    if (done()) {  // Free the memory now, since the caller may wait long to send the batch.
      text_ = {};
      fields_buffer_.reset();
    }
    return parsed;
  }

  bool done() const override { return position_ >= text_.size && !fatal_; }

  absl::Status Survey(TypeGuess& guess) override {
    Split(kAnyNumber, kAnyNumber);
    for (int i = 0; i < mapping().schema->num_fields(); ++i) {
      const arrow::Field& field = *mapping().schema->field(i);
      const auto place = [&](const TextField& value) {
        return absl::StrCat(origin().Place(LineOf(OffsetOf(value))), ", column ", Quoted(field.name()));
      };
      const arrow::DataType* const known = mapping().IsGuessed(i) ? nullptr : field.type().get();
      const TypeGuess::Edges edges = {.first = is_file() && text_.first_line == dialect_->first_line,
                                      .last = is_file() && text_.is_last};
      HEADRACE_RETURN_IF_ERROR(guess.Member(field.name()).Add(Column(i), known, place, edges));
    }
    return absl::OkStatus();
  }

  size_t memory_bytes() const override {
    constexpr size_t kBytesPerField = sizeof(TextField) + sizeof(int64_t);
    return 2 * text_.size +
           kBytesPerField * std::min<size_t>(text_.size, (text_.lines + 1) * dialect_->width);
  }

 private:
  struct RowPlace {
    size_t begin;
    size_t end;    // Before the row end.
    size_t index;  // Among all the rows of the text, including those that are skipped.
  };

  bool is_file() const { return dialect_->rules == CsvRules::kFile; }
  size_t OffsetOf(const TextField& value) const { return value.begin % text_.second_half(); }

  size_t FieldOf(size_t column) const {
    const size_t source = mapping().source_columns[column];
    return dialect_->fields.empty() ? source : dialect_->fields[source];
  }

  TextColumn Column(size_t column) const {
    return {text_.data,
            {&fields_[FieldOf(column) * capacity_], rows_},
            dialect_->null,
            &mapping().style(column),
            dialect_->more_nulls};
  }

  // Splits the next `max_rows` well-formed rows. Stops early at a fatal fault, or at the first past
  // `max_faults`.
  void Split(size_t max_rows, size_t max_faults) {
    const CsvDialect& dialect = *dialect_;
    if (!fields_buffer_) {
      // A row takes a line, and a byte for each field but perhaps the last. One more row may be begun and
      // found to be too short.
      capacity_ = std::min(max_rows, std::min<size_t>(text_.lines, text_.size / dialect.width) + 2);
      // From Arrow's pool, which reuses a large buffer. malloc would map fresh pages each time.
      fields_buffer_ =
          arrow::AllocateBuffer(static_cast<int64_t>(capacity_ * dialect.width * sizeof(TextField)))
              .ValueOr(nullptr);
      if (!fields_buffer_) throw std::bad_alloc();
      fields_ = fields_buffer_->mutable_data_as<TextField>();
      places_ = std::make_unique_for_overwrite<RowPlace[]>(capacity_);
      // A delimiter that is not ASCII could cut a character of valid text in two.
      is_utf8_ = text_.ascii || (dialect.syntax.IsSimple() && IsUtf8(text_.view()));
    }
    const bool plain = dialect.syntax.IsSimple() && !dialect.syntax.padded;
    for (rows_ = 0; position_ < text_.size && rows_ < capacity_ && faults_.size() <= max_faults;) {
      if (!IsAmongSkipped(next_index_)) plain ? SplitRegularRows<true>() : SplitRegularRows<false>();
      if (position_ < text_.size && rows_ < capacity_) TakeIrregularRow();
    }

    if (dialect.trims_quotes) TrimQuotes();
    for (size_t i = 0; !is_utf8_ && i < mapping().source_columns.size(); ++i) {
      RefuseRows(FieldOf(i), std::not_fn(IsUtf8), is_file() ? kNotUtf8InFile : "is not UTF-8");
    }
    if (dialect.fields.empty() || dialect.fields.size() == dialect.width) return;
    const auto is_filled = [](std::string_view value) { return !absl::StripAsciiWhitespace(value).empty(); };
    for (size_t field = 0; field < dialect.width; ++field) {
      if (std::ranges::binary_search(dialect.fields, field)) continue;
      RefuseRows(
          field, is_filled,
          absl::StrCat("is in field ", field + 1, ", which has no name (name every field with --columns)"));
    }
  }

  // Stops before the first row that is malformed or too long.
  template <bool kPlain>
  [[gnu::noinline]] void SplitRegularRows() {
    const size_t capacity = capacity_;
    const size_t last_field = (dialect_->width - 1) * capacity;
    const bool doubts_quotes = dialect_->doubts_quotes;
    // Only a row that starts with one of these bytes, or with a control character or a space, can be one to
    // skip.
    const int header_start = dialect_->header.empty() ? -1 : dialect_->header[0];
    const int comment = CodeOf(dialect_->syntax.comment);
    FieldCursor<kPlain> cursor(text_, dialect_->syntax, position_);
    while (rows_ < capacity) {
      const size_t begin = cursor.next;
      TextField* const first = &fields_[rows_];
      TextField* const last = first + last_field;
      bool wrapped = false;
      // This loop makes no call, so that its state stays in registers. Quotes are removed afterwards.
      for (TextField* field = first; field != last; field += capacity) {
        if (!cursor.NextInRow()) return;
        wrapped |= cursor.is_wrapped();
        *field = cursor.Raw();
      }
      if (!cursor.Next() || !cursor.ends_row || cursor.end - begin > max_row_bytes_) return;
      *last = cursor.Raw();
      if (cursor.is_wrapped() && !cursor.Unwrap(*last)) return;
      for (TextField* field = first; wrapped && field != last; field += capacity) {
        if (!cursor.Unwrap(*field)) return;
      }
      const std::string_view row(text_.data + begin, cursor.end - begin);
      if (doubts_quotes && (wrapped || cursor.is_wrapped()) && IsRowsInStrayQuotes(row)) return;
      position_ = cursor.next;
      places_[rows_] = {begin, cursor.end, next_index_++};
      const auto start = static_cast<signed char>(text_.data[begin]);
      const bool is_surely_kept = first->size > 0 && start > ' ' && start != header_start && start != comment;
      rows_ += is_surely_kept || !IsSkipped(row);
    }
  }

  // Skips the next row, or makes a fault of it.
  void TakeIrregularRow() {
    const CsvSyntax& syntax = dialect_->syntax;
    FieldCursor<false> cursor(text_, syntax, position_);
    RowFault bad;
    size_t offset = position_;
    size_t count = 0;
    for (; !cursor.ends_row && cursor.Next(); ++count) {
      TextField value = cursor.Raw();
      if (!bad.cause.empty() || count >= dialect_->width || cursor.Unwrap(value)) continue;
      offset = cursor.begin;
      bad = BadField(count, text_.view().substr(offset, cursor.end - offset),
                     "goes on after its closing quote (inside quotes, a quote is written twice)");
    }
    const bool quote_open = !cursor.ends_row;
    const RowPlace place{position_, quote_open ? text_.size : cursor.end, next_index_++};
    const std::string_view row(text_.data + place.begin, text_.data + place.end);
    const bool too_long = row.size() > max_row_bytes_;
    position_ = cursor.next;
    if (!quote_open && !too_long && (IsAmongSkipped(place.index) || IsSkipped(row))) return;

    if (too_long) {
      offset = place.begin;
      bad = {.cause = RowTooLong(max_row_bytes_, quote_open)};
    } else if (bad.cause.empty() && quote_open) {
      offset = text_.view().find(syntax.quote.value_or('"'), cursor.begin);
      bad = BadField(count, "", "");
      bad.cause = "the quote before " + Quoted(text_.view().substr(offset + 1), 40) +
                  " is never closed; is the input cut short?";
    } else if (bad.cause.empty() && count == dialect_->width) {
      bad.cause =
          "a quoted field runs over several lines, but each of those also reads as a row; pass -o quote=none "
          "if the file has no quotes, or -o 'quote=\"' if it has";
    } else if (bad.cause.empty()) {
      bad.cause = absl::StrCat("the row has ", count, count == 1 ? " field" : " fields", ", not ",
                               dialect_->width, is_file() ? " (the delimiter is " : " (column_separator is ",
                               Quoted(syntax.delimiter), ")");
    }
    if (is_file()) bad.cause += OptionHint(row, /*for_quote=*/quote_open || !bad.value.empty());
    if (quote_open || too_long || (is_file() && syntax.CountLines(row) > 0)) {
      fatal_ = Located(bad, place, offset);
      position_ = text_.size;
    } else {
      faults_.push_back(Located(bad, place, offset));
    }
  }

  void TrimQuotes() {
    for (size_t field = 0; field < dialect_->width; ++field) {
      for (TextField& value : std::span(&fields_[field * capacity_], rows_)) {
        const std::string_view text(text_.data + value.begin, value.size);
        if (!value.quoted && text.size() > 1 && text.starts_with('"') && text.ends_with('"'))
          value = FieldAt(value.begin + 1, value.begin + value.size - 1, true);
      }
    }
  }

  bool IsAmongSkipped(size_t index) const { return text_.first_line + index <= dialect_->skip_rows; }

  // An option under which a malformed row of a file may be right. `for_quote`: one of its quotes is to blame.
  std::string_view OptionHint(std::string_view row, bool for_quote) const {
    if (!dialect_->syntax.escape && absl::StrContains(row, "\\\""))
      return " (if a backslash escapes quotes, pass -o 'escape=\\')";
    if (!dialect_->syntax.escape &&
        (row.ends_with('\\') || absl::StrContains(row, "\\" + dialect_->syntax.delimiter)))
      return " (if a backslash escapes delimiters and line ends, pass -o 'escape=\\')";
    if (for_quote) return " (if the file has no quoted fields, pass -o quote=none)";
    if (row.starts_with('#')) return " (to pass over comments, pass -o 'comment=#')";
    const bool is_sentence =
        absl::StrContains(row, ' ') && !absl::StrContains(row, dialect_->syntax.delimiter);
    return is_sentence ? " (if it is a footer, pass -o skip_footer=)" : "";
  }

  // Whether the row has several lines, each of which would have the right number of fields if quotes were
  // plain text.
  [[gnu::noinline]] bool IsRowsInStrayQuotes(std::string_view row) const {
    if (!absl::StrContains(row, '\n')) return false;
    for (const std::string_view line : absl::StrSplit(row, '\n')) {
      const auto fields = absl::StrSplit(line, dialect_->syntax.delimiter);
      if (std::cmp_not_equal(std::distance(fields.begin(), fields.end()), dialect_->width)) return false;
    }
    return true;
  }

  bool IsSkipped(std::string_view row) const {
    if (!row.empty() && row[0] == dialect_->syntax.comment) return true;
    if (dialect_->width == 1) return false;  // An empty row is then a value, and so is one like the header.
    if (!is_file()) return row.empty();
    return absl::StripPrefix(row, kByteOrderMark) == dialect_->header ||
           IsBlankRow(row, dialect_->syntax.delimiter);
  }

  // Makes a fault of each row of the batch in which `is_bad` holds for this field.
  void RefuseRows(size_t field, const std::function<bool(std::string_view)>& is_bad, std::string_view why) {
    size_t kept = 0;
    for (size_t row = 0; row < rows_; ++row) {
      const TextField found = fields_[field * capacity_ + row];
      if (const std::string_view value(text_.data + found.begin, found.size); is_bad(value)) {
        faults_.push_back(Located(BadField(field, value, why), places_[row], OffsetOf(found)));
        continue;
      }
      for (size_t i = 0; kept < row && i < dialect_->width; ++i)
        fields_[i * capacity_ + kept] = fields_[i * capacity_ + row];
      places_[kept++] = places_[row];
    }
    rows_ = kept;
  }

  RowFault BadField(size_t field, std::string_view value, std::string_view why) const {
    RowFault bad{.value = std::string(value), .cause = absl::StrCat(Quoted(value), " ", why)};
    for (int i = 0; i < mapping().schema->num_fields(); ++i) {
      if (FieldOf(i) == field) bad.column = mapping().schema->field(i)->name();
    }
    return bad;
  }

  // RowFault::row gets the offset of what is to blame, by which Next sorts the faults and finds their lines.
  RowFault Located(RowFault bad, const RowPlace& place, size_t offset) const {
    bad.row = offset;
    bad.line = text_.first_line + place.index;
    bad.text = text_.view().substr(place.begin, place.end - place.begin);
    return bad;
  }

  // Fastest for rising offsets.
  uint64_t LineOf(size_t offset) {
    if (offset < counted_) counted_lines_ = counted_ = 0;
    counted_lines_ += dialect_->syntax.CountLines(text_.view().substr(counted_, offset - counted_));
    counted_ = offset;
    return text_.first_line + counted_lines_;
  }

  const std::shared_ptr<const CsvDialect> dialect_;
  const size_t max_row_bytes_;
  const size_t batch_rows_;
  CsvText text_;
  bool is_utf8_ = false;   // Every field is known to be.
  size_t position_ = 0;    // The offset of the next row to split.
  size_t next_index_ = 0;  // Its RowPlace::index.
  size_t counted_ = 0;     // LineOf has found `counted_lines_` before this offset.
  uint64_t counted_lines_ = 0;

  // The batch that was split last.
  size_t capacity_ = 0;
  size_t rows_ = 0;
  std::unique_ptr<arrow::Buffer> fields_buffer_;
  TextField* fields_ = nullptr;  // In that buffer, column by column, `capacity_` each.
  std::unique_ptr<RowPlace[]> places_;
  std::vector<RowFault> faults_;
  std::optional<RowFault> fatal_;  // Follows those rows. It may have swallowed others, so it fails the load.
};

}  // namespace

std::unique_ptr<Block> MakeCsvBlock(Origin origin, std::shared_ptr<const Mapping> mapping,
                                    std::shared_ptr<const CsvDialect> dialect, const DecodeLimits& limits,
                                    CsvText text) {
  return std::make_unique<CsvBlock>(std::move(origin), std::move(mapping), std::move(dialect), limits,
                                    std::move(text));
}

std::string RowTooLong(size_t max_row_bytes, bool quote_open) {
  return absl::StrCat("the row is longer than the limit of ", ByteSize(max_row_bytes),
                      quote_open ? "; is a quote never closed?" : "");
}

bool IsUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::vector<CsvLine> FirstLines(const CsvText& text, const CsvSyntax& syntax, size_t count,
                                size_t max_fields) {
  std::vector<CsvLine> lines;
  if (text.size == 0) return lines;
  FieldCursor<false> cursor(text, syntax, 0);
  CsvLine line;
  while (lines.size() < count && cursor.Next()) {
    std::string_view field(text.data + cursor.begin, text.data + cursor.end);
    line.has_padding |= syntax.padded && (field.starts_with(' ') || field.ends_with(' '));
    if (TextField value = cursor.Raw(); cursor.Unwrap(value)) {
      field = {text.data + value.begin, value.size};
    } else {
      line.well_quoted = false;
    }
    if (line.fields.size() < max_fields) line.fields.emplace_back(field);
    if (!cursor.ends_row) continue;
    line.end = cursor.next;
    line.text_size = cursor.end - line.begin;
    const bool is_blank = line.fields.size() < max_fields &&
                          IsBlankRow({text.data + line.begin, text.data + cursor.end}, syntax.delimiter);
    if (!is_blank && text.data[line.begin] != syntax.comment) {
      lines.push_back(std::move(line));
    }
    line = {.begin = cursor.next};
  }
  if (lines.size() < count && line.begin < text.size) {  // The last quote is never closed.
    line.fields.emplace_back(text.view().substr(cursor.begin));
    line.end = text.size;
    line.well_quoted = false;
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace headrace::formats
