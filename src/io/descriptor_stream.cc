#include "io/descriptor_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/backoff.h"
#include "base/clock.h"

namespace headrace::io {
namespace {

class DescriptorStream : public SequentialStream {
 public:
  DescriptorStream(int fd, bool regular, std::stop_token stop, arrow::MemoryPool* pool)
      : SequentialStream(pool), fd_(fd), regular_(regular), stop_(std::move(stop)) {}
  ~DescriptorStream() override { close(fd_); }

 protected:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    constexpr int kStopCheckMillis = 50;
    while (!stop_.stop_requested()) {
      pollfd readable{.fd = fd_, .events = POLLIN};
      if (!regular_ && poll(&readable, 1, kStopCheckMillis) <= 0) continue;
      const ssize_t count = read(fd_, out, size);
      if (count >= 0) return count;
      if (errno != EINTR && errno != EAGAIN) {
        return arrow::Status::IOError(std::generic_category().message(errno));
      }
    }
    return arrow::Status::Cancelled("reading was stopped");
  }

  const int fd_;
  const bool regular_;
  const std::stop_token stop_;
};

class CommandStream final : public DescriptorStream {
 public:
  CommandStream(int fd, pid_t shell, std::stop_token stop)
      : DescriptorStream(fd, /*regular=*/false, std::move(stop), arrow::default_memory_pool()),
        shell_(shell) {}

  // The programs that the shell has started end when they next write, since the pipe is then closed.
  ~CommandStream() override {
    if (has_exited_) return;
    kill(shell_, SIGKILL);
    waitpid(shell_, nullptr, 0);
  }

 private:
  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    ARROW_ASSIGN_OR_RAISE(const int64_t count, DescriptorStream::ReadSome(size, out));
    if (count > 0) return count;
    for (Backoff backoff(absl::Milliseconds(1), absl::Milliseconds(50)); !HasExited();
         Sleep(backoff.Next(), stop_)) {
      if (stop_.stop_requested()) return arrow::Status::Cancelled("reading was stopped");
    }
    ARROW_RETURN_NOT_OK(outcome_);
    return 0;
  }

  // Sets `outcome_` once it has.
  bool HasExited() {
    if (has_exited_) return true;
    int status = 0;
    const pid_t ended = waitpid(shell_, &status, WNOHANG);
    has_exited_ = ended != 0;
    if (ended < 0) {
      outcome_ = arrow::Status::IOError("cannot tell whether the command succeeded: ",
                                        std::generic_category().message(errno));
    } else if (WIFSIGNALED(status)) {
      outcome_ = arrow::Status::IOError("the command was ended by signal ", WTERMSIG(status),
                                        ", so nothing was loaded");
    } else if (WEXITSTATUS(status) != 0) {
      outcome_ =
          arrow::Status::IOError("the command exited with ", WEXITSTATUS(status), ", so nothing was loaded");
    }
    return has_exited_;
  }

  const pid_t shell_;
  bool has_exited_ = false;
  arrow::Status outcome_;
};

// Returns an errno, or zero.
int SpawnShell(std::string command, int output, pid_t& shell) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  // The command must not inherit the signals that this thread blocks, nor an ignored SIGPIPE.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  // Without pipefail, `psql ... | gzip` would succeed although psql had failed.
  std::array<std::string, 4> words = {"bash", "-o", "pipefail", "-c"};
  char* const arguments[] = {words[0].data(), words[1].data(), words[2].data(),
                             words[3].data(), command.data(),  nullptr};
  const int error = posix_spawnp(&shell, arguments[0], &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

std::shared_ptr<SequentialStream> ReadDescriptor(int fd, bool regular, std::stop_token stop,
                                                 arrow::MemoryPool* pool) {
  return std::make_shared<DescriptorStream>(fd, regular, std::move(stop), pool);
}

absl::StatusOr<std::shared_ptr<SequentialStream>> ReadCommand(std::string command, std::stop_token stop) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe for the command");
  pid_t shell = 0;
  const int error = SpawnShell(std::move(command), ends[1], shell);
  close(ends[1]);
  if (error == 0) return std::make_shared<CommandStream>(ends[0], shell, std::move(stop));
  close(ends[0]);
  return absl::ErrnoToStatus(error, "cannot run bash for the command");
}

}  // namespace headrace::io
