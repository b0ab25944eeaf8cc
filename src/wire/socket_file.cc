#include "wire/socket_file.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace headrace::wire {
namespace {

// Zero unless the file is a socket.
ino_t InodeOfSocket(const std::string& path) {
  struct stat file = {};
  return lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

bool NothingListens(const sockaddr_un& address) {
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool is_refused = connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
                          errno == ECONNREFUSED;
  close(probe);
  return is_refused;
}

}  // namespace

SocketFile::SocketFile(std::string path) : path_(std::move(path)), inode_(InodeOfSocket(path_)) {}

SocketFile::~SocketFile() {
  if (inode_ != 0 && InodeOfSocket(path_) == inode_) unlink(path_.c_str());
}

absl::StatusOr<std::unique_ptr<SocketFile>> SocketFile::Bind(int fd, const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (InodeOfSocket(path) != 0 && NothingListens(address)) unlink(path.c_str());
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return absl::UnavailableError(std::generic_category().message(errno));
  return std::unique_ptr<SocketFile>(new SocketFile(path));
}

}  // namespace headrace::wire
