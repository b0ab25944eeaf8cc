// The file of a Unix socket that a server listens on.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include <absl/status/statusor.h>

namespace headrace::wire {

class SocketFile {
 public:
  // Binds the socket `fd` to `path`. It replaces a socket that nothing listens on, as a killed server leaves
  // one, but no other file.
  static absl::StatusOr<std::unique_ptr<SocketFile>> Bind(int fd, const std::string& path);

  // Removes the file, unless another has taken its place.
  ~SocketFile();
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;

 private:
  explicit SocketFile(std::string path);

  const std::string path_;
  const ino_t inode_;
};

}  // namespace headrace::wire
