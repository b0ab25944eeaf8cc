#include "lake/sort/blocks.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "base/status.h"

namespace headrace::lake {
namespace {

// Some rows of a Keys.
struct KeyRange {
  const Keys* keys = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;
};

// Eight bytes of a key as a number, filled up with zeros.
uint64_t WordOfKey(std::string_view key, size_t at) {
  if (at >= key.size()) return 0;
  const uint64_t word = __builtin_bswap64(LoadRaw<uint64_t>(key.data() + at));
  return key.size() - at >= 8 ? word : word & ~(~uint64_t{0} >> 8 * (key.size() - at));
}

// Works out the order of some rows, without moving them. Call Sort, or Merge if each range is sorted, once.
//
// Following a pointer to each key would miss the cache. So each row gets an Entry with a window of its key:
// the 16 bytes after the prefix that all the keys share. Whole keys are compared only if two windows are
// equal. Rows with equal keys keep their order.
class RowOrderer {
 public:
  RowOrderer(std::vector<KeyRange> ranges, bool each_sorted) : ranges_(std::move(ranges)) {
    const std::string_view first = (*ranges_[0].keys)[ranges_[0].begin];
    size_t shared = first.size();
    size_t rows = 0;
    for (const KeyRange& range : ranges_) {
      rows += range.end - range.begin;
      // In a sorted range, a prefix that the first and the last key share is shared by all.
      const uint32_t step = each_sorted ? std::max(range.end - range.begin - 1, 1U) : 1;
      for (uint32_t row = range.begin; row < range.end; row += step) {
        const std::string_view key = (*range.keys)[row];
        shared = std::mismatch(first.begin(), first.begin() + shared, key.begin(), key.end()).first -
                 first.begin();
      }
    }
    // Allocate from Arrow's pool, which reuses a buffer this large. malloc would map fresh pages each time.
    entries_ = arrow::AllocateBuffer(static_cast<int64_t>(2 * rows * sizeof(Entry))).ValueOr(nullptr);
    if (!entries_) throw std::bad_alloc();
    in_ = {entries_->mutable_data_as<Entry>(), rows};
    out_ = {in_.data() + rows, rows};
    Entry* next = in_.data();
    for (uint32_t source = 0; source < ranges_.size(); ++source) {
      for (uint32_t row = ranges_[source].begin; row < ranges_[source].end; ++row) {
        const std::string_view key = (*ranges_[source].keys)[row];
        *next++ = {WordOfKey(key, shared), WordOfKey(key, shared + 8), source, row};
      }
    }
  }

  std::vector<Pick> Merge() {
    std::vector<size_t> ends;
    ends.reserve(ranges_.size());
    for (const KeyRange& range : ranges_)
      ends.push_back((ends.empty() ? 0 : ends.back()) + range.end - range.begin);
    for (; ends.size() > 1; std::swap(in_, out_)) {
      size_t merged = 0;
      for (size_t i = 0, start = 0; i < ends.size(); i += 2) {
        const size_t end = ends[std::min(i + 1, ends.size() - 1)];
        MergeTwo(start, ends[i], end);
        start = ends[merged++] = end;
      }
      ends.resize(merged);
    }
    return Picks();
  }

  std::vector<Pick> Sort() {
    if (!std::ranges::is_sorted(in_, [this](const Entry& a, const Entry& b) { return Less(a, b); })) {
      SortPart(in_, out_);
    }
    return Picks();
  }

 private:
  struct Entry {
    uint64_t high;
    uint64_t low;
    uint32_t source;
    uint32_t row;

    __uint128_t window() const { return __uint128_t{high} << 64 | low; }
  };

  bool Less(const Entry& a, const Entry& b) const {
    if (a.window() == b.window()) [[unlikely]] {
      return LessByWholeKey(a, b);
    }
    return a.window() < b.window();
  }

  [[gnu::noinline]] bool LessByWholeKey(const Entry& a, const Entry& b) const {
    const int order = (*ranges_[a.source].keys)[a.row].compare((*ranges_[b.source].keys)[b.row]);
    return order != 0 ? order < 0 : std::pair(a.source, a.row) < std::pair(b.source, b.row);
  }

  // A radix sort. Puts the entries into buckets by the highest bits in which their windows differ, and then
  // sorts each bucket.
  void SortPart(std::span<Entry> entries, std::span<Entry> spare) const {
    constexpr size_t kFewEntries = 24;
    __uint128_t differing = 0;
    if (entries.size() > kFewEntries) {
      for (const Entry& entry : entries) differing |= entry.window() ^ entries[0].window();
    }
    if (differing == 0) {
      std::ranges::sort(entries, [this](const Entry& a, const Entry& b) { return Less(a, b); });
      return;
    }
    const auto high = static_cast<uint64_t>(differing >> 64);
    const int width =
        high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<uint64_t>(differing));
    const int bits = std::min({static_cast<int>(std::bit_width(entries.size())), 14, width});
    const auto bucket = [&](const Entry& entry) {
      return static_cast<size_t>(entry.window() >> (width - bits)) & ((size_t{1} << bits) - 1);
    };
    std::vector<uint32_t> ends(size_t{1} << bits);
    for (const Entry& entry : entries) ++ends[bucket(entry)];
    uint32_t start = 0;
    for (uint32_t& end : ends) start += std::exchange(end, start);
    for (const Entry& entry : entries) spare[ends[bucket(entry)]++] = entry;
    std::ranges::copy(spare, entries.begin());
    start = 0;
    for (const uint32_t end : ends) {
      if (end - start > 1) SortPart(entries.subspan(start, end - start), spare.subspan(start, end - start));
      start = end;
    }
  }

  // Merges two neighbouring sorted stretches of `in_` into `out_`. Each step depends on the one before, so
  // this works from both ends at once to give the processor two independent chains, and avoids branches.
  void MergeTwo(size_t start, size_t middle, size_t end) const {
    const Entry* left = in_.data() + start;
    const Entry* left_end = in_.data() + middle;
    const Entry* right = left_end;
    const Entry* right_end = in_.data() + end;
    Entry* front = out_.data() + start;
    Entry* back = out_.data() + end;
    if (right != right_end && Less(*right, left_end[-1])) {
      while (size_t steps = std::min(left_end - left, right_end - right) / 2) {
        for (; steps > 0; --steps) {
          const bool from_right = Less(*right, *left);
          *front++ = *(from_right ? right : left);
          right += static_cast<int>(from_right);
          left += static_cast<int>(!from_right);
          const bool from_left = Less(right_end[-1], left_end[-1]);
          *--back = (from_left ? left_end : right_end)[-1];
          left_end -= static_cast<int>(from_left);
          right_end -= static_cast<int>(!from_left);
        }
      }
      while (left != left_end && right != right_end) *front++ = Less(*right, *left) ? *right++ : *left++;
    }
    std::copy(right, right_end, std::copy(left, left_end, front));
  }

  std::vector<Pick> Picks() const {
    std::vector<Pick> picks(in_.size());
    std::ranges::transform(in_, picks.begin(),
                           [](const Entry& entry) { return Pick{entry.source, entry.row}; });
    return picks;
  }

  const std::vector<KeyRange> ranges_;
  std::unique_ptr<arrow::Buffer> entries_;
  std::span<Entry> in_;
  std::span<Entry> out_;
};

absl::StatusOr<std::shared_ptr<const Block>> MakeBlock(BatchPtr rows, std::span<const KeyPart> key) {
  HEADRACE_ASSIGN_OR_RETURN(Keys keys, Keys::Encode(*rows, key));
  const int64_t bytes = BytesOf(*rows) + keys.bytes();
  return std::make_shared<const Block>(Block{std::move(rows), std::move(keys), bytes});
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Block>> Block::OfSorted(BatchPtr rows, std::span<const KeyPart> key) {
  HEADRACE_ASSIGN_OR_RETURN(auto block, MakeBlock(std::move(rows), key));
  for (uint32_t row = 1; row < block->keys.size(); ++row) {
    const std::string_view before = block->keys[row - 1];
    const std::string_view key_of_row = block->keys[row];
    const auto start = [](std::string_view bytes) {
      return __uint128_t{WordOfKey(bytes, 0)} << 64 | WordOfKey(bytes, 8);
    };
    if (start(key_of_row) <= start(before) && key_of_row < before) return OutOfOrderError();
  }
  return block;
}

absl::StatusOr<std::shared_ptr<const Block>> Block::Sort(std::span<const BatchPtr> batches,
                                                         std::span<const KeyPart> key) {
  std::vector<Keys> keys(batches.size());
  std::vector<KeyRange> ranges;
  for (size_t i = 0; i < batches.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(keys[i], Keys::Encode(*batches[i], key));
    ranges.push_back({&keys[i], 0, keys[i].size()});
  }
  HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, GatherRows(batches, RowOrderer(std::move(ranges), false).Sort()));
  return MakeBlock(std::move(rows), key);
}

absl::Status OutOfOrderError() {
  return absl::DataLossError("a file's rows are not in the order that the catalog says");
}

MergedParts::MergedParts(std::span<const BlockPart> parts) {
  std::vector<KeyRange> ranges;
  for (const BlockPart& part : parts) {
    batches.push_back(part.block->rows);
    ranges.push_back({&part.block->keys, part.begin, part.end});
  }
  RowOrderer orderer(std::move(ranges), true);
  // A merge takes one pass for each doubling of the parts, so for many parts the radix sort is quicker.
  constexpr size_t kMostMergedParts = 32;
  picks = parts.size() > kMostMergedParts ? orderer.Sort() : orderer.Merge();
}

}  // namespace headrace::lake
