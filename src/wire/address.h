// HOST:PORT, or unix:PATH.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace headrace::wire {

struct Address {
  static absl::StatusOr<Address> Parse(const std::string& text);
  std::string ToString() const;

  std::string host;
  int port = 0;
  std::string path;  // Of a Unix socket, in place of those two.
};

}  // namespace headrace::wire
