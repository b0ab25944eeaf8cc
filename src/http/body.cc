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
  // Such a request has no body, whatever follows it, and would use up its label on no rows.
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
  if (codec_ != Codec::kNone) co_return co_await Inflate(text, size);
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

Step Body::Inflate(std::string& text, size_t size) {
  constexpr uint64_t kFreeBytes = uint64_t{16} << 20;
  if (!inflater_) inflater_ = Inflater::Make(codec_);
  size_t used = text.size();
  if (used < size) text.resize(size);
  while (!ended_ && used < size) {
    const size_t before = piece_.size();
    HEADRACE_CO_ASSIGN_OR_RETURN(const size_t count,
                                 inflater_->Inflate(piece_, {text.data() + used, size - used}));
    used += count;
    inflated_ += count;
    if (count > 0 || piece_.size() < before) continue;
    if (!piece_.empty()) co_return RefusedError("the body cannot be decompressed");
    HEADRACE_CO_RETURN_IF_ERROR(co_await Receive());
  }
  text.resize(used);
  if (ended_ && received_ > 0 && !inflater_->finished()) {
    co_return RefusedError("the body is cut short: it ends in the middle of its compressed stream");
  }
  if (inflated_ > kFreeBytes && (inflated_ - kFreeBytes) / limits_.max_inflation > received_) {
    co_return RefusedError(absl::StrCat("the body inflates to over the limit of ", limits_.max_inflation,
                                        " times its size; send it uncompressed"));
  }
  co_return inflated_ > limits_.max_body_bytes ? TooLarge() : absl::OkStatus();
}

}  // namespace headrace::http
