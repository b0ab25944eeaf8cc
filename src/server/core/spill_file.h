// Where one load's early fragments wait on disk.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "server/core/buffer_pool.h"
#include "server/core/reassembly.h"

namespace headrace::server {

// The file is made on the first write and has no name, so it goes with this object or with the process. For
// one thread at a time.
class SpillFile {
 public:
  explicit SpillFile(std::string folder) : folder_(std::move(folder)) {}
  ~SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  absl::Status Write(Stamp stamp, const std::vector<Chunk>& chunks);
  // Once for each write. Frees the disk space.
  absl::StatusOr<std::vector<Chunk>> Read(Stamp stamp, BufferPool& buffers);

 private:
  struct Extent {
    uint64_t offset = 0;
    size_t size = 0;
    uint64_t checksum = 0;
    std::vector<std::pair<uint64_t, size_t>> chunks;  // Rows and bytes.
  };

  const std::string folder_;
  int fd_ = -1;
  uint64_t end_ = 0;
  std::map<Stamp, Extent> extents_;
};

}  // namespace headrace::server
