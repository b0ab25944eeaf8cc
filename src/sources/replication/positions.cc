#include "sources/replication/positions.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::replication {
namespace {

// A position is this version and then its numbers, all in hexadecimal with spaces between.
constexpr uint64_t kVersion = 1;

std::string EncodeNumbers(const std::vector<uint64_t>& numbers) {
  std::string text = absl::StrCat(kVersion);
  for (const uint64_t number : numbers) absl::StrAppend(&text, " ", absl::Hex(number));
  return text;
}

absl::StatusOr<std::vector<uint64_t>> DecodeNumbers(std::string_view text, size_t at_least) {
  std::vector<uint64_t> numbers;
  bool is_valid = true;
  for (const std::string_view word : absl::StrSplit(text, ' '))
    is_valid &= absl::SimpleHexAtoi(word, &numbers.emplace_back());
  if (!is_valid || numbers[0] != kVersion || numbers.size() <= at_least)
    return absl::FailedPreconditionError("this release cannot read the position " + Quoted(text));
  numbers.erase(numbers.begin());
  return numbers;
}

}  // namespace

uint64_t HashOf(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

uint64_t State::KeyOf(const std::string& lake_name) { return HashOf(absl::AsciiStrToLower(lake_name)); }

std::string State::Encode() const {
  std::vector<uint64_t> numbers = {
      lsn, id, system_id, last_transaction.lsn, static_cast<uint64_t>(last_transaction.micros), is_following};
  for (const auto& [key, commits] : tables) numbers.insert(numbers.end(), {key, commits});
  return EncodeNumbers(numbers);
}

absl::StatusOr<State> State::Decode(std::string_view text) {
  constexpr size_t kFixed = 6;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, DecodeNumbers(text, kFixed));
  State state = {.id = numbers[1],
                 .system_id = numbers[2],
                 .lsn = numbers[0],
                 .last_transaction = {numbers[3], static_cast<int64_t>(numbers[4])},
                 .is_following = numbers[5] != 0};
  for (size_t i = kFixed; i + 1 < numbers.size(); i += 2) state.tables[numbers[i]] = numbers[i + 1];
  return state;
}

std::string TableMark::Encode() const {
  std::vector<uint64_t> numbers = {lsn, state_id, commits, identity, layout, storage, column_versions};
  for (const FactsDigest& facts : {columns, types, partitions})
    numbers.insert(numbers.end(), {facts.count, facts.hash});
  numbers.insert(numbers.end(), text_columns.begin(), text_columns.end());
  return EncodeNumbers(numbers);
}

absl::StatusOr<TableMark> TableMark::Decode(std::string_view text) {
  constexpr size_t kFixed = 13;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, DecodeNumbers(text, kFixed));
  return TableMark{.state_id = numbers[1],
                   .commits = numbers[2],
                   .lsn = numbers[0],
                   .identity = numbers[3],
                   .layout = numbers[4],
                   .storage = numbers[5],
                   .column_versions = numbers[6],
                   .columns = {numbers[7], numbers[8]},
                   .types = {numbers[9], numbers[10]},
                   .partitions = {numbers[11], numbers[12]},
                   .text_columns = {numbers.begin() + kFixed, numbers.end()}};
}

}  // namespace headrace::replication
