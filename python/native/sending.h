// What client.cc shares with frames.cc.
#pragma once

#include <cstdint>
#include <memory>

#include "bindings.h"
#include "headrace/client.h"
#include "headrace/files.h"

namespace headrace::python {

using SchemaPtr = std::shared_ptr<arrow::Schema>;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

struct ClientHandle {
  std::shared_ptr<Client> client;
};

struct StreamHandle {
  std::shared_ptr<Stream> stream;
  std::vector<SchemaPtr> schemas;  // Of its tables.
};

LoadSpec SpecFrom(const nb::dict& given);
RowTransform TransformFrom(const nb::dict& given);

// These two need no GIL.
// Null at the end. Ctrl-C is noticed here.
BatchPtr NextBatch(arrow::RecordBatchReader& reader);
// Puts the columns in the order of `schema`, and casts those whose types differ, without loss.
BatchPtr Fit(const arrow::RecordBatch& batch, const SchemaPtr& schema, uint64_t rows_before);

void BindFrames(nb::module_& module);

}  // namespace headrace::python
