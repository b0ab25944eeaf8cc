// The deleted rows of one data file, and when each was deleted.
#pragma once

#include <cstdint>
#include <roaring/roaring.hh>
#include <span>
#include <vector>

#include "lake/catalog/files.h"

namespace headrace::lake {

using Positions = roaring::Roaring;

Positions PositionsOf(const std::vector<int64_t>& rising);

// Pairs of a row's position in its file and the snapshot that deleted it, in rising order of position. Each
// position is there once, and takes twelve bytes.
class DeleteHistory {
 public:
  // Reads a file's delete file and its inlined deletes. Call Store::Locate first. Reserves `room` more
  // positions, for a later Merge.
  static absl::StatusOr<DeleteHistory> Read(const ListedFile& file, size_t room = 0);
  static DeleteHistory Of(const Positions& positions, int64_t snapshot);
  static DeleteHistory Of(std::vector<InlinedDelete> deletes);

  size_t size() const { return positions_.size(); }
  bool empty() const { return positions_.empty(); }
  uint32_t position(size_t index) const { return positions_[index]; }
  int64_t snapshot(size_t index) const { return snapshots_[index]; }
  std::span<const uint32_t> positions() const { return positions_; }
  std::span<const int64_t> snapshots() const { return snapshots_; }

  // `position` must be above every position so far.
  void Append(uint32_t position, int64_t snapshot) {
    positions_.push_back(position);
    snapshots_.push_back(snapshot);
  }
  // A row that both have keeps the earlier snapshot.
  void Merge(const DeleteHistory& other);

  Positions AllPositions() const;
  std::vector<InlinedDelete> AsInlined() const;

 private:
  void Reserve(size_t count);

  std::vector<uint32_t> positions_;
  std::vector<int64_t> snapshots_;  // One for each position.
};

// The positions of the rows that are deleted at `snapshot`, rising. The file has been located.
absl::StatusOr<std::vector<int64_t>> ReadDeletes(const ListedFile& file, int64_t snapshot);

}  // namespace headrace::lake
