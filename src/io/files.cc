#include "io/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/util/future.h>

#include "base/status.h"
#include "base/text.h"
#include "io/digest.h"
#include "io/s3.h"

namespace headrace::io {
namespace {

absl::Status CannotRead(int error, const std::string& path) {
  return absl::ErrnoToStatus(error, "cannot read " + Printable(path));
}

absl::Status CannotRead(const arrow::Status& status, const std::string& path) {
  return absl::InternalError(
      absl::StrCat("cannot read ", Printable(path), ": ", Printable(status.message())));
}

using FileSystemPtr = std::shared_ptr<arrow::fs::FileSystem>;

SourceFile ObjectOf(const FileSystemPtr& s3, const arrow::fs::FileInfo& info) {
  const std::string path = absl::StrCat(kS3Scheme, info.path());
  // S3 gives fractions of a second only in a listing. Drop them, so that CheckUnchanged can compare times.
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(info.mtime().time_since_epoch());
  return {path, Printable(path), true, static_cast<uint64_t>(info.size()), {.tv_sec = seconds.count()},
          s3,   !info.IsFile()};
}

arrow::Status HashFile(const SourceFile& file, Digest& digest) {
  constexpr int64_t kPieceBytes = 64 << 10;
  constexpr int64_t kMaxPieces = 256;
  const auto bytes = static_cast<int64_t>(file.size);
  digest.Add(absl::StrCat(bytes, ":"));
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::io::RandomAccessFile> in, OpenAtAnyOffset(file));
  if (file.s3 && bytes <= kPieceBytes * kMaxPieces) {  // One request, in place of one for each piece.
    ARROW_ASSIGN_OR_RAISE(auto whole, in->ReadAt(0, bytes));
    in = std::make_shared<arrow::io::BufferReader>(std::move(whole));
  }
  const int64_t pieces = std::min(kMaxPieces, (bytes + kPieceBytes - 1) / kPieceBytes);
  const int64_t length = std::min(kPieceBytes, bytes);
  // The first piece starts the file and the last ends it. In a file of up to 16 MiB, they leave no gap.
  const auto offset = [&](int64_t i) { return i == 0 ? 0 : (bytes - length) * i / (pieces - 1); };
  std::vector<arrow::Future<std::shared_ptr<arrow::Buffer>>> requests;
  for (int64_t i = 0; file.s3 && i < pieces; ++i) requests.push_back(in->ReadAsync(offset(i), length));
  for (int64_t i = 0; i < pieces; ++i) {
    ARROW_ASSIGN_OR_RAISE(const auto piece, file.s3 ? requests[i].result() : in->ReadAt(offset(i), length));
    digest.Add(std::string_view(*piece));
  }
  return arrow::Status::OK();
}

}  // namespace

absl::StatusOr<SourceFile> Stat(const FileSystemPtr& s3, const std::string& path) {
  if (s3) {
    const arrow::Result<arrow::fs::FileInfo> info = s3->GetFileInfo(S3Key(path));
    if (!info.ok()) return CannotRead(info.status(), path);
    if (!info->IsFile() && !info->IsDirectory()) return CannotRead(ENOENT, path);
    return ObjectOf(s3, *info);
  }
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || access(path.c_str(), R_OK) != 0) return CannotRead(errno, path);
  return SourceFile{path,         Printable(path), S_ISREG(info.st_mode), static_cast<uint64_t>(info.st_size),
                    info.st_mtim, nullptr,         S_ISDIR(info.st_mode)};
}

absl::StatusOr<std::vector<SourceFile>> ListFolder(const SourceFile& folder) {
  std::vector<SourceFile> entries;
  if (folder.s3) {
    arrow::fs::FileSelector selector;
    selector.base_dir = S3Key(folder.path);
    const arrow::Result<arrow::fs::FileInfoVector> infos = folder.s3->GetFileInfo(selector);
    if (!infos.ok()) return CannotRead(infos.status(), folder.path);
    for (const arrow::fs::FileInfo& info : *infos) entries.push_back(ObjectOf(folder.s3, info));
    return entries;
  }
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder.path, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back({.path = entry->path()});
  }
  if (error) return CannotRead(error.value(), folder.path);
  return entries;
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
  HEADRACE_ASSIGN_OR_RETURN(const SourceFile now, Stat(file.s3, file.path));
  const bool same_time =
      now.modified.tv_sec == file.modified.tv_sec && now.modified.tv_nsec == file.modified.tv_nsec;
  if (now.size == file.size && same_time) return absl::OkStatus();
  return absl::FailedPreconditionError(file.name + " changed during the load; load it once it is complete");
}

absl::StatusOr<std::string> SampledFingerprint(const std::vector<SourceFile>& files) {
  Digest digest;
  for (const SourceFile& file : files) {
    if (const arrow::Status read = HashFile(file, digest); !read.ok()) return CannotRead(read, file.path);
    HEADRACE_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  return absl::StrCat(kSamplePrefix, digest.Hex());
}

}  // namespace headrace::io
