// Preloaded into a process to make one of its changes to a folder go wrong.
//
// FAULT_FOLDER is the folder, FAULT_STEP counts the changes from 1, and FAULT_KIND is "kill" for SIGKILL just
// before that change, or "full" for ENOSPC from then on. It prints "fault" to stderr when the step is
// reached. The kind "trace" breaks nothing, and prints each file that is synced. The kind "lost" fails the
// first sync of a staged file alone, as Linux does after a write has been lost.
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

std::atomic<long> steps = 0;

bool Fails(std::string_view path, bool needs_room, bool is_step = true) {
  const char* folder = std::getenv("FAULT_FOLDER");
  const char* kind = std::getenv("FAULT_KIND");
  const char* step = std::getenv("FAULT_STEP");
  if (folder == nullptr || kind == nullptr || step == nullptr || !path.starts_with(folder)) return false;
  const long past = (is_step ? ++steps : steps.load()) - std::strtol(step, nullptr, 10);
  if (past < 0) return false;
  if (past == 0 && is_step) std::fputs("fault\n", stderr);
  if (std::string_view(kind) == "kill") std::raise(SIGKILL);
  if (needs_room) errno = ENOSPC;
  return needs_room;
}

bool Fails(int descriptor, bool is_write) {
  char path[4096];
  const ssize_t length = readlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), path, sizeof path);
  if (length <= 0) return false;
  if (const char* kind = std::getenv("FAULT_KIND"); kind != nullptr && std::string_view(kind) == "trace") {
    if (!is_write) std::fprintf(stderr, "sync %.*s\n", static_cast<int>(length), path);
    return false;
  }
  if (const char* kind = std::getenv("FAULT_KIND"); kind != nullptr && std::string_view(kind) == "lost") {
    errno = EIO;
    return !is_write && std::string_view(path, length).ends_with(".staged") && ++steps == 1;
  }
  // SQLite writes a page at a time, so only every few writes of a run to one file make a step.
  thread_local std::string last_path;
  thread_local int run = 0;
  run = is_write && last_path == std::string_view(path, length) ? run + 1 : 0;
  last_path.assign(path, is_write ? length : 0);
  return Fails({path, static_cast<size_t>(length)}, true, run % 25 == 0);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): it is a statement.
#define CALL_UNLESS(fails, name, ...) \
  return (fails) ? -1 : reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))(__VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

ssize_t write(int fd, const void* data, size_t size) { CALL_UNLESS(Fails(fd, true), write, fd, data, size); }
ssize_t pwrite(int fd, const void* data, size_t size, off_t at) {
  CALL_UNLESS(Fails(fd, true), pwrite, fd, data, size, at);
}
ssize_t pwrite64(int fd, const void* data, size_t size, off64_t at) {
  CALL_UNLESS(Fails(fd, true), pwrite64, fd, data, size, at);
}
int fsync(int fd) { CALL_UNLESS(Fails(fd, false), fsync, fd); }
int fdatasync(int fd) { CALL_UNLESS(Fails(fd, false), fdatasync, fd); }
int mkdir(const char* path, mode_t mode) noexcept { CALL_UNLESS(Fails(path, true), mkdir, path, mode); }
int rename(const char* from, const char* to) noexcept { CALL_UNLESS(Fails(to, true), rename, from, to); }
int link(const char* from, const char* to) noexcept { CALL_UNLESS(Fails(to, true), link, from, to); }
int unlink(const char* path) noexcept { CALL_UNLESS(Fails(path, false), unlink, path); }

}  // extern "C"
