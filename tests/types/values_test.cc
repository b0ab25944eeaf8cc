// The same text must be the same value by every route: a file, an Arrow string, a filter and the catalog.
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include "types/exact_cast.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/stored_text.h"
#include "types/value_text.h"

namespace headrace {
namespace {

constexpr char kRefused[] = "refused";

ArrayPtr OneString(const std::string& text) {
  return *arrow::MakeArrayFromScalar(arrow::StringScalar(text), 1);
}

TypePtr TypeNamed(const char* name) { return LogicalType::FromSqlName(name).ToArrow(); }

std::string Printed(const arrow::Result<ArrayPtr>& array) {
  if (!array.ok()) return kRefused;
  std::string text;
  AppendText(**array, 0, text);
  return text;
}

std::string FromFile(const std::string& text, const TypePtr& type) {
  const std::string padded = text + std::string(kTextPadding, '\0');
  const TextField field = {0, static_cast<uint32_t>(text.size()), 0};
  const ParsedColumn parsed = *ParseValues({padded.data(), {&field, 1}}, arrow::Field("", type), 0);
  return parsed.array ? Printed(arrow::MakeArray(parsed.array)) : kRefused;
}

TEST(Values, EveryRouteReadsTheSameTextAlike) {
  const struct {
    const char* type;
    const char* text;
    const char* value;
  } cases[] = {
      {"timestamp", "2026-01-01 12:00:00+02:00", kRefused},
      {"timestamp", "2026-01-01T12:00:00Z", kRefused},
      {"timestamp", "2026-01-01T12", "2026-01-01 12:00:00"},
      {"timestamp", "2026-01-01 24", kRefused},
      {"timestamp", "2026-01-01 123", kRefused},
      {"timestamp", "1 Jan 2026 9:30 PM", "2026-01-01 21:30:00"},
      {"timestamp", "-infinity", "-infinity"},
      {"timestamp", "2026-01-01 00:00:00.0000001", kRefused},
      {"timestamp_s", "2026-01-01 00:00:00.000", "2026-01-01 00:00:00"},
      {"timestamp_s", "2026-01-01 00:00:00.7", kRefused},
      {"timestamp_ns", "2300-01-01", kRefused},
      {"timestamptz", "2026-01-01 12:00:00+02:00", "2026-01-01 10:00:00+00"},
      {"timestamptz", "2026-01-01T12+0200", "2026-01-01 10:00:00+00"},
      {"timestamptz", "2026-01-01 12:00", "2026-01-01 12:00:00+00"},
      {"timestamptz", "1800-01-01 00:00:00+00:53:28", "1799-12-31 23:06:32+00"},
      {"timestamptz", "infinity", "infinity"},
      {"date", "infinity", "infinity"},
      {"date", "0044-03-15 (BC)", "0044-03-15 (BC)"},
      {"date", "12345-01-02", "12345-01-02"},
      {"date", "2026-01-02 00:00:00", "2026-01-02"},
      {"date", "2026-01-02 00:00:01", kRefused},
      {"date", "03/04/2026", kRefused},
      {"date", "2026-02-29", kRefused},
      {"time", "9:30", "09:30:00"},
      {"time", "01:02:03.0000001", kRefused},
      {"time", "25:00:00", kRefused},
      {"interval", "1 year 2 mons -3 days +04:05:06.5", "1 year 2 months -3 days 04:05:06.5"},
      {"interval", "2 weeks 36h 5ms", "14 days 36:00:00.005"},
      {"interval", "-0:30", "-00:30:00"},
      {"interval", "1", kRefused},
      {"interval", "1.5 days", kRefused},
      {"interval", "00:61:00", kRefused},
      {"interval", "2147483648 days", kRefused},
      {"boolean", "Yes", "true"},
      {"boolean", "2", kRefused},
      {"tinyint", " +012.0 ", "12"},
      {"tinyint", "0xFF", kRefused},
      {"tinyint", "128", kRefused},
      {"bigint", "1e3", kRefused},
      {"ubigint", "18446744073709551615", "18446744073709551615"},
      {"float", "1e39", kRefused},
      {"double", "5e-324", "5e-324"},
      {"double", "1e-999", kRefused},
      {"double", "-Infinity", "-inf"},
      {"double", "NaN", "nan"},
      {"decimal", "1.5e2", "150.000"},
      {"decimal", "0.0001", kRefused},
      {"uuid", "0123456789ABCDEF0123456789abcdef", "01234567-89ab-cdef-0123-456789abcdef"},
      {"json", "[1e999]", "[1e999]"},
      {"varchar", " NULL ", " NULL "},
  };
  for (const auto& [name, text, value] : cases) {
    SCOPED_TRACE(std::string(text) + " as " + name);
    const TypePtr type = TypeNamed(name);
    EXPECT_EQ(FromFile(text, type), value);
    EXPECT_TRUE(CanCast(*arrow::utf8(), *type));
    EXPECT_EQ(Printed(CastExactly(OneString(text), type)), value);
    EXPECT_EQ(Printed(ParseStrings(*OneString(text), type)), value);
    EXPECT_EQ(Printed(ParseStoredText(OneString(text), type)), value);
  }
}

TEST(Values, ARefusedZoneIsExplained) {
  EXPECT_EQ(CastExactly(OneString("2026-01-01 12:00Z"), TypeNamed("timestamp")).status().message(),
            R"("2026-01-01 12:00Z" is not a TIMESTAMP (YYYY-MM-DD HH:MM:SS.ffffff, with no zone))");
}

TEST(Values, OnlyAFileSpellsNullAsText) {
  for (const char* text : {"", " ", "NULL"}) {
    EXPECT_EQ(Printed(CastExactly(OneString(text), arrow::int64())), kRefused) << text;
  }
}

TEST(Values, AnArrowStringKeepsItsBytesAsABlob) {
  EXPECT_EQ(Printed(CastExactly(OneString("\\x41"), arrow::binary())), "\\x5Cx41");
  EXPECT_EQ(Printed(ParseStrings(*OneString("\\x41"), arrow::binary())), "A");
}

TEST(Values, TheCatalogMayHoldWhatOnlyDuckDbAccepts) {
  for (const auto& [name, text] : {std::pair("time", "24:00:00"), {"json", "[NaN,]"}}) {
    EXPECT_EQ(Printed(ParseStoredText(OneString(text), TypeNamed(name))), text);
    EXPECT_EQ(Printed(CastExactly(OneString(text), TypeNamed(name))), kRefused);
  }
}

TEST(Values, WhatIsPrintedParsesToTheSameValue) {
  constexpr int64_t kRows = 2000;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const char* name : {"bigint", "ubigint", "float", "double", "date", "timestamp", "timestamp_ns",
                           "timestamptz", "interval", "uuid"}) {
    SCOPED_TRACE(name);
    const TypePtr type = TypeNamed(name);
    // Random bits, starting with the ends of the signed range.
    constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
    std::vector<int64_t> bits = {kMax, -kMax, kMax - 1, -kMax - 1};
    while (bits.size() < 2 * kRows) bits.push_back(static_cast<int64_t>(random()) >> random() % 64);
    const ArrayPtr values =
        arrow::MakeArray(arrow::ArrayData::Make(type, kRows, {nullptr, arrow::Buffer::FromVector(bits)}, 0));
    const arrow::Result<ArrayPtr> parsed = CastExactly(*PrintEach(*values, AppendText), type);
    ASSERT_TRUE(parsed.ok()) << parsed.status();
    EXPECT_TRUE((*parsed)->Equals(*values, arrow::EqualOptions().nans_equal(true)));
  }
}

TEST(Casts, RaisingADecimalsScaleNeverWrapsAround) {
  const auto cast = [](const std::string& text, const TypePtr& from, const TypePtr& to) {
    const arrow::Result<ArrayPtr> result = CastExactly(*ParseStrings(*OneString(text), from), to);
    std::string printed;
    if (result.ok()) AppendText(**result, 0, printed);
    return result.ok() ? printed : kRefused;
  };
  for (int digits = 21; digits <= 38; ++digits) {
    EXPECT_EQ(cast("1" + std::string(digits - 1, '0'), arrow::decimal128(38, 0), arrow::decimal128(38, 18)),
              kRefused);
  }
  EXPECT_EQ(cast(std::string(20, '9'), arrow::decimal128(38, 0), arrow::decimal128(38, 18)),
            std::string(20, '9') + "." + std::string(18, '0'));
  for (const char* whole : {"4", "400000000000", "9000000000000000000"}) {
    EXPECT_EQ(cast(whole, arrow::int64(), arrow::decimal128(38, 38)), kRefused);
  }
  EXPECT_EQ(cast("400000000000", arrow::int64(), arrow::decimal128(38, 30)), kRefused);
  EXPECT_EQ(cast("0", arrow::int64(), arrow::decimal128(38, 38)), "0." + std::string(38, '0'));
}

}  // namespace
}  // namespace headrace
