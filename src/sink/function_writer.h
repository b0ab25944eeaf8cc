// A Writer for an Insert that does the writing itself.
#pragma once

#include <functional>
#include <utility>

#include "headrace/sink.h"

namespace headrace::sink {

class FunctionWriter final : public Writer {
 public:
  using Function = std::function<absl::Status(Batch&, const Waker&)>;

  explicit FunctionWriter(Function write) : write_(std::move(write)) {}

  absl::Status Write(Batch& batch, const Waker& waker) override { return write_(batch, waker); }

 private:
  const Function write_;
};

}  // namespace headrace::sink
