#pragma once

#include <ddpeval.h>

#include <cstdio>
#include <stdexcept>
#include <string>

namespace ddpeval {
// Keeps these inline definitions apart from those of another version in the same program.
inline namespace v1 {
inline namespace v1_1 {

/// Every failure of the library. A status may be one that this header doesn't know.
class Error : public std::runtime_error {
  public:
    explicit Error(const ddpeval_error &error)
        : std::runtime_error(error.message), status_(error.status), rank_(error.rank), poisoned_(error.poisoned != 0) {}
    Error(ddpeval_status status, const std::string &message) : std::runtime_error(message), status_(status) {}

    ddpeval_status status() const noexcept { return status_; }
    const char *status_name() const noexcept { return ddpeval_status_name(status_); }
    /// The rank at fault, or -1.
    int rank() const noexcept { return rank_; }
    /// The communicator can only be destroyed now.
    bool poisoned() const noexcept { return poisoned_; }

  private:
    ddpeval_status status_;
    int rank_ = -1;
    bool poisoned_ = false;
};

namespace detail {

/// Calls a C function whose last parameter is the error.
template <class Function, class... Arguments> void call(Function function, Arguments... arguments) {
    ddpeval_error error;
    if (function(arguments..., &error) != DDPEVAL_OK) {
        throw Error(error);
    }
}

/// Runs the body of a callback, which must not unwind through the library.
template <class Body> ddpeval_status shielded(ddpeval_error *error, const Body &body) noexcept {
    const auto fail = [error](const char *message) {
        if (error != nullptr) {
            std::snprintf(error->message, sizeof error->message, "%s", message);
        }
        return DDPEVAL_CALLBACK_FAILED;
    };
    try {
        body();
        return DDPEVAL_OK;
    } catch (const std::exception &exception) {
        return fail(exception.what());
    } catch (...) {
        return fail("an exception that is not a std::exception");
    }
}

inline const char *null_if_empty(const std::string &text) noexcept { return text.empty() ? nullptr : text.c_str(); }

} // namespace detail
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
