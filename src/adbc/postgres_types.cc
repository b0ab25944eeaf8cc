#include "adbc/postgres_types.h"

#include <algorithm>
#include <limits>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "types/exact_cast.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::adbc {
namespace {

void AppendArrayLiteral(const arrow::Array& array, int64_t row, std::string& out) {
  const auto& lists = static_cast<const arrow::ListArray&>(array);
  const arrow::Array& values = *lists.values();
  out += '{';
  for (int64_t i = lists.value_offset(row); i < lists.value_offset(row + 1); ++i) {
    if (i > lists.value_offset(row)) out += ',';
    if (values.IsNull(i)) {
      out += "NULL";
      continue;
    }
    std::string text;
    if (values.type_id() == arrow::Type::BINARY) {
      text = "\\x" + absl::BytesToHexString(static_cast<const arrow::BinaryArray&>(values).GetView(i));
    } else {
      AppendText(values, i, text);
    }
    absl::StrAppend(&out, "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  }
  out += '}';
}

// Refuses infinite timestamps. The driver would shift them to PostgreSQL's epoch like any other value, which
// gives a date in the year 294,247.
absl::Status CheckFinite(const arrow::TimestampArray& values) {
  constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();
  for (const std::optional<int64_t> value : values) {
    if (value == kInfinity || value == -kInfinity) {
      return RefusedError("PostgreSQL's driver cannot write an infinite timestamp");
    }
  }
  return absl::OkStatus();
}

// Refuses text that is too long and ends in a space, which PostgreSQL may cut silently. It refuses any other
// text that is too long by itself.
absl::Status CheckKeepsSpaces(const arrow::StringArray& values, size_t max_characters) {
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  for (const std::optional<std::string_view> text : values) {
    if (text && text->size() > max_characters && text->back() == ' ' &&
        std::cmp_greater(std::ranges::count_if(*text, starts_character), max_characters)) {
      return RefusedError(absl::StrCat(Quoted(*text), " is too long for varchar(", max_characters, ")"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PostgresTypes> PostgresTypes::Of(Connection& db) {
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows, db.Query("SELECT scale(0::money::numeric)"));
  int money_scale = 0;
  if (!absl::SimpleAtoi(rows.at(0)[0].value_or(""), &money_scale))
    return absl::InternalError("cannot tell the decimals of PostgreSQL's money");
  return PostgresTypes(money_scale);
}

PostgresTypes::PostgresTypes(int money_scale) : money_scale_(money_scale) {
  constexpr auto kMicro = arrow::TimeUnit::MICRO;
  known_ = {{"boolean", arrow::boolean(), true},
            {"smallint", arrow::int16(), true},
            {"integer", arrow::int32(), true},
            {"bigint", arrow::int64(), true},
            {"real", arrow::float32(), true},
            {"double precision", arrow::float64(), true},
            {"text", arrow::utf8(), true},
            {"character varying", arrow::utf8(), true},
            {"bpchar", arrow::utf8(), true},
            {"bytea", arrow::binary(), true},
            {"date", arrow::date32(), true},
            {"timestamp without time zone", arrow::timestamp(kMicro), true},
            {"timestamp with time zone", arrow::timestamp(kMicro, "UTC"), true},
            {"interval", arrow::month_day_nano_interval(), true},
            {"time without time zone", arrow::time64(kMicro), false},
            {"uuid", arrow::extension::uuid(), false},
            {"json", arrow::extension::json(), false},
            {"jsonb", arrow::extension::json(), false}};
}

std::string PostgresTypes::Declared(const arrow::DataType& type) const {
  using arrow::Type;
  for (const Known& known : known_) {
    if (known.type->Equals(type)) return std::string(known.name);
  }
  switch (type.id()) {
    case Type::INT8:
    case Type::UINT8:
      return "smallint";
    case Type::UINT16:
      return "integer";
    case Type::UINT32:
      return "bigint";
    case Type::UINT64:
      return "numeric(20,0)";
    case Type::DECIMAL128:
      return SqlTypeName(type);
    case Type::TIMESTAMP:
      return static_cast<const arrow::TimestampType&>(type).timezone().empty() ? "timestamp" : "timestamptz";
    case Type::LIST:
      if (type.field(0)->type()->num_fields() == 0) return Declared(*type.field(0)->type()) + "[]";
      [[fallthrough]];
    default:
      return "jsonb";
  }
}

void PostgresTypes::Describe(std::string_view bare, std::string_view declared, Column& column) const {
  // Cast to the bare type and not to `declared`, because a cast to a length would cut text short silently.
  column.cast = bare;
  bool narrow = declared != bare;
  const bool is_array = absl::ConsumeSuffix(&bare, "[]");
  const auto known = std::ranges::find(known_, bare, &Known::name);
  column.type = known != known_.end() ? known->type : arrow::utf8();

  // A type that Arrow has exactly needs no check in the database.
  if (const TypePtr decimal = bare == "numeric" ? DecimalOf(declared) : nullptr) {
    column.type = decimal;
    narrow = false;
  } else if (bare == "money") {
    column.type = arrow::decimal128(19, money_scale_);
    column.cast = is_array ? "numeric[]" : "numeric";
  } else if (bare == "name" || bare == "\"char\"") {
    column.cast = is_array ? "text[]" : "text";
    narrow = true;
  } else if (int digits = 0;
             absl::SimpleAtoi(absl::StripPrefix(declared, "timestamp(").substr(0, 1), &digits) &&
             bare.starts_with("timestamp") && digits % 3 == 0) {
    column.type = arrow::timestamp(static_cast<arrow::TimeUnit::type>(digits / 3),
                                   static_cast<const arrow::TimestampType&>(*column.type).timezone());
    narrow = false;
  } else if (bare == "character varying" && !is_array) {
    const std::string_view length = absl::StripSuffix(absl::StripPrefix(declared, "character varying("), ")");
    if (absl::SimpleAtoi(length, &column.max_characters)) narrow = false;
  } else {
    narrow &=
        bare == "numeric" || bare == "interval" || bare == "character varying" || bare.starts_with("time");
  }

  if (narrow) column.narrow_type = declared;
  if (known != known_.end() && known->copied && !is_array && !narrow) column.cast.clear();
  if (is_array) column.type = arrow::list(column.type);
}

absl::StatusOr<ArrayPtr> PostgresTypes::Encode(const Column& column, const ArrayPtr& values) {
  HEADRACE_RETURN_IF_ERROR(CheckWholeMicroseconds(*values));
  if (column.max_characters > 0) {
    HEADRACE_RETURN_IF_ERROR(
        CheckKeepsSpaces(static_cast<const arrow::StringArray&>(*values), column.max_characters));
  }
  if (column.cast.empty() && values->type_id() == arrow::Type::TIMESTAMP) {
    HEADRACE_RETURN_IF_ERROR(CheckFinite(static_cast<const arrow::TimestampArray&>(*values)));
  }
  if (column.cast.empty()) return values;
  if (values->type_id() == arrow::Type::LIST) return FromArrow(PrintEach(*values, AppendArrayLiteral));
  return FromArrow(CastExactly(values, arrow::utf8()));
}

}  // namespace headrace::adbc
