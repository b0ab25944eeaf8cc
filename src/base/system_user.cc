#include "base/system_user.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace headrace {

const std::string& SystemUser() {
  // Never destroyed, since threads may commit while the process exits.
  static const std::string* const name = [] {
    passwd account = {};
    passwd* found = nullptr;
    std::array<char, 16384> strings = {};
    getpwuid_r(geteuid(), &account, strings.data(), strings.size(), &found);
    return new std::string(found != nullptr ? Printable(found->pw_name) : "");
  }();
  return *name;
}

}  // namespace headrace
