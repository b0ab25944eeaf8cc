#include "http/table_cache.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/text.h"
#include "types/logical_type.h"

namespace headrace::http {

absl::StatusOr<std::string> TableNameOf(std::string_view db, std::string_view table) {
  constexpr size_t kMaxNameBytes = 255;
  for (const std::string_view name : {db, table}) {
    if (name.empty() || name.size() > kMaxNameBytes || Printable(name) != name) {
      return RefusedError(absl::StrCat("the name of a database or table is 1 to ", kMaxNameBytes,
                                       " bytes of printable UTF-8, and ", Quoted(name), " is not"));
    }
  }
  const auto quote = [](std::string_view name) {
    return absl::StrContains(name, '.') || name.starts_with('"') ? SqlIdentifier(name) : std::string(name);
  };
  return absl::EqualsIgnoreCase(db, "main") ? quote(table) : quote(db) + "." + quote(table);
}

TableCache::~TableCache() {
  const MutexLock lock(mutex_);
  while (!next_.empty()) all_answered_.Wait(mutex_);
}

Async<TableInfoPtr> TableCache::Describe(Fiber& fiber, const std::string& name, absl::Time deadline) {
  const auto join = [&](Waiter waiter) {
    {
      const MutexLock lock(mutex_);
      const auto [waiting, first] = next_.try_emplace(name);
      if (!first) return waiting->second.push_back(std::move(waiter));
    }
    Ask(name, {std::move(waiter)});
  };
  co_return co_await fiber.Call<absl::StatusOr<TableInfoPtr>>(deadline, join);
}

Step TableCache::CheckUnchanged(Fiber& fiber, const TableInfo& table, bool may_grow, absl::Time deadline) {
  if (!table.exists()) co_return absl::OkStatus();
  HEADRACE_CO_ASSIGN_OR_RETURN(const TableInfoPtr now, co_await Describe(fiber, table.name(), deadline));
  if (now->description() == table.description()) co_return absl::OkStatus();
  const std::vector<std::string> names = table.schema().field_names();
  if (may_grow && std::ranges::mismatch(names, now->schema().field_names()).in1 == names.end())
    co_return absl::OkStatus();
  co_return absl::FailedPreconditionError("table " + Quoted(table.name()) +
                                          " had its columns changed while the load ran; nothing was loaded");
}

void TableCache::Ask(const std::string& name, std::vector<Waiter> waiters) {
  ingest_.Describe(name, [this, name, waiters = std::move(waiters)](absl::StatusOr<TableSchema> answer) {
    const absl::StatusOr<TableInfoPtr> table =
        CatchExceptions("describing a table", [&] { return Learn(name, std::move(answer)); });
    for (const Waiter& waiter : waiters) waiter(table);
    std::vector<Waiter> next;
    {
      const MutexLock lock(mutex_);
      next.swap(next_[name]);
      if (next.empty()) next_.erase(name);
      if (next_.empty()) all_answered_.NotifyAll();
    }
    if (!next.empty()) Ask(name, std::move(next));
  });
}

absl::StatusOr<TableInfoPtr> TableCache::Learn(const std::string& name, absl::StatusOr<TableSchema> answer) {
  if (absl::IsUnimplemented(answer.status())) {
    return absl::UnimplementedError("loading over HTTP needs a sink that describes its tables");
  }
  HEADRACE_RETURN_IF_ERROR(answer.status());
  TableInfoPtr known = known_.Find(name).value_or(nullptr);
  if (known && known->description() == answer->schema) return known;
  HEADRACE_ASSIGN_OR_RETURN(TableInfoPtr table, TableInfo::Make(name, *std::move(answer)));
  known_.Put(name, table, known_.kEntryBytes + table->memory_bytes());
  return table;
}

}  // namespace headrace::http
