// Replicating PostgreSQL.
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "bindings.h"
#include "headrace/lake.h"
#include "headrace/replicate.h"
#include "interpreter.h"
#include "sending.h"

namespace headrace::python {
namespace {

ReplicationOptions ReplicationOptionsFrom(const nb::dict& given) {
  ReplicationOptions options;
  Read(given, "from_", options.from);
  Read(given, "tables", options.tables);
  Read(given, "name", options.name);
  Read(given, "publication", options.publication);
  Read(given, "slot", options.slot);
  Read(given, "until_caught_up", options.until_caught_up);
  Read(given, "recopy", options.recopy);
  Read(given, "interval", options.interval);
  Read(given, "memory", options.memory_bytes);
  Read(given, "threads", options.threads);
  Read(given, "retry_for", options.retry_for);
  options.on_notice = [](LogLevel level, const std::string& notice) { QueuedLog().callback(level, notice); };
  return options;
}

nb::object FieldsOf(const ReplicationProgress& progress) {
  return Tuple(progress.is_connected, progress.tables, progress.tables_to_copy, progress.copying,
               progress.copied_share, progress.rows_copied, progress.changes, progress.transactions,
               progress.reconnects, progress.lsn, progress.lag_bytes, absl::ToDoubleSeconds(progress.lag),
               progress.slot_wal_bytes);
}

// The replication runs on a thread of its own. This one calls `attend` about every 50 ms, with the newest
// progress or None, and stops the replication if that returns True or raises. `lake` is None for a server.
nb::object RunReplication(const ClientHandle& client, const nb::dict& given, nb::handle lake,
                          nb::handle attend) {
  ReplicationOptions options = ReplicationOptionsFrom(given);
  const std::shared_ptr<Lake> kept_up = lake.is_none() ? nullptr : nb::cast<LakeHandle&>(lake).lake;
  const UpkeepOptions upkeep_options = {.memory_bytes = Get<size_t>(given, "upkeep_memory"),
                                        .on_error = [](const absl::Status& error) {
                                          QueuedLog().callback(LogLevel::kWarning, MessageOf(error));
                                        }};

  Mutex mutex;  // Guards `newest`.
  std::optional<ReplicationProgress> newest;
  options.on_progress = [&](const ReplicationProgress& progress) {
    const MutexLock lock(mutex);
    newest = progress;
  };
  absl::StatusOr<ReplicationProgress> result;
  {
    const Unlocked unlocked;
    const Event ended;
    std::jthread replication = StartStoppableThread("hr-python", [&](std::stop_token stop) {
      options.stop = std::move(stop);
      const auto replicate = [&] {
        result = Replicate(*client.client, options);
        return result.status();
      };
      const absl::Status status = CatchExceptions("the replication", [&] {
        return kept_up ? kept_up->RunWithUpkeep(upkeep_options, options.stop, replicate) : replicate();
      });
      if (!status.ok()) result = status;
      ended.Set();
    });
    while (!ended.WaitBriefly()) {
      Attend();
      MutexLock lock(mutex);
      const std::optional<ReplicationProgress> progress = std::exchange(newest, std::nullopt);
      lock.Unlock();
      const Locked locked;
      if (nb::cast<bool>(attend(progress ? FieldsOf(*progress) : nb::none()))) replication.request_stop();
    }
  }
  Attend();  // Logs the last notices.
  return FieldsOf(Unwrap(std::move(result)));
}

nb::object RemoveFromSource(const nb::dict& given) {
  ReplicationOptions options = ReplicationOptionsFrom(given);
  return ToPython(Interruptible([&](const Interruption& interruption) {
    options.stop = interruption.stop;
    return RemoveReplication(options);
  }));
}

}  // namespace

void BindReplication(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("replicate", RunReplication, any, any, any, any);
  module.def("remove_replication", RemoveFromSource);
}

}  // namespace headrace::python
