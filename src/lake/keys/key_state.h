// Where the live rows of a table with a primary key are, at its newest snapshot.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/time/time.h>

#include "lake/catalog/files.h"
#include "lake/catalog/keys.h"
#include "lake/keys/key_cache.h"
#include "lake/read/delete_history.h"
#include "lake/store.h"

namespace headrace::lake {

struct LiveFile {
  // The positions in its delete file. Inlined deletes are never among them.
  absl::StatusOr<std::shared_ptr<const Positions>> FiledDeletes(KeyCache& cache, int64_t snapshot) const;
  KeyCache::Key DeletesKey() const;
  // The file with its inlined deletes, for reading its live rows. The snapshots of those deletes are left
  // zero.
  ListedFile WithAllDeletes() const;

  ListedFile listed;  // Located, and without its inlined deletes.
  Positions inlined_deletes;
  StoredIndex index;
};

struct InlinedPlace {
  size_t sql_table = 0;  // In KeyState::inlined_tables.
  int64_t row_id = 0;
  std::string sequence;
};

// It has no lock. Only the thread that has the table's turn (see Publisher::TakeTurn) may use it, and the
// threads that this one starts.
struct KeyState {
  // Returns the cached state if that is still current, and otherwise reads it. Null if the table has been
  // dropped. With `replacing`, the result may lack the files and rows, so they need not be readable.
  static absl::StatusOr<std::shared_ptr<KeyState>> Newest(Connection& db, const Store& store, KeyCache& cache,
                                                          int64_t table_id, bool replacing = false);
  // The same, but it does not read the table again if no snapshot has followed the cached state. So the
  // table's options may be a second old.
  static absl::StatusOr<std::shared_ptr<KeyState>> Recent(Connection& db, const Store& store, KeyCache& cache,
                                                          int64_t table_id, bool replacing);
  static KeyCache::Key CacheKey(int64_t table_id) { return {KeyCache::Kind::kTable, table_id, 0, 0}; }

  // Whether the table is unchanged since this state was read. Only this check keeps two processes from
  // publishing over each other.
  absl::StatusOr<bool> IsCurrent(Connection& db) const;

  // `rows` has these columns and is in the SQL table `sql_name`, and `row_id` gives the id of each.
  absl::Status AddInlined(const arrow::RecordBatch& rows, const Columns& columns, const std::string& sql_name,
                          absl::FunctionRef<int64_t(uint32_t)> row_id);

  size_t bytes() const;

  Table table;
  absl::Time table_read_at;  // By SteadyNow.
  int64_t snapshot = 0;
  int64_t published = 0;
  std::string mark;  // From ReadTableMark.
  std::vector<LiveFile> files;
  std::vector<std::string> inlined_tables;                 // Their SQL names.
  absl::flat_hash_map<std::string, InlinedPlace> inlined;  // By key.
  // The size of all the keys and sequence values that were ever added to `inlined`.
  size_t inlined_key_bytes = 0;
};

}  // namespace headrace::lake
