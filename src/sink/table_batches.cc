#include "sink/table_batches.h"

#include <map>

#include "base/joined_chunks.h"
#include "base/status.h"

namespace headrace::sink {

absl::Status TableBatches::Add(const Batch& joined) {
  std::map<uint32_t, Batch> by_table;
  for (const Chunk& chunk : joined.chunks) {
    HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> sections, SplitJoinedChunk(chunk, next_.size()));
    for (Chunk& section : sections) {
      Batch& batch = by_table[section.table];
      batch.rows += section.rows;
      batch.bytes += section.size();
      batch.chunks.push_back(std::move(section));
    }
  }

  for (auto& [table, batch] : by_table) {
    batch.table = table;
    batch.ordinal = next_[table].ordinal++;
    batch.first_row = next_[table].row;
    next_[table].row += batch.rows;
    batch.first_index = joined.first_index;
    batch.last_index = joined.last_index;
    batch.reservation = joined.reservation;
    unwritten_.push_back(std::move(batch));
  }
  return absl::OkStatus();
}

}  // namespace headrace::sink
