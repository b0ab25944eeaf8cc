#include "wire/address.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::wire {

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{.host = text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) address.host = address.host.substr(1, address.host.size() - 2);
  if (colon == std::string::npos || address.host.empty() ||
      (!bracketed && address.host.find(':') != std::string::npos) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 || address.port > 65535) {
    return absl::InvalidArgumentError(Quoted(text) +
                                      " is not an address; write HOST:PORT, such as 127.0.0.1:7420");
  }
  return address;
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

}  // namespace headrace::wire
