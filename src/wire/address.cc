#include "wire/address.h"

#include <sys/un.h>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::wire {

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  constexpr std::string_view kUnix = "unix:";
  // With only digits after it, "unix" is the name of a host.
  if (text.starts_with(kUnix) && text.find_first_not_of("0123456789", kUnix.size()) != std::string::npos) {
    constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;
    Address local{.path = text.substr(kUnix.size())};
    if (local.path.size() <= kMaxPathBytes && local.path.find('\0') == std::string::npos) return local;
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), ": the path of a socket has at most ",
                                                   kMaxPathBytes, " bytes, and no NUL"));
  }
  const size_t colon = text.rfind(':');
  Address address{.host = text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) address.host = address.host.substr(1, address.host.size() - 2);
  if (colon == std::string::npos || address.host.empty() ||
      (!bracketed && address.host.find(':') != std::string::npos) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 || address.port > 65535) {
    return absl::InvalidArgumentError(
        Quoted(text) + " is not an address; write HOST:PORT, such as 127.0.0.1:7420, or unix:PATH");
  }
  return address;
}

std::string Address::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

}  // namespace headrace::wire
