// Finds the user of a token.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace headrace::server {

// Immutable, and so thread-safe. No error holds a token.
class TokenTable {
 public:
  // Each user's tokens, of 1 to 1,024 bytes and no two alike.
  static absl::StatusOr<TokenTable> Make(const std::multimap<std::string, std::string>& tokens);

  // The search takes constant time, so that timing reveals no token.
  absl::StatusOr<std::string> UserOf(std::string_view token) const;

 private:
  struct Entry {
    std::string user;
    std::array<unsigned char, 32> digest;
  };

  std::vector<Entry> entries_;
};

}  // namespace headrace::server
