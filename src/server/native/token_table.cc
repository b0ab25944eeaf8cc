#include "server/native/token_table.h"

#include <algorithm>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/text.h"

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

absl::StatusOr<TokenTable> TokenTable::Make(const std::multimap<std::string, std::string>& tokens) {
  TokenTable table;
  std::vector<Entry>& entries = table.entries_;
  for (const auto& [user, token] : tokens) {
    if (token.empty() || token.size() > kMaxTokenBytes)
      return absl::InvalidArgumentError("the token of user " + Quoted(user) + " must have 1 to 1024 bytes");
    entries.push_back({user, DigestOf(token)});
  }
  std::ranges::stable_sort(entries, {}, &Entry::digest);
  const auto twin = std::ranges::adjacent_find(entries, {}, &Entry::digest);
  if (twin == entries.end()) return table;
  const std::string& other = std::next(twin)->user;
  if (other == twin->user)
    return absl::InvalidArgumentError("the user " + Quoted(other) + " has one token twice");
  return absl::InvalidArgumentError("the users " + Quoted(twin->user) + " and " + Quoted(other) +
                                    " have the same token");
}

absl::StatusOr<std::string> TokenTable::UserOf(std::string_view token) const {
  if (token.empty()) return absl::UnauthenticatedError("the server needs a token");
  const auto digest = DigestOf(token);
  const Entry* found = nullptr;
  for (const Entry& entry : entries_) {
    if (CRYPTO_memcmp(entry.digest.data(), digest.data(), digest.size()) == 0) found = &entry;
  }
  if (found == nullptr) return absl::UnauthenticatedError("the server does not know this token");
  return found->user;
}

}  // namespace headrace::server
