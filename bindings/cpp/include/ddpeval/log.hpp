#pragma once

#include <ddpeval.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "error.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

enum class LogLevel : std::int32_t { warn = DDPEVAL_LOG_WARN, info = DDPEVAL_LOG_INFO, debug = DDPEVAL_LOG_DEBUG };

/// Gets one line. `rank` is -1 where it is not known. Any thread may call it, the library's own too, but one at a time.
/// It must return promptly, and must not call the library. An exception from it is dropped.
using LogCallback = std::function<void(LogLevel level, int rank, std::string_view message)>;

/// The whole process logs to `callback` from now on, or with null to stderr. Without a `level`, the variable
/// DDPEVAL_LOG says how much. The callback is kept until it is replaced, and may be called while the process exits.
inline void set_log_callback(LogCallback callback, std::optional<LogLevel> level = std::nullopt) {
    const ddpeval_log_function forward = [](void *kept, std::int32_t of_line, std::int32_t rank, const char *message) {
        detail::shielded(nullptr, [&] { (*static_cast<LogCallback *>(kept))(LogLevel{of_line}, rank, message); });
    };
    static std::recursive_mutex replacing;
    static LogCallback *in_use = nullptr;
    auto next = std::make_unique<LogCallback>(std::move(callback));
    const std::lock_guard<std::recursive_mutex> lock(replacing);
    detail::call(ddpeval_set_log_callback, *next ? forward : nullptr, next.get(),
                 level ? static_cast<std::int32_t>(*level) : 0);
    const std::unique_ptr<LogCallback> old(std::exchange(in_use, next.release()));
}

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
