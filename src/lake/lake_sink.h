// The lake behind the sink interface.
#pragma once

#include <memory>

#include "headrace/sink.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

std::shared_ptr<Sink> MakeLakeSink(std::shared_ptr<OpenLake> store);

}  // namespace headrace::lake
