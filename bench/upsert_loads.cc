#include "bench/upsert_loads.h"

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>

#include <absl/strings/str_cat.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>

namespace headrace::bench {
namespace {

// One to one, so that counting gives distinct keys in no order.
uint64_t Scramble(uint64_t number) {
  number = (number ^ number >> 31) * 0x9e3779b97f4a7c15;
  number = (number ^ number >> 29) * 0xbf58476d1ce4e5b9;
  return number ^ number >> 32;
}

// Makes a batch that starts with the column id. The others follow from a hash of the id and the load.
class RowMaker {
 public:
  RowMaker(const std::vector<int64_t>& numbers, int64_t load) {
    for (const int64_t number : numbers) hashes_.push_back(Scramble(number));
    Add<arrow::Int64Builder>("id", [](uint64_t id) { return static_cast<int64_t>(id); });
    for (uint64_t& hash : hashes_) hash = Scramble(hash + load);
  }

  RowMaker& Integer(const std::string& name, uint64_t distinct) {
    return Add<arrow::Int64Builder>(name,
                                    [=](uint64_t hash) { return static_cast<int64_t>(hash % distinct); });
  }
  RowMaker& Amount(const std::string& name) {
    return Add<arrow::DoubleBuilder>(name,
                                     [](uint64_t hash) { return static_cast<double>(hash % 100'003) / 100; });
  }
  RowMaker& Reference(const std::string& name) {
    return Add<arrow::StringBuilder>(name, [](uint64_t hash) {
      return absl::StrCat("reference ", absl::Hex(hash >> 16, absl::kZeroPad12));
    });
  }
  RowMaker& Category(const std::string& name, uint64_t distinct) {
    return Add<arrow::StringBuilder>(name,
                                     [=](uint64_t hash) { return absl::StrCat("kind ", hash % distinct); });
  }
  // Makes the next column independent of those before it.
  RowMaker& Rehash() {
    for (uint64_t& hash : hashes_) hash = Scramble(hash + 1);
    return *this;
  }

  Rows Finish() const {
    return arrow::RecordBatch::Make(arrow::schema(fields_), std::ssize(hashes_), arrays_);
  }

 private:
  template <typename Builder>
  RowMaker& Add(const std::string& name, const auto& value_of) {
    Builder builder;
    for (const uint64_t hash : hashes_) Require(builder.Append(value_of(hash)).ok(), "out of memory");
    arrays_.push_back(*builder.Finish());
    fields_.push_back(arrow::field(name, arrays_.back()->type()));
    return *this;
  }

  std::vector<uint64_t> hashes_;
  arrow::FieldVector fields_;
  arrow::ArrayVector arrays_;
};

std::vector<int64_t> Counting(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  for (int64_t& number : numbers) number = first++;
  return numbers;
}

// One of the table's first rows from each of `count` equal parts of them.
std::vector<int64_t> Present(int64_t count, int64_t load, int64_t table_rows) {
  std::mt19937_64 random(load);
  const int64_t part = table_rows / count;
  std::vector<int64_t> numbers = Counting(0, count);
  for (int64_t& number : numbers) number = number * part + static_cast<int64_t>(random() % part);
  return numbers;
}

Rows Sales(const std::vector<int64_t>& numbers, int64_t load) {
  return RowMaker(numbers, load).Integer("customer", 1'000'000).Amount("amount").Reference("note").Finish();
}

// Half of the keys are new.
std::vector<Rows> WholeLoad(int64_t load, int64_t table_rows) {
  constexpr int64_t kHalf = kKeysPerLoad / 2;
  std::vector<int64_t> numbers;
  int64_t next_new = table_rows + load * kHalf;
  for (const int64_t present : Present(kHalf, load, table_rows))
    numbers.insert(numbers.end(), {present, next_new++});
  return {Sales(numbers, load + 1)};
}

// 20 columns: the key, 10 integers, 4 amounts, 4 categories and a text that no two rows share.
Rows FirstWideRows(int64_t first) {
  RowMaker rows(Counting(first, kKeysPerLoad), 0);
  constexpr uint64_t kDistinct[] = {1'000'000, 2, 10, 100, 100, 1000, 1000, 10'000, 100'000, 1'000'000'000};
  for (int i = 0; i < 10; ++i) rows.Integer(absl::StrCat("n", i), kDistinct[i]).Rehash();
  for (int i = 0; i < 4; ++i) rows.Amount(absl::StrCat("amount", i)).Rehash();
  for (int i = 0; i < 4; ++i) rows.Category(absl::StrCat("kind", i), 4 << 2 * i).Rehash();
  return rows.Reference("note").Finish();
}

std::vector<Rows> PartialLoad(int64_t load, int64_t table_rows) {
  return {RowMaker(Present(kKeysPerLoad, load, table_rows), load + 1)
              .Integer("n0", 1'000'000)
              .Amount("amount0")
              .Finish()};
}

// A new order, a change to one of a thousand accounts, and a line in a table without a key.
std::vector<Rows> TransactionLoad(int64_t load, int64_t) {
  return {Sales({load}, load), Sales({load % 1000}, load), Sales({load}, load + 1)};
}

}  // namespace

const Workload* FindWorkload(std::string_view name) {
  constexpr char kOnConflict[] =
      "ON CONFLICT (id) DO UPDATE SET customer = excluded.customer, amount = excluded.amount, note = "
      "excluded.note";
  // In the order of the index, which is quicker, and keeps writers from deadlocking.
  static const Workload kWhole = {
      {"sales"},
      [](int64_t first) { return Sales(Counting(first, kKeysPerLoad), 0); },
      WholeLoad,
      absl::StrCat("INSERT INTO sales SELECT * FROM incoming ORDER BY id ", kOnConflict)};
  static const Workload kPartial = {{"wide"},
                                    FirstWideRows,
                                    PartialLoad,
                                    "UPDATE wide SET n0 = i.n0, amount0 = i.amount0 "
                                    "FROM (SELECT * FROM incoming ORDER BY id) i WHERE wide.id = i.id"};
  static const Workload kTransaction = {
      {"orders", "accounts", "lines"},
      nullptr,
      TransactionLoad,
      absl::StrCat("WITH o AS (INSERT INTO orders VALUES ($1, $2, $3, $4) ", kOnConflict,
                   "), a AS (INSERT INTO accounts VALUES ($5, $6, $7, $8) ", kOnConflict,
                   ") INSERT INTO lines VALUES ($9, $10, $11, $12)")};
  if (name == "whole") return &kWhole;
  if (name == "partial") return &kPartial;
  return name == "transaction" ? &kTransaction : nullptr;
}

void Require(bool condition, std::string_view cause) {
  if (condition) return;
  std::fprintf(stderr, "bench_upsert: %s\n", std::string(cause).c_str());
  std::_Exit(1);
}

}  // namespace headrace::bench
