#include "cli/access.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::cli {
namespace {

constexpr size_t kMaxSecretFileBytes = size_t{1} << 20;

absl::StatusOr<std::string> ReadSecrets(const std::string& path) {
  const auto unreadable = [&] {
    return absl::InvalidArgumentError("cannot read " + Quoted(path, 4096) + ": " +
                                      std::generic_category().message(errno));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return unreadable();
  std::string text(kMaxSecretFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return unreadable();
  if (text.size() > kMaxSecretFileBytes) {
    return absl::InvalidArgumentError(Quoted(path, 4096) + " is over the limit of " +
                                      ByteSize(kMaxSecretFileBytes));
  }
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(Quoted(path, 4096) + " is not UTF-8 text");
  }
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

// An error gives the number of a line and none of its text, which may be a token.
absl::StatusOr<std::map<std::string, std::string>> ReadTokens(const std::string& path) {
  HEADRACE_ASSIGN_OR_RETURN(std::string text, ReadSecrets(path));
  const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
  std::map<std::string, std::string> tokens;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, line_end)) {
    const std::string place = absl::StrCat(Quoted(path, 4096), " line ", ++number);
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(line, absl::MaxSplits(':', 1));
    const std::string_view user = absl::StripAsciiWhitespace(parts.first);
    const std::string_view token = absl::StripAsciiWhitespace(parts.second);
    if (user.empty() || token.empty()) return absl::InvalidArgumentError(place + " is not USER:TOKEN");
    if (!tokens.emplace(user, token).second) {
      return absl::InvalidArgumentError(place + " names a user for the second time");
    }
  }
  // Refuse a file without tokens, because a server that has none asks for none.
  if (tokens.empty()) return absl::InvalidArgumentError(Quoted(path, 4096) + " has no USER:TOKEN line");
  return tokens;
}

}  // namespace

void ServerAccessArguments::Declare(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--auth-file", "FILE", "Admit only these users: one USER:TOKEN a line", &auth_file},
       {"--tls-cert", "FILE", "Take only TLS, with this PEM certificate chain", &tls.certificate_file},
       {"--tls-key", "FILE", "The certificate's PEM key", &tls.key_file},
       {"--tls-client-ca", "FILE", "Admit only clients that these authorities certify", &tls.client_ca_file},
       {"--allow-anonymous", "", "Listen beyond loopback without credentials", &allow_anonymous}});
}

absl::StatusOr<Access> ServerAccessArguments::Read() const {
  Access access{.allow_anonymous = allow_anonymous};
  if (!(tls.certificate_file + tls.key_file + tls.client_ca_file).empty()) {
    if (tls.certificate_file.empty() || tls.key_file.empty()) {
      return WrongCall("TLS needs both --tls-cert and --tls-key");
    }
    access.tls = tls;
  }
  if (!auth_file.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(access.tokens, ReadTokens(auth_file));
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
    HEADRACE_ASSIGN_OR_RETURN(client.token, ReadSecrets(token_file));
  }
  absl::StripAsciiWhitespace(&client.token);
  if (!token_file.empty() && client.token.empty()) {
    return absl::InvalidArgumentError(Quoted(token_file, 4096) + " holds no token");
  }
  return absl::OkStatus();
}

}  // namespace headrace::cli
