#include "wire/logger.h"

#include <spdlog/spdlog.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::wire {

void Log(const LogOptions& options, LogLevel level, std::string_view message) {
  // A log line that cannot be written must not fail a load.
  IgnoreExceptions([&] {
    const std::string line = Printable(message);
    if (options.callback) {
      options.callback(level, line);
    } else if (const auto logger = spdlog::get(options.logger)) {
      constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                       spdlog::level::warn, spdlog::level::err};
      logger->log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
    }
  });
}

}  // namespace headrace::wire
