// Where a load's files wait until it commits, and how those of a dead load are cleared away.
//
// Each load has a folder under Store::staging_path. Its files lack the suffix .parquet there, because
// DuckDB's cleanup deletes Parquet files that the catalog does not list. They get their place in the table's
// folder just before the commit. A note of that folder is written first, so that whoever finds the load dead
// can ask the catalog what became of it, and finish or undo the step.
//
// In a lake on one machine, a load lives while its process keeps the folder locked, and its files are
// renamed. For a shared lake, see shared_staging.h.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "lake/catalog/files.h"
#include "lake/disk.h"
#include "lake/store.h"

namespace headrace::lake {

// The staged files of one load, publish or maintenance job.
//
// A Staging starts *unclaimed*, with nothing in the storage. Claim makes the folder, and takes the lock or
// lease that keeps sweeps away. The first call that needs the folder does that by itself. Discard, Finish and
// Leave each end the claim, and the destructor calls Discard.
//
// Claim, Folder, CreateFile, CopyFile and RemoveFile are thread-safe: `mutex_` guards the claim and `names_`
// among them. The other calls take no lock, and must not overlap with any call.
class Staging {
 public:
  explicit Staging(Store& store);
  ~Staging() { Discard(); }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const std::string& id() const { return id_; }
  Store& store() const { return store_; }

  // Taking a lease is a transaction of its own. So call this before a transaction that may create a file.
  absl::Status Claim();

  // Sets `name` to the path that the file will have from its table's folder on. `subfolder` is empty, or a
  // partition's folder.
  absl::StatusOr<std::unique_ptr<NewFile>> CreateFile(std::string& name, std::string_view suffix = ".parquet",
                                                      std::string_view subfolder = "");
  // The same for a copy of the Parquet file at `path`. Returns the name.
  absl::StatusOr<std::string> CopyFile(const std::string& path, std::string_view subfolder);
  absl::Status RemoveFile(const std::string& name) const;

  // Has a file that was created without a subfolder go into one. Returns its new name.
  std::string PutInto(const std::string& subfolder, const std::string& name) {
    return names_.emplace_back(subfolder + name);
  }
  // The commit will not list this file, which an earlier run of its transaction may have moved to the table.
  void Abandon(const std::string& name) { abandoned_.push_back(name); }

  // A local folder for temporary files, which the caller unlinks as soon as it has opened them.
  absl::StatusOr<std::string> Folder();

  // Call inside the transaction that names the files, for each table, before MoveIntoTable. Returns a
  // conflict if the lease has ended, since others may then have taken the load for dead. Set `durable` for a
  // load whose files stay here after the transaction, such as a prepared one.
  absl::Status NoteTableFolder(Connection& db, const std::string& table_folder, bool durable);

  // Catalog::Write, for the transaction that names the files of these. Null ones are passed over.
  static absl::Status Write(Store& store, std::span<Staging* const> stagings, const Catalog::Body& body,
                            WriteOptions options);

  // The load did not commit: removes its files, wherever they have got to. If a COMMIT went unanswered, it
  // has SweepStaging do that, which removes no file that the catalog names.
  void Discard();
  // The load has committed: removes only what is left here.
  void Finish();
  // The load is prepared, or waits for its publish: leaves the rest to SweepStaging.
  void Leave();

 private:
  absl::StatusOr<std::string> NewName(std::string_view suffix, std::string_view subfolder);
  // Removes these files from every table folder that has been noted. Returns whether they are all gone.
  bool RemoveFromTables(const std::vector<std::string>& names) const;
  bool is_claimed() const { return lock_.is_open() || lease_; }

  Store& store_;
  const std::string id_;
  Mutex mutex_;  // For the thread-safe calls.
  Handle lock_;
  std::shared_ptr<Lease> lease_;  // In place of the lock, if the lake is shared.
  std::vector<std::string> names_;
  std::vector<std::string> abandoned_;
  std::vector<std::string> table_folders_;  // Where its files may have been moved to.
  Handle note_;                             // The file that lists `table_folders_` for a sweep.
  bool in_doubt_ = false;
};

// Where any process finds a file that is still staged.
std::string StagedPath(const Store& store, const std::string& staging_id, const std::string& name);
ListedFile StagedFile(const Store& store, const std::string& staging_id, const DataFile& file);

// For the body of a Write: has a load's files in their table's folder, durably, by the time it commits. Those
// that are there already stay. On S3 they are copied between two runs of the body, unless `at_once` is set.
absl::Status MoveIntoTable(Store& store, const std::string& staging_id, const std::string& table_folder,
                           std::span<const std::string> names, bool at_once = false);

// Keeps SweepStaging away from all prepared loads while the handle lives. Take it before any transaction.
absl::StatusOr<Handle> HoldOffSweeps(const Store& store);

// Removes the staging folder of a prepared load that has committed.
void RemoveStaging(const Store& store, const std::string& staging_id);

// Removes the files of loads that are neither running, prepared nor committed, and gives up prepared loads
// that have expired. May do nothing while another thread or process is at work in the staging folder itself.
absl::Status SweepStaging(Store& store);

}  // namespace headrace::lake
