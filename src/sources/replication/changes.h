// Turning a backlog into the rows of a load. That takes two passes, since the load must say beforehand what
// it does with each table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "headrace/ingest.h"
#include "sources/replication/backlog.h"
#include "sources/replication/table_plan.h"

namespace headrace::replication {

// Notes in each plan what the backlog does to its table. It makes a plan copy if the lake cannot follow a
// change.
absl::Status SurveyChanges(const Backlog& backlog, std::span<TablePlan> plans);

// Appends the changes to the tables that are not copied. The first plan is at `first_place` in the load, as
// in Chunk::table, and the others follow. The rows that are gathered meanwhile take about `memory_bytes` at
// most.
absl::Status SendChanges(const Backlog& backlog, std::span<const TablePlan> plans, uint32_t first_place,
                         size_t memory_bytes, Producer& producer);

}  // namespace headrace::replication
