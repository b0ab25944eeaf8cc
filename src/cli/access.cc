#include "cli/access.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::cli {
namespace {

constexpr size_t kMaxSettingsFileBytes = size_t{1} << 20;

}  // namespace

absl::StatusOr<std::string> ReadSettingsFile(const std::string& path) {
  const auto unreadable = [&] {
    return absl::InvalidArgumentError("cannot read " + Quoted(path, 4096) + ": " +
                                      std::generic_category().message(errno));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return unreadable();
  std::string text(kMaxSettingsFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return unreadable();
  if (text.size() > kMaxSettingsFileBytes) {
    return absl::InvalidArgumentError(Quoted(path, 4096) + " is over the limit of " +
                                      ByteSize(kMaxSettingsFileBytes));
  }
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(Quoted(path, 4096) + " is not UTF-8 text");
  }
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

void ServerAccessArguments::Declare(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--auth-file", "FILE", "Admit only these users, and limit what they may do; SIGHUP reloads it",
        &auth_file},
       {"--tls-cert", "FILE", "Take only TLS, with this PEM certificate chain", &tls.certificate_file},
       {"--tls-key", "FILE", "The certificate's PEM key", &tls.key_file},
       {"--tls-client-ca", "FILE", "Admit only clients that these authorities certify", &tls.client_ca_file},
       {"--allow-anonymous", "", "Listen beyond loopback without credentials", &allow_anonymous}});
}

absl::StatusOr<Access> ServerAccessArguments::Read(const TableSpelling& spell) const {
  Access access{.allow_anonymous = allow_anonymous};
  if (!(tls.certificate_file + tls.key_file + tls.client_ca_file).empty()) {
    if (tls.certificate_file.empty() || tls.key_file.empty()) {
      return WrongCall("TLS needs both --tls-cert and --tls-key");
    }
    access.tls = tls;
  }
  if (!auth_file.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string text, ReadSettingsFile(auth_file));
    HEADRACE_RETURN_IF_ERROR(ApplyAuthFile(Quoted(auth_file, 4096), text, spell, access));
  }
  return access;
}

void ClientAccessArguments::Declare(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--token-file", "FILE", "Holds the token for the server (default: $HEADRACE_TOKEN)", &token_file},
       {"--tls", "", "Connect with TLS; each of the next four implies it", &use_tls},
       {"--tls-ca", "FILE", "The authorities to trust (default: the system's)", &tls.ca_file},
       {"--tls-server-name", "NAME", "The name in the server's certificate (default: its host)",
        &tls.server_name},
       {"--tls-cert", "FILE", "A PEM certificate for this client", &tls.certificate_file},
       {"--tls-key", "FILE", "The certificate's PEM key", &tls.key_file}});
}

bool ClientAccessArguments::wants_tls() const {
  return use_tls || !(tls.ca_file + tls.server_name + tls.certificate_file + tls.key_file).empty();
}

absl::Status ClientAccessArguments::Apply(ClientOptions& client) const {
  if (tls.certificate_file.empty() != tls.key_file.empty()) {
    return WrongCall("give --tls-cert and --tls-key together");
  }
  if (wants_tls()) client.tls = tls;
  if (const char* token = std::getenv("HEADRACE_TOKEN")) client.token = token;
  if (!token_file.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(client.token, ReadSettingsFile(token_file));
  }
  absl::StripAsciiWhitespace(&client.token);
  if (!token_file.empty() && client.token.empty()) {
    return absl::InvalidArgumentError(Quoted(token_file, 4096) + " holds no token");
  }
  return absl::OkStatus();
}

}  // namespace headrace::cli
