// Arrow's file system for S3, as the lake and the readers of files both use it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/filesystem/type_fwd.h>
#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

namespace headrace {

inline constexpr std::string_view kS3Scheme = "s3://";

inline bool IsOnS3(std::string_view path) { return path.starts_with(kS3Scheme); }

// BUCKET/KEY, as the file system wants it.
std::string S3Key(std::string_view path);

// Refuses a path without a bucket, or with credentials, which it does not repeat.
absl::Status CheckS3Path(std::string_view path);

// `endpoint` is a URL, or empty for the one that the AWS variables name. Sends no request. The file system
// retries throttling, 5xx replies and broken connections for about half a minute.
//
// Starts Arrow's S3 support unless the host has, and then also ends it when the process exits.
absl::StatusOr<std::shared_ptr<arrow::fs::FileSystem>> ConnectToS3(const std::string& endpoint);

// Each read is a request, and returns all its bytes or fails. `size` spares a request if it is known.
arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenS3File(arrow::fs::FileSystem& s3,
                                                                       std::string_view path,
                                                                       int64_t size = -1);

}  // namespace headrace
