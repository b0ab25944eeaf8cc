#include "http/spool.h"

#include <algorithm>

#include "base/text.h"
#include "http/service.h"

namespace headrace::http {

absl::StatusOr<Spool> Spool::Create(Service& service) {
  HEADRACE_ASSIGN_OR_RETURN(io::SpoolFile file, io::SpoolFile::Create(service.server.options().spill_folder));
  return Spool(service.spool, std::move(file));
}

absl::Status Spool::Write(std::string_view bytes) {
  const size_t step = std::clamp(quota_->capacity() / 64, size_t{1}, size_t{16} << 20);
  size_ += bytes.size();
  while (reserved_.size() * step < size_) {
    absl::StatusOr<Reservation> more = quota_->TryReserve(step, {});
    if (!more.ok()) {
      return absl::ResourceExhaustedError(
          "the bodies that wait in temporary files are over the spill quota of " +
          ByteSize(quota_->capacity()));
    }
    reserved_.push_back(*std::move(more));
  }
  return file_.Write(bytes);
}

}  // namespace headrace::http
