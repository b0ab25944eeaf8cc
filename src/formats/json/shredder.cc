#include "formats/json/shredder.h"

#include <simdjson.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/text.h"
#include "formats/json/debezium.h"
#include "formats/json/flat_row.h"
#include "formats/json/tokens.h"
#include "types/json_syntax.h"
#include "types/parse_values.h"

namespace headrace::formats {
namespace {

namespace ondemand = simdjson::ondemand;
using Shape = JsonColumn::Shape;

static_assert(simdjson::SIMDJSON_PADDING <= kTextPadding);

// simdjson checks only the values that are visited. So that no malformed row loads, the walker visits every
// value, or checks it in Skip.
class Walker final : public JsonShredder {
 public:
  Walker(const JsonOptions& options, bool strict) : options_(options), strict_(strict) {}

  void Begin(const std::string& all) override {
    text_ = all.data();
    text_size_ = all.size();
    rewritten_.clear();
  }

  void End(std::string& all) override {
    if (!rewritten_.empty()) all.append(rewritten_).append(kTextPadding, '\0');
  }

  bool Read(std::string_view json, JsonColumn& column) override {
    if (json.empty()) return Missing(column);
    if ((json[0] | 0x20) == '{') {
      return Open(json, [&](ondemand::value& value) { return Value(value, column); });
    }
    // The parser can unescape only once it has buffers, and only a string that is closed.
    if (json[0] == '"' && !IsJson(json)) return Check(simdjson::STRING_ERROR);
    return AllocateParser() && Scalar(json, column);
  }

  bool ReadRow(std::string_view json, JsonColumn& row) override {
    if (!flat_rows_) flat_rows_.emplace(row);
    if (options_.debezium || !flat_rows_->Split(json)) return Read(json, row);
    if (!AllocateParser()) return false;
    JsonColumn* next = row.children.data();
    for (const auto& [token, is_plain_string] : flat_rows_->tokens()) {
      JsonColumn& column = *next++;
      if (is_plain_string && column.shape == Shape::kScalar && (column.kinds & kJsonString) != 0) {
        column.Add(At(token.substr(1, token.size() - 2), true));
      } else if (!Scalar(token, column)) {
        return false;
      }
    }
    fields_found = row.children.size();
    row.Add({0, 0, 1});
    return true;
  }

  void Replace(JsonColumn& column, std::string_view text) override { column.values.back() = Keep(text); }

  std::string_view Last(const JsonColumn& column) const override { return TextOf(column.values.back()); }

  bool Find(std::string_view json, std::span<const std::optional<JsonPath>> paths,
            std::vector<std::string_view>& found) override {
    found.assign(paths.size(), {});
    if (!IsJson(json)) return Check(simdjson::TAPE_ERROR);
    return Open(json, [&](ondemand::value& value) {
      for (size_t i = 0; i < paths.size(); ++i) {
        const std::optional<JsonPath>& path = paths[i];
        if (path && !Find(value, *path, found[i])) return false;
        document_.rewind();
        if (!Check(document_.get_value().get(value))) return false;
      }
      std::string_view whole;
      return Find(value, {}, whole);
    });
  }

  bool CheckKeys(std::string_view json) override {
    return Open(json, [&](ondemand::value& value) {
      return ForMembers(value,
                        [&](std::string_view key, ondemand::value& item) { return CheckKey(key, item); });
    });
  }

  bool Survey(std::string_view json, size_t max_keys, JsonSample& sample) override {
    return Open(json, [&](ondemand::value& value) { return Survey(value, max_keys, sample); });
  }

 private:
  bool AllocateParser() { return parser_.capacity() > 0 || Check(parser_.allocate(kTextPadding)); }

  // Opens `json`, an object or an array, and gives it to `visit`.
  template <typename Visit>
  bool Open(std::string_view json, Visit visit) {
    ondemand::value value;
    return Check(parser_.iterate(json.data(), json.size(), json.size() + kTextPadding).get(document_)) &&
           Check(document_.get_value().get(value)) && visit(value) &&
           (document_.at_end() || Check(simdjson::TRAILING_CONTENT));
  }

  bool Value(ondemand::value& value, JsonColumn& column) {
    const std::string_view token = value.raw_json_token();
    if (token[0] != '{' && token[0] != '[') return Scalar(TrimToken(token), column);
    const bool fits = (column.kinds & (token[0] == '{' ? kJsonObject : kJsonArray)) != 0;
    if (!fits || column.shape == Shape::kScalar || column.shape == Shape::kJson) {
      std::string_view json;
      if (!Skip(value, json)) return false;
      if (!fits) return Misfit(json, column);
      size_t size = 0;
      scratch_.resize(json.size() + kTextPadding);
      if (!Check(simdjson::minify(json.data(), json.size(), scratch_.data(), size))) return false;
      column.values.push_back(Keep({scratch_.data(), size}));
      return true;
    }
    if (column.shape == Shape::kStruct) return Struct(value, column);
    const auto element = [&](ondemand::value& item) { return Value(item, column.children.back()); };
    const auto entry = [&](std::string_view key, ondemand::value& item) {
      column.children[0].values.push_back(Keep(key));
      return Value(item, column.children[1]);
    };
    if (column.shape == Shape::kList ? !ForElements(value, element) : !ForMembers(value, entry)) return false;
    column.offsets.push_back(static_cast<int32_t>(column.children[0].values.size()));
    column.values.push_back({0, 0, 1});
    return true;
  }

  [[gnu::always_inline]] bool Scalar(std::string_view token, JsonColumn& column) {
    TextField field;
    uint8_t kind = 0;
    if (!Token(token, field, kind)) return false;
    if (kind == 0) {
      column.AddNull();
      return true;
    }
    if ((column.kinds & kind) == 0) return Misfit(token, column);
    column.Add(column.shape == Shape::kJson ? At(token, true) : field);
    return !options_.debezium || RespellLast(column, field, kind);
  }

  std::string_view TextOf(TextField field) const {
    return {field.begin < text_size_ ? text_ + field.begin : rewritten_.data() + (field.begin - text_size_),
            field.size};
  }

  bool RespellLast(JsonColumn& column, TextField field, uint8_t kind) {
    const std::string_view text = TextOf(field);
    const absl::StatusOr<std::optional<std::string>> respelled =
        RespellDebeziumValue(text, kind, *column.field->type());
    if (!respelled.ok())
      return Fail(column.name, text, absl::StrCat(Quoted(text), " ", respelled.status().message()));
    if (*respelled) Replace(column, **respelled);
    return true;
  }

  bool Missing(JsonColumn& column) {
    if (column.if_absent != IfAbsent::kDefault) {
      absent.push_back(&column);
      column.AddNull();
      return true;
    }
    if (column.computed_default) {
      return Fail(column.name, "",
                  "it is missing, and its default " + Quoted(*column.default_text) + " cannot be evaluated");
    }
    if (column.default_text) {
      column.values.push_back(Keep(*column.default_text));
    } else {
      column.AddNull();
    }
    return true;
  }

  bool Find(ondemand::value& value, std::span<const JsonPath::value_type> path, std::string_view& found) {
    if (path.empty()) {
      if (!Check(value.raw_json().get(found))) return false;
      found = TrimToken(found);
      return true;
    }
    const auto* const wanted = std::get_if<std::string>(&path[0]);
    if (value.raw_json_token()[0] != (wanted != nullptr ? '{' : '[')) return true;
    if (wanted != nullptr) {
      return ForMembers(value, [&](std::string_view key, ondemand::value& member) {
        return key != *wanted || Find(member, path.subspan(1), found);
      });
    }
    size_t index = 0;
    return ForElements(value, [&](ondemand::value& element) {
      return index++ != std::get<size_t>(path[0]) || Find(element, path.subspan(1), found);
    });
  }

  bool Survey(ondemand::value& value, size_t max_keys, JsonSample& sample) {
    const std::string_view token = value.raw_json_token();
    if (token[0] == '[') {
      sample.kinds |= kJsonArray;
      sample.elements.resize(1);
      return ForElements(
          value, [&](ondemand::value& item) { return Survey(item, kMaxStructKeys, sample.elements[0]); });
    }
    if (token[0] != '{') {
      TextField field;
      uint8_t kind = 0;
      if (!Token(TrimToken(token), field, kind)) return false;
      sample.kinds |= kind;
      if (kind != 0) sample.scalars.push_back(field);
      return true;
    }
    sample.kinds |= kJsonObject;
    const uint64_t object = ++objects_;
    const bool is_row = max_keys != kMaxStructKeys;  // Only the row itself has another limit.
    ++sample.objects;
    size_t next = 0;
    return ForMembers(value, [&](std::string_view key, ondemand::value& item) {
      if (next >= sample.members.size() || sample.members[next].key != key) {
        if (is_row && options_.skips_marker_keys && key.starts_with("__")) return true;
        if (sample.members.size() > max_keys && !sample.by_key.contains(key)) return true;
        next = sample.by_key.emplace(key, sample.members.size()).first->second;
        if (next == sample.members.size()) {
          const size_t first = sample.by_lower_key.emplace(absl::AsciiStrToLower(key), next).first->second;
          sample.members.push_back({.key = std::string(key), .first_spelling = first});
        }
      }
      JsonSample& member = sample.members[next++];
      const bool is_repeated = std::exchange(member.last_object, object) == object;
      uint64_t& last_in_any_case = sample.members[member.first_spelling].last_object_in_any_case;
      member.has_twin |= std::exchange(last_in_any_case, object) == object && !is_repeated;
      sample.irregular |= is_repeated || key.empty();
      return Survey(item, kMaxStructKeys, member);
    });
  }

  bool Check(simdjson::error_code error) {
    if (error == simdjson::SUCCESS) [[likely]]
      return true;
    if (error == simdjson::UTF8_ERROR)
      return Malformed(absl::StrCat("it ", options_.is_file ? kNotUtf8InFile : "is not UTF-8"));
    if (error == simdjson::UNESCAPED_CHARS) return Malformed("a string holds a raw control character");
    if (error == simdjson::STRING_ERROR) return Malformed("a string holds a wrong escape");
    return Malformed("a comma, colon, quote or bracket is out of place");
  }

  bool Malformed(const std::string& why) { return Fail("", "", "the row is not valid JSON: " + why); }

  bool Fail(const std::string& column, std::string_view value, std::string cause, bool guessed = false) {
    fault = {.column = column,
             .value = std::string(value),
             .cause = std::move(cause),
             .misfit = guessed,
             .guessed = guessed};
    return false;
  }

  bool Misfit(std::string_view json, JsonColumn& column) {
    if (!strict_) {
      column.AddNull();
      return true;
    }
    return Fail(column.name, json, Quoted(json) + " is not " + DescribeType(*column.field->type()),
                column.guessed);
  }

  TextField At(std::string_view value, bool quoted) const {
    return {static_cast<uint32_t>(value.data() - text_), static_cast<uint32_t>(value.size()), quoted};
  }

  TextField Keep(std::string_view value) {
    rewritten_ += value;
    return {static_cast<uint32_t>(text_size_ + rewritten_.size() - value.size()),
            static_cast<uint32_t>(value.size()), 1};
  }

  // Leaves the result in `scratch_`.
  bool Unescape(std::string_view& value) {
    scratch_.resize(value.size() + kTextPadding);
    auto* out = reinterpret_cast<uint8_t*>(scratch_.data());
    const ondemand::raw_json_string raw(reinterpret_cast<const uint8_t*>(value.data()));
    return Check(parser_.unescape(raw, out).get(value));
  }

  // `kind` is zero for null.
  [[gnu::always_inline]] bool Token(std::string_view token, TextField& field, uint8_t& kind) {
    if (token.empty()) return Check(simdjson::TAPE_ERROR);
    if (token[0] == '"') {
      // simdjson would take a string before a colon for a key, and skip the rest of its object unchecked.
      if (IsBeforeColon(token)) return Check(simdjson::TAPE_ERROR);
      kind = kJsonString;
      std::string_view value = token.substr(1, token.size() - 2);
      field = At(value, true);
      if (value.find('\\') == std::string_view::npos) return true;
      if (!Unescape(value)) return false;
      field = Keep(value);
      return true;
    }
    field = At(token, false);
    kind = IsNumberToken(token) ? kJsonNumber : 0;
    if (kind == 0 && (token == "true" || token == "false")) kind = kJsonBoolean;
    return kind != 0 || token == "null" || Malformed(Quoted(token, 40) + " is not a value");
  }

  bool Skip(ondemand::value& value, std::string_view& json) {
    json = TrimToken(value.raw_json_token());
    if (!json.starts_with('{') && !json.starts_with('[')) {
      TextField field;
      uint8_t kind = 0;
      return Token(json, field, kind);
    }
    if (!Check(value.raw_json().get(json))) return false;
    json = TrimToken(json);
    return IsJson(json) || Malformed(Quoted(json, 40) + " is not a value");
  }

  // The key is valid until its value is visited.
  template <typename Visit>
  [[gnu::always_inline]] bool ForMembers(ondemand::value& value, Visit visit,
                                         const std::string* const* likely = nullptr) {
    ondemand::object object;
    if (!Check(value.get_object().get(object))) return false;
    for (auto result : object) {
      if (!Check(result.error())) return false;
      ondemand::field& member = result.value_unsafe();
      std::string_view key = member.escaped_key();
      if (likely != nullptr && key == **likely) {
        key = **likely;
      } else if (key.find('\\') != std::string_view::npos && !Unescape(key)) {
        return false;
      }
      if (!visit(key, member.value())) return false;
    }
    return true;
  }

  template <typename Visit>
  bool ForElements(ondemand::value& value, Visit visit) {
    ondemand::array array;
    if (!Check(value.get_array().get(array))) return false;
    for (auto result : array) {
      if (!Check(result.error()) || !visit(result.value_unsafe())) return false;
    }
    return true;
  }

  bool Struct(ondemand::value& value, JsonColumn& column) {
    const size_t row = column.values.size();
    size_t found = 0;
    // Keys mostly come in the order of the fields, which saves looking them up.
    JsonColumn* next = column.children.data();
    const std::string* likely = column.children.empty() ? &column.plain_key : &next->plain_key;
    const auto member = [&](std::string_view key, ondemand::value& item) {
      JsonColumn* const child = key.data() == likely->data() && next != nullptr ? next : column.Find(key);
      if (child == nullptr) return Unknown(key, item, column);
      if (child->values.size() > row)
        return Fail(child->name, "", "the key appears twice",
                    options_.unknown_columns == JsonOptions::Unknown::kAdded);
      next = child == &column.children.back() ? column.children.data() : child + 1;
      likely = &next->plain_key;
      ++found;
      const std::string_view token = item.raw_json_token();
      return (token[0] | 0x20) == '{' ? Value(item, *child) : Scalar(TrimToken(token), *child);
    };
    if (!ForMembers(value, member, &likely)) return false;
    fields_found = found;
    for (size_t i = 0; found < column.children.size() && i < column.children.size(); ++i) {
      if (column.children[i].values.size() == row && !Missing(column.children[i])) return false;
    }
    column.values.push_back({0, 0, 1});
    return true;
  }

  bool CheckKey(std::string_view key, ondemand::value& value) {
    for (const std::string_view forbidden : options_.forbidden_keys) {
      if (!absl::EqualsIgnoreCase(key, forbidden) || TrimToken(value.raw_json_token()) == "null") continue;
      fault_is_fatal = true;
      return Fail("", "", absl::StrCat("the key ", Quoted(forbidden), " ", options_.why_forbidden));
    }
    return true;
  }

  bool Unknown(std::string_view key, ondemand::value& value, const JsonColumn& parent) {
    std::string_view json;
    const bool is_column = parent.name.empty();
    if (is_column && !CheckKey(key, value)) return false;
    using enum JsonOptions::Unknown;
    const JsonOptions::Unknown rule = is_column ? options_.unknown_columns : options_.unknown_fields;
    if (rule == kSkipped || (is_column && options_.skips_marker_keys && key.starts_with("__")))
      return Skip(value, json);
    const std::string cause =
        absl::StrCat(is_column ? "the table has no column " : "it has no field ", Quoted(key),
                     options_.is_file ? kNewColumnHint : kNewColumnHeaderHint);
    if (!Skip(value, json)) return false;
    if (rule == kAdded && json == "null") return true;
    fault_is_fatal = rule == kFails;
    return Fail(parent.name, json, cause, rule == kAdded);
  }

  const JsonOptions& options_;
  const bool strict_;
  ondemand::parser parser_;
  ondemand::document document_;
  std::optional<FlatRowSplitter> flat_rows_;
  const char* text_ = nullptr;
  size_t text_size_ = 0;
  std::string rewritten_;  // Values without their escapes. End appends them to the text.
  std::string scratch_;
  uint64_t objects_ = 0;  // Surveyed so far.
};

}  // namespace

std::unique_ptr<JsonShredder> JsonShredder::Make(const JsonOptions& options, bool strict) {
  return std::make_unique<Walker>(options, strict);
}

}  // namespace headrace::formats
