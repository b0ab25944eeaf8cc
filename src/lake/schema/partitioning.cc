#include "lake/schema/partitioning.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/sql_parser.h"
#include "lake/schema/row_expression.h"
#include "lake/schema/sort_order.h"

namespace headrace::lake {
namespace {

constexpr size_t kLongestFolderName = 255;
constexpr size_t kLongestFolderPath = 768;  // A key on S3 has at most 1,024 bytes.

PartitionField BucketField(int64_t column_id, int buckets) {
  return {column_id, absl::StrCat("bucket(", buckets, ")")};
}

std::string FieldAsSql(const PartitionField& field, const Columns& columns) {
  const int index = IndexOfId(columns, field.column_id);
  std::string column = index < 0 ? "(dropped)" : NameAsSql(columns[index].name);
  if (field.transform == kIdentity) return column;
  if (field.buckets() > 0) return absl::StrCat("bucket(", field.buckets(), ", ", column, ")");
  return absl::StrCat(field.transform, "(", column, ")");
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '~' || c == '.') {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

class PartitioningParser final : public SqlParser {
 public:
  PartitioningParser(std::string_view text, const Columns& columns) : SqlParser(text), columns_(columns) {}

  absl::StatusOr<Partitioning> Read() {
    Partitioning fields;
    do {
      HEADRACE_ASSIGN_OR_RETURN(const PartitionField field, ReadField());
      if (std::ranges::count(fields, field) > 0)
        return RefusedError("cannot partition by " + Printable(FieldAsSql(field, columns_)) + " twice");
      fields.push_back(field);
      if (fields.size() > kMaxPartitionFields)
        return RefusedError(absl::StrCat("a partitioning may have at most ", kMaxPartitionFields, " parts"));
    } while (TakeMark(","));
    if (!rest_.empty()) return Expected("a comma");
    return fields;
  }

 private:
  absl::StatusOr<PartitionField> ReadField() {
    HEADRACE_ASSIGN_OR_RETURN(std::string name, ReadName());
    PartitionField field = {.transform = kIdentity};
    if (TakeMark("(")) {
      field.transform = absl::AsciiStrToLower(name);
      if (field.transform == "bucket") {
        HEADRACE_ASSIGN_OR_RETURN(field, ReadBuckets());
      } else if (!field.is_part_of_time()) {
        return RefusedError("cannot partition by the function " + Quoted(name) +
                            "; there are year, month, day, hour and bucket. Derive a column for any other");
      }
      HEADRACE_ASSIGN_OR_RETURN(name, ReadName());
      HEADRACE_RETURN_IF_ERROR(Need(")"));
    }
    const int index = IndexOf(columns_, name);
    if (index < 0)
      return RefusedError("cannot partition by " + Quoted(name) + ": the table has no such column");
    field.column_id = columns_[index].id;
    return field;
  }

  absl::StatusOr<PartitionField> ReadBuckets() {
    const std::string_view digits = rest_.substr(0, rest_.find(','));
    int buckets = 0;
    if (!absl::SimpleAtoi(digits, &buckets) || buckets < 1) return Expected("a number of buckets, from 1,");
    rest_.remove_prefix(digits.size());
    HEADRACE_RETURN_IF_ERROR(Need(","));
    return BucketField(0, buckets);
  }

  const Columns& columns_;
};

}  // namespace

int PartitionField::buckets() const {
  std::string_view text = transform;
  int count = 0;
  const bool is_bucket = absl::ConsumePrefix(&text, "bucket(") && absl::ConsumeSuffix(&text, ")") &&
                         absl::SimpleAtoi(text, &count);
  return is_bucket ? std::max(count, 0) : 0;
}

bool PartitionField::is_part_of_time() const {
  return transform == "year" || transform == "month" || transform == "day" || transform == "hour";
}

std::string Partition::Folder() const {
  std::string folder;
  for (size_t i = 0; i < values.size(); ++i) {
    std::string name = PercentEncoded((*by)[i].name);
    std::string value = values[i] ? PercentEncoded(*values[i]) : "__HIVE_DEFAULT_PARTITION__";
    // Partitions may share a folder, since readers take their values from the catalog.
    const size_t room = std::min(kLongestFolderName, kLongestFolderPath / values.size()) - 1;
    if (name.size() + value.size() > room) {
      name.resize(std::min(name.size(), room / 2));
      value.resize(std::min(value.size(), room - name.size()));
    }
    absl::StrAppend(&folder, name, "=", value, "/");
  }
  return folder;
}

std::optional<int> Partition::Tablet(const PrimaryKey& key) const {
  if (key.buckets == 1) return 0;
  const PartitionField bucket = BucketField(key.columns[0], key.buckets);
  for (size_t i = 0; i < values.size(); ++i) {
    if (int tablet = 0; (*by)[i] == bucket && absl::SimpleAtoi(values[i].value_or(""), &tablet))
      return tablet;
  }
  return std::nullopt;
}

absl::StatusOr<Partitioning> ParsePartitioning(const std::string& sql, const Columns& columns) {
  if (sql.empty()) return Partitioning();
  HEADRACE_ASSIGN_OR_RETURN(Partitioning fields, PartitioningParser(sql, columns).Read());
  HEADRACE_RETURN_IF_ERROR(CheckPartitioning(fields, columns));
  NameFields(fields, columns);
  return fields;
}

std::string PartitioningAsSql(const Partitioning& fields, const Columns& columns) {
  std::string sql;
  for (const PartitionField& field : fields)
    absl::StrAppend(&sql, sql.empty() ? "" : ", ", FieldAsSql(field, columns));
  return sql;
}

absl::Status CheckPartitioning(const Partitioning& fields, const Columns& columns) {
  for (const PartitionField& field : fields) {
    const std::string sql = FieldAsSql(field, columns);
    const std::string refusal = "cannot partition by " + Printable(sql);
    const int index = IndexOfId(columns, field.column_id);
    if (index < 0 || (field.transform != kIdentity && !field.is_part_of_time() && field.buckets() == 0))
      return RefusedError(refusal);
    const Column& column = columns[index];
    if (!column.children.empty() ||
        (field.is_part_of_time() && !RowExpression::Bind(sql, columns, RowExpression::Use::kPlacement).ok()))
      return RefusedError(refusal + ": the column's type is " + column.type.DuckLakeName());
  }
  return absl::OkStatus();
}

void NameFields(Partitioning& fields, const Columns& columns) {
  std::set<std::string> taken;
  for (PartitionField& field : fields) {
    const int index = IndexOfId(columns, field.column_id);
    const std::string column = index < 0 ? "" : columns[index].name;
    const std::string transform = field.transform.substr(0, field.transform.find('('));
    if (transform == kIdentity) {
      field.name = column;
    } else {
      field.name = taken.contains(transform) ? absl::StrCat(transform, "_", column) : transform;
    }
    taken.insert(absl::AsciiStrToLower(field.name));
  }
}

Partitioning WithTablets(Partitioning fields, const std::optional<PrimaryKey>& key, const Columns& columns) {
  fields = WithoutTablets(std::move(fields), key);
  if (key && (key->buckets > 1 || fields.empty()))
    fields.push_back(BucketField(key->columns[0], key->buckets));
  NameFields(fields, columns);
  return fields;
}

Partitioning WithoutTablets(Partitioning fields, const std::optional<PrimaryKey>& key) {
  if (key) std::erase(fields, BucketField(key->columns[0], key->buckets));
  return fields;
}

}  // namespace headrace::lake
