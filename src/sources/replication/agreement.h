// Whether what the stream says of a table agrees with the catalog.
//
// The catalog is of now, and the stream is of each change's own time. If they disagree, the table's
// definition was different for a while, perhaps only between two readings of the catalog, and the table must
// be copied.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sources/replication/messages.h"
#include "sources/replication/source_table.h"

namespace headrace::replication {

// Whether the changes that follow `relation` have the table's columns and its key.
bool DescribesTable(const Relation& relation, const SourceTable& table);

// Why a change of `transaction` to this partition of the table cannot be followed. Empty if it can.
std::string_view ObstacleOfPartition(const Relation& partition, uint32_t transaction,
                                     const SourceTable& table);

// Whether the row has a label that its enum no longer has. It must not be wider than the table.
bool HasUnknownLabel(const std::vector<Cell>& row, const SourceTable& table);

}  // namespace headrace::replication
