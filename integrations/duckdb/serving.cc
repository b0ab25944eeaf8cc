#include "serving.h"

#include <duckdb/logging/logger.hpp>
#include <duckdb/main/database_manager.hpp>

#include <absl/time/clock.h>

#include "database.h"
#include "errors.h"
#include "headrace/columnar.h"
#include "labels.h"

namespace headrace::duck {
namespace {

constexpr int kMaxOpenLoads = 16;

// The server's questions, each on a connection of its own.
class DuckDbSink final : public PullSink {
 public:
  explicit DuckDbSink(const Destination& destination) : destination_(destination) {}

  Capabilities capabilities() const override {
    return {.labels = true, .replace = true, .add_columns = true};
  }

  absl::StatusOr<TableSchema> Describe(const std::string& table) override {
    return Ask<TableSchema>([&](Database& database) -> TableSchema {
      const std::optional<TableColumns> columns = database.ColumnsOf(TableName::Parse(table));
      if (!columns) Check(absl::NotFoundError("there is no table " + InQuotes(table)));
      return {std::string(kArrowFormat), Unwrap(EncodeSchema(*SchemaOf(*columns)))};
    });
  }

  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override {
    return Ask<LoadState>([&](Database& database) {
      database.Run("BEGIN");  // So that the label and its table are seen at one moment.
      return FindLabel(database, TableName::Parse(table), label);
    });
  }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Ask(const std::function<Answer(Database&)>& question) const {
    Answer answer;
    absl::Status status = Catch([&] {
      Database database(*destination_.instance, destination_.catalog);
      answer = question(database);
    });
    if (!status.ok()) return status;
    return answer;
  }

  const Destination& destination_;
};

// The lines show in duckdb_logs, after CALL enable_logging().
LogOptions LogTo(duckdb::DatabaseInstance& instance) {
  return {.callback = [&instance](LogLevel level, std::string_view message) {
    if (level == LogLevel::kDebug) return;
    const auto theirs = level == LogLevel::kInfo ? duckdb::LogLevel::LOG_INFO : duckdb::LogLevel::LOG_ERROR;
    duckdb::Logger& logger = duckdb::Logger::Get(instance);
    if (logger.ShouldLog("headrace", theirs))
      logger.WriteLog("headrace", theirs, std::string(message).c_str());
  }};
}

}  // namespace

Serving::Serving(duckdb::ClientContext& context, ServerOptions options)
    : destination_{.instance = context.db,
                   .catalog = duckdb::DatabaseManager::GetDefaultDatabase(context),
                   .claimed = {.limit = options.memory_bytes / 4}},
      sink_(std::make_shared<DuckDbSink>(destination_)) {
  Database database(*destination_.instance, destination_.catalog);
  CreateLabelTables(database);

  options.memory_bytes -= destination_.claimed.limit;
  // All loads but one may be waiting for a table, and the one that has it needs a slot too.
  options.reserve_slots = kMaxOpenLoads;
  options.log = LogTo(*destination_.instance);
  server_ = Unwrap(Server::Start(sink_, std::move(options)));
  while (threads_.size() < kMaxOpenLoads)
    threads_.emplace_back(std::bind_front(&Serving::InsertUntilStopped, this));
}

void Serving::InsertUntilStopped(const std::stop_token& stop) {
  while (true) {
    const absl::StatusOr<std::shared_ptr<Incoming>> load = sink_->Accept(stop);
    if (!load.ok()) return;
    InsertLoad(destination_, *load);

    constexpr int64_t kExpirySeconds = 3600;
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    if (int64_t due = next_expiry_;
        now < due || !next_expiry_.compare_exchange_strong(due, now + kExpirySeconds))
      continue;
    // After a conflict with a load, the labels only stay for another hour.
    Catch([&] {
      Database database(*destination_.instance, destination_.catalog);
      ExpireLabels(database);
    }).IgnoreError();
  }
}

}  // namespace headrace::duck
