// Leaving out the last lines of a text whose end is not known in advance.
#pragma once

#include <memory>
#include <string>

#include "io/stream.h"

namespace headrace::io {

// `text` up to the first of its last `count` lines that are not blank. Lines end with `line_end`, or if that
// is empty, with LF or CR.
std::shared_ptr<SequentialStream> WithoutFooter(std::shared_ptr<SequentialStream> text, size_t count,
                                                std::string line_end);

}  // namespace headrace::io
