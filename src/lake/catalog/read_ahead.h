// Saves round trips to a catalog across a network, by guessing a transaction's queries from the last of its
// kind. No I/O.
//
// A *routine* is a kind of transaction, such as a commit to one table. The queries that its last two runs
// both made, with the same parameters, are *expected*. The connection sends those at once when the next run
// begins, and answers from their results. A result is dropped as soon as the transaction writes to a table
// that its query names, so the answers are those that the database would give. A wrong guess costs only work.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/cache.h"
#include "lake/catalog/connection.h"

namespace headrace::lake {

// For one thread at a time.
class ReadAhead {
 public:
  struct Query {
    bool operator==(const Query&) const = default;

    std::string sql;
    Row parameters;
  };

  // Starts a run. Returns the expected queries, whose results the caller gives to Keep.
  std::vector<Query> Begin(std::string_view routine);
  void Keep(Query query, Rows result) { results_.emplace_back(std::move(query), std::move(result)); }

  // Call it for each statement of the transaction. Returns its result if that is known, and otherwise null.
  const Rows* OnStatement(std::string_view sql, Cells parameters);

  // A routine whose run has failed starts from nothing, since an expected query may have been the cause.
  void End(bool succeeded);

 private:
  static constexpr size_t kMostRoutines = 4096;

  struct Routine {
    std::vector<Query> last_run;
    std::vector<Query> expected;
  };

  Cache<std::string, Routine> routines_{kMostRoutines};

  // Of the current run.
  std::optional<std::string> name_;
  std::vector<Query> asked_;
  std::vector<std::pair<Query, Rows>> results_;
};

}  // namespace headrace::lake
