#include "lake/keys/open_lake.h"

#include <arrow/util/utf8.h>

#include "base/status.h"

namespace headrace::lake {
namespace {

absl::Status CheckMessageText(const std::string& message) {
  constexpr size_t kMaxMessageBytes = 65536;
  arrow::util::InitializeUTF8();
  if (message.size() <= kMaxMessageBytes && message.find('\0') == std::string::npos &&
      arrow::util::ValidateUTF8(message)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a commit message is at most 64 KiB of UTF-8, without NUL");
}

}  // namespace

absl::StatusOr<std::shared_ptr<OpenLake>> OpenLake::Open(const std::string& location,
                                                         const LakeOptions& options) {
  if (options.lease < absl::Milliseconds(100) || options.lease > absl::Hours(24)) {
    return absl::InvalidArgumentError("the lease time must be from 100ms to 24h");
  }
  HEADRACE_RETURN_IF_ERROR(CheckMessageText(options.commit_message));
  HEADRACE_ASSIGN_OR_RETURN(ConnectedSite site, ConnectedSite::Open(location, options));
  return std::make_shared<OpenLake>(std::move(site), options);
}

}  // namespace headrace::lake
