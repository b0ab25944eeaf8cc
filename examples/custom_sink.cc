// A sink with transactions, for a "database" of numbers, and the conformance checks run against it.
#include <cstring>
#include <iostream>
#include <map>
#include <mutex>
#include <vector>

#include "headrace/testing.h"

namespace {

class Database {
 public:
  void Append(const std::string& table, const std::vector<int64_t>& rows) {
    const std::lock_guard lock(mutex_);
    tables_[table].insert(tables_[table].end(), rows.begin(), rows.end());
  }

  std::vector<int64_t> Read(const std::string& table) {
    const std::lock_guard lock(mutex_);
    return tables_[table];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<int64_t>> tables_;
};

class NumberWriter : public headrace::Writer {
 public:
  explicit NumberWriter(std::vector<int64_t>& rows) : rows_(rows) {}

  absl::Status Write(headrace::Batch& batch, const headrace::Waker&) override {
    for (const headrace::Chunk& chunk : batch.chunks) {
      const std::string_view bytes = chunk.ranges[0];
      if (bytes.size() != chunk.rows * sizeof(int64_t)) return headrace::RefusedError("a row takes 8 bytes");
      rows_.resize(rows_.size() + chunk.rows);
      std::memcpy(&rows_[rows_.size() - chunk.rows], bytes.data(), bytes.size());
    }
    return absl::OkStatus();
  }

 private:
  std::vector<int64_t>& rows_;
};

class NumberInsert : public headrace::Insert {
 public:
  NumberInsert(Database& database, std::string table) : database_(database), table_(std::move(table)) {}

  absl::StatusOr<std::unique_ptr<headrace::Writer>> NewWriter() override {
    return std::make_unique<NumberWriter>(rows_);
  }
  absl::Status Commit(std::span<headrace::PendingLoad>, const headrace::Waker&) override {
    database_.Append(table_, rows_);
    return absl::OkStatus();
  }

 private:
  Database& database_;
  std::string table_;
  std::vector<int64_t> rows_;
};

struct NumberSink : headrace::Sink {
  absl::StatusOr<std::unique_ptr<headrace::Insert>> Begin(const headrace::InsertContext& context,
                                                          const headrace::Waker&) override {
    return std::make_unique<NumberInsert>(database, context.spec.table);
  }
  Database database;
};

headrace::Chunk Encode(std::span<const int64_t> numbers) {
  return headrace::Chunk::FromString(numbers.size(),
                                     {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

}  // namespace

int main() {
  const auto sink = std::make_shared<NumberSink>();
  const headrace::SinkUnderTest subject = {
      .sink = sink, .encode = Encode, .read = [&](const std::string& table) {
        return sink->database.Read(table);
      }};
  bool passed = true;
  for (const headrace::ConformanceResult& result : headrace::CheckConformance(subject)) {
    std::cout << result.check << ": " << (result.skipped ? "skipped" : result.status.ToString()) << '\n';
    passed &= result.status.ok();
  }
  return passed ? 0 : 1;
}
