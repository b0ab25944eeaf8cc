#include "http/request.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <boost/beast/http/basic_parser.hpp>

#include "base/status.h"
#include "base/text.h"

namespace headrace::http {
namespace {

namespace beast = boost::beast;

absl::StatusOr<std::string> Unescaped(std::string_view text, bool plus_is_space) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += plus_is_space && text[i] == '+' ? ' ' : text[i];
      continue;
    }
    std::string byte;
    if (!absl::HexStringToBytes(text.substr(i + 1, 2), &byte) || byte.size() != 1) {
      return absl::InvalidArgumentError("the URL has a % without two hexadecimal digits in " + Quoted(text));
    }
    plain += byte;
    i += 2;
  }
  return plain;
}

class HeadAndBody final : public beast::http::basic_parser<true> {
 public:
  explicit HeadAndBody(Request& request) : request_(request) {
    header_limit(kMaxHeadBytes);
    body_limit(boost::none);
  }

  std::string_view piece;
  absl::Status refusal;

 private:
  using Text = beast::string_view;
  using Error = beast::error_code;

  void Refuse(absl::Status cause, Error& error) {
    refusal = std::move(cause);
    error = beast::http::error::bad_field;
  }

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    request_.method = method;
    request_.target = target;
    version_ = version;
  }

  void on_field_impl(beast::http::field field, Text name, Text value, Error& error) override {
    if (request_.headers.size() == kMaxHeaders) {
      return Refuse(absl::ResourceExhaustedError(
                        absl::StrCat("the request has more than the limit of ", kMaxHeaders, " headers")),
                    error);
    }
    // Beast would take the request to have no body, and its body for the next request.
    if (field == beast::http::field::transfer_encoding && !absl::EqualsIgnoreCase(value, "chunked")) {
      return Refuse(absl::InvalidArgumentError("the Transfer-Encoding " + Quoted(value) +
                                               " is not supported; only chunked is"),
                    error);
    }
    if (field == beast::http::field::expect && version_ > 10) {
      request_.expects_continue = absl::EqualsIgnoreCase(value, "100-continue");
    }
    request_.headers.emplace_back(absl::AsciiStrToLower(std::string_view(name)), value);
  }

  std::size_t on_body_impl(Text body, Error&) override {
    piece = body;
    return body.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Error& error) override {
    return on_body_impl(body, error);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_trailer_field_impl(beast::http::field, Text, Text, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Error&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  Request& request_;
  int version_ = 0;
};

}  // namespace

std::optional<std::string_view> Request::Header(std::string_view name) const {
  for (const auto& [known, value] : headers) {
    if (known == name) return value;
  }
  return std::nullopt;
}

absl::StatusOr<Target> Target::Parse(std::string_view text) {
  constexpr size_t kMaxParts = 32;
  using Halves = std::pair<std::string_view, std::string_view>;
  const auto [path, query] = Halves(absl::StrSplit(text, absl::MaxSplits('?', 1)));
  Target target;
  for (const std::string_view part :
       absl::StrSplit(path, absl::MaxSplits('/', kMaxParts), absl::SkipEmpty())) {
    HEADRACE_ASSIGN_OR_RETURN(target.path.emplace_back(), Unescaped(part, false));
  }
  for (const std::string_view part :
       absl::StrSplit(query, absl::MaxSplits('&', kMaxParts), absl::SkipEmpty())) {
    const auto [name, value] = Halves(absl::StrSplit(part, absl::MaxSplits('=', 1)));
    HEADRACE_ASSIGN_OR_RETURN(std::string plain, Unescaped(value, true));
    target.query.emplace_back(name, std::move(plain));
  }
  return target;
}

std::string Target::Parameter(std::string_view name) const {
  for (const auto& [known, value] : query) {
    if (known == name) return value;
  }
  return "";
}

std::optional<BasicCredentials> BasicCredentials::Parse(std::string_view header) {
  constexpr std::string_view kScheme = "Basic ";
  std::string pair;
  if (!absl::StartsWithIgnoreCase(header, kScheme) ||
      !absl::Base64Unescape(header.substr(kScheme.size()), &pair)) {
    return std::nullopt;
  }
  const size_t colon = pair.find(':');
  if (colon == std::string::npos) return std::nullopt;
  return BasicCredentials{.user = pair.substr(0, colon), .token = pair.substr(colon + 1)};
}

struct RequestParser::Beast {
  std::optional<HeadAndBody> parser;
};

RequestParser::RequestParser() : beast_(std::make_unique<Beast>()) { Reset(); }

RequestParser::~RequestParser() = default;

void RequestParser::Reset() {
  request_ = {};
  request_.headers.reserve(12);
  beast_->parser.emplace(request_);
}

absl::StatusOr<std::string_view> RequestParser::Take(std::string_view& input) {
  HeadAndBody& parser = *beast_->parser;
  if (input.empty() || parser.is_done()) return std::string_view();
  const bool had_head = parser.is_header_done();
  beast::error_code error;
  parser.piece = {};
  input.remove_prefix(parser.put(boost::asio::const_buffer(input.data(), input.size()), error));
  if (!parser.refusal.ok()) return parser.refusal;
  if (error == beast::http::error::header_limit ||
      (error == beast::http::error::need_more && input.size() >= kMaxHeadBytes)) {
    return absl::ResourceExhaustedError("the request's headers are over the limit of " +
                                        ByteSize(kMaxHeadBytes));
  }
  if (error && error != beast::http::error::need_more) {
    return absl::InvalidArgumentError("the request is not well-formed HTTP/1.1: " + error.message());
  }
  if (!had_head && parser.is_header_done()) {
    if (const auto length = parser.content_length()) request_.length = *length;
    request_.chunked = parser.chunked();
    request_.keep_alive = parser.keep_alive();
  }
  return parser.piece;
}

bool RequestParser::head_done() const { return beast_->parser->is_header_done(); }

bool RequestParser::done() const { return beast_->parser->is_done(); }

}  // namespace headrace::http
