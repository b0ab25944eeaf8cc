// Text in any encoding that iconv knows, as UTF-8.
#pragma once

#include <memory>
#include <string>

#include "io/stream.h"

namespace headrace::io {

bool IsEncoding(const std::string& name);

// Returns `text` as UTF-8. A byte order mark tells its encoding, or else `encoding` does, where empty means
// UTF-8. `encoding` is set to the one that was used. Text in UTF-8 is not checked here, since a decoder can
// name the row.
arrow::Result<std::shared_ptr<SequentialStream>> InUtf8(std::shared_ptr<SequentialStream> text,
                                                        std::string& encoding);

}  // namespace headrace::io
