#include "types/json_syntax.h"

#include <string>

#include <gtest/gtest.h>

namespace headrace {
namespace {

// The same value at the root, in an array and in an object.
void ExpectJson(const std::string& text, bool expected) {
  EXPECT_EQ(IsJson(text), expected) << text;
  EXPECT_EQ(IsJson("[0, " + text + " ]"), expected) << text;
  EXPECT_EQ(IsJson(R"({"k":)" + text + "}"), expected) << text;
}

TEST(JsonSyntax, TakesWhatNoNumberOrStringTypeCouldHold) {
  for (const char* text :
       {"1e999", "-1e-999", "123456789012345678901234567890", "-0", R"("\ud800")", R"("\udc00")",
        R"("\ud800\u0041")", R"("\ud800\n")", R"("\u0000")", R"({"\ud800":1})"}) {
    ExpectJson(text, true);
  }
}

TEST(JsonSyntax, TakesEveryKindOfValue) {
  for (const char* text :
       {"true", "false", " null\r\n", "1.5E+3", R"("")", "[]", "{}", R"({"a":1,"a":[{}]})"}) {
    ExpectJson(text, true);
  }
  ExpectJson('"' + std::string(100'000, 'x') + '"', true);
}

TEST(JsonSyntax, RefusesAnythingElse) {
  for (const char* text : {"",
                           " ",
                           "NaN",
                           "01",
                           "1.",
                           "+1",
                           "-",
                           "tru",
                           "nullx",
                           "1 2",
                           "[1,]",
                           "[,1]",
                           "[1}",
                           "{1:2}",
                           R"({"a"})",
                           R"({"a":1,})",
                           R"("a":1)",
                           R"("\x")",
                           R"("\u12G4")",
                           R"("\ud800\u12G4")",
                           R"({"\x":1})",
                           "\"\t\"",
                           "\"",
                           "\"\xff\"",
                           "'a'"}) {
    ExpectJson(text, false);
  }
  for (const char* text : {"1,2", "1],[2", "1]", "[1", "]["}) EXPECT_FALSE(IsJson(text)) << text;
}

TEST(JsonSyntax, NestsAtMost256Deep) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(IsJson(nested(256)));
  EXPECT_FALSE(IsJson(nested(257)));
  EXPECT_FALSE(IsJson(nested(1'000'000)));
}

}  // namespace
}  // namespace headrace
