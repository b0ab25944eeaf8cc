#include "io/s3.h"

#include <cstdlib>
#include <tuple>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>

#include "base/backoff.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "columnar/arrow_status.h"

namespace headrace {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one.
  return value == nullptr ? "" : value;
}

// Arrow's default strategy gives up at once when S3 throttles. All requests share this one, so it keeps no
// count of its own.
class RetryWithBackoff final : public arrow::fs::S3RetryStrategy {
 public:
  RetryWithBackoff() {
    if (!absl::SimpleAtoi(Variable("AWS_MAX_ATTEMPTS"), &attempts_)) attempts_ = kAttempts;
  }

  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override {
    return error.should_retry && retries + 1 < attempts_;
  }

  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail&, int64_t retries) override {
    Backoff backoff(absl::Milliseconds(25), absl::Milliseconds(6400));
    for (int64_t i = 0; i < retries; ++i) backoff.Next();
    return absl::ToInt64Milliseconds(backoff.Next());
  }

 private:
  static constexpr int64_t kAttempts = 14;

  int64_t attempts_ = 0;
};

arrow::Result<std::shared_ptr<arrow::fs::S3FileSystem>> MakeS3(std::string_view scheme,
                                                               std::string_view host) {
  static Mutex mutex;  // Arrow leaves it to its callers to start it one at a time.
  const MutexLock lock(mutex);
  const bool starts = !arrow::fs::IsS3Initialized();
  if (starts) {
    arrow::fs::S3GlobalOptions global = arrow::fs::S3GlobalOptions::Defaults();
    // The SDK logs to stdout, where it would mix with the output of a scan.
    if (Variable("ARROW_S3_LOG_LEVEL").empty()) global.log_level = arrow::fs::S3LogLevel::Off;
    const arrow::Status started = arrow::fs::InitializeS3(global);
    if (!arrow::fs::IsS3Initialized()) return started;
  }
  arrow::fs::S3Options options = arrow::fs::S3Options::Defaults();
  options.scheme = scheme;
  options.endpoint_override = host;
  options.region = Variable("AWS_REGION");
  if (options.region.empty()) options.region = Variable("AWS_DEFAULT_REGION");
  options.tls_ca_file_path = Variable("AWS_CA_BUNDLE");
  if (options.tls_ca_file_path.empty()) options.tls_ca_file_path = Variable("SSL_CERT_FILE");
  options.connect_timeout = 5;
  options.request_timeout = 60;       // Seconds without a byte.
  options.allow_delayed_open = true;  // So that a small file takes one request.
  options.retry_strategy = std::make_shared<RetryWithBackoff>();
  auto s3 = arrow::fs::S3FileSystem::Make(options);
  // Register this after making the first client. Handlers run in reverse order, so S3 is then finalized
  // before the statics that the client created are destroyed.
  if (starts) std::atexit([] { std::ignore = arrow::fs::EnsureS3Finalized(); });
  return s3;
}

}  // namespace

std::string S3Key(std::string_view path) {
  return std::string(absl::StripSuffix(absl::StripPrefix(path, kS3Scheme), "/"));
}

absl::Status CheckS3Path(std::string_view path) {
  const std::string key = S3Key(path);
  const std::string bucket = key.substr(0, key.find('/'));
  if (bucket.find_first_of(":@") != std::string::npos) {
    return absl::InvalidArgumentError(
        "an s3:// path names only a bucket and a key; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
        "give the endpoint apart");
  }
  if (bucket.empty() || absl::StrContains(key + "/", "//")) {
    return absl::InvalidArgumentError(Quoted(path) + " is not s3://BUCKET/KEY");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<arrow::fs::FileSystem>> ConnectToS3(const std::string& endpoint) {
  std::string url = endpoint;
  for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) {
    if (url.empty()) url = Variable(name);
  }
  std::string_view host = absl::StripSuffix(url, "/");
  const bool plain = absl::ConsumePrefix(&host, "http://");
  if (!url.empty() &&
      (!(plain || absl::ConsumePrefix(&host, "https://")) || host.empty() || absl::StrContains(host, '@'))) {
    return absl::InvalidArgumentError("the S3 endpoint must be http://HOST[:PORT] or https://HOST[:PORT]");
  }
  // Connect on a thread of ours, which blocks signals. The SDK's threads inherit that, and so leave signals
  // to the host program.
  absl::StatusOr<std::shared_ptr<arrow::fs::S3FileSystem>> s3;
  StartThread("hr-s3", [&] {
    s3 = CatchExceptions("the S3 client", [&] { return FromArrow(MakeS3(plain ? "http" : "https", host)); });
  }).join();
  if (!s3.ok()) return absl::InternalError("cannot use S3: " + MessageOf(s3.status()));
  return *std::move(s3);
}

arrow::Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenS3File(arrow::fs::FileSystem& s3,
                                                                       std::string_view path, int64_t size) {
  arrow::fs::FileInfo info(S3Key(path), arrow::fs::FileType::File);
  info.set_size(size);
  return s3.OpenInputFile(info);
}

}  // namespace headrace
