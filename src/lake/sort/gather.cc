#include "lake/sort/gather.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>

#include "columnar/arrow_status.h"

namespace headrace::lake {
namespace {

using arrow::ArrayData;
using Sources = std::vector<std::shared_ptr<ArrayData>>;
using Picks = std::span<const Pick>;
using BufferResult = arrow::Result<std::shared_ptr<arrow::Buffer>>;

// A merge reads from more places at once than the processor's prefetcher can follow, so we prefetch this many
// picks ahead. Copying that many takes about as long as one read from memory.
constexpr size_t kPrefetchPicks = 64;

// `buffer` is that of the validity or of a boolean's values.
BufferResult GatherBits(const Sources& sources, int buffer, Picks picks) {
  std::vector<std::pair<const uint8_t*, int64_t>> starts;
  for (const auto& source : sources)
    starts.emplace_back(source->GetValues<uint8_t>(buffer, 0), source->offset);
  ARROW_ASSIGN_OR_RAISE(auto bits, arrow::AllocateEmptyBitmap(std::ssize(picks)));
  uint8_t* out = bits->mutable_data();
  for (size_t i = 0; i < picks.size(); ++i) {
    const auto [in, offset] = starts[picks[i].source];
    const bool set = in == nullptr || arrow::bit_util::GetBit(in, offset + picks[i].row);
    out[i / 8] |= static_cast<int>(set) << i % 8;
  }
  return bits;
}

template <size_t kWidth>
BufferResult GatherFixed(const Sources& sources, Picks picks) {
  std::vector<const char*> starts;
  for (const auto& source : sources) starts.push_back(source->GetValues<char>(1, source->offset * kWidth));
  ARROW_ASSIGN_OR_RAISE(auto values, arrow::AllocateBuffer(std::ssize(picks) * kWidth));
  char* out = values->mutable_data_as<char>();
  const auto place = [&](Pick pick) { return starts[pick.source] + pick.row * kWidth; };
  for (size_t i = 0; i < picks.size(); ++i) {
    if (i + kPrefetchPicks < picks.size()) __builtin_prefetch(place(picks[i + kPrefetchPicks]));
    std::memcpy(out + i * kWidth, place(picks[i]), kWidth);
  }
  return values;
}

// The offsets of the picked strings or lists. `firsts` gets where each starts in its source.
BufferResult GatherOffsets(const Sources& sources, Picks picks, std::vector<int32_t>& firsts) {
  std::vector<const int32_t*> starts;
  for (const auto& source : sources) starts.push_back(source->GetValues<int32_t>(1));
  ARROW_ASSIGN_OR_RAISE(auto offsets, arrow::AllocateBuffer(4 * (std::ssize(picks) + 1)));
  auto* out = offsets->mutable_data_as<int32_t>();
  firsts.resize(picks.size());
  const auto place = [&](Pick pick) { return starts[pick.source] + pick.row; };
  int64_t total = out[0] = 0;
  for (size_t i = 0; i < picks.size(); ++i) {
    if (i + kPrefetchPicks < picks.size()) __builtin_prefetch(place(picks[i + kPrefetchPicks]));
    const int32_t* in = place(picks[i]);
    firsts[i] = in[0];
    total += in[1] - in[0];
    out[i + 1] = static_cast<int32_t>(total);
  }
  if (total > std::numeric_limits<int32_t>::max()) {
    return arrow::Status::CapacityError("one column of a row group would take more than 2 GiB");
  }
  return offsets;
}

BufferResult GatherStrings(const Sources& sources, Picks picks, const int32_t* offsets,
                           const std::vector<int32_t>& firsts) {
  constexpr int32_t kShort = 32;  // A copy of a constant size needs no call.
  std::vector<std::string_view> all;
  for (const auto& source : sources)
    all.push_back(source->buffers[2] ? std::string_view(*source->buffers[2]) : "");
  ARROW_ASSIGN_OR_RAISE(auto bytes, arrow::AllocateBuffer(int64_t{offsets[picks.size()]} + kShort));
  char* out = bytes->mutable_data_as<char>();
  for (size_t i = 0; i < picks.size(); ++i) {
    if (const size_t ahead = i + kPrefetchPicks; ahead < picks.size()) {
      __builtin_prefetch(all[picks[ahead].source].data() + firsts[ahead]);
    }
    const std::string_view in = all[picks[i].source];
    const int32_t length = offsets[i + 1] - offsets[i];
    if (length <= kShort && std::ssize(in) - firsts[i] >= kShort) {
      std::memcpy(out + offsets[i], in.data() + firsts[i], kShort);
    } else if (length > 0) {
      std::memcpy(out + offsets[i], in.data() + firsts[i], length);
    }
  }
  return bytes;
}

BufferResult GatherValues(const Sources& sources, int bits, Picks picks) {
  switch (bits) {
    case 1:
      return GatherBits(sources, 1, picks);
    case 8:
      return GatherFixed<1>(sources, picks);
    case 16:
      return GatherFixed<2>(sources, picks);
    case 32:
      return GatherFixed<4>(sources, picks);
    case 64:
      return GatherFixed<8>(sources, picks);
    case 128:
      return GatherFixed<16>(sources, picks);
    default:
      return arrow::Status::NotImplemented("a table cannot hold the type ", sources[0]->type->ToString());
  }
}

arrow::Result<std::shared_ptr<ArrayData>> GatherArray(const Sources& sources, Picks picks) {
  const std::shared_ptr<arrow::DataType>& type = sources[0]->type;
  const arrow::Type::type id = type->storage_id();
  auto result = ArrayData::Make(type, std::ssize(picks), {nullptr}, 0);
  if (std::ranges::any_of(sources, [](const auto& source) { return source->MayHaveNulls(); })) {
    ARROW_ASSIGN_OR_RAISE(result->buffers[0], GatherBits(sources, 0, picks));
    result->null_count = arrow::kUnknownNullCount;
  }
  Sources children;
  if (id == arrow::Type::STRUCT) {
    for (int i = 0; i < type->num_fields(); ++i, children.clear()) {
      for (const auto& source : sources)
        children.push_back(source->child_data[i]->Slice(source->offset, source->length));
      ARROW_ASSIGN_OR_RAISE(result->child_data.emplace_back(), GatherArray(children, picks));
    }
    return result;
  }
  if (type->num_fields() == 0 && !arrow::is_binary_like(id)) {
    ARROW_ASSIGN_OR_RAISE(result->buffers.emplace_back(), GatherValues(sources, type->bit_width(), picks));
    return result;
  }
  std::vector<int32_t> firsts;
  ARROW_ASSIGN_OR_RAISE(result->buffers.emplace_back(), GatherOffsets(sources, picks, firsts));
  const auto* offsets = result->GetValues<int32_t>(1);
  if (arrow::is_binary_like(id)) {
    ARROW_ASSIGN_OR_RAISE(result->buffers.emplace_back(), GatherStrings(sources, picks, offsets, firsts));
    return result;
  }
  std::vector<Pick> elements;
  elements.reserve(offsets[picks.size()]);
  for (size_t i = 0; i < picks.size(); ++i) {
    for (int32_t k = 0; k < offsets[i + 1] - offsets[i]; ++k) {
      elements.push_back({picks[i].source, static_cast<uint32_t>(firsts[i] + k)});
    }
  }
  for (const auto& source : sources) children.push_back(source->child_data[0]);
  ARROW_ASSIGN_OR_RAISE(result->child_data.emplace_back(), GatherArray(children, elements));
  return result;
}

}  // namespace

BatchSource SourceOf(BatchPtr batch) {
  if (batch->num_rows() == 0) batch.reset();
  return [batch = std::move(batch)]() mutable { return std::exchange(batch, nullptr); };
}

absl::StatusOr<std::shared_ptr<ArrayData>> GatherArrays(const Sources& arrays, Picks picks) {
  return FromArrow(GatherArray(arrays, picks));
}

absl::StatusOr<std::shared_ptr<ArrayData>> GatherColumn(std::span<const BatchPtr> batches, int column,
                                                        Picks picks) {
  Sources sources;
  for (const BatchPtr& batch : batches) sources.push_back(batch->column_data()[column]);
  return GatherArrays(sources, picks);
}

absl::StatusOr<BatchPtr> GatherRows(std::span<const BatchPtr> batches, Picks picks) {
  arrow::ArrayDataVector columns;
  for (int i = 0; i < batches[0]->num_columns(); ++i) {
    auto column = GatherColumn(batches, i, picks);
    if (!column.ok()) return column.status();
    columns.push_back(*std::move(column));
  }
  return arrow::RecordBatch::Make(batches[0]->schema(), std::ssize(picks), std::move(columns));
}

int64_t BytesOf(const arrow::RecordBatch& batch) {
  constexpr int64_t kObjectsPerColumn = 512;
  return arrow::util::TotalBufferSize(batch) + kObjectsPerColumn * batch.num_columns();
}

}  // namespace headrace::lake
