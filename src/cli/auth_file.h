// The file of --auth-file: who gets in, and what each user may do. See "Access" in docs/command-line.md.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "headrace/server.h"

namespace headrace::cli {

// Gives one spelling for all the names of a table, as far as the sink's rules are known.
using TableSpelling = std::function<std::string(const std::string& table)>;

// Sets the hooks of `access`, whose TLS is set already. `name` is for errors. They give the number of a line,
// and none of its text that could be a token.
absl::Status ApplyAuthFile(const std::string& name, std::string_view text, const TableSpelling& spell,
                           Access& access);

}  // namespace headrace::cli
