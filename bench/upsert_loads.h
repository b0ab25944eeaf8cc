// The rows that bench_upsert sends. They follow from their numbers alone, so every contender gets the same.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/record_batch.h>

namespace headrace::bench {

using Rows = std::shared_ptr<arrow::RecordBatch>;

inline constexpr int64_t kKeysPerLoad = 10'000;

struct Workload {
  std::vector<std::string> tables;
  // kKeysPerLoad of the rows with which the first table starts.
  Rows (*first_rows)(int64_t first);
  // A batch for each table.
  std::vector<Rows> (*load)(int64_t number, int64_t table_rows);
  // How PostgreSQL applies a load: one table's from the table `incoming`, and several from parameters.
  std::string sql;
};

// "whole", "partial" or "transaction". Null for another name.
const Workload* FindWorkload(std::string_view name);

// Ends the program unless the condition holds.
void Require(bool condition, std::string_view cause);

}  // namespace headrace::bench
