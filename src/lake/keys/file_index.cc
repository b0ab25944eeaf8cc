#include "lake/keys/file_index.h"

#include <algorithm>
#include <array>

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

// Reading the keys of a smaller file takes about as long as syncing one more file.
constexpr int64_t kRowsForStoredIndex = 131072;
// Text keys get a lower limit: they may be long, and yet compress into a small file.
constexpr int64_t kRowsForStoredTextIndex = 16384;
constexpr int64_t kBytesForStoredIndex = int64_t{8} << 20;
constexpr char kBadIndexPayload[] = "headrace/bad-index";

absl::StatusOr<int64_t> BuildIndex(const Indexer& indexer, const ListedFile& file,
                                   std::function<absl::Status(std::string_view)> output) {
  if (file.rows > UINT32_MAX) {
    return absl::UnimplementedError(Printable(file.path) + " has more rows than an index of keys can number");
  }
  const PrimaryKey& key = *indexer.table.key;
  Columns columns = key.ColumnsIn(indexer.table.columns);
  columns.push_back(PositionColumn());
  HEADRACE_ASSIGN_OR_RETURN(const auto plan,
                            ReadPlan::Make(columns, indexer.snapshot, indexer.limits.batch_bytes));
  BatchSource rows = ReadFile(plan, file);
  if (!file.layout || file.layout->sorted_by != SignatureOf(KeyOrder(key))) {
    const SortJob job = {key.KeyParts(columns), indexer.limits, CountLeaves(columns),
                         [&] { return indexer.staging.Folder(); }, indexer.stop};
    rows = SortedWhenRead(job, {{std::move(rows), false, DecodedBytes(*plan, file)}});
  }
  IndexWriter writer(std::move(output));
  while (!indexer.stop.stop_requested()) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, rows());
    if (!batch) return writer.Finish();
    HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*batch, key.KeyParts(columns)));
    HEADRACE_ASSIGN_OR_RETURN(const Keys sequences, Keys::Encode(*batch, key.SequenceParts(columns)));
    const auto* positions = batch->column_data().back()->GetValues<int64_t>(1);
    for (uint32_t row = 0; row < keys.size(); ++row)
      HEADRACE_RETURN_IF_ERROR(writer.Add(keys[row], sequences[row], static_cast<uint32_t>(positions[row])));
    indexer.cache.rows_indexed += keys.size();
  }
  return StoppedError();
}

class IndexInMemory final : public IndexSource {
 public:
  explicit IndexInMemory(std::string_view bytes) : bytes_(bytes) {}
  int64_t size() const override { return std::ssize(bytes_); }
  absl::StatusOr<std::string_view> Read(Piece, Extent extent) override {
    return bytes_.substr(extent.offset, extent.size);
  }

 private:
  std::string_view bytes_;
};

// Keeps all pieces but the blocks in the cache. A local block is read again each time, since the system
// caches it, and that is quicker than to keep so many small items. From an object store, a block's whole
// segment is fetched and cached, which takes about as long as fetching the block.
class IndexInFile final : public IndexSource {
 public:
  IndexInFile(const Store& store, KeyCache& cache, const LiveFile& file)
      : store_(store), cache_(cache), file_(file), remote_(store.storage->is_remote()) {}

  int64_t size() const override { return file_.index.bytes; }
  bool has_failed_to_read() const { return reading_; }

  void ExpectBlocks(Extent segment, size_t most_blocks) override {
    // Reading a local segment takes as long as reading this many of its blocks, one by one.
    constexpr size_t kBlocksForSegment = 20;
    segment_ = segment;
    reads_whole_segment_ = remote_ || most_blocks >= kBlocksForSegment;
  }

  absl::StatusOr<std::string_view> Read(Piece piece, Extent extent) override {
    const bool widened = piece == Piece::kBlock && reads_whole_segment_;
    const Extent stored = widened ? segment_ : extent;
    if (piece == Piece::kBlock && !remote_) {
      if (std::exchange(blocks_offset_, stored.offset) != stored.offset || std::ssize(blocks_) != stored.size)
        HEADRACE_RETURN_IF_ERROR(Fetch(stored, blocks_));
      return Checked(piece, std::string_view(blocks_).substr(extent.offset - stored.offset, extent.size),
                     extent);
    }
    const KeyCache::Key key = {piece == Piece::kBlock ? KeyCache::Kind::kBlock : KeyCache::Kind::kIndexPiece,
                               file_.listed.id, size(), stored.offset};
    std::shared_ptr<std::string>& bytes = held_[static_cast<size_t>(piece)];
    bytes = cache_.Find<std::string>(key);
    const bool cached = bytes != nullptr;
    if (!cached) {
      bytes = std::make_shared<std::string>();
      HEADRACE_RETURN_IF_ERROR(Fetch(stored, *bytes));
    }
    const std::string_view wanted =
        std::string_view(*bytes).substr(extent.offset - stored.offset, extent.size);
    if (widened || !cached) HEADRACE_RETURN_IF_ERROR(Checked(piece, wanted, extent).status());
    if (!cached) cache_.Keep(key, bytes, bytes->size());
    return wanted;
  }

 private:
  static absl::StatusOr<std::string_view> Checked(Piece piece, std::string_view bytes, Extent extent) {
    if (HasRightChecksum(piece, bytes)) return bytes;
    return absl::DataLossError(absl::StrCat("it is damaged at byte ", extent.offset));
  }

  absl::Status Fetch(Extent extent, std::string& bytes) {
    reading_ = true;
    if (!input_) {
      HEADRACE_ASSIGN_OR_RETURN(input_, store_.storage->Open(store_.Absolute(file_.index.path)));
    }
    bytes.resize(extent.size);
    HEADRACE_ASSIGN_OR_RETURN(const int64_t count,
                              FromArrow(input_->ReadAt(extent.offset, extent.size, bytes.data())));
    if (count != extent.size) return absl::DataLossError("it is cut short");
    cache_.index_bytes_read += count;
    reading_ = false;
    return absl::OkStatus();
  }

  const Store& store_;
  KeyCache& cache_;
  const LiveFile& file_;
  const bool remote_;
  bool reading_ = false;
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::array<std::shared_ptr<std::string>, 4> held_;  // By kind of piece.
  Extent segment_;
  bool reads_whole_segment_ = false;
  std::string blocks_;  // The local block or segment that was read last.
  int64_t blocks_offset_ = -1;
};

}  // namespace

bool NeedsStoredIndex(const Table& table, int64_t rows, int64_t bytes) {
  const bool has_text = std::ranges::any_of(table.key->ColumnsIn(table.columns), [](const Column& column) {
    return column.type == TypeId::kVarchar || column.type == TypeId::kBlob;
  });
  // Multiply by the number of tablets, so that what a new process must read does not grow with the buckets.
  const int64_t tablets = table.key->buckets;
  return rows * tablets >= kRowsForStoredIndex || bytes * tablets >= kBytesForStoredIndex ||
         (has_text && rows >= kRowsForStoredTextIndex);
}

SortColumns KeyOrder(const PrimaryKey& key) {
  SortColumns order;
  for (const int64_t id : key.columns) order.push_back({id});
  return order;
}

absl::StatusOr<DataFile> Indexer::Write(const ListedFile& file) const {
  DataFile index;
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<NewFile> out, staging.CreateFile(index.name, ".keys"));
  HEADRACE_ASSIGN_OR_RETURN(
      index.bytes, BuildIndex(*this, file, [&](std::string_view bytes) { return out->Append(bytes); }));
  HEADRACE_RETURN_IF_ERROR(out->Finish());
  return index;
}

absl::StatusOr<std::vector<DataFile>> Indexer::WriteForStaged(const std::vector<DataFile>& files) const {
  std::vector<DataFile> indexes(files.size());
  int64_t bytes = 0;
  for (const DataFile& file : files) bytes += file.bytes;
  if (!NeedsStoredIndex(table, CountRows(files), bytes)) return indexes;
  for (size_t i = 0; i < files.size(); ++i) {
    ListedFile staged = StagedFile(store, staging.id(), files[i]);
    staged.layout = RowLayout{.sorted_by = files[i].sorted_by};
    HEADRACE_ASSIGN_OR_RETURN(indexes[i], Write(staged));
  }
  return indexes;
}

absl::Status Indexer::Search(const LiveFile& file, std::span<const Probe> probes,
                             absl::FunctionRef<void(const Probe&, std::string_view, uint32_t)> found) const {
  if (!file.index.path.empty()) {
    IndexInFile source(store, cache, file);
    const std::string path = store.Absolute(file.index.path);
    const absl::Status searched = SearchIndex(source, probes, found);
    if (searched.ok()) return absl::OkStatus();
    absl::Status status = CannotRead(path, searched);
    const absl::StatusOr<std::optional<int64_t>> size = store.storage->Size(path);
    if (size.ok() &&
        (*size != file.index.bytes || (absl::IsDataLoss(searched) && !source.has_failed_to_read()))) {
      status.SetPayload(kBadIndexPayload, absl::Cord(absl::StrCat(file.listed.id)));
    }
    return status;
  }
  const KeyCache::Key key = {KeyCache::Kind::kIndexPiece, file.listed.id, 0, 0};
  std::shared_ptr<std::string> bytes = cache.Find<std::string>(key);
  if (!bytes) {
    bytes = std::make_shared<std::string>();
    HEADRACE_RETURN_IF_ERROR(BuildIndex(*this, file.WithAllDeletes(), [&](std::string_view more) {
                               bytes->append(more);
                               return absl::OkStatus();
                             }).status());
    bytes->shrink_to_fit();
    cache.Keep(key, bytes, bytes->size());
  }
  IndexInMemory source(*bytes);
  return SearchIndex(source, probes, found);
}

std::optional<int64_t> FileWithBadIndex(const absl::Status& status) {
  const auto payload = status.GetPayload(kBadIndexPayload);
  return payload ? std::optional<int64_t>(std::stoll(std::string(*payload))) : std::nullopt;
}

}  // namespace headrace::lake
