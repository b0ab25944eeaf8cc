#include "formats/source_files.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::formats {
namespace {

absl::Status CannotRead(int error, const std::string& path) {
  return absl::ErrnoToStatus(error, "cannot read " + Printable(path));
}

// What Spark and Hadoop leave beside their data, and hidden files.
bool IsMarker(const std::string& name) {
  return name.starts_with('.') || name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata";
}

absl::StatusOr<std::vector<std::string>> FolderEntries(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!IsMarker(entry->path().filename())) paths.push_back(entry->path());
  }
  if (error) return CannotRead(error.value(), folder);
  if (paths.empty()) return absl::NotFoundError("the folder " + Printable(folder) + " has no files to load");
  std::ranges::sort(paths);
  return paths;
}

absl::Status Add(const std::string& path, bool in_folder, std::vector<SourceFile>& files) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || access(path.c_str(), R_OK) != 0) return CannotRead(errno, path);
  if (!S_ISDIR(info.st_mode)) {
    files.push_back({.path = path,
                     .name = Printable(path),
                     .regular = S_ISREG(info.st_mode),
                     .size = static_cast<uint64_t>(info.st_size),
                     .modified = info.st_mtim});
    return absl::OkStatus();
  }
  // Skipping it would lose its rows, and entering it would lose columns that its name stands for.
  if (in_folder) {
    return absl::InvalidArgumentError(Printable(path) +
                                      " is a folder inside a folder; name the files or folders to load");
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> entries, FolderEntries(path));
  for (const std::string& entry : entries) HEADRACE_RETURN_IF_ERROR(Add(entry, true, files));
  return absl::OkStatus();
}

absl::Status HashFile(const SourceFile& file, XXH3_state_t* hash) {
  constexpr uint64_t kPieceBytes = 64 << 10;
  constexpr uint64_t kMaxPieces = 256;
  const int fd = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return CannotRead(errno, file.path);
  const absl::Cleanup close_file = [fd] { close(fd); };

  const std::string size = absl::StrCat(file.size, ":");
  XXH3_128bits_update(hash, size.data(), size.size());
  const uint64_t pieces = std::min(kMaxPieces, (file.size + kPieceBytes - 1) / kPieceBytes);
  std::string piece(std::min(kPieceBytes, file.size), '\0');
  for (uint64_t i = 0; i < pieces; ++i) {
    // The first starts the file and the last ends it. Unless there are too few, they leave no gap.
    const uint64_t offset = i == 0 ? 0 : (file.size - piece.size()) * i / (pieces - 1);
    for (size_t done = 0; done < piece.size();) {
      const ssize_t count = pread(fd, piece.data() + done, piece.size() - done, offset + done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return CannotRead(errno, file.path);
      if (count == 0) break;
      XXH3_128bits_update(hash, piece.data() + done, count);
      done += count;
    }
  }
  return CheckUnchanged(file);
}

}  // namespace

absl::StatusOr<std::vector<SourceFile>> ListFiles(const std::vector<std::string>& paths) {
  if (paths.empty()) return absl::InvalidArgumentError("there are no files to load");
  if (std::ranges::count(paths, "-") > 1) {
    return absl::InvalidArgumentError("standard input (-) can be read only once");
  }
  std::vector<SourceFile> files;
  for (const std::string& path : paths) {
    if (path == "-") {
      files.push_back({.path = path, .name = "standard input"});
    } else {
      HEADRACE_RETURN_IF_ERROR(Add(path, false, files));
    }
  }
  return files;
}

std::optional<uint64_t> TotalSize(const std::vector<SourceFile>& files) {
  uint64_t total = 0;
  for (const SourceFile& file : files) {
    if (!file.regular) return std::nullopt;
    total += file.size;
  }
  return total;
}

absl::Status CheckUnchanged(const SourceFile& file) {
  if (!file.regular) return absl::OkStatus();
  struct stat info{};
  if (stat(file.path.c_str(), &info) != 0) return CannotRead(errno, file.path);
  if (static_cast<uint64_t>(info.st_size) == file.size && info.st_mtim.tv_sec == file.modified.tv_sec &&
      info.st_mtim.tv_nsec == file.modified.tv_nsec) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(file.name + " changed during the load; load it once it is complete");
}

absl::StatusOr<std::string> Fingerprint(const std::vector<SourceFile>& files) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  if (!hash) return absl::ResourceExhaustedError("no memory to fingerprint the files");
  XXH3_128bits_reset(hash.get());
  for (const SourceFile& file : files) HEADRACE_RETURN_IF_ERROR(HashFile(file, hash.get()));
  const XXH128_hash_t digest = XXH3_128bits_digest(hash.get());
  return absl::StrFormat("files1:%016x%016x", digest.high64, digest.low64);
}

}  // namespace headrace::formats
