// Finding the files that a load reads, on disk or on S3.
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
};

// Replaces each folder by its files, and checks that every file can be read.
absl::StatusOr<std::vector<SourceFile>> ListFiles(const std::vector<std::string>& paths,
                                                  const std::string& s3_endpoint = "");

// `file` must be regular.
arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenAtAnyOffset(const SourceFile& file);

// Unset unless every file is regular.
std::optional<uint64_t> TotalSize(const std::vector<SourceFile>& files);

// Fails if a regular file is no longer as it was listed. What was read may then be part old and part new.
absl::Status CheckUnchanged(const SourceFile& file);

// A hash of the order, sizes and contents of regular files, but not of their names or times. Of a file over
// 16 MiB it reads 16 MiB, in evenly spaced pieces. Sinks store it, so it must never change.
inline constexpr std::string_view kSamplePrefix = "files1:";
absl::StatusOr<std::string> Fingerprint(const std::vector<SourceFile>& files);

}  // namespace headrace::io
