#include "encoder/body_writer.h"

#include <bit>
#include <cstring>
#include <map>
#include <ranges>

#include "base/status.h"
#include "headrace/load.h"

namespace headrace::encoder {
namespace {

// No array is this long, and multiplying it by the width of a value cannot overflow.
constexpr int64_t kMaxPosition = int64_t{1} << 56;

absl::Status OutOfRange() { return RefusedError("an offset, a length or an index is out of range"); }

// The bytes of these values.
absl::StatusOr<std::string_view> Slice(Buffer buffer, Run values, int64_t width) {
  if (values.length == 0 || width == 0) return std::string_view();
  int64_t end = 0;
  if (buffer.data == nullptr || __builtin_mul_overflow(values.end(), width, &end) || end > buffer.size)
    return RefusedError("a buffer is missing or too short");
  return std::string_view(static_cast<const char*>(buffer.data) + values.start * width,
                          values.length * width);
}

// Fails unless the run lies within the first `length` rows.
absl::Status CheckWithin(Run run, int64_t length) {
  const bool fits =
      run.start >= 0 && run.length >= 0 && run.start <= length && run.length <= length - run.start;
  return fits ? absl::OkStatus() : OutOfRange();
}

// An offset or an index of `width` bytes. It is read as unsigned, so a negative one is out of any range.
int64_t IntegerAt(std::string_view bytes, int64_t index, int width) {
  int64_t value = 0;
  std::memcpy(&value, bytes.data() + index * width, width);
  return value;
}

void SetInteger(std::string& bytes, int64_t index, int width, int64_t value) {
  std::memcpy(bytes.data() + index * width, &value, width);
}

int64_t CountSetBits(std::string_view bits, int64_t count) {
  int64_t set = 0;
  for (int64_t word = 0; word < count / 64; ++word) set += std::popcount(uint64_t(IntegerAt(bits, word, 8)));
  for (int64_t bit = count / 64 * 64; bit < count; ++bit) set += bits[bit / 8] >> bit % 8 & 1;
  return set;
}

}  // namespace

// The rows of one array that are being written.
struct BodyWriter::Selection {
  // `row` counts among the selected ones.
  bool IsValid(int64_t row) const { return validity.empty() || (validity[row / 8] >> row % 8 & 1) != 0; }

  const Field& field;
  const Column& column;
  Runs rows;  // As places in the buffers, so with the column's offset.
  int64_t count = 0;
  std::string_view validity;  // Empty if none of them is NULL.
};

absl::StatusOr<std::string_view> BodyWriter::GatherValues(Buffer buffer, const Runs& rows, int64_t width) {
  if (rows.size() == 1) return Slice(buffer, rows[0], width);
  HEADRACE_ASSIGN_OR_RETURN(const std::string* const copy, CopyValues(buffer, rows, width));
  return *copy;
}

absl::StatusOr<std::string*> BodyWriter::CopyValues(Buffer buffer, const Runs& rows, int64_t width) {
  std::string& copy = copies.emplace_front();
  for (const Run& run : rows) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view bytes, Slice(buffer, run, width));
    copy += bytes;
  }
  return &copy;
}

absl::StatusOr<std::string_view> BodyWriter::GatherBits(Buffer buffer, const Runs& rows) {
  const auto bytes_of = [buffer](Run run) {
    return Slice(buffer, {run.start / 8, (run.start % 8 + run.length + 7) / 8}, 1);
  };
  if (rows.size() == 1 && rows[0].start % 8 == 0) return bytes_of(rows[0]);

  // Move eight bits at a time. They may straddle two bytes on either side, so the copy has one to spare.
  std::string& copy = copies.emplace_front((CountRows(rows) + 7) / 8 + 1, '\0');
  int64_t to = 0;
  for (const Run& run : rows) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view bytes, bytes_of(run));
    const int64_t end = run.start % 8 + run.length;
    for (int64_t from = run.start % 8; from < end; from += 8) {
      const int64_t count = std::min<int64_t>(8, end - from);
      unsigned bits = static_cast<uint8_t>(bytes[from / 8]);
      if (from % 8 + count > 8) bits |= static_cast<uint8_t>(bytes[from / 8 + 1]) << 8;
      bits = (bits >> from % 8 & ((1U << count) - 1)) << to % 8;
      copy[to / 8] |= static_cast<char>(bits);
      copy[to / 8 + 1] |= static_cast<char>(bits >> 8);
      to += count;
    }
  }
  copy.pop_back();
  return copy;
}

absl::Status BodyWriter::Add(const Field& field, const Column& column, Runs rows, Body& body) {
  HEADRACE_RETURN_IF_ERROR(CheckWithin({column.offset, column.length}, kMaxPosition));
  for (Run& run : rows) {
    HEADRACE_RETURN_IF_ERROR(CheckWithin(run, column.length));
    run.start += column.offset;
  }
  Selection selected = {.field = field, .column = column, .rows = std::move(rows)};
  selected.count = CountRows(selected.rows);
  const Layout layout = field.info().layout;
  body.nodes.push_back({selected.count, layout == Layout::kNull ? selected.count : 0});
  const bool is_union = layout == Layout::kSparseUnion || layout == Layout::kDenseUnion;
  if (is_union) {
    // In place of a validity, a union has the code of each row's child.
    HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(), GatherValues(column.buffers[1], selected.rows, 1));
  } else if (layout != Layout::kNull && layout != Layout::kRunEnds) {
    HEADRACE_RETURN_IF_ERROR(AddValidity(selected, body));
  }

  switch (layout) {
    case Layout::kNull:
      break;
    case Layout::kBits: {
      HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(), GatherBits(column.buffers[1], selected.rows));
      break;
    }
    case Layout::kFixed: {
      const int width = field.type == TypeId::kFixedSizeBinary ? field.size : field.info().width;
      HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(),
                                GatherValues(column.buffers[1], selected.rows, width));
      break;
    }
    case Layout::kBytes:
    case Layout::kList:
      return AddBytesOrList(selected, body);
    case Layout::kViews:
      return AddViews(selected, body);
    case Layout::kListView:
      return AddListView(selected, body);
    case Layout::kFixedSizeList:
      return AddFixedSizeList(selected, body);
    case Layout::kStruct:
    case Layout::kSparseUnion:
      return AddChildren(selected, body);
    case Layout::kDenseUnion:
      return AddDenseUnion(selected, body);
    case Layout::kRunEnds:
      return AddRunEnds(selected, body);
    case Layout::kDictionary:
      return AddDictionary(selected, body);
  }
  return absl::OkStatus();
}

absl::Status BodyWriter::AddValidity(Selection& selected, Body& body) {
  const Column& column = selected.column;
  const bool may_have_nulls = column.nulls > 0 || (column.nulls < 0 && column.buffers[0].data != nullptr);
  if (may_have_nulls) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view bits, GatherBits(column.buffers[0], selected.rows));
    const bool is_counted = column.nulls > 0 && selected.count == column.length;
    body.nodes.back().nulls = is_counted ? column.nulls : selected.count - CountSetBits(bits, selected.count);
    if (body.nodes.back().nulls > 0) selected.validity = bits;
  }
  body.buffers.push_back(selected.validity);
  return absl::OkStatus();
}

template <typename Offset>
absl::StatusOr<Runs> BodyWriter::AddOffsets(const Selection& selected, Body& body) {
  constexpr int kWidth = sizeof(Offset);
  Runs covered;
  std::string* moved = nullptr;  // The offsets from zero, with the gaps between the runs closed.
  int64_t rows_before = 0;
  uint64_t values_before = 0;
  for (const Run& run : selected.rows) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view offsets,
                              Slice(selected.column.buffers[1], {run.start, run.length + 1}, kWidth));
    const auto first = static_cast<Offset>(IntegerAt(offsets, 0, kWidth));
    const auto last = static_cast<Offset>(IntegerAt(offsets, run.length, kWidth));
    if (first < (covered.empty() ? 0 : covered.back().end()) || last < first) return OutOfRange();
    Extend(covered, {first, last - first});
    if (selected.rows.size() == 1 && first == 0) {
      body.buffers.push_back(offsets);
      return covered;
    }

    if (moved == nullptr) moved = &copies.emplace_front((selected.count + 1) * kWidth, '\0');
    const uint64_t shift = values_before - first;
    for (int64_t row = 1; row <= run.length; ++row)
      SetInteger(*moved, rows_before + row, kWidth, IntegerAt(offsets, row, kWidth) + shift);
    rows_before += run.length;
    values_before += last - first;
  }
  // Without rows there is still one offset.
  body.buffers.push_back(moved != nullptr ? *moved : copies.emplace_front(kWidth, '\0'));
  return covered;
}

absl::Status BodyWriter::AddBytesOrList(const Selection& selected, Body& body) {
  const Field& field = selected.field;
  HEADRACE_ASSIGN_OR_RETURN(Runs covered, field.info().width == 4 ? AddOffsets<int32_t>(selected, body)
                                                                  : AddOffsets<int64_t>(selected, body));
  if (field.info().layout == Layout::kList)
    return Add(field.children[0], selected.column.children[0], std::move(covered), body);
  HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(),
                            GatherValues(selected.column.buffers[2], covered, 1));
  return absl::OkStatus();
}

absl::Status BodyWriter::AddViews(const Selection& selected, Body& body) {
  // A view is four 32-bit words. A string of over 12 bytes lies in a data buffer.
  enum Word { kSize, kPrefix, kBuffer, kOffset, kWords };
  constexpr int64_t kMaxInlineBytes = 12;
  const Column& column = selected.column;
  if (!compacts_) {
    HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(),
                              GatherValues(column.buffers[1], selected.rows, 4 * kWords));
    for (const Buffer& data : column.view_data) {
      HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(), Slice(data, {0, data.size}, 1));
    }
    body.view_buffer_counts.push_back(std::ssize(column.view_data));
    return absl::OkStatus();
  }

  HEADRACE_ASSIGN_OR_RETURN(std::string* const views,
                            CopyValues(column.buffers[1], selected.rows, 4 * kWords));
  body.buffers.push_back(*views);
  const auto word = [&](int64_t row, Word which) { return IntegerAt(*views, kWords * row + which, 4); };
  struct UsedBuffer {
    Packing bytes;
    int64_t number = 0;  // Among those that are in use.
  };
  std::map<int64_t, UsedBuffer> used;
  for (int64_t row = 0; row < selected.count; ++row) {
    if (!selected.IsValid(row)) std::memset(views->data() + 4 * kWords * row, 0, 4 * kWords);
    if (word(row, kSize) > kMaxInlineBytes)
      used[word(row, kBuffer)].bytes.Use({word(row, kOffset), word(row, kSize)});
  }
  int64_t& buffers = body.view_buffer_counts.emplace_back(0);
  for (auto& [index, buffer] : used) {
    if (index >= std::ssize(column.view_data)) return OutOfRange();
    buffer.number = buffers++;
    HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(),
                              GatherValues(column.view_data[index], buffer.bytes.Pack(), 1));
  }
  for (int64_t row = 0; row < selected.count; ++row) {
    if (word(row, kSize) <= kMaxInlineBytes) continue;
    const UsedBuffer& buffer = used.at(word(row, kBuffer));
    SetInteger(*views, kWords * row + kOffset, 4, buffer.bytes.PlaceOf(word(row, kOffset)));
    SetInteger(*views, kWords * row + kBuffer, 4, buffer.number);
  }
  return absl::OkStatus();
}

absl::Status BodyWriter::AddListView(const Selection& selected, Body& body) {
  const Column& column = selected.column;
  const int width = selected.field.info().width;
  HEADRACE_ASSIGN_OR_RETURN(std::string* const offsets, CopyValues(column.buffers[1], selected.rows, width));
  HEADRACE_ASSIGN_OR_RETURN(std::string* const sizes, CopyValues(column.buffers[2], selected.rows, width));
  body.buffers.insert(body.buffers.end(), {*offsets, *sizes});
  const auto list_at = [&](int64_t row) {
    return Run{IntegerAt(*offsets, row, width), IntegerAt(*sizes, row, width)};
  };

  Packing elements;
  for (int64_t row = 0; row < selected.count; ++row) {
    if (!selected.IsValid(row)) SetInteger(*sizes, row, width, 0);
    if (list_at(row).length == 0) continue;
    HEADRACE_RETURN_IF_ERROR(CheckWithin(list_at(row), column.children[0].length));
    elements.Use(list_at(row));
  }
  const Runs& used = elements.Pack();
  for (int64_t row = 0; row < selected.count; ++row) {
    const Run list = list_at(row);
    SetInteger(*offsets, row, width, list.length == 0 ? 0 : elements.PlaceOf(list.start));
  }
  return Add(selected.field.children[0], column.children[0], used, body);
}

absl::Status BodyWriter::AddFixedSizeList(const Selection& selected, Body& body) {
  const int64_t size = selected.field.size;
  Runs elements;
  for (const Run& run : selected.rows) {
    if (size > 0 && run.end() > kMaxPosition / size) return OutOfRange();
    Extend(elements, {run.start * size, run.length * size});
  }
  return Add(selected.field.children[0], selected.column.children[0], std::move(elements), body);
}

absl::Status BodyWriter::AddChildren(const Selection& selected, Body& body) {
  for (size_t i = 0; i < selected.field.children.size(); ++i)
    HEADRACE_RETURN_IF_ERROR(
        Add(selected.field.children[i], selected.column.children[i], selected.rows, body));
  return absl::OkStatus();
}

absl::Status BodyWriter::AddDenseUnion(const Selection& selected, Body& body) {
  const Field& field = selected.field;
  const std::string_view codes = body.buffers.back();
  HEADRACE_ASSIGN_OR_RETURN(std::string* const offsets,
                            CopyValues(selected.column.buffers[2], selected.rows, 4));
  body.buffers.push_back(*offsets);
  const auto child_of = [&](int64_t row) -> size_t {
    return std::ranges::find(field.type_codes, static_cast<int8_t>(codes[row])) - field.type_codes.begin();
  };

  std::vector<Packing> children(field.children.size());
  for (int64_t row = 0; row < selected.count; ++row) {
    if (child_of(row) == children.size()) return OutOfRange();
    children[child_of(row)].Use({IntegerAt(*offsets, row, 4), 1});
  }
  for (size_t i = 0; i < children.size(); ++i)
    HEADRACE_RETURN_IF_ERROR(Add(field.children[i], selected.column.children[i], children[i].Pack(), body));
  for (int64_t row = 0; row < selected.count; ++row)
    SetInteger(*offsets, row, 4, children[child_of(row)].PlaceOf(IntegerAt(*offsets, row, 4)));
  return absl::OkStatus();
}

// The first child has the row after the end of each repeated value, and the second has those values.
absl::Status BodyWriter::AddRunEnds(const Selection& selected, Body& body) {
  const Column& end_column = selected.column.children[0];
  const int width = selected.field.children[0].info().width;
  const Run all_ends = {end_column.offset, end_column.length};
  HEADRACE_RETURN_IF_ERROR(CheckWithin(all_ends, kMaxPosition));
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view ends, Slice(end_column.buffers[1], all_ends, width));
  const auto end_of = [&](int64_t value) { return IntegerAt(ends, value, width); };
  const auto every_value = std::views::iota(int64_t{0}, end_column.length);

  std::string& new_ends = copies.emplace_front();
  Runs values;
  int64_t rows_before = 0;
  for (const Run& run : selected.rows) {
    int64_t value = std::ranges::upper_bound(every_value, run.start, {}, end_of) - every_value.begin();
    for (int64_t row = run.start; row < run.end(); ++value) {
      if (value >= end_column.length || end_of(value) <= row) return OutOfRange();
      row = std::min(end_of(value), run.end());
      // The last value of the run before may go on into this one.
      const bool goes_on = !values.empty() && values.back().end() > value;
      if (!goes_on) new_ends.append(width, '\0');
      SetInteger(new_ends, std::ssize(new_ends) / width - 1, width, rows_before + (row - run.start));
      Extend(values, {value, 1});
    }
    rows_before += run.length;
  }
  body.nodes.push_back({std::ssize(new_ends) / width, 0});
  body.buffers.insert(body.buffers.end(), {std::string_view(), new_ends});
  return Add(selected.field.children[1], selected.column.children[1], std::move(values), body);
}

absl::Status BodyWriter::AddDictionary(const Selection& selected, Body& body) {
  const Column& column = selected.column;
  const Column& values = column.children[0];
  const int width = selected.field.children[0].info().width;
  Runs used;
  if (compacts_) {
    HEADRACE_ASSIGN_OR_RETURN(std::string* const indices,
                              CopyValues(column.buffers[1], selected.rows, width));
    body.buffers.push_back(*indices);
    Packing packing;
    for (int64_t row = 0; row < selected.count; ++row) {
      if (!selected.IsValid(row)) continue;
      const Run entry = {IntegerAt(*indices, row, width), 1};
      HEADRACE_RETURN_IF_ERROR(CheckWithin(entry, values.length));
      packing.Use(entry);
    }
    used = packing.Pack();
    for (int64_t row = 0; row < selected.count; ++row) {
      const int64_t index = selected.IsValid(row) ? packing.PlaceOf(IntegerAt(*indices, row, width)) : 0;
      SetInteger(*indices, row, width, index);
    }
  } else {
    HEADRACE_ASSIGN_OR_RETURN(body.buffers.emplace_back(),
                              GatherValues(column.buffers[1], selected.rows, width));
    Extend(used, {0, values.length});
  }

  Body dictionary = {.rows = CountRows(used), .dictionary_id = next_dictionary_id_++};
  HEADRACE_RETURN_IF_ERROR(Add(selected.field.children[1], values, std::move(used), dictionary));
  dictionaries.push_back(std::move(dictionary));
  return absl::OkStatus();
}

}  // namespace headrace::encoder
