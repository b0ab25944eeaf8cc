#include "formats/sniff/csv_header.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/text.h"
#include "formats/column_names.h"
#include "formats/spelling.h"

namespace headrace::formats {
namespace {

constexpr size_t kMaxTitleLines = 20;

using Lines = std::span<const CsvLine>;

bool IsValue(const std::string& field) { return KindOfValue(field) > ValueKind::kText; }

size_t Filled(const CsvLine& line) {
  return line.fields.size() - std::ranges::count_if(line.fields, IsBlankField);
}

// The year from 1800 to 2200 that the field spells, or zero.
int YearIn(const std::string& field) {
  int year = 0;
  return absl::SimpleAtoi(field, &year) && year >= 1800 && year <= 2200 ? year : 0;
}

// The column names that the user gave, or else the table's.
class KnownNames {
 public:
  explicit KnownNames(const ReadOptions& options) {
    const bool from_table = options.columns.empty() && options.table;
    for (const std::string& name : from_table ? options.table->field_names() : options.columns) {
      names_.insert(LooseName(name));
    }
  }

  bool Has(const std::string& field) const {
    return !IsBlankField(field) && names_.contains(LooseName(field));
  }
  size_t CountIn(const CsvLine& line) const {
    return std::ranges::count_if(line.fields, [&](const std::string& field) { return Has(field); });
  }
  // Null if every field of the line could be a name.
  const std::string* ValueIn(const CsvLine& line) const {
    const auto found = std::ranges::find_if(
        line.fields, [&](const std::string& field) { return IsValue(field) && !Has(field); });
    return found == line.fields.end() ? nullptr : &*found;
  }

 private:
  std::set<std::string> names_;
};

// The kind that nine in ten of a column's values below the first line have, or blank.
ValueKind KindBelow(Lines lines, size_t column) {
  size_t counts[5] = {};
  size_t total = 0;
  for (const CsvLine& line : lines.subspan(1)) {
    const ValueKind kind = column < line.fields.size() ? KindOfValue(line.fields[column]) : ValueKind::kBlank;
    if (kind == ValueKind::kBlank) continue;
    ++counts[static_cast<int>(kind)];
    ++total;
  }
  const size_t* const most = std::ranges::max_element(counts);
  return 10 * *most >= 9 * total ? static_cast<ValueKind>(most - counts) : ValueKind::kBlank;
}

// Whether a field of the first line is of another kind than its column.
bool StandsOut(Lines lines) {
  for (size_t i = 0; i < lines[0].fields.size(); ++i) {
    const std::string& field = lines[0].fields[i];
    if (IsBlankField(field) || field == "NULL" || field == "\\N" || field == "NA") continue;
    const ValueKind below = KindBelow(lines, i);
    if (below != ValueKind::kBlank && below != KindOfValue(field)) return true;
  }
  return false;
}

// A field of the first line that comes again in its column, as a name would hardly do. Null if there is none.
const std::string* RepeatedBelow(Lines lines) {
  const std::vector<std::string>& first = lines[0].fields;
  const auto is_same = [](std::string_view field, std::string_view name) {
    return absl::StripPrefix(field, kByteOrderMark) == name;
  };
  for (const CsvLine& line : lines.subspan(1)) {
    const bool repeats_the_header = first.size() > 1 && std::ranges::equal(line.fields, first, is_same);
    if (line.fields.size() != first.size() || repeats_the_header) continue;
    for (size_t i = 0; i < first.size(); ++i) {
      if (line.fields[i] == first[i] && !IsBlankField(first[i])) return &first[i];
    }
  }
  return nullptr;
}

absl::Status HeaderInDoubt(std::string_view why) {
  return RefusedError(absl::StrCat(
      why, "; pass -o header=true if this line names the columns, or -o header=false if it is a row"));
}

// Decides whether a first line with values in it, such as `value`, is a header all the same. It is if they
// are years or dates that name the columns, as in `country,2023,2024`.
absl::StatusOr<bool> NamesPeriods(Lines lines, const std::string& value) {
  const std::vector<std::string>& first = lines[0].fields;
  std::vector<int> years;
  bool only_periods = true;
  bool years_below = true;
  size_t counted = 0;  // pandas names its unnamed columns 0, 1, 2 and so on.
  bool only_counts = true;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!IsValue(first[i])) continue;
    only_counts &= first[i] == absl::StrCat(counted++);
    const int year = YearIn(first[i]);
    only_periods &=
        year != 0 || (KindOfValue(first[i]) == ValueKind::kTime && KindBelow(lines, i) == ValueKind::kNumber);
    if (year == 0) continue;
    years.push_back(year);
    years_below &= std::ranges::all_of(lines, [&](const CsvLine& line) {
      return i >= line.fields.size() || IsBlankField(line.fields[i]) || YearIn(line.fields[i]) != 0;
    });
  }
  const bool counts_columns = only_counts && counted > 1;
  const bool stands_out = StandsOut(lines);
  const bool run_of_years = years.size() > 1 && std::ranges::adjacent_find(years, [](int a, int b) {
                                                  return b != a + 1;
                                                }) == years.end();
  if (only_periods && (stands_out || (run_of_years && !years_below))) return true;
  if (!stands_out && !counts_columns && (!only_periods || years_below)) return false;
  return HeaderInDoubt(Quoted(value) + " may be a value or the name of a column");
}

}  // namespace

bool IsBlankField(const std::string& field) { return absl::StripAsciiWhitespace(field).empty(); }

absl::StatusOr<size_t> CountTitleLines(Lines lines, size_t width, const ReadOptions& options) {
  const KnownNames known(options);
  size_t fullest = 0;
  for (const CsvLine& line : lines) {
    if (line.fields.size() == width) fullest = std::max(fullest, Filled(line));
  }
  const CsvLine& first = lines[0];
  if (Filled(first) >= fullest || (Filled(first) > 0 && known.CountIn(first) == Filled(first))) return 0;

  for (size_t count = 1; count < std::min(lines.size(), kMaxTitleLines + 1); ++count) {
    const CsvLine& header = lines[count];
    const size_t filled = Filled(header);
    const bool after_gap = header.begin > lines[count - 1].end;
    const auto is_title = [&](const CsvLine& line) {
      return Filled(line) < filled &&
             (line.fields.size() < width || 2 * Filled(line) <= filled + 1 || after_gap);
    };
    if (2 * filled <= fullest || header.fields.size() + 1 < width || !header.well_quoted ||
        known.ValueIn(header) != nullptr || !std::ranges::all_of(lines.first(count), is_title)) {
      continue;
    }
    // A first line of values is a sparse row, unless it is too narrow for one.
    const bool named = known.CountIn(header) == filled;
    if (!named && first.fields.size() == width && IsValue(first.fields[0]) && !after_gap) break;
    if (named || StandsOut(lines.subspan(count)) || (after_gap && Filled(first) == 1 && filled == fullest))
      return count;
  }
  const bool lone = Filled(first) == 1 && !IsBlankField(first.fields[0]) && !IsValue(first.fields[0]);
  if (!lone || width == 1 || (first.fields.size() == width && !options.columns.empty())) return 0;
  if (first.fields.size() == 1) {
    return RefusedError(
        "this line has one field but most after it have more; for a title pass -o skip=1, or for a single "
        "column, -o delimiter= with a character that the file lacks");
  }
  return RefusedError(
      "this line may be a title; pass -o skip=1 if it is, or -o header=true if it names the columns");
}

bool StartsWithComments(Lines lines, size_t width, size_t titles) {
  const auto has_mark = [](const CsvLine& line) { return line.fields[0].starts_with('#'); };
  const size_t marked = std::ranges::find_if_not(lines, has_mark) - lines.begin();
  if (marked <= titles) return false;
  const bool is_spaced = lines[titles].fields[0].starts_with("# ");
  if (marked == lines.size()) return is_spaced && marked > kMaxTitleLines;
  const auto misfits = [&](const CsvLine& line) { return line.fields.size() != width; };
  if (std::ranges::any_of(lines.first(marked).subspan(titles), misfits)) return true;
  // NumPy writes its header as a comment, and numbers below it. So that takes another header to be in doubt.
  const Lines rest = lines.subspan(marked);
  return std::ranges::none_of(rest[0].fields, IsValue) && (is_spaced || StandsOut(rest));
}

absl::StatusOr<bool> IsHeader(Lines lines, const ReadOptions& options) {
  const KnownNames known(options);
  const CsvLine& first = lines[0];
  const size_t named = known.CountIn(first);
  const std::string* const value = known.ValueIn(first);
  if (named > 0 && named == Filled(first)) {
    const auto same = [](const std::string& a, const std::string& b) { return LooseName(a) == LooseName(b); };
    const size_t count = std::min(first.fields.size(), options.columns.size());
    if (std::ranges::equal(std::span(first.fields).first(count), options.columns, same)) return true;
  }
  if (!options.columns.empty()) {
    if (value != nullptr || (named == 0 && !StandsOut(lines))) return false;
    return HeaderInDoubt("this looks like a header, but with other names than --columns gives");
  }
  if (value != nullptr && named > 0) return HeaderInDoubt(Quoted(*value) + " looks like a value, not a name");
  if (value != nullptr) return NamesPeriods(lines, *value);
  if (named > 0 || StandsOut(lines)) return true;
  if (const std::string* const repeated = RepeatedBelow(lines))
    return HeaderInDoubt(Quoted(*repeated) + " is also a value of its column");
  if (!options.table || options.on_new_column != OnNewColumn::kFail) return true;
  return HeaderInDoubt(Quoted(first.fields[0]) + " is not a column of the table");
}

}  // namespace headrace::formats
