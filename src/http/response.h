// What is sent back.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include <absl/strings/str_cat.h>

namespace headrace::http {

struct Response {
  // The status line, the headers and, if `with_body`, the body.
  std::string Serialize(bool keep_alive, bool with_body) const;

  int code = 200;
  std::string body;
  std::string_view content_type = "application/json";
  std::string_view allow;  // With 405.
  std::string location;    // With 307.
};

// For a request that did not get as far as a load. It spells the cause as both StarRocks and Doris do.
Response ErrorResponse(int code, std::string_view cause);

// Bytes that are not UTF-8 are written as \xNN, so the result is always valid.
class JsonObject {
 public:
  JsonObject();

  JsonObject& Add(std::string_view name, std::string_view text);
  JsonObject& Add(std::string_view name, std::integral auto number) {
    return AddLiteral(name, absl::AlphaNum(number).Piece());
  }
  JsonObject& AddLiteral(std::string_view name, std::string_view json);

  Response Finish(int code = 200);
  // Ends it as a value for AddLiteral.
  std::string Literal() { return text_ + "}"; }

 private:
  std::string text_;
};

}  // namespace headrace::http
