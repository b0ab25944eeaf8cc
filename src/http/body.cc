#include "http/body.h"

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/text.h"

namespace headrace::http {

absl::Status Body::TooLarge() const {
  return RefusedError("the body is over the limit of " + ByteSize(limits_.max_body_bytes));
}

absl::Status Body::Check() const {
  const Request& request = connection_.request();
  // By HTTP, a request with neither has no body, whatever follows it. It would use up its label on no rows.
  if (!request.length && !request.chunked) {
    return RefusedError("the request has neither Content-Length nor Transfer-Encoding: chunked");
  }
  return request.length > limits_.max_body_bytes ? TooLarge() : absl::OkStatus();
}

Step Body::Receive() {
  const absl::Time start = SteadyNow();
  HEADRACE_CO_ASSIGN_OR_RETURN(piece_, co_await connection_.ReadBody(deadline_));
  waited_ += SteadyNow() - start;
  received_ += piece_.size();
  ended_ = piece_.empty();
  co_return received_ > limits_.max_body_bytes ? TooLarge() : absl::OkStatus();
}

Step Body::Read(std::string& text, size_t size) {
  if (SteadyNow() >= deadline_) co_return Fiber::TimedOut();
  if (codec_ != io::Codec::kNone) co_return co_await Decompress(text, size);
  while (!ended_) {
    if (piece_.empty()) {
      HEADRACE_CO_RETURN_IF_ERROR(co_await Receive());
    } else if (text.size() < size) {
      const std::string_view taken = piece_.substr(0, size - text.size());
      text += taken;
      piece_.remove_prefix(taken.size());
    } else {
      break;
    }
  }
  co_return absl::OkStatus();
}

Step Body::Decompress(std::string& text, size_t size) {
  constexpr uint64_t kFreeBytes = uint64_t{16} << 20;
  if (!decompressor_) decompressor_ = io::Decompressor::Make(codec_, /*bounded=*/true);
  size_t used = text.size();
  if (used < size) text.resize(size);
  while (!ended_ && used < size) {
    HEADRACE_CO_ASSIGN_OR_RETURN(const size_t count,
                                 decompressor_->Decompress(piece_, {text.data() + used, size - used}));
    used += count;
    decompressed_ += count;
    if (used < size) HEADRACE_CO_RETURN_IF_ERROR(co_await Receive());
  }
  text.resize(used);
  if (ended_) HEADRACE_CO_RETURN_IF_ERROR(decompressor_->Finish());
  if (decompressed_ > kFreeBytes && (decompressed_ - kFreeBytes) / limits_.max_inflation > received_) {
    co_return RefusedError(absl::StrCat("the body inflates to over the limit of ", limits_.max_inflation,
                                        " times its size; send it uncompressed"));
  }
  co_return decompressed_ > limits_.max_body_bytes ? TooLarge() : absl::OkStatus();
}

}  // namespace headrace::http
