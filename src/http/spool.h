// A temporary file that counts against the spill quota.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "headrace/sink.h"
#include "io/input.h"

namespace headrace::http {

struct Service;

// It holds its share of the quota until it is dropped.
class Spool {
 public:
  static absl::StatusOr<Spool> Create(Service& service);

  absl::Status Write(std::string_view bytes);
  const io::SpoolFile& file() const { return file_; }

 private:
  Spool(Budget& quota, io::SpoolFile file) : quota_(&quota), file_(std::move(file)) {}

  Budget* quota_;
  std::vector<Reservation> reserved_;
  io::SpoolFile file_;
  size_t size_ = 0;
};

}  // namespace headrace::http
