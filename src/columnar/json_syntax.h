// Telling JSON from other text.
#pragma once

#include <string_view>

namespace headrace {

// Whether `text` is one value by RFC 8259, nested at most 256 deep. Does not check its UTF-8.
bool IsJson(std::string_view text);

}  // namespace headrace
