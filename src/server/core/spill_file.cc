#include "server/core/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/status.h"
#include "base/temporary_file.h"
#include "ingest/limits.h"
#include "wire/checksum.h"

namespace headrace::server {

SpillFile::~SpillFile() {
  if (fd_ >= 0) close(fd_);
}

absl::Status SpillFile::Write(Stamp stamp, const std::vector<Chunk>& chunks) {
  if (fd_ < 0) {
    HEADRACE_ASSIGN_OR_RETURN(fd_, OpenTemporaryFile(folder_));
  }
  Extent extent{.offset = end_};
  wire::Checksum checksum;
  for (const Chunk& chunk : chunks) {
    extent.chunks.emplace_back(chunk.rows, chunk.size());
    uint64_t at = end_;
    for (std::string_view rest : chunk.ranges) {
      checksum.Add(rest);
      while (!rest.empty()) {
        const ssize_t written = pwrite(fd_, rest.data(), rest.size(), static_cast<off_t>(at));
        if (written < 0) return TemporaryFileError("write", folder_, errno);
        rest.remove_prefix(written);
        at += written;
      }
    }
    extent.size = at - extent.offset;
    end_ += ingest::Aligned(chunk.size());
  }
  extent.checksum = checksum.Value();
  extents_.emplace(stamp, std::move(extent));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Chunk>> SpillFile::Read(Stamp stamp, BufferPool& buffers) {
  const Extent extent = std::move(extents_.extract(stamp).mapped());
  const std::shared_ptr<char> buffer = buffers.Allocate(extent.size);
  for (size_t done = 0; done < extent.size;) {
    const ssize_t bytes =
        pread(fd_, buffer.get() + done, extent.size - done, static_cast<off_t>(extent.offset + done));
    if (bytes < 0) return TemporaryFileError("read", folder_, errno);
    // The file can end early, since the padding before an empty last chunk is never written. If data is
    // missing, the checksum fails.
    if (bytes == 0) break;
    done += bytes;
  }
  // Best effort: where holes are not supported, the space is freed when the load ends.
  fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent.offset),
            static_cast<off_t>(extent.size));

  std::vector<Chunk> chunks;
  wire::Checksum checksum;
  const char* at = buffer.get();
  for (const auto& [rows, bytes] : extent.chunks) {
    chunks.push_back({.rows = rows, .ranges = {{at, bytes}}, .owner = buffer});
    checksum.Add({at, bytes});
    at += ingest::Aligned(bytes);
  }
  if (checksum.Value() != extent.checksum)
    return absl::DataLossError("a spill file did not read back as written");
  return chunks;
}

}  // namespace headrace::server
