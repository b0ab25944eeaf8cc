// LIKE and regular expressions. RE2 matches both, in a time that grows only in proportion to the text. A
// pattern must be a constant, so that it is compiled once.

#include <re2/re2.h>

#include <memory>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "expr/binder.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

using Text = std::string_view;
using Regex = std::shared_ptr<const RE2>;

constexpr int64_t kMaxRegexBytes = int64_t{2} << 20;
// A compiled pattern counts as this many operations, which bounds the memory of all in one expression.
constexpr int64_t kOperationsPerRegex = kMaxOperations / 256;
// Replacing searches again after each match, and a search may read all the rest of the text. This bounds the
// matches of one value times its bytes.
constexpr size_t kMaxReplaceWork = size_t{1} << 32;

// `flags` may have i and c for case, s for a dot that matches a line feed, and g for the caller.
absl::StatusOr<Regex> Compile(const Call& call, const std::string& pattern, Text flags) {
  if (flags.find_first_not_of(call.name == "regexp_replace" ? "icsg" : "ics") != Text::npos)
    return call.Refuse(Quoted(flags) + " has a letter that is not an option here");
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(kMaxRegexBytes);
  options.set_case_sensitive(flags.rfind('i') + 1 <= flags.rfind('c') + 1);
  options.set_dot_nl(absl::StrContains(flags, 's'));
  auto regex = std::make_shared<const RE2>(pattern, options);
  if (!regex->ok())
    return call.Refuse("the pattern is not valid: " + Printable(regex->error().substr(0, 200)));
  return regex;
}

// The pattern is the second argument. The options may be the one at `flags`.
absl::StatusOr<Regex> RegexOf(Call& call, size_t flags) {
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, arrow::utf8()));
  HEADRACE_ASSIGN_OR_RETURN(const std::string pattern, call.ConstantText(1));
  HEADRACE_ASSIGN_OR_RETURN(const std::string letters,
                            flags < call.arguments.size() ? call.ConstantText(flags) : "");
  return Compile(call, pattern, letters);
}

NodePtr Matching(const Call& call, TypePtr type, Kernel kernel) {
  return Folded({.name = call.name,
                 .type = std::move(type),
                 .position = call.position,
                 .arguments = call.arguments,
                 .kernel = std::move(kernel),
                 .size = kOperationsPerRegex});
}

BindResult BindLike(Call& call) {
  HEADRACE_RETURN_IF_ERROR(call.Coerce(0, arrow::utf8()));
  if (call.name == "ilike") {
    for (const size_t i : {0, 1}) {
      HEADRACE_ASSIGN_OR_RETURN(call.arguments[i], call.As("lower", {call.arguments[i]}));
    }
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string pattern, call.ConstantText(1));
  const std::string usual_escape = call.reads_text() ? "\\" : "";
  HEADRACE_ASSIGN_OR_RETURN(const std::string escape,
                            call.arguments.size() > 2 ? call.ConstantText(2) : usual_escape);
  if (escape.size() > 1) return call.Refuse("the escape must be one ASCII character");
  std::string translated;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool is_escaped = pattern.substr(i, 1) == escape;
    if (is_escaped && ++i == pattern.size()) return call.Refuse("the pattern ends with its escape");
    if (is_escaped || (pattern[i] != '%' && pattern[i] != '_')) {
      translated += RE2::QuoteMeta(pattern.substr(i, 1));
    } else {
      translated += pattern[i] == '%' ? ".*" : ".";
    }
  }
  HEADRACE_ASSIGN_OR_RETURN(const Regex regex, Compile(call, translated, "s"));
  return Matching(call, arrow::boolean(),
                  ForEachRow([regex](Evaluation&, Text text) { return RE2::FullMatch(text, *regex); }));
}

BindResult BindMatch(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const Regex regex, RegexOf(call, 2));
  const RE2::Anchor anchor = call.name == "regexp_full_match" ? RE2::ANCHOR_BOTH : RE2::UNANCHORED;
  return Matching(call, arrow::boolean(), ForEachRow([=](Evaluation&, Text text) {
                    return regex->Match(text, 0, text.size(), anchor, nullptr, 0);
                  }));
}

// Without a match, the result is empty.
BindResult BindExtract(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const Regex regex, RegexOf(call, 3));
  int group = 0;
  if (call.arguments.size() > 2) {
    const Node& given = *call.arguments[2];
    const Limits groups = {0, std::min(regex->NumberOfCapturingGroups(), 9)};
    if (!given.constant || !IsInteger(given.type) || !groups.Hold(given.constant->As<Int128>()))
      return call.Refuse("the group must be a constant, and one of the pattern's first nine");
    group = given.constant->As<int>();
  }
  return Matching(
      call, arrow::utf8(), ForEachRow([=](Evaluation&, Text text) {
        Text found[10];
        return regex->Match(text, 0, text.size(), RE2::UNANCHORED, found, group + 1) ? found[group] : Text();
      }));
}

BindResult BindReplace(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const Regex regex, RegexOf(call, 3));
  HEADRACE_ASSIGN_OR_RETURN(const std::string rewrite, call.ConstantText(2));
  if (std::string error; !regex->CheckRewriteString(rewrite, &error))
    return call.Refuse("the replacement is not valid: " + Printable(error));
  const bool replaces_all = call.arguments.size() > 3 && absl::StrContains(call.arguments[3]->bytes, 'g');
  // RE2::GlobalReplace cannot be stopped, however long it takes or much it makes. So this has its own loop.
  return Matching(
      call, arrow::utf8(),
      ForEachRow([=, groups = RE2::MaxSubmatch(rewrite) + 1](Evaluation& row, Text text) -> Text {
        std::string& out = row.Scratch();
        Text found[10];
        size_t copied = 0;
        size_t matches = 0;
        for (size_t from = 0;
             from <= text.size() && regex->Match(text, from, text.size(), RE2::UNANCHORED, found, groups);) {
          const size_t start = found[0].data() - text.data();
          from = start + found[0].size();
          // An empty match right after another does not count. After any empty one, go on a character later.
          const bool counts = !found[0].empty() || matches == 0 || start != copied;
          if (counts) {
            if (!row.HasRoom(out.size() + Int128{rewrite.size()} / 2 * found[0].size())) return row.Null();
            regex->Rewrite(&out.append(text.substr(copied, start - copied)), rewrite, found, groups);
            copied = from;
          }
          if (!replaces_all) break;
          if (++matches * text.size() > kMaxReplaceWork)
            return row.Fail("the text is too long for so many replacements");
          if (!found[0].empty()) continue;
          do ++from;
          while (from < text.size() && (text[from] & 0xc0) == 0x80);
        }
        return row.Keep(out.append(text.substr(copied)));
      }));
}

}  // namespace

void AddPatterns(Functions& functions) {
  functions.Add({"like", "ilike"}, 2, 3, BindLike);
  functions.Add({"regexp_matches", "regexp_full_match"}, 2, 3, BindMatch);
  functions.Add({"regexp_extract"}, 2, 4, BindExtract);
  functions.Add({"regexp_replace"}, 3, 4, BindReplace);
}

}  // namespace headrace::expr
