#include "server/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "wire/checksum.h"
#include "wire/payload.h"

namespace headrace::server {

SpillFile::~SpillFile() {
  if (fd_ >= 0) close(fd_);
}

absl::Status SpillFile::Error(const char* action, int error_number) const {
  const std::string message = absl::StrCat("cannot ", action, " a spill file in ", Quoted(folder_, SIZE_MAX),
                                           ": ", std::generic_category().message(error_number));
  return error_number == ENOSPC ? absl::ResourceExhaustedError(message) : absl::InternalError(message);
}

absl::Status SpillFile::Open() {
  std::error_code error;
  if (folder_.empty()) folder_ = std::filesystem::temp_directory_path(error);
  if (error) return Error("find a folder for", error.value());
  fd_ = open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (fd_ >= 0) return absl::OkStatus();
  // Not every file system has files without names.
  std::string path = folder_ + "/headrace-spill-XXXXXX";
  fd_ = mkostemp(path.data(), O_CLOEXEC);
  if (fd_ < 0) return Error("create", errno);
  unlink(path.c_str());
  return absl::OkStatus();
}

absl::Status SpillFile::Write(Stamp stamp, const std::vector<Chunk>& chunks) {
  if (fd_ < 0) HEADRACE_RETURN_IF_ERROR(Open());
  Extent extent{.offset = end_};
  wire::Checksum checksum;
  for (const Chunk& chunk : chunks) {
    std::string_view rest = chunk.ranges.front();
    checksum.Add(rest);
    extent.chunks.emplace_back(chunk.rows, rest.size());
    const uint64_t start = end_;
    for (uint64_t at = start; !rest.empty();) {
      const ssize_t written = pwrite(fd_, rest.data(), rest.size(), static_cast<off_t>(at));
      if (written < 0) return Error("write", errno);
      rest.remove_prefix(written);
      at += written;
    }
    extent.size = start - extent.offset + chunk.size();
    end_ += wire::Aligned(chunk.size());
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
    if (bytes < 0) return Error("read", errno);
    if (bytes == 0) break;  // Padding before an empty chunk was never written. The checksum tells.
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
    at += wire::Aligned(bytes);
  }
  if (checksum.Value() != extent.checksum)
    return absl::DataLossError("a spill file did not read back as written");
  return chunks;
}

}  // namespace headrace::server
