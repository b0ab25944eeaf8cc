// One transaction of the lake's sink.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "headrace/sink.h"
#include "lake/ingest/plan_cache.h"
#include "lake/ingest/write_plan.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

// Is told of a commit whose rows may have been inlined, with about how many bytes those take.
using OnSmallCommit = std::function<void(const WritePlan& plan, size_t bytes)>;

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<OpenLake> store,
                                                    std::shared_ptr<PlanCache> plans,

                                                    const InsertContext& context,
                                                    OnSmallCommit on_small_commit);

}  // namespace headrace::lake
