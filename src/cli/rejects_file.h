// The file of `load --rejects`: CSV with a row for each bad row.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "headrace/files.h"

namespace headrace::cli {

// What the file held stays until rows are read, so that a retry of a finished load does not empty it. For one
// thread at a time.
class RejectsFile {
 public:
  static absl::StatusOr<std::unique_ptr<RejectsFile>> Open(const std::string& path);
  RejectsFile(const RejectsFile&) = delete;
  RejectsFile& operator=(const RejectsFile&) = delete;
  ~RejectsFile();

  // Call this once rows are being read. The first call, and the first after Restart, empties the file and
  // writes the header.
  absl::Status Begin();
  void Restart() { begun_ = false; }

  // Not buffered: the row is in the file before the load can commit without it.
  absl::Status Add(const BadRow& row);

 private:
  RejectsFile(std::string path, int fd) : path_(std::move(path)), fd_(fd) {}
  absl::Status Write(std::string_view text);

  const std::string path_;
  const int fd_;
  bool begun_ = false;
};

}  // namespace headrace::cli
