// The deleted rows of one data file, and when each was deleted.
#pragma once

#include <array>
#include <cstdint>
#include <roaring/roaring.hh>
#include <vector>

#include "lake/catalog/files.h"

namespace headrace::lake {

using Positions = roaring::Roaring;

Positions PositionsOf(const std::vector<int64_t>& rising);

// Takes eight bytes for each row. Its positions rise strictly.
class DeleteHistory {
 public:
  // From the delete file and the inlined deletes of a file that has been located.
  static absl::StatusOr<DeleteHistory> Read(const ListedFile& file);
  static DeleteHistory Of(const Positions& positions, int64_t snapshot);
  static DeleteHistory Of(std::vector<InlinedDelete> deletes);

  size_t size() const { return rows_.size(); }
  bool empty() const { return rows_.empty(); }
  uint32_t position(size_t index) const { return rows_[index].position; }
  int64_t snapshot(size_t index) const { return snapshots_[rows_[index].snapshot_index]; }

  // `position` is above all that it has.
  void Append(uint32_t position, int64_t snapshot);
  // A row that both have keeps the earlier snapshot.
  void Merge(const DeleteHistory& other);

  Positions AllPositions() const;
  std::vector<InlinedDelete> AsInlined() const;

 private:
  struct DeletedRow {
    uint32_t position;
    uint32_t snapshot_index;
  };

  static constexpr size_t kRecentSnapshots = 512;

  uint32_t IndexOfSnapshot(int64_t snapshot);

  std::vector<DeletedRow> rows_;
  std::vector<int64_t> snapshots_;  // One may be here more than once.
  // The likely place of a snapshot in `snapshots_`, by the low bits of its id.
  std::array<uint32_t, kRecentSnapshots> recent_ = {};
};

// The positions of the rows that are deleted at `snapshot`, rising. The file has been located.
absl::StatusOr<std::vector<int64_t>> ReadDeletes(const ListedFile& file, int64_t snapshot);

}  // namespace headrace::lake
