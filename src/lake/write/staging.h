// Where a load's files wait until it commits, and how those of a dead load are cleared away.
//
// Each load has a folder data/.staging/ID, which its process keeps locked. Its files lack the suffix .parquet
// there, because DuckDB's cleanup deletes Parquet files that the catalog does not list. Inside the commit's
// transaction they move to the table's folder. A note of that folder is written first, so that whoever finds
// the staging folder unlocked can ask the catalog what became of the load, and finish or undo the move.
#pragma once

#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/disk.h"
#include "lake/store.h"

namespace headrace::lake {

// One thread at a time may use it. Unless it is told to Leave, it takes its files with it.
class Staging {
 public:
  explicit Staging(const Store& store);
  ~Staging() { Discard(); }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const std::string& id() const { return id_; }

  // Sets `name` to what the file will be called in its table's folder.
  absl::StatusOr<Handle> CreateFile(std::string& name);

  std::string PathOf(const std::string& name) const;

  // Creates the folder if it is not yet there.
  absl::StatusOr<std::string> Folder();

  // Call before a transaction that may name the files. `durable` is for a prepared load, whose files stay
  // here.
  absl::Status NoteTableFolder(const std::string& table_folder, bool durable);

  // The load surely did not commit: removes its files, wherever they have got to.
  void Discard();
  // The load has committed: removes only what is left here.
  void Finish();
  // The load is prepared, or its outcome is unknown: leaves the rest to SweepStaging.
  void Leave();

 private:
  const Store& store_;
  const std::string id_;
  Handle lock_;  // Open once the folder is there.
  std::vector<std::string> names_;
  std::optional<std::string> table_folder_;
};

// Moves a load's files to their table's folder, durably. Those that are there already stay.
absl::Status PublishFiles(const Store& store, const std::string& staging_id, const std::string& table_folder,
                          const std::vector<DataFile>& files);

// Keeps SweepStaging away from all prepared loads while the handle lives. Take it before any transaction.
absl::StatusOr<Handle> HoldOffSweeps(const Store& store);

// Removes the staging folder of a prepared load that has committed.
void RemoveStaging(const Store& store, const std::string& staging_id);

// Removes the files of loads that are neither running, prepared nor committed, and gives up prepared loads
// that have expired. Does nothing while another thread or process is at work in the staging folder itself.
absl::Status SweepStaging(Store& store);

}  // namespace headrace::lake
