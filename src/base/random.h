// Numbers that tell one server, session or choice from another.
#pragma once

#include <cstdint>
#include <string>

#include "base/text.h"

namespace headrace {

// From the system's source of randomness. Never zero.
inline uint64_t RandomNumber() { return std::stoull(RandomId().substr(0, 16), nullptr, 16) | 1; }

}  // namespace headrace
