#include "http/service.h"

#include <algorithm>

#include <arrow/memory_pool.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "wire/logger.h"

namespace headrace::http {
namespace {

// The memory in which Parquet and Arrow bodies are decoded. It refuses to hold more than its capacity, since
// a few bytes of these formats can claim to expand to gigabytes. Thread-safe.
class BoundedPool final : public arrow::ProxyMemoryPool {
 public:
  explicit BoundedPool(int64_t capacity)
      : ProxyMemoryPool(arrow::default_memory_pool()), capacity_(capacity) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    ARROW_RETURN_NOT_OK(Admit(size));
    return ProxyMemoryPool::Allocate(size, alignment, out);
  }

  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t** bytes) override {
    ARROW_RETURN_NOT_OK(Admit(new_size - old_size));
    return ProxyMemoryPool::Reallocate(old_size, new_size, alignment, bytes);
  }

 private:
  arrow::Status Admit(int64_t size) const {
    if (size <= capacity_ - bytes_allocated()) return arrow::Status::OK();
    return arrow::Status::Invalid("decoding it takes more than the limit of ", ByteSize(capacity_),
                                  "; write smaller batches or pages, or raise the memory limit");
  }

  const int64_t capacity_;
};

}  // namespace

MemoryShares::MemoryShares(const HttpOptions& options) {
  const size_t part = options.memory_bytes / 16;
  block_bytes = std::clamp(options.memory_bytes / 1024, size_t{32} << 10, size_t{256} << 10);
  row_bytes = std::min(options.memory_bytes / 32, size_t{64} << 20);
  const size_t scratch = 16 * block_bytes;
  const int wanted = options.threads > 0 ? options.threads : std::clamp(CoreCount() / 2, 1, 8);
  threads = static_cast<int>(std::min<size_t>(wanted, 2 * part / scratch));
  connection_bytes = 4 * part;
  body_bytes = 8 * part - threads * scratch;
  decoder_bytes = 3 * part;
  cache_bytes = part / 4;
}

absl::StatusOr<std::unique_ptr<Service>> Service::Make(Server& server, HttpOptions options) {
  const auto wrong = [](const char* rule) {
    return absl::InvalidArgumentError(std::string("HttpOptions: ") + rule);
  };
  if (options.memory_bytes < size_t{16} << 20) return wrong("memory_bytes must be at least 16 MiB");
  if (options.threads < 0 || options.threads > 1024) return wrong("threads must be 0 to 1024");
  if (options.max_inflation < 1) return wrong("max_inflation must be positive");
  if (std::min({options.stall_timeout, options.chunked_stall_timeout, options.idle_timeout}) <
      absl::Milliseconds(10)) {
    return wrong("stall_timeout, chunked_stall_timeout and idle_timeout must be at least 10 ms");
  }
  if (!options.claim != !options.find_claim) return wrong("claim and find_claim must be set together");
  return std::make_unique<Service>(server, std::move(options));
}

Service::Service(Server& target, HttpOptions checked)
    : server(target),
      options(std::move(checked)),
      memory(options),
      gate(*server.gate_),
      next_id(absl::ToUnixMicros(WallNow())),  // So that ids keep rising across restarts.
      connection_memory(memory.connection_bytes),
      body_memory(memory.body_bytes),
      spool(server.options().spill_quota_bytes),
      decoder_memory(std::make_shared<BoundedPool>(memory.decoder_bytes)),
      tables(server, memory.cache_bytes),
      labels(server, options, memory.cache_bytes),
      error_logs(memory.cache_bytes / 2),
      attempts(memory.cache_bytes / 2),
      transactions(*this, memory.cache_bytes) {}

void Service::Warn(std::string_view message) {
  constexpr int64_t kLineMicros = 100'000;
  constexpr int64_t kBurstMicros = 100 * kLineMicros;
  const int64_t now = absl::ToUnixMicros(SteadyNow());
  const int64_t clock = std::max(log_clock.load(), now);
  if (clock - now > kBurstMicros) return;
  log_clock = clock + kLineMicros;
  wire::Log(server.options().log, LogLevel::kWarning, message);
}

}  // namespace headrace::http
