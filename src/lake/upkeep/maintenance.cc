#include "lake/upkeep/maintenance.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace headrace::lake {

absl::Status Maintenance::WaitForReaders() const {
  return RetryIfObstructed(store.catalog, /*restates=*/true, timeouts, options.stop,
                           [] { return absl::OkStatus(); });
}

bool Maintenance::IsObstructedByReaders(const absl::Status& status) const {
  return IsObstructed(status) && store.catalog.dialect() == Dialect::kSqlite;
}

absl::Status Maintenance::Commit(const Table& table, Staging& staging, bool restates, const Filler& fill,
                                 const std::function<absl::Status()>& before_try) const {
  const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) -> absl::StatusOr<LakeEdit> {
    if (restates) HEADRACE_RETURN_IF_ERROR(ExcludeReadersOrFail(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> now, FindTable(db, table.name, kNewestSnapshot));
    if (!now || now->id != table.id || SignatureOf(now->columns) != SignatureOf(table.columns) ||
        now->partition_id != table.partition_id)
      return RowsChanged();
    HEADRACE_RETURN_IF_ERROR(CheckWritable(*now));
    TableEdit edit(table);
    HEADRACE_RETURN_IF_ERROR(fill(db, snapshot.id(), edit));
    return LakeEdit::Of(std::move(edit), "maintenance, which changes no row");
  };
  const std::string routine = absl::StrCat("maintain ", table.id);
  return RetryIfObstructed(store.catalog, restates, timeouts, options.stop, [&] {
    const std::shared_ptr<void> turn = table.key ? store.publisher.TakeTurn(table.id) : nullptr;
    if (before_try) HEADRACE_RETURN_IF_ERROR(before_try());
    return Apply(store, plan, {.staging = &staging, .backs_off = true, .routine = routine}).status();
  });
}

}  // namespace headrace::lake
