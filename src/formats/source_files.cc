#include "formats/source_files.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/util/future.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/s3.h"

namespace headrace::formats {
namespace {

absl::Status CannotRead(int error, const std::string& path) {
  return absl::ErrnoToStatus(error, "cannot read " + Printable(path));
}

absl::Status EmptyFolder(const std::string& path) {
  return absl::NotFoundError("the folder " + Printable(path) + " has no files to load");
}

// Skipping it would lose its rows, and entering it would lose columns that its name stands for.
absl::Status FolderInFolder(const std::string& path) {
  return absl::InvalidArgumentError(Printable(path) +
                                    " is a folder inside a folder; name the files or folders to load");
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
  if (paths.empty()) return EmptyFolder(folder);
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
  if (in_folder) return FolderInFolder(path);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> entries, FolderEntries(path));
  for (const std::string& entry : entries) HEADRACE_RETURN_IF_ERROR(Add(entry, true, files));
  return absl::OkStatus();
}

absl::Status CannotRead(const arrow::Status& status, const std::string& path) {
  return absl::InternalError(
      absl::StrCat("cannot read ", Printable(path), ": ", Printable(status.message())));
}

SourceFile ObjectOf(const std::shared_ptr<arrow::fs::FileSystem>& s3, const arrow::fs::FileInfo& info) {
  const std::string path = absl::StrCat(kS3Scheme, info.path());
  // Only a listing has the fraction of a second.
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(info.mtime().time_since_epoch());
  return {path, Printable(path), true, static_cast<uint64_t>(info.size()), {.tv_sec = seconds.count()}, s3};
}

absl::Status AddFromS3(const std::shared_ptr<arrow::fs::FileSystem>& s3, const std::string& path,
                       std::vector<SourceFile>& files) {
  const arrow::Result<arrow::fs::FileInfo> info = s3->GetFileInfo(S3Key(path));
  if (!info.ok()) return CannotRead(info.status(), path);
  if (info->IsFile()) {
    files.push_back(ObjectOf(s3, *info));
    return absl::OkStatus();
  }
  if (!info->IsDirectory()) return CannotRead(ENOENT, path);
  arrow::fs::FileSelector folder;
  folder.base_dir = S3Key(path);
  arrow::Result<arrow::fs::FileInfoVector> entries = s3->GetFileInfo(folder);
  if (!entries.ok()) return CannotRead(entries.status(), path);
  std::erase_if(*entries, [](const arrow::fs::FileInfo& entry) { return IsMarker(entry.base_name()); });
  if (entries->empty()) return EmptyFolder(path);
  std::ranges::sort(*entries, arrow::fs::FileInfo::ByPath());
  for (const arrow::fs::FileInfo& entry : *entries) {
    if (!entry.IsFile()) return FolderInFolder(absl::StrCat(kS3Scheme, entry.path()));
    files.push_back(ObjectOf(s3, entry));
  }
  return absl::OkStatus();
}

arrow::Status HashFile(const SourceFile& file, XXH3_state_t* hash) {
  constexpr int64_t kPieceBytes = 64 << 10;
  constexpr int64_t kMaxPieces = 256;
  const auto bytes = static_cast<int64_t>(file.size);
  const std::string size = absl::StrCat(bytes, ":");
  XXH3_128bits_update(hash, size.data(), size.size());
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::io::RandomAccessFile> in, OpenAtAnyOffset(file));
  if (file.s3 && bytes <= kPieceBytes * kMaxPieces) {  // One request, in place of one for each piece.
    ARROW_ASSIGN_OR_RAISE(auto whole, in->ReadAt(0, bytes));
    in = std::make_shared<arrow::io::BufferReader>(std::move(whole));
  }
  const int64_t pieces = std::min(kMaxPieces, (bytes + kPieceBytes - 1) / kPieceBytes);
  const int64_t length = std::min(kPieceBytes, bytes);
  // The first starts the file and the last ends it. Unless there are too few, they leave no gap.
  const auto offset = [&](int64_t i) { return i == 0 ? 0 : (bytes - length) * i / (pieces - 1); };
  std::vector<arrow::Future<std::shared_ptr<arrow::Buffer>>> requests;
  for (int64_t i = 0; file.s3 && i < pieces; ++i) requests.push_back(in->ReadAsync(offset(i), length));
  for (int64_t i = 0; i < pieces; ++i) {
    ARROW_ASSIGN_OR_RAISE(const auto piece, file.s3 ? requests[i].result() : in->ReadAt(offset(i), length));
    XXH3_128bits_update(hash, piece->data(), piece->size());
  }
  return arrow::Status::OK();
}

}  // namespace

absl::StatusOr<std::vector<SourceFile>> ListFiles(const std::vector<std::string>& paths,
                                                  const std::string& s3_endpoint) {
  if (paths.empty()) return absl::InvalidArgumentError("there are no files to load");
  if (std::ranges::count(paths, "-") > 1) {
    return absl::InvalidArgumentError("standard input (-) can be read only once");
  }
  std::vector<SourceFile> files;
  std::shared_ptr<arrow::fs::FileSystem> s3;
  for (const std::string& path : paths) {
    if (path == "-") {
      files.push_back({.path = path, .name = "standard input"});
    } else if (IsOnS3(path)) {
      HEADRACE_RETURN_IF_ERROR(CheckS3Path(path));
      if (!s3) {
        HEADRACE_ASSIGN_OR_RETURN(s3, ConnectToS3(s3_endpoint));
      }
      HEADRACE_RETURN_IF_ERROR(AddFromS3(s3, path, files));
    } else {
      HEADRACE_RETURN_IF_ERROR(Add(path, false, files));
    }
  }
  return files;
}

arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenAtAnyOffset(const SourceFile& file) {
  if (file.s3) return OpenS3File(*file.s3, file.path, static_cast<int64_t>(file.size));
  return arrow::io::ReadableFile::Open(file.path);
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
  std::vector<SourceFile> now;
  HEADRACE_RETURN_IF_ERROR(file.s3 ? AddFromS3(file.s3, file.path, now) : Add(file.path, true, now));
  if (now[0].size == file.size && now[0].modified.tv_sec == file.modified.tv_sec &&
      now[0].modified.tv_nsec == file.modified.tv_nsec) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(file.name + " changed during the load; load it once it is complete");
}

absl::StatusOr<std::string> Fingerprint(const std::vector<SourceFile>& files) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  if (!hash) return absl::ResourceExhaustedError("no memory to fingerprint the files");
  XXH3_128bits_reset(hash.get());
  for (const SourceFile& file : files) {
    if (const arrow::Status read = HashFile(file, hash.get()); !read.ok()) return CannotRead(read, file.path);
    HEADRACE_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  const XXH128_hash_t digest = XXH3_128bits_digest(hash.get());
  return absl::StrFormat("files1:%016x%016x", digest.high64, digest.low64);
}

}  // namespace headrace::formats
