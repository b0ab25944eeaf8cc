// The Stream and Producer of Server::OpenStream: thin, thread-safe faces of a LocalLoad.
#pragma once

#include <memory>

#include "headrace/ingest.h"
#include "server/core/core.h"

namespace headrace::server {

// As Ingest::OpenStream. Takes the lock.
void OpenLocalStream(const std::shared_ptr<Core>& core, LoadSpec spec,
                     Ingest::Callback<absl::StatusOr<std::unique_ptr<Stream>>> done);

}  // namespace headrace::server
