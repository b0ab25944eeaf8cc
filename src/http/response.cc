#include "http/response.h"

#include <utility>

#include <boost/beast/http/status.hpp>

#include "types/value_text.h"

namespace headrace::http {

std::string Response::Serialize(bool keep_alive, bool with_body) const {
  const std::string_view reason = obsolete_reason(boost::beast::http::int_to_status(code));
  return absl::StrCat("HTTP/1.1 ", code, " ", reason, "\r\nContent-Type: ", content_type,
                      "\r\nContent-Length: ", body.size(), "\r\nX-Content-Type-Options: nosniff",
                      code == 401 ? "\r\nWWW-Authenticate: Basic realm=\"headrace\"" : "",
                      allow.empty() ? "" : "\r\nAllow: ", allow,
                      location.empty() ? "" : "\r\nLocation: ", location,
                      keep_alive ? "\r\nConnection: keep-alive\r\n\r\n" : "\r\nConnection: close\r\n\r\n",
                      with_body ? std::string_view(body) : "");
}

Response ErrorResponse(int code, std::string_view cause) {
  return JsonObject()
      .Add("Status", "Fail")
      .Add("Message", cause)
      .Add("msg", cause)
      .Add("code", code)
      .Finish(code);
}

JsonObject::JsonObject() {
  text_.reserve(400);
  text_ += '{';
}

JsonObject& JsonObject::Add(std::string_view name, std::string_view text) {
  AddLiteral(name, "");
  AppendJsonBytes(text, text_);
  return *this;
}

JsonObject& JsonObject::AddLiteral(std::string_view name, std::string_view json) {
  // A field a line, as the peers write it: scripts grep for `"Status": "Success"`.
  text_.append(text_.size() == 1 ? "\n    \"" : ",\n    \"").append(name).append("\": ").append(json);
  return *this;
}

Response JsonObject::Finish(int code) { return {.code = code, .body = std::move(text_.append("\n}\n"))}; }

}  // namespace headrace::http
