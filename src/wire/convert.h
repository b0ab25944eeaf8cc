// The public structs to and from their wire messages.
#pragma once

#include "headrace.pb.h"
#include "headrace/load.h"
#include "ingest/question.h"

namespace headrace::wire {

pb::Error ToWire(const absl::Status& error);
pb::Open ToWire(const LoadSpec& spec);
pb::Receipt ToWire(const Receipt& receipt);
pb::LoadState ToWire(const LoadState& state);
pb::Merge ToWire(const MergeOptions& options);
pb::Request ToWire(const ingest::Question& question);
pb::Response ToWire(const ingest::Answer& answer);

// Never OK, never Blocked(), and never without a message.
absl::Status FromWire(const pb::Error& error);
// Fails on an option that this version does not know, or a size over its limit.
absl::StatusOr<LoadSpec> FromWire(const pb::Open& open);
absl::StatusOr<MergeOptions> FromWire(const pb::Merge& merge);
Receipt FromWire(const pb::Receipt& receipt);
LoadState FromWire(const pb::LoadState& state);
ingest::Question FromWire(const pb::Request& request);
ingest::Answer FromWire(const pb::Response& response);

}  // namespace headrace::wire
