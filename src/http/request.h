// HTTP/1.1 requests, from their bytes. Only request.cc includes Beast's parser, which is slow to compile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

namespace headrace::http {

inline constexpr size_t kMaxHeadBytes = size_t{64} << 10;
inline constexpr size_t kMaxHeaders = 100;

struct Request {
  // The first header of this name, which is in lower case.
  std::optional<std::string_view> Header(std::string_view name) const;

  std::string method;
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;  // Names are in lower case.
  std::optional<uint64_t> length;
  bool chunked = false;
  bool keep_alive = false;
  bool expects_continue = false;
};

// A request's target, with its percent escapes undone.
struct Target {
  static absl::StatusOr<Target> Parse(std::string_view text);
  // Empty if there is none.
  std::string Parameter(std::string_view name) const;

  std::vector<std::string> path;
  std::vector<std::pair<std::string, std::string>> query;
};

struct BasicCredentials {
  // From the value of an Authorization header. Unset unless it is well-formed Basic.
  static std::optional<BasicCredentials> Parse(std::string_view header);

  std::string user;
  std::string token;
};

class RequestParser {
 public:
  RequestParser();
  ~RequestParser();

  // Makes ready for the next request.
  void Reset();

  // Takes the head, a piece of the body or a chunk's framing from the front of `input`, and returns the piece
  // of the body if it was one. If it takes nothing, it needs more. A head over its limits is
  // ResourceExhausted.
  absl::StatusOr<std::string_view> Take(std::string_view& input);

  bool head_done() const;
  bool done() const;
  const Request& request() const { return request_; }

 private:
  struct Beast;
  Request request_;
  std::unique_ptr<Beast> beast_;
};

}  // namespace headrace::http
