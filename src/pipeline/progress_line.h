// How far a load has come, as a line for people.
#pragma once

#include <string>

#include <absl/time/time.h>

#include "headrace/files.h"

namespace headrace::pipeline {

// It starts with a bar if the total is known, and `width` has room for one.
std::string ProgressLine(const FileProgress& progress, absl::Duration spent, size_t width);

}  // namespace headrace::pipeline
