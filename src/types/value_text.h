// The one printer of values. It spells them as DuckDB does, and the parser reads all that it prints.
#pragma once

#include <cstdint>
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

void AppendUuid(std::string_view bytes, std::string& out);

// A value that is not NULL. A list, struct or map comes out as JSON.
void AppendText(const arrow::Array& array, int64_t row, std::string& out);

// Any value as JSON on one line. NaN and the infinities, which JSON lacks, become strings.
void AppendJson(const arrow::Array& array, int64_t row, std::string& out);
void AppendJsonText(std::string_view text, std::string& out);
// The same for text that may not be UTF-8, whose stray bytes it spells as \xNN.
void AppendJsonBytes(std::string_view bytes, std::string& out);

}  // namespace headrace
