#include "types/logical_type.h"

#include <arrow/type.h>
#include <gtest/gtest.h>

namespace headrace {
namespace {

TEST(LogicalType, EveryTypeSurvivesItsNamesAndItsArrowType) {
  for (int id = 0; id < static_cast<int>(TypeId::kUnknown); ++id) {
    LogicalType type = static_cast<TypeId>(id);
    if (type.id() == TypeId::kDecimal) type = *LogicalType::Decimal(18, 3);
    SCOPED_TRACE(type.DuckLakeName());
    EXPECT_EQ(LogicalType::FromDuckLakeName(type.DuckLakeName()), type);
    const TypePtr arrow_type = type.ToArrow();
    if (arrow_type == nullptr) continue;
    EXPECT_EQ(*LogicalType::For(arrow_type), type);
    const std::string sql = SqlTypeName(*arrow_type);
    EXPECT_EQ(LogicalType::FromSqlName(sql.substr(0, sql.find('('))), type);
  }
}

TEST(LogicalType, ANameFromTheCatalogComesBackUnchanged) {
  for (const char* name : {"int128", "timetz", "decimal(50,2)", "decimal", "geometry", ""}) {
    const LogicalType type = LogicalType::FromDuckLakeName(name);
    EXPECT_EQ(type.id(), TypeId::kUnknown) << name;
    EXPECT_EQ(type.ToArrow(), nullptr) << name;
    EXPECT_EQ(type.DuckLakeName(), name);
  }
  EXPECT_NE(LogicalType::FromDuckLakeName("int128"), LogicalType::FromDuckLakeName("timetz"));
  EXPECT_EQ(LogicalType::FromDuckLakeName("timestamp_us"), TypeId::kTimestamp);
  EXPECT_EQ(LogicalType::FromDuckLakeName("timestamp_us").DuckLakeName(), "timestamp_us");
}

TEST(LogicalType, Int8HasEightBytesInSqlAndEightBitsInDuckLake) {
  EXPECT_EQ(LogicalType::FromSqlName("Int8"), TypeId::kInt64);
  EXPECT_EQ(LogicalType::FromDuckLakeName("int8"), TypeId::kInt8);
}

TEST(LogicalType, HoldsArrowsVariantsOfAType) {
  const auto name = [](const TypePtr& type) { return LogicalType::For(type)->DuckLakeName(); };
  EXPECT_EQ(name(arrow::dictionary(arrow::int8(), arrow::large_utf8())), "varchar");
  EXPECT_EQ(name(arrow::decimal256(5, -2)), "decimal(7,0)");
  EXPECT_EQ(name(arrow::timestamp(arrow::TimeUnit::NANO, "Asia/Tokyo")), "timestamptz");
  EXPECT_EQ(name(arrow::fixed_size_list(arrow::int8(), 3)), "list");
  EXPECT_FALSE(LogicalType::For(arrow::decimal256(39, 0)).ok());
  EXPECT_FALSE(LogicalType::For(arrow::dense_union({arrow::field("a", arrow::int8())})).ok());
}

}  // namespace
}  // namespace headrace
