// A schema as Arrow IPC.
#pragma once

#include <string>

#include "encoder/field.h"

namespace headrace::encoder {

// The encapsulated message for a struct of columns, as LoadSpec::schema has it.
std::string SchemaMessageOf(const Field& root);

}  // namespace headrace::encoder
