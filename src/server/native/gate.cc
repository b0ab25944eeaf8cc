#include "server/native/gate.h"

#include <algorithm>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/status.h"
#include "base/text.h"
#include "wire/tls.h"

namespace headrace::server {
namespace {

constexpr size_t kMaxTokenBytes = 1024;

// Digests are compared, so that not even a token's length shows in the time.
std::array<unsigned char, 32> DigestOf(std::string_view token) {
  std::array<unsigned char, 32> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

}  // namespace

absl::StatusOr<Gate> Gate::Make(const Access& access) {
  Gate gate;
  for (const auto& [name, token] : access.tokens) {
    if (token.empty() || token.size() > kMaxTokenBytes) {
      return absl::InvalidArgumentError("the token of user " + Quoted(name) + " must have 1 to 1024 bytes");
    }
    gate.users_.push_back({name, DigestOf(token)});
  }
  std::ranges::stable_sort(gate.users_, {}, &User::digest);
  if (const auto twin = std::ranges::adjacent_find(gate.users_, {}, &User::digest);
      twin != gate.users_.end()) {
    return absl::InvalidArgumentError("the users " + Quoted(twin->name) + " and " +
                                      Quoted(std::next(twin)->name) + " have the same token");
  }
  if (const auto& tls = access.tls) {
    HEADRACE_ASSIGN_OR_RETURN(
        gate.tls_, wire::TlsContext::ForServer({tls->certificate_file, tls->key_file, tls->client_ca_file}));
  }
  gate.authorize_ = access.authorize;
  gate.may_leave_loopback_ =
      access.allow_anonymous || gate.wants_token() || (access.tls && !access.tls->client_ca_file.empty());
  return gate;
}

absl::Status Gate::CheckListening(const std::string& host) const {
  if (may_leave_loopback_ || host.starts_with("127.") || host == "::1") return absl::OkStatus();
  return absl::InvalidArgumentError(
      "anyone who can reach " + host +
      " could write to this server; give it tokens (--auth-file) or a client authority (--tls-client-ca), "
      "or allow that (--allow-anonymous)");
}

absl::StatusOr<std::string> Gate::Authenticate(std::string_view token,
                                               const std::string& certificate_name) const {
  if (!wants_token()) return certificate_name;
  if (token.empty()) return absl::UnauthenticatedError("the server needs a token");
  const auto digest = DigestOf(token);
  const User* found = nullptr;
  for (const User& user : users_) {
    if (CRYPTO_memcmp(user.digest.data(), digest.data(), digest.size()) == 0) found = &user;
  }
  if (found == nullptr) return absl::UnauthenticatedError("the server does not know this token");
  return found->name;
}

absl::Status Gate::Authorize(const std::string& user, const std::string& table) const {
  if (!authorize_) return absl::OkStatus();
  absl::Status verdict = CatchExceptions("the authorize hook", [&] { return authorize_(user, table); });
  if (verdict.ok()) return verdict;
  return absl::PermissionDeniedError("user " + Quoted(user) + " may not use table " + Quoted(table) + ": " +
                                     MessageOf(verdict));
}

}  // namespace headrace::server
