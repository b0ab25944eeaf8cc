// Finding the files that the paths of a load stand for, and what their names say.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "io/files.h"

namespace headrace::io {

// The files of a folder or an archive that are not loaded.
class PassedOver {
 public:
  void Add(std::string_view path);
  // For the user. Empty if there were none.
  std::string Notice() const;

 private:
  size_t count_ = 0;
  std::string first_;
};

// Replaces each folder and pattern by its files, at any depth and in natural order, and checks that all can
// be read. A folder or a pattern without files is an error, unless it `may_be_empty`.
absl::StatusOr<std::vector<SourceFile>> ListFiles(const std::vector<std::string>& paths,
                                                  const std::string& s3_endpoint = "",
                                                  PassedOver* passed_over = nullptr,
                                                  bool may_be_empty = false);

// Whether a file or folder of this name is hidden, unfinished, or a marker such as Spark's _SUCCESS.
bool IsPassedOver(std::string_view name);

// A column that a folder's name gives to the files below it, as day=2026-03-01 does in Hive's layout.
struct FolderValue {
  std::string name;
  std::optional<std::string> text;  // Unset for NULL.
};

// Those of all the folders in the path of a file. Of two with one name, the inner one counts.
std::vector<FolderValue> FolderValuesOf(std::string_view path);

}  // namespace headrace::io
