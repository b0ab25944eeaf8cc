// Runs statements on one connection to PostgreSQL, in libpq's pipeline mode. Statements whose rows are not
// needed are queued, and share a round trip with the next one whose answer is.
#pragma once

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lake/catalog/connection.h"
#include "postgres/address.h"
#include "postgres/connect.h"

namespace headrace::lake {

// One thread at a time may use it. A statement is first queued (`queued_`), then sent with a sync (`sent_`),
// and then answered. Once the connection is lost, it stays so, and calls return that error.
class PostgresPipeline {
 public:
  using Visitor = absl::FunctionRef<bool(Cells)>;

  // A server that says nothing for `timeout` counts as lost.
  static absl::StatusOr<std::unique_ptr<PostgresPipeline>> Connect(const PostgresAddress& address,
                                                                   absl::Duration timeout);

  // `sql` is as for Connection. An error may be that of an earlier statement.
  absl::Status Queue(std::string_view sql, Cells parameters);
  // Waits for all that is queued, and gives `visit` the rows of the last. Outside a transaction it commits
  // them.
  absl::Status Finish(Visitor visit);
  absl::Status Finish();
  // The same, with copies of the rows of the last `count` statements.
  absl::StatusOr<std::vector<Rows>> FinishMany(size_t count);
  // Prepares a statement, which takes a round trip unless it has been prepared before.
  absl::Status PrepareNow(std::string_view sql) { return Prepare(sql).status(); }
  // Sends what is queued. The next call that waits takes the answers.
  void Dispatch();
  void set_timeout(absl::Duration timeout) { timeout_ = timeout; }

  // The rows that the last statement changed.
  int64_t changes() const { return changes_; }
  // The SQLSTATE of the last error.
  const std::string& state() const { return state_; }
  bool is_lost() const { return lost_; }

 private:
  struct Prepared {
    std::string name;
    std::vector<Oid> parameters;
  };
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  absl::StatusOr<const Prepared*> Prepare(std::string_view sql);
  // As Finish, with every result of the last `count` statements, and the index of its statement among them.
  absl::Status Collect(size_t count, absl::FunctionRef<void(const PGresult*, size_t)> use);
  // Null at the end of a statement's results, or if the connection is lost.
  Result NextResult();
  Cells CellsOf(const PGresult* result, int row);
  absl::Status ErrorOf(const PGresult* result);
  absl::Status Lose(std::string_view cause);

  std::string name_;
  absl::Duration timeout_;
  PostgresSocket connection_;
  std::map<std::string, Prepared, std::less<>> prepared_;
  int64_t names_ = 0;
  std::vector<size_t> sent_;  // The number of statements before each sync that has not been answered.
  size_t queued_ = 0;         // Since the last sync.
  int64_t changes_ = 0;
  std::string state_;
  bool lost_ = false;
  absl::Status loss_;

  // Scratch buffers, kept between calls to save allocations.
  std::vector<std::string> texts_;
  std::vector<const char*> values_;
  std::vector<int> lengths_;
  std::vector<int> formats_;
  std::vector<Cell> row_;
};

}  // namespace headrace::lake
