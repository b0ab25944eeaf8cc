// The functions of text. Lengths and positions count characters, and positions start at 1. All text is UTF-8.

#include <utf8proc.h>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <openssl/evp.h>

#include "base/status.h"
#include "expr/binder.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

using Text = std::string_view;

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

int64_t LengthOf(Text text) { return std::ranges::count_if(text, StartsCharacter); }

// Where the character after the first `count` starts, or the end.
size_t OffsetAfter(Text text, Int128 count) {
  size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    if (StartsCharacter(text[offset]) && count-- <= 0) break;
  }
  return offset;
}

// The characters from `begin` up to `end`, counted from 0. Those outside the text are left out.
Text Characters(Text text, Int128 begin, Int128 end) {
  begin = std::max<Int128>(begin, 0);
  text.remove_prefix(OffsetAfter(text, begin));
  return text.substr(0, OffsetAfter(text, end - begin));
}

// A negative start counts from the end, and a negative length takes what comes before the start.
Text Substring(Text text, Int128 start, Int128 length) {
  const Int128 first = start < 0 ? LengthOf(text) + start : start - 1;
  return length < 0 ? Characters(text, first + length, first) : Characters(text, first, first + length);
}

utf8proc_int32_t CodePointOf(Text character) {
  utf8proc_int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()), std::ssize(character), &code);
  return code;
}

Text TakeCharacter(Text& text) {
  const Text first = text.substr(0, std::max<size_t>(OffsetAfter(text, 1), 1));
  text.remove_prefix(first.size());
  return first;
}

Kernel ChangeCase(bool to_upper) {
  return ForEachRow([to_upper](Evaluation& row, Text text) {
    std::string& out = row.Scratch();
    while (!text.empty()) {
      if (absl::ascii_isascii(text[0])) {
        out += to_upper ? absl::ascii_toupper(text[0]) : absl::ascii_tolower(text[0]);
        text.remove_prefix(1);
        continue;
      }
      const utf8proc_int32_t code = CodePointOf(TakeCharacter(text));
      uint8_t bytes[4];
      out.append(bytes, bytes + utf8proc_encode_char(
                                    to_upper ? utf8proc_toupper(code) : utf8proc_tolower(code), bytes));
    }
    return row.Keep(out);
  });
}

template <typename Drops>
Text Trimmed(Text text, bool left, bool right, Drops drops) {
  for (Text rest = text; left && !rest.empty() && drops(TakeCharacter(rest));) text = rest;
  while (right && !text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && !StartsCharacter(text[last])) --last;
    if (!drops(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

void AddTrim(Functions& functions, Text name, bool left, bool right) {
  const TypePtr& text_type = arrow::utf8();
  const auto is_space = [](Text character) {
    return utf8proc_category(CodePointOf(character)) == UTF8PROC_CATEGORY_ZS;
  };
  functions.Add({name}, {text_type}, text_type,
                ForEachRow([=](Evaluation&, Text text) { return Trimmed(text, left, right, is_space); }));
  functions.Add({name}, {text_type, text_type}, text_type,
                ForEachRow([=](Evaluation&, Text text, Text dropped) {
                  return Trimmed(text, left, right,
                                 [&](Text character) { return absl::StrContains(dropped, character); });
                }));
}

Kernel Pad(bool on_left) {
  return ForEachRow([on_left](Evaluation& row, Text text, int64_t length, Text padding) -> Text {
    const Int128 missing = Int128{length} - LengthOf(text);
    if (missing <= 0) return Characters(text, 0, length);
    if (padding.empty()) return row.Fail("there is nothing to pad with");
    if (!row.HasRoom(missing)) return row.Null();
    std::string& out = row.Scratch().append(on_left ? "" : text);
    const int64_t each = LengthOf(padding);
    for (Int128 left = missing; left > 0; left -= each) out += Characters(padding, 0, left);
    return row.Keep(out.append(on_left ? text : ""));
  });
}

Text Replace(Evaluation& row, Text text, Text from, Text to) {
  if (from.empty()) return text;
  std::string& out = row.Scratch();
  for (size_t found = 0; (found = text.find(from)) != Text::npos && row.HasRoom(out.size());
       text.remove_prefix(found + from.size()))
    out.append(text.substr(0, found)).append(to);
  return row.Keep(out.append(text));
}

// A negative number counts from the end.
Text SplitPart(Text text, Text separator, int64_t number) {
  if (separator.empty()) return number == 0 ? "" : Substring(text, number, 1);
  const auto parts = absl::StrSplit(text, separator);
  Int128 left = number < 0 ? Int128{std::distance(parts.begin(), parts.end())} + number : Int128{number} - 1;
  for (const Text part : parts) {
    if (left-- == 0) return part;
  }
  return "";
}

Kernel Digest(const EVP_MD* (*algorithm)()) {
  return ForEachRow([algorithm](Evaluation& row, Text text) -> Text {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (EVP_Digest(text.data(), text.size(), digest, &size, algorithm(), nullptr) != 1)
      return row.Fail("OpenSSL refuses this hash");
    return row.Keep(absl::BytesToHexString({reinterpret_cast<const char*>(digest), size}));
  });
}

// || is NULL if a part is. The functions pass over such parts, and concat_ws has a separator first.
BindResult BindJoin(Call& call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.type(i)->id() == arrow::Type::BINARY) return call.RefuseTypes();
    HEADRACE_RETURN_IF_ERROR(call.Cast(i, arrow::utf8()));
  }
  if (call.name == "||") {
    return call.Make(arrow::utf8(), ForEachRow([](Evaluation& row, Text a, Text b) {
                       return row.Keep(row.Scratch().append(a).append(b));
                     }));
  }
  if (call.name == "concat")
    call.arguments.insert(call.arguments.begin(), ConstantNode(arrow::utf8(), Cell(Text()), call.position));
  return call.Make(arrow::utf8(), [](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
    const Values separators = evaluation.Evaluate(*node.arguments[0], rows);
    std::vector<std::optional<std::string>> joined(out.cells.size());
    size_t bytes = 0;
    for (const NodePtr& argument : std::span(node.arguments).subspan(1)) {
      const Values parts = evaluation.Evaluate(*argument, rows);
      for (const uint32_t row : rows) {
        if (parts.valid[row] == 0 || separators.valid[row] == 0) continue;
        const Text separator = joined[row] ? separators.cells[row].As<Text>() : "";
        const Text part = parts.cells[row].As<Text>();
        bytes += separator.size() + part.size();
        if (!evaluation.HasRoom(bytes)) return;
        if (!joined[row]) joined[row].emplace();
        joined[row]->append(separator).append(part);
      }
    }
    for (const uint32_t row : rows) {
      out.cells[row] = Cell(joined[row] ? evaluation.Keep(*joined[row]) : Text());
      out.valid[row] = separators.valid[row];
    }
  });
}

}  // namespace

void AddTexts(Functions& functions) {
  const TypePtr& text = arrow::utf8();
  const TypePtr& number = arrow::int64();
  const TypePtr& truth = arrow::boolean();
  functions.Add({"||"}, 2, 2, BindJoin);
  functions.Add({"concat"}, 1, Functions::kAny, BindJoin);
  functions.Add({"concat_ws"}, 2, Functions::kAny, BindJoin);
  functions.Add({"length", "len", "char_length"}, {text}, number,
                ForEachRow([](Evaluation&, Text s) { return LengthOf(s); }));
  functions.Add({"strlen"}, {text}, number, ForEachRow([](Evaluation&, Text s) { return s.size(); }));
  functions.Add({"lower", "lcase"}, {text}, text, ChangeCase(false));
  functions.Add({"upper", "ucase"}, {text}, text, ChangeCase(true));
  AddTrim(functions, "trim", true, true);
  AddTrim(functions, "ltrim", true, false);
  AddTrim(functions, "rtrim", false, true);
  functions.Add({"lpad"}, {text, number, text}, text, Pad(true));
  functions.Add({"rpad"}, {text, number, text}, text, Pad(false));

  functions.Add(
      {"substr", "substring"}, {text, number}, text,
      ForEachRow([](Evaluation&, Text s, Int128 start) { return Substring(s, start, Int128{1} << 64); }));
  functions.Add({"substr", "substring"}, {text, number, number}, text,
                ForEachRow([](Evaluation&, Text s, Int128 start, Int128 length) {
                  return Substring(s, start, length);
                }));
  // With a negative count, these two keep all but that many.
  functions.Add({"left"}, {text, number}, text, ForEachRow([](Evaluation&, Text s, Int128 count) {
                  return Characters(s, 0, count < 0 ? LengthOf(s) + count : count);
                }));
  functions.Add({"right"}, {text, number}, text, ForEachRow([](Evaluation&, Text s, Int128 count) {
                  return s.substr(OffsetAfter(s, count < 0 ? -count : LengthOf(s) - count));
                }));
  functions.Add({"split_part"}, {text, text, number}, text,
                ForEachRow([](Evaluation&, Text s, Text separator, int64_t part) {
                  return SplitPart(s, separator, part);
                }));
  functions.Add(
      {"replace"}, {text, text, text}, text,
      ForEachRow([](Evaluation& row, Text s, Text from, Text to) { return Replace(row, s, from, to); }));

  functions.Add({"contains"}, {text, text}, truth,
                ForEachRow([](Evaluation&, Text s, Text part) { return absl::StrContains(s, part); }));
  functions.Add({"starts_with", "prefix"}, {text, text}, truth,
                ForEachRow([](Evaluation&, Text s, Text part) { return s.starts_with(part); }));
  functions.Add({"ends_with", "suffix"}, {text, text}, truth,
                ForEachRow([](Evaluation&, Text s, Text part) { return s.ends_with(part); }));
  functions.Add({"strpos", "instr"}, {text, text}, number, ForEachRow([](Evaluation&, Text s, Text part) {
                  const size_t found = s.find(part);
                  return found == Text::npos ? 0 : LengthOf(s.substr(0, found)) + 1;
                }));

  functions.Add({"md5"}, {text}, text, Digest(EVP_md5));
  functions.Add({"sha1"}, {text}, text, Digest(EVP_sha1));
  functions.Add({"sha256"}, {text}, text, Digest(EVP_sha256));
}

}  // namespace headrace::expr
