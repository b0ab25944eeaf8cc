#include "formats/json/debezium.h"

#include <algorithm>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/text.h"
#include "headrace/load.h"
#include "types/json_syntax.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::formats {

absl::StatusOr<DebeziumEvent> ReadDebeziumEvent(JsonShredder& shredder, std::string_view json) {
  enum Key { kSchema, kPayload, kOp, kBefore, kAfter, kFlatOp, kDeleted };
  static const std::optional<JsonPath> kPaths[] = {
      JsonPath{"schema"}, JsonPath{"payload"}, JsonPath{"op"},       JsonPath{"before"},
      JsonPath{"after"},  JsonPath{"__op"},    JsonPath{"__deleted"}};
  if (json == "null") return DebeziumEvent();
  std::vector<std::string_view> found;
  if (!json.starts_with('{') || !shredder.Find(json, kPaths, found)) return DebeziumEvent{json};

  const auto is_object_or_null = [&](Key key) { return found[key].starts_with('{') || found[key] == "null"; };
  const bool is_flat = !found[kFlatOp].empty() || !found[kDeleted].empty();
  if (!is_flat && is_object_or_null(kSchema) && is_object_or_null(kPayload))
    return ReadDebeziumEvent(shredder, found[kPayload]);

  const std::string_view op = found[is_flat ? kFlatOp : kOp];
  const bool has_images = is_object_or_null(kBefore) || is_object_or_null(kAfter);
  if (op == R"("t")")
    return RefusedError(
        "the event truncates the table, which a load cannot do between its rows; use --replace for the "
        "events after it");
  if (is_flat || op.empty() || !has_images) {
    const bool deletes =
        found[kDeleted] == "true" || found[kDeleted] == R"("true")" || (is_flat && op == R"("d")");
    return DebeziumEvent{json, deletes};
  }
  const bool deletes = op == R"("d")";
  if (!deletes && op != R"("c")" && op != R"("r")" && op != R"("u")")
    return RefusedError(
        absl::StrCat("the event's op is ", Printable(op.substr(0, 40)), ", and not c, r, u or d"));
  const std::string_view row = found[deletes ? kBefore : kAfter];
  if (row.starts_with('{')) return DebeziumEvent{row, deletes};
  return RefusedError(absl::StrCat("the event has no object under ", deletes ? "\"before\"" : "\"after\""));
}

bool HasUnavailableValue(std::string_view row) {
  // The marker as text, as bytes in Base64 and in hexadecimal, as an array of integers, and in one of UUIDs.
  constexpr std::string_view kMarkers[] = {R"("__debezium_unavailable_value")",
                                           R"("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")",
                                           R"("5f5f646562657a69756d5f756e617661696c61626c655f76616c7565")",
                                           "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,",
                                           R"(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])"};
  // An hstore is JSON within a string.
  return std::ranges::any_of(kMarkers,
                             [&](std::string_view marker) { return absl::StrContains(row, marker); }) ||
         absl::StrContains(row, R"("{\"__debezium_unavailable_value\")");
}

absl::StatusOr<std::optional<std::string>> RespellDebeziumValue(std::string_view text, uint8_t kind,
                                                                const arrow::DataType& type) {
  std::string result;
  if (int32_t days = 0;
      kind == kJsonNumber && type.id() == arrow::Type::DATE32 && absl::SimpleAtoi(text, &days)) {
    AppendDate(days, result);
    return result;
  }
  if (kind == kJsonNumber && (type.id() == arrow::Type::TIMESTAMP || type.id() == arrow::Type::TIME64)) {
    return RefusedError("is a time without its unit; set time.precision.mode=isostring in Debezium");
  }
  if (kind != kJsonString) return std::nullopt;
  if (type.id() == arrow::Type::BINARY) {
    if (!absl::Base64Unescape(text, &result))
      return RefusedError("is not Base64; set binary.handling.mode=bytes in Debezium");
    return "\\x" + absl::BytesToHexString(result);
  }
  if (double number = 0; type.id() == arrow::Type::DECIMAL128 && !absl::SimpleAtod(text, &number)) {
    return RefusedError("is not a number; set decimal.handling.mode=string in Debezium");
  }
  if (ExtensionName(type) == kJsonExtension && IsJson(text)) return std::string(text);
  return std::nullopt;
}

}  // namespace headrace::formats
