// Calls into a sink that need no state of the server. They may block, so no lock may be held.
#pragma once

#include <optional>

#include "headrace.pb.h"
#include "headrace/sink.h"

namespace headrace::server {

// Refuses a load that asks for something that the sink has not declared.
absl::Status CheckCapabilities(const Capabilities& capabilities, const LoadSpec& spec);
absl::Status CheckCanPrepare(const Capabilities& capabilities);

// How a load ends whose label the sink has stored already, or nothing if the label is free.
absl::StatusOr<std::optional<pb::Ended>> FindStored(Sink& sink, const std::string& table,
                                                    const std::string& label, const std::string& fingerprint);

// The answer to a FINALIZE whose stream is gone, as after a restart.
pb::Ended SettleForgotten(Sink& sink, const Capabilities& capabilities, const pb::Finalize& finalize);

// `unstored` is what the server knows of the request's label, for when the sink has not stored it.
pb::Response Answer(Sink& sink, const pb::Request& request, const LoadState& unstored);

pb::Ended EndedWith(const absl::StatusOr<Receipt>& result);

}  // namespace headrace::server
