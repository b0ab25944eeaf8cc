// The lake behind the sink interface.
#pragma once

#include <memory>

#include "headrace/sink.h"
#include "lake/store.h"

namespace headrace::lake {

std::shared_ptr<Sink> MakeLakeSink(std::shared_ptr<Store> store);

}  // namespace headrace::lake
