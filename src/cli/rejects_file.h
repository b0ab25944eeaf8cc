// The file of `load --rejects`: CSV with a row for each bad row.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "headrace/files.h"

namespace headrace::cli {

// What the file held stays until rows are read, so that a retry of a finished load does not empty it. For one
// thread at a time.
class RejectsFile {
 public:
  // With `append`, what it held stays for good. Runs that share the file then take turns, since a restart of
  // one would cut off the rows of another: this waits for its turn, and calls `on_wait` first.
  static absl::StatusOr<std::unique_ptr<RejectsFile>> Open(const std::string& path, bool append,
                                                           absl::FunctionRef<void()> on_wait);
  RejectsFile(const RejectsFile&) = delete;
  RejectsFile& operator=(const RejectsFile&) = delete;
  ~RejectsFile();

  // Call this once rows are being read. The first call, and the first after Restart, removes what is not to
  // stay, and gives an empty file its header.
  absl::Status Begin();
  void Restart() { begun_ = false; }
  // With `append`: the rows so far stay, whatever restarts later.
  void Keep() { start_.reset(); }

  // Not buffered: the row is in the file before the load can commit without it.
  absl::Status Add(const BadRow& row);

 private:
  RejectsFile(std::string path, int fd, bool append) : path_(std::move(path)), fd_(fd), append_(append) {}
  absl::Status Write(std::string_view text);

  const std::string path_;
  const int fd_;
  const bool append_;
  std::optional<off_t> start_;  // Where the rows of this transaction start, once it has written any.
  bool begun_ = false;
};

}  // namespace headrace::cli
