// One file that a load reads, on disk or on S3.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/filesystem/type_fwd.h>
#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

namespace headrace::io {

struct SourceFile {
  std::string path;      // "-" is standard input.
  std::string name;      // For messages.
  bool regular = false;  // It can be read again, and at any offset. Only then is the rest set.
  uint64_t size = 0;
  timespec modified{};
  std::shared_ptr<arrow::fs::FileSystem> s3;  // Set if the file is on S3.
  bool is_folder = false;                     // Never for those that ListFiles returns.
  std::string command;                        // If it is set, the file is its output, and has no path.
};

// `s3` is null for a local path. Fails unless the file or folder can be read.
absl::StatusOr<SourceFile> Stat(const std::shared_ptr<arrow::fs::FileSystem>& s3, const std::string& path);

// The paths of what is in a folder, in no order. For S3 the rest is set too; otherwise that takes Stat.
absl::StatusOr<std::vector<SourceFile>> ListFolder(const SourceFile& folder);

// `file` must be regular.
arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenAtAnyOffset(const SourceFile& file);

// Unset unless every file is regular.
std::optional<uint64_t> TotalSize(const std::vector<SourceFile>& files);

// Fails if a regular file is no longer as it was listed. What was read may then be part old and part new.
absl::Status CheckUnchanged(const SourceFile& file);

// The fingerprint that release 0.1.0 stored with the labels of regular files. Of a file over 16 MiB it covers
// 16 MiB, in evenly spaced pieces.
inline constexpr std::string_view kSamplePrefix = "files1:";
absl::StatusOr<std::string> SampledFingerprint(const std::vector<SourceFile>& files);

}  // namespace headrace::io
