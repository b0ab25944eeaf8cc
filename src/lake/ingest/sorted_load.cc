#include "lake/ingest/sorted_load.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/status.h"
#include "lake/ingest/changes.h"
#include "lake/keys/file_index.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

absl::Status RisingKeys::Add(const WritePlan& plan, const Piece& piece) {
  if (piece.count == 0) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const Keys keys, CheckedKeys(plan, piece));
  bool rises = true;
  for (uint32_t row = 1; rises && row < keys.size(); ++row) rises = keys[row - 1] < keys[row];
  const MutexLock lock(mutex_);
  has_fallen_ |= !rises;
  if (!has_fallen_) pieces_[piece.rows_before] = {std::string(keys[0]), std::string(keys[keys.size() - 1])};
  return absl::OkStatus();
}

bool RisingKeys::do_rise() const {
  const MutexLock lock(mutex_);
  const auto falls = [](const auto& piece, const auto& next) {
    return piece.second.last >= next.second.first;
  };
  return !has_fallen_ && std::ranges::adjacent_find(pieces_, falls) == pieces_.end();
}

absl::Status CommitFilesAsTheyAre(OpenLake& store, const WritePlan& plan, const std::stop_token& stop,
                                  LoadedRows& rows) {
  const Table& table = plan.new_table;
  const Partition only_tablet = {std::make_shared<const Partitioning>(table.partitioning), {"0"}};
  for (DataFile& file : rows.files) {
    file.sorted_by = SignatureOf(KeyOrder(*table.key));
    file.partition = only_tablet;
  }
  const Indexer indexer = {
      store,         store.publisher.cache(), table,
      *rows.staging, /*snapshot=*/0,          SortLimits::For(store.publisher.memory_bytes(), 1),
      stop};
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<DataFile> indexes, indexer.WriteForStaged(rows.files));
  if (plan.options.hive_file_pattern) {
    for (DataFile& file : rows.files) file.name = rows.staging->PutInto(only_tablet.Folder(), file.name);
  }
  rows.edit_rows = [run = AddedRun::Of(rows.files, indexes)](TableEdit& edit, Connection&, int64_t) {
    edit.added_runs.push_back(run);
    edit.publishes_at_commit = true;
    return absl::OkStatus();
  };
  return absl::OkStatus();
}

}  // namespace headrace::lake
