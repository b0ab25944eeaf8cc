#include "lake/catalog/read_ahead.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

namespace headrace::lake {
namespace {

constexpr size_t kMostQueriesOfARoutine = 24;
constexpr size_t kMostParameters = 8;

// PostgreSQL's own functions take locks and end sessions, so a query that names one is not sent on a guess.
bool OnlyReads(std::string_view sql) { return sql.starts_with("SELECT ") && !absl::StrContains(sql, "pg_"); }

// The name of the one table that the statement changes. Empty if that is not known.
std::string_view TableWrittenBy(std::string_view sql) {
  for (const std::string_view verb : {"INSERT INTO ", "UPDATE ", "DELETE FROM "}) {
    if (!absl::ConsumePrefix(&sql, verb)) continue;
    absl::ConsumePrefix(&sql, "\"");
    return sql.substr(0, sql.find_first_of(" \"("));
  }
  return "";
}

}  // namespace

std::vector<ReadAhead::Query> ReadAhead::Begin(std::string_view routine) {
  name_ = routine;
  return routines_.Find(*name_).value_or(Routine()).expected;
}

const Rows* ReadAhead::OnStatement(std::string_view sql, Cells parameters) {
  if (!name_) return nullptr;
  if (!OnlyReads(sql)) {
    const std::string_view table = TableWrittenBy(sql);
    std::erase_if(results_, [&](const auto& result) { return absl::StrContains(result.first.sql, table); });
    return nullptr;
  }
  if (parameters.size() > kMostParameters) return nullptr;
  const Query query = {std::string(sql), RowOf(parameters)};
  if (asked_.size() < kMostQueriesOfARoutine && std::ranges::count(asked_, query) == 0)
    asked_.push_back(query);
  const auto known = std::ranges::find(results_, query, &std::pair<Query, Rows>::first);
  return known == results_.end() ? nullptr : &known->second;
}

void ReadAhead::End(bool succeeded) {
  if (!name_) return;
  if (succeeded) {
    const Routine before = routines_.Find(*name_).value_or(Routine());
    Routine now = {.last_run = asked_, .expected = asked_};
    std::erase_if(now.expected,
                  [&](const Query& query) { return std::ranges::count(before.last_run, query) == 0; });
    routines_.Put(*name_, std::move(now), /*weight=*/1);
  } else {
    routines_.Erase(*name_);
  }
  name_.reset();
  asked_.clear();
  results_.clear();
}

}  // namespace headrace::lake
