// Enforces Access, for the server and for any front end beside it.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/server.h"

namespace headrace::wire {
class TlsContext;
}  // namespace headrace::wire

namespace headrace::server {

// Thread-safe. No error holds a token.
class Gate {
 public:
  static absl::StatusOr<Gate> Make(const Access& access);

  // Refuses an address beyond loopback if anyone could connect to it. `host` is numeric, as bound.
  absl::Status CheckListening(const std::string& host) const;

  // Null without TLS.
  const std::shared_ptr<const wire::TlsContext>& tls() const { return tls_; }
  bool wants_token() const { return !users_.empty(); }

  // Returns the user who has this token. The search takes constant time, so that timing reveals no token. A
  // server without tokens returns `certificate_name`.
  absl::StatusOr<std::string> Authenticate(std::string_view token, const std::string& certificate_name) const;

  absl::Status Authorize(const std::string& user, const std::string& table) const;

 private:
  struct User {
    std::string name;
    std::array<unsigned char, 32> digest;
  };

  std::vector<User> users_;
  std::shared_ptr<const wire::TlsContext> tls_;
  decltype(Access::authorize) authorize_;
  bool may_leave_loopback_ = false;
};

}  // namespace headrace::server
