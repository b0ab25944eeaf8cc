// The public structs to and from their wire messages.
#pragma once

#include "headrace.pb.h"
#include "headrace/load.h"

namespace headrace::wire {

pb::Error ToWire(const absl::Status& error);
pb::Open ToWire(const LoadSpec& spec);
pb::Receipt ToWire(const Receipt& receipt);
pb::LoadState ToWire(const LoadState& state);
pb::Merge ToWire(const MergeOptions& options);

// Never OK, never Blocked(), and never without a message.
absl::Status FromWire(const pb::Error& error);
// Fails on an option that this version does not know, or a size over its limit.
absl::StatusOr<LoadSpec> FromWire(const pb::Open& open);
absl::StatusOr<MergeOptions> FromWire(const pb::Merge& merge);
Receipt FromWire(const pb::Receipt& receipt);
LoadState FromWire(const pb::LoadState& state);

// Checks the sizes that LoadSpec states.
absl::Status CheckLimits(const LoadSpec& spec);
absl::Status CheckLimits(const pb::Request& request);
absl::Status CheckChunkRows(uint64_t rows);
absl::Status CheckSmallLoad(size_t chunk_bytes, size_t limit);

// The memory that a small load takes on either side.
size_t ChargeOfSmallLoad(const LoadSpec& spec, size_t chunk_bytes);

}  // namespace headrace::wire
