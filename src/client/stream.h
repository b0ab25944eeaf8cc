// The client's Stream and Producer: thin, thread-safe wrappers around a Sender.
#pragma once

#include <memory>

#include "client/engine.h"
#include "headrace/ingest.h"

namespace headrace::client {

struct StreamHandle {
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Sender> sender;
};

std::unique_ptr<Stream> MakeStream(StreamHandle handle);

}  // namespace headrace::client
