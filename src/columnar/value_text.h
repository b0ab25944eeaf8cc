// Values as text, spelled as DuckDB spells them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace headrace {

// The shortest text that reads back as the same number.
void AppendReal(double value, std::string& out);
void AppendReal(float value, std::string& out);

// `unscaled` is an integer in decimal digits.
void AppendDecimal(std::string unscaled, int scale, std::string& out);

void AppendDate(int64_t days, std::string& out);
void AppendTime(int64_t ticks, arrow::TimeUnit::type unit, std::string& out);
void AppendTimestamp(int64_t ticks, const arrow::TimestampType& type, std::string& out);
int64_t TicksPerSecond(arrow::TimeUnit::type unit);

void AppendUuid(std::string_view bytes, std::string& out);
// The 16 bytes of a UUID, written with or without its hyphens.
std::optional<std::string> ParseUuid(std::string_view text);

// A value that is not NULL. A list, struct or map comes out as JSON.
void AppendText(const arrow::Array& array, int64_t row, std::string& out);

// Any value as JSON on one line. NaN and the infinities, which JSON lacks, become strings.
void AppendJson(const arrow::Array& array, int64_t row, std::string& out);
void AppendJsonText(std::string_view text, std::string& out);

// Such as BIGINT or STRUCT(a DATE, b VARCHAR[]). Arrow's own name for a type that SQL does not have.
std::string SqlTypeName(const arrow::DataType& type);

// `name` in double quotes, as SQL writes an identifier.
std::string SqlIdentifier(std::string_view name);

// The name of an extension type, or empty.
std::string ExtensionName(const arrow::DataType& type);
inline constexpr std::string_view kUuidExtension = "arrow.uuid";
inline constexpr std::string_view kJsonExtension = "arrow.json";

}  // namespace headrace
