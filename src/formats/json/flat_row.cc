#include "formats/json/flat_row.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "types/text_field.h"

namespace headrace::formats {
namespace {

constexpr int kMostTriesLeft = 32;
constexpr uint64_t kOnes = 0x0101010101010101;

// The bytes of numbers, true, false and null.
constexpr std::array<bool, 256> kIsBare = [] {
  std::array<bool, 256> is_bare = {};
  for (const unsigned char c : std::string_view("0123456789+-.Eaeflnrstu")) is_bare[c] = true;
  return is_bare;
}();

// The first quote, backslash, control character or byte beyond ASCII. At or past `end` if there is none.
const char* FindSpecialByte(const char* at, const char* end) {
  for (; at < end; at += 8) {
    // A subtraction sets the top bit of a byte that is below what it takes away. It may also set those of
    // later bytes, which does not matter.
    const uint64_t word = LoadRaw<uint64_t>(at);
    const uint64_t marks =
        (word | (word - ' ' * kOnes) | ((word ^ '"' * kOnes) - kOnes) | ((word ^ '\\' * kOnes) - kOnes)) &
        0x80 * kOnes;
    if (marks != 0) return at + std::countr_zero(marks) / 8;
  }
  return at;
}

// Returns what follows the string that starts at `start`, or null if it is malformed.
const char* SkipString(const char* start, const char* end, bool& is_plain) {
  const char* at = FindSpecialByte(start + 1, end);
  is_plain = true;
  if (at < end && *at == '"') return at + 1;
  for (; at < end && *at != '"'; ++at) {
    if (*at == '\\') {
      is_plain = false;
      ++at;
    }
    if (static_cast<unsigned char>(*at) < ' ') return nullptr;
  }
  return at < end && simdjson::validate_utf8(start, at - start) ? at + 1 : nullptr;
}

// Takes `mark`, with the one space after it that many writers put there.
bool TakeMark(const char*& at, char mark) {
  if (*at != mark) return false;
  at += at[1] == ' ' ? 2 : 1;
  return true;
}

bool TakeKey(const char*& at, const char* end, std::string_view key) {
  if (end - at < std::ssize(key)) return false;
  bool is_equal = false;
  if (key.size() >= 4 && key.size() < 8) {  // Two words need no call.
    const size_t last = key.size() - 4;
    is_equal = std::memcmp(at, &key[0], 4) == 0 && std::memcmp(at + last, &key[last], 4) == 0;
  } else if (key.size() >= 8 && key.size() <= 16) {
    const size_t last = key.size() - 8;
    is_equal = LoadRaw<uint64_t>(at) == LoadRaw<uint64_t>(&key[0]) &&
               LoadRaw<uint64_t>(at + last) == LoadRaw<uint64_t>(&key[last]);
  } else {
    is_equal = std::string_view(at, key.size()) == key;
  }
  at += key.size();
  return is_equal;
}

}  // namespace

FlatRowSplitter::FlatRowSplitter(const JsonColumn& row) : tokens_(row.children.size()) {
  const auto needs_escape = [](unsigned char c) { return c == '"' || c == '\\' || c < ' '; };
  for (const JsonColumn& column : row.children) {
    if (std::ranges::any_of(column.plain_key, needs_escape) || !simdjson::validate_utf8(column.plain_key))
      return;
    keys_.push_back('"' + column.plain_key + '"');
  }
  if (!keys_.empty()) tries_left_ = kMostTriesLeft;
}

bool FlatRowSplitter::Split(std::string_view json) {
  if (tries_left_ == 0) return false;
  const bool is_flat = TrySplit(json);
  tries_left_ = std::min(tries_left_ + (is_flat ? 1 : -1), kMostTriesLeft);
  return is_flat;
}

bool FlatRowSplitter::TrySplit(std::string_view json) {
  const char* at = json.data();
  const char* const end = at + json.size();
  for (size_t i = 0; i < keys_.size(); ++i) {
    if (!TakeMark(at, i == 0 ? '{' : ',') || !TakeKey(at, end, keys_[i]) || !TakeMark(at, ':')) return false;
    const char* const start = at;
    bool is_plain_string = false;
    if (*at == '"') {
      at = SkipString(start, end, is_plain_string);
    } else {
      while (at < end && kIsBare[static_cast<unsigned char>(*at)]) ++at;
    }
    if (at == nullptr || at == start) return false;
    tokens_[i].text = {start, at};
    tokens_[i].is_plain_string = is_plain_string;
  }
  return at + 1 == end && *at == '}';
}

}  // namespace headrace::formats
