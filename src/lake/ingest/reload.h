// Loading the rows of a load's own staged files again.
//
// A file names its columns by their ids. If another writer has created the table, or added columns to it,
// since the load began, the table may have other ids and types than the files. The rows then go through a new
// plan, as if they had been sent just after that change.
#pragma once

#include <span>

#include "lake/files/staging.h"
#include "lake/ingest/ordered_writer.h"
#include "lake/ingest/write_plan.h"

namespace headrace::lake {

// `spec` with the schema that the rows have in the files which were written by `plan`.
absl::StatusOr<LoadSpec> SpecForReload(const WritePlan& plan, LoadSpec spec);

// Gives the rows of those files, in order, to a new `writer` whose plan was made for that spec.
absl::Status Reload(const WritePlan& plan, const Staging& staging, std::span<const DataFile> files,
                    OrderedWriter& writer);

}  // namespace headrace::lake
