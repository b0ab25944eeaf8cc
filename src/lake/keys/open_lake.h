// An open lake: what its sink, its upkeep and the Lake object share.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/watchdog.h"
#include "lake/keys/publisher.h"
#include "lake/store.h"

namespace headrace::lake {

struct OpenLake : Store {
  static absl::StatusOr<std::shared_ptr<OpenLake>> Open(const std::string& location,
                                                        const LakeOptions& options);
  using Store::Store;

  std::once_flag upgrade_tried;         // For BeginWriting.
  std::atomic<int> upkeep_threads = 0;  // How many calls of Lake::RunUpkeep are running.
  Watchdog watchdog{options.lease};
  Publisher publisher{*this};  // Last, since its threads use the rest.
};

}  // namespace headrace::lake
