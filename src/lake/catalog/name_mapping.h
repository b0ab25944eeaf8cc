// How the columns of a file without field ids, as from ducklake_add_data_files, meet those of its table.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lake/catalog/connection.h"

namespace headrace::lake {

struct MappedName {
  std::string name;  // In the file.
  int64_t field_id = 0;
  bool is_partition = false;  // The file lacks this column. Its value is in the path, as NAME=VALUE/.
  std::vector<MappedName> children;
};
using NameMapping = std::vector<MappedName>;

}  // namespace headrace::lake
