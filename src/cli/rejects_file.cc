#include "cli/rejects_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/row_output.h"

namespace headrace::cli {

absl::StatusOr<std::unique_ptr<RejectsFile>> RejectsFile::Open(const std::string& path, bool append,
                                                               absl::FunctionRef<void()> on_wait) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot write " + Printable(path));
  std::unique_ptr<RejectsFile> file(new RejectsFile(path, fd, append));
  std::error_code ignored;
  if (!append || !std::filesystem::is_regular_file(path, ignored) || flock(fd, LOCK_EX | LOCK_NB) == 0)
    return file;
  if (errno == EWOULDBLOCK) on_wait();
  if (flock(fd, LOCK_EX) != 0) return absl::ErrnoToStatus(errno, "cannot lock " + Printable(path));
  return file;
}

RejectsFile::~RejectsFile() { close(fd_); }

absl::Status RejectsFile::Begin() {
  if (begun_) return absl::OkStatus();
  const std::optional<off_t> kept = append_ ? std::exchange(start_, std::nullopt) : 0;
  // A pipe or a terminal cannot be emptied, and has no size.
  if (kept && ftruncate(fd_, *kept) != 0 && errno != EINVAL)
    return absl::ErrnoToStatus(errno, "cannot empty " + Printable(path_));
  if (lseek(fd_, 0, SEEK_END) <= 0) HEADRACE_RETURN_IF_ERROR(Write("file,line,column,value,cause,text\n"));
  begun_ = true;
  return absl::OkStatus();
}

absl::Status RejectsFile::Add(const BadRow& row) {
  HEADRACE_RETURN_IF_ERROR(Begin());
  if (!start_) start_ = lseek(fd_, 0, SEEK_END);
  std::string text;
  for (const std::string& field :
       {row.file, absl::StrCat(row.line), row.column, row.value, row.cause, row.text}) {
    if (!field.empty()) AppendCsvField(field, text);
    text += ',';
  }
  text.back() = '\n';
  return Write(isatty(fd_) != 0 ? ForTerminal(text) : text);
}

absl::Status RejectsFile::Write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(fd_, text.data(), text.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "cannot write " + Printable(path_));
    if (written > 0) text.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace headrace::cli
