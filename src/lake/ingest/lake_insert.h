// One transaction of the lake's sink.
#pragma once

#include <memory>

#include "headrace/sink.h"
#include "lake/ingest/plan_cache.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<OpenLake> store,
                                                    std::shared_ptr<PlanCache> plans,

                                                    const InsertContext& context);

}  // namespace headrace::lake
