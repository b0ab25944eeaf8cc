// The client's Stream and Producer: thin, thread-safe wrappers around a Sender.
#pragma once

#include <memory>
#include <utility>

#include "client/engine.h"
#include "headrace/ingest.h"

namespace headrace::client {

struct StreamHandle {
  using Machine = Sender;

  // Calls a method of the stream's Sender under the engine's lock.
  template <typename Method, typename... Arguments>
  auto Call(Method method, Arguments&&... arguments) const {
    return engine->With(*machine, [&] { return (*machine.*method)(std::forward<Arguments>(arguments)...); });
  }

  std::shared_ptr<Engine> engine;
  std::shared_ptr<Sender> machine;
};

std::unique_ptr<Stream> MakeStream(StreamHandle handle);

}  // namespace headrace::client
