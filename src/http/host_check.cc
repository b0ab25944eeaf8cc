#include "http/host_check.h"

#include <arpa/inet.h>

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::http {
namespace {

// Without the port, and without the dot that may end a name. An IPv6 address keeps its first bracket.
std::string_view NameIn(std::string_view host) {
  return absl::StripSuffix(host.substr(0, host.find(host.starts_with('[') ? ']' : ':')), ".");
}

// No DNS server has a say in what these mean.
bool IsAddressOrLocalhost(std::string_view name) {
  in6_addr parsed = {};
  if (name.starts_with('[')) return inet_pton(AF_INET6, std::string(name.substr(1)).c_str(), &parsed) == 1;
  return inet_pton(AF_INET, std::string(name).c_str(), &parsed) == 1 ||
         absl::EqualsIgnoreCase(name, "localhost");
}

}  // namespace

absl::Status CheckHost(const Service& service, const Request& request) {
  const std::string_view name = NameIn(request.Header("host").value_or(""));
  if (name.empty() || IsAddressOrLocalhost(name)) return absl::OkStatus();
  // A page has no token, its browser rejects a certificate for another name, and it cannot open a socket
  // file.
  if (service.gate.wants_token() || service.gate.tls() || service.address.starts_with("unix:"))
    return absl::OkStatus();
  const auto is_it = [name](const std::string& host) { return absl::EqualsIgnoreCase(NameIn(host), name); };
  if (is_it(service.options.listen) || std::ranges::any_of(service.options.allowed_hosts, is_it))
    return absl::OkStatus();
  return DeniedError("this port has no credentials, and so does not answer to the name " + Quoted(name) +
                     "; use its IP address, or start it with --allow-host for that name");
}

}  // namespace headrace::http
