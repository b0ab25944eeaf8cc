// Putting a question to the sink.
#pragma once

#include "headrace/sink.h"
#include "ingest/question.h"

namespace headrace::server {

// May block, so no lock may be held. `unstored` is what the server itself knows of the question's label.
absl::StatusOr<ingest::Answer> AskSink(Sink& sink, const ingest::Question& question,
                                       const LoadState& unstored);

}  // namespace headrace::server
