#include "capi/boundary.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/log.hpp"

namespace ddpeval {
namespace {

ddpeval_status fill(ddpeval_error *error, ddpeval_status status, int rank, bool poisoned, std::string_view message) {
    if (error != nullptr) {
        error->status = status;
        error->rank = rank;
        error->poisoned = poisoned ? 1 : 0;
        const std::string_view kept = clipped(message, sizeof error->message - 1);
        *std::copy(kept.begin(), kept.end(), error->message) = '\0';
    }
    return status;
}

std::size_t declared_size(const void *object, std::string_view what) {
    constexpr std::size_t largest = 4096;
    std::size_t size = 0;
    std::memcpy(&size, object, sizeof size);
    if (size <= sizeof size || size > largest || size % sizeof size != 0) {
        bad_input(what, ".size is ", size, "; set it to the struct's sizeof");
    }
    return size;
}

} // namespace

ddpeval_status report_failure(ddpeval_error *error) noexcept {
    try {
        const Error failure = current_error();
        // Labels and the names of inputs stand in messages as they were given.
        return fill(error, failure.status, failure.rank, failure.poisoned, printable(failure.message));
    } catch (...) {
        return fill(error, DDPEVAL_LIMIT_EXCEEDED, -1, false, "out of memory");
    }
}

ddpeval_status report_success(ddpeval_error *error) noexcept { return fill(error, DDPEVAL_OK, -1, false, ""); }

void read_sized_bytes(const void *from, void *to, std::size_t size, std::string_view what) {
    const std::size_t theirs = declared_size(from, what);
    const auto *bytes = static_cast<const char *>(from);
    if (theirs > size && std::any_of(bytes + size, bytes + theirs, [](char byte) { return byte != 0; })) {
        bad_input(what, " sets a field that libddpeval ", ddpeval_version(), " does not have; upgrade the library");
    }
    std::memcpy(to, from, std::min(size, theirs));
}

void write_sized_bytes(const void *from, void *to, std::size_t size, std::string_view what) {
    const std::size_t theirs = declared_size(to, what);
    std::memset(to, 0, theirs);
    std::memcpy(to, from, std::min(size, theirs));
    std::memcpy(to, &theirs, sizeof theirs);
}

} // namespace ddpeval

const char *ddpeval_version() { return DDPEVAL_VERSION; }

const char *ddpeval_status_name(ddpeval_status status) {
    constexpr std::array names{"ok",          "bad_input", "disagreement", "bad_coverage",   "abandoned",
                               "peer_lost",   "timed_out", "cancelled",    "limit_exceeded", "callback_failed",
                               "unavailable", "internal"};
    return status >= 0 && status < std::ssize(names) ? names[static_cast<std::size_t>(status)] : "unknown";
}

ddpeval_status ddpeval_set_log_callback(ddpeval_log_function callback, void *context, int32_t level,
                                        ddpeval_error *error) {
    return ddpeval::guarded(error, [&] { ddpeval::set_log_callback(callback, context, level); });
}
