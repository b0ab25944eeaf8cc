#include "base/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace {

absl::StatusOr<int> OpenTemporaryFile(const std::string& folder) {
  std::error_code error;
  const std::string parent = folder.empty() ? std::filesystem::temp_directory_path(error).string() : folder;
  if (error) return TemporaryFileError("create", folder, error.value());
  std::string path = parent + "/headrace-XXXXXX";
  const int fd = mkostemp(path.data(), O_CLOEXEC);
  if (fd < 0) return TemporaryFileError("create", folder, errno);
  unlink(path.c_str());
  return fd;
}

absl::Status TemporaryFileError(const char* action, const std::string& folder, int error_number) {
  const std::string place =
      folder.empty() ? "the system's folder for those (see TMPDIR)" : Quoted(folder, SIZE_MAX);
  const std::string message = absl::StrCat("cannot ", action, " a temporary file in ", place, ": ",
                                           std::generic_category().message(error_number));
  const bool is_full = error_number == ENOSPC || error_number == EDQUOT;
  return is_full ? absl::ResourceExhaustedError(message) : absl::InternalError(message);
}

}  // namespace headrace
