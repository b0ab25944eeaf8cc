#include "lake/parquet/column_encoder.h"

#include <bit>
#include <limits>

#include <arrow/util/compression.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "headrace/load.h"
#include "lake/parquet/delta.h"
#include "lake/parquet/run_length.h"
#include "pages/crc32.h"

namespace headrace::lake {
namespace {

constexpr int64_t kRowsPerStep = 4096;
constexpr size_t kPageBytes = size_t{256} << 10;
constexpr size_t kBlockBytes = size_t{64} << 10;

std::span<const uint8_t> Unsigned(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

void AppendLevels(const Bytes& levels, int max_level, Bytes& out) {
  if (max_level == 0) return;
  const size_t start = out.size();
  out.Extend(4);
  AppendRuns(Unsigned(levels.view()), std::bit_width(static_cast<unsigned>(max_level)), out);
  SaveRaw(static_cast<uint32_t>(out.size() - start - 4), out.data() + start);
}

// Fields of type i32 with consecutive ids, in Thrift's compact protocol.
void AppendThriftFields(std::initializer_list<int64_t> values, Bytes& out) {
  for (const int64_t value : values) {
    *out.Extend(1) = 0x15;
    AppendZigzag(value, out);
  }
}

}  // namespace

absl::Status FindRefusedRow(const Leaf& leaf, std::string_view name, const ColumnSlice& slice, int64_t from) {
  Shreds scratch;
  for (int64_t row = from; row < slice.count; ++row) {
    scratch.Clear();
    const absl::Status status = Shred(leaf, *slice.data, slice.offset + row, 1, scratch);
    if (!status.ok()) return Annotate(status, PlaceOfValue(slice.rows_before + row, name));
  }
  return absl::InternalError("some rows were refused together but not one by one");
}

absl::StatusOr<ChunkSummary> ColumnEncoder::Encode(const Leaf& leaf, const ColumnSource& source) {
  summary_ = {};
  HEADRACE_ASSIGN_OR_RETURN(const bool used_dictionary, TryDictionary(leaf, source));
  if (used_dictionary) return std::move(summary_);
  const auto step = [&]() -> absl::StatusOr<bool> {
    if (shreds_.values.size() + shreds_.definitions.size() >= kPageBytes) {
      HEADRACE_RETURN_IF_ERROR(WritePlainPage(leaf));
    }
    return true;
  };
  HEADRACE_RETURN_IF_ERROR(ShredAll(leaf, source, step).status());
  if (shreds_.definitions.size() > 0) HEADRACE_RETURN_IF_ERROR(WritePlainPage(leaf));
  return std::move(summary_);
}

absl::StatusOr<ChunkSummary> ColumnEncoder::EncodeRepeated(std::string_view value, int64_t rows) {
  summary_ = {.values = rows};
  page_.Truncate(0);
  SaveRaw(static_cast<uint32_t>(value.size()), page_.Extend(4));
  page_.Append(value);
  summary_.extremes.Add(Storage::kBytes, page_);
  HEADRACE_RETURN_IF_ERROR(WritePage(PageKind::kDictionary, page_.view(), 1));
  summary_.dictionary_bytes = summary_.bytes;
  // One run of the definition level 1, and then, one bit wide, one run of the index 0.
  const auto append_run = [&](char repeated) {
    AppendVarint(rows << 1, page_);
    *page_.Extend(1) = repeated;
  };
  page_.Truncate(4);
  append_run(1);
  SaveRaw(static_cast<uint32_t>(page_.size() - 4), page_.data());
  *page_.Extend(1) = 1;
  append_run(0);
  HEADRACE_RETURN_IF_ERROR(WritePage(PageKind::kIndexes, page_.view(), rows));
  return std::move(summary_);
}

absl::Status ColumnEncoder::Flush() {
  return block_.empty() ? absl::OkStatus() : output_(std::exchange(block_, {}));
}

absl::StatusOr<bool> ColumnEncoder::ShredAll(const Leaf& leaf, const ColumnSource& source,
                                             const std::function<absl::StatusOr<bool>()>& step) {
  shreds_.Clear();
  for (size_t i = 0; i < source.slice_count; ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const ColumnSlice slice, source.slice(i));
    for (int64_t row = 0; row < slice.count; row += kRowsPerStep) {
      if (!Shred(leaf, *slice.data, slice.offset + row, std::min(kRowsPerStep, slice.count - row), shreds_)
               .ok()) {
        return FindRefusedRow(leaf, source.name, slice, row);
      }
      HEADRACE_ASSIGN_OR_RETURN(const bool more, step());
      if (!more) return false;
    }
  }
  return true;
}

absl::StatusOr<bool> ColumnEncoder::TryDictionary(const Leaf& leaf, const ColumnSource& source) {
  if (leaf.storage == Storage::kBoolean) return false;
  dictionary_.Reset(WidthOf(leaf.storage), source.rows);
  std::vector<IndexPage> pages;
  const auto end_page = [&] {
    StartPageWithLevels(leaf);
    pages.push_back({std::string(page_.view()), static_cast<int64_t>(shreds_.definitions.size()),
                     dictionary_.indexes().size()});
    shreds_.Clear();
  };
  const auto step = [&]() -> absl::StatusOr<bool> {
    if (!dictionary_.Add(shreds_.values, std::exchange(shreds_.value_count, 0))) return false;
    shreds_.values.Truncate(0);
    if (shreds_.definitions.size() >= kPageBytes / 2) end_page();
    return true;
  };
  HEADRACE_ASSIGN_OR_RETURN(const bool complete, ShredAll(leaf, source, step));
  if (!complete || dictionary_.size() == 0) return false;
  if (shreds_.definitions.size() > 0) end_page();

  summary_.values = std::ssize(dictionary_.indexes());
  summary_.extremes.Add(leaf.storage, dictionary_.plain());
  HEADRACE_RETURN_IF_ERROR(WritePage(PageKind::kDictionary, dictionary_.plain().view(), dictionary_.size()));
  summary_.dictionary_bytes = summary_.bytes;
  const int bits = std::max<int>(1, std::bit_width(static_cast<unsigned>(dictionary_.size() - 1)));
  size_t start = 0;
  for (const IndexPage& page : pages) {
    page_.Truncate(0);
    page_.Append(page.levels);
    *page_.Extend(1) = static_cast<char>(bits);
    AppendRuns(dictionary_.indexes().subspan(start, page.indexes_end - start), bits, page_);
    start = page.indexes_end;
    HEADRACE_RETURN_IF_ERROR(WritePage(PageKind::kIndexes, page_.view(), page.level_count));
  }
  return true;
}

absl::Status ColumnEncoder::WritePlainPage(const Leaf& leaf) {
  summary_.values += shreds_.value_count;
  summary_.extremes.Add(leaf.storage, shreds_.values);
  StartPageWithLevels(leaf);
  PageKind kind = PageKind::kPlain;
  const bool deltas = uses_deltas_ && shreds_.value_count > 0;
  if (deltas && leaf.storage == Storage::kInt64) {
    kind = PageKind::kDeltas;
    AppendDeltas(shreds_.values.view(), page_);
  } else if (deltas && leaf.storage == Storage::kBytes) {
    kind = PageKind::kLengths;
    AppendLengthsAndBytes(shreds_.values, shreds_.value_count, page_);
  } else if (leaf.storage == Storage::kBoolean) {
    AppendPacked(Unsigned(shreds_.values.view()), 1, page_);
  } else {
    page_.Append(shreds_.values.view());
  }
  const auto levels = static_cast<int64_t>(shreds_.definitions.size());
  shreds_.Clear();
  if (kind != PageKind::kPlain) ++summary_.delta_pages;
  return WritePage(kind, page_.view(), levels);
}

void ColumnEncoder::StartPageWithLevels(const Leaf& leaf) {
  page_.Truncate(0);
  AppendLevels(shreds_.repetitions, leaf.max_repetition, page_);
  AppendLevels(shreds_.definitions, leaf.max_definition, page_);
}

absl::Status ColumnEncoder::WritePage(PageKind kind, std::string_view body, int64_t count) {
  const int64_t size = std::ssize(body);
  if (std::max(size, count) > std::numeric_limits<int32_t>::max() / 2) {
    return RefusedError("a row needs a Parquet page of more than 1 GiB");
  }
  if (codec_ != nullptr) {
    const uint8_t* input = Unsigned(body).data();
    const int64_t room = codec_->MaxCompressedLen(size, input);
    compressed_.Truncate(0);
    auto* out = reinterpret_cast<uint8_t*>(compressed_.Extend(room));
    HEADRACE_ASSIGN_OR_RETURN(const int64_t length, FromArrow(codec_->Compress(size, input, room, out)));
    body = compressed_.view().substr(0, length);
  }

  // parquet.thrift: a PageHeader with a DataPageHeader (field 5) or a DictionaryPageHeader (field 7).
  constexpr int kDataPage = 0, kDictionaryPage = 2;
  constexpr int kPlain = 0, kRle = 3;
  const auto checksum = static_cast<int32_t>(pages::Crc32(body));
  header_.Truncate(0);
  if (kind == PageKind::kDictionary) {
    AppendThriftFields({kDictionaryPage, size, std::ssize(body), checksum}, header_);
    *header_.Extend(1) = 0x3c;
    AppendThriftFields({count, kPlain}, header_);
  } else {
    AppendThriftFields({kDataPage, size, std::ssize(body), checksum}, header_);
    *header_.Extend(1) = 0x1c;
    AppendThriftFields({count, static_cast<int>(kind), kRle, kRle}, header_);
    summary_.levels += count;
    ++summary_.data_pages;
  }
  SaveRaw<uint16_t>(0, header_.Extend(2));  // The ends of both structs.

  summary_.bytes += std::ssize(header_.view()) + std::ssize(body);
  summary_.uncompressed_bytes += std::ssize(header_.view()) + size;
  block_.reserve(block_.size() + header_.size() + body.size());
  block_ += header_.view();
  block_ += body;
  return block_.size() >= kBlockBytes ? Flush() : absl::OkStatus();
}

}  // namespace headrace::lake
