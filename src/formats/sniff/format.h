// Guesses the format of a file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "formats/decoder.h"

namespace headrace::formats {

// The functions here look at this much of a file's start, after decompression.
inline constexpr size_t kFormatSniffBytes = 256;

// Goes by magic numbers, and then by the extension. Text is taken for CSV unless its name says otherwise.
Format GuessFormat(std::string_view start, const std::string& path);

// `start` is UTF-8.
bool StartsAsJson(std::string_view start);

// Names a format that has no decoder, and that would pass for CSV or fail obscurely as such. Otherwise empty.
std::string_view ForeignFormat(std::string_view start);

}  // namespace headrace::formats
