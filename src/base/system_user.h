// Who runs this process.
#pragma once

#include <string>

namespace headrace {

// The name of the account. Empty if the system has none for it, as in many containers.
const std::string& SystemUser();

}  // namespace headrace
