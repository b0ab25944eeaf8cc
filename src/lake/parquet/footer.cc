#include "lake/parquet/footer.h"

#include <map>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "headrace/load.h"

namespace headrace::lake {
namespace {

using parquet::Encoding;

parquet::EncodedStatistics EncodeStatistics(const Leaf& leaf, const ChunkSummary& chunk,
                                            const parquet::ColumnDescriptor& column) {
  parquet::EncodedStatistics statistics;
  statistics.set_null_count(chunk.levels - chunk.values);
  statistics.set_is_signed(column.sort_order() == parquet::SortOrder::SIGNED);
  if (const Extremes::Bounds bounds = chunk.extremes.ForParquet(leaf); bounds.min && bounds.max) {
    statistics.set_min(*bounds.min).set_max(*bounds.max);
    statistics.is_min_value_exact = statistics.is_max_value_exact = bounds.exact;
  }
  return statistics;
}

}  // namespace

absl::StatusOr<std::string> EncodeFooter(const FileSchema& schema, const FileOptions& options,
                                         const std::vector<RowGroupSummary>& groups) {
  using parquet::ParquetVersion;
  const auto properties =
      parquet::WriterProperties::Builder()
          .compression(options.compression)
          ->version(options.parquet_version == 1 ? ParquetVersion::PARQUET_1_0 : ParquetVersion::PARQUET_2_6)
          ->created_by("headrace version " HEADRACE_VERSION)
          ->build();
  const auto file = parquet::FileMetaDataBuilder::Make(schema.descriptor.get(), properties);
  int64_t offset = kParquetMagic.size();
  for (const RowGroupSummary& group : groups) {
    parquet::RowGroupMetaDataBuilder* builder = file->AppendRowGroup();
    builder->set_num_rows(group.rows);
    int64_t uncompressed_bytes = 0;
    for (size_t i = 0; i < group.chunks.size(); ++i) {
      const ChunkSummary& chunk = group.chunks[i];
      const bool has_dictionary = chunk.dictionary_bytes > 0;
      std::map<Encoding::type, int32_t> dictionary_pages;
      if (has_dictionary) dictionary_pages[Encoding::PLAIN] = 1;
      std::map<Encoding::type, int32_t> data_pages = {
          {has_dictionary ? Encoding::RLE_DICTIONARY : Encoding::PLAIN, chunk.data_pages - chunk.delta_pages},
          {schema.leaves[i].storage == Storage::kBytes ? Encoding::DELTA_LENGTH_BYTE_ARRAY
                                                       : Encoding::DELTA_BINARY_PACKED,
           chunk.delta_pages}};
      std::erase_if(data_pages, [](const auto& pages) { return pages.second == 0; });
      parquet::ColumnChunkMetaDataBuilder* column = builder->NextColumnChunk();
      column->SetStatistics(EncodeStatistics(schema.leaves[i], chunk, *column->descr()));
      column->Finish(chunk.levels, has_dictionary ? offset : 0, -1, offset + chunk.dictionary_bytes,
                     chunk.bytes, chunk.uncompressed_bytes, has_dictionary, false, dictionary_pages,
                     data_pages);
      offset += chunk.bytes;
      uncompressed_bytes += chunk.uncompressed_bytes;
    }
    builder->Finish(uncompressed_bytes);
  }
  HEADRACE_ASSIGN_OR_RETURN(const auto stream, FromArrow(arrow::io::BufferOutputStream::Create()));
  file->Finish()->WriteTo(stream.get());
  HEADRACE_ASSIGN_OR_RETURN(const auto metadata, FromArrow(stream->Finish()));
  std::string footer = metadata->ToString().append(4, '\0').append(kParquetMagic);
  SaveRaw(static_cast<uint32_t>(metadata->size()), footer.data() + metadata->size());
  return footer;
}

std::vector<ColumnStats> StatsOf(const FileSchema& schema, const std::vector<RowGroupSummary>& groups) {
  std::vector<ColumnStats> all;
  for (const Leaf& leaf : schema.leaves) {
    ColumnStats stats = {.column_id = leaf.column_id};
    Extremes extremes;
    for (const RowGroupSummary& group : groups) {
      const ChunkSummary& chunk = group.chunks[all.size()];
      stats.bytes += chunk.bytes;
      stats.values += chunk.values;
      stats.nulls += chunk.levels - chunk.values;
      extremes.Add(chunk.extremes);
    }
    Extremes::Bounds bounds = extremes.ForCatalog(leaf);
    stats.min = std::move(bounds.min);
    stats.max = std::move(bounds.max);
    if (leaf.storage == Storage::kFloat || leaf.storage == Storage::kDouble)
      stats.has_nan = extremes.has_nan();
    all.push_back(std::move(stats));
  }
  return all;
}

}  // namespace headrace::lake
