// libddpeval for C++17 and later: ddpeval.h with handles that free themselves and failures that throw.
// The comments in ddpeval.h say what each call does, and whether it is collective.
#pragma once

#include <ddpeval.h>

#include "ddpeval/communicator.hpp"
#include "ddpeval/custom_metric.hpp"
#include "ddpeval/error.hpp"
#include "ddpeval/log.hpp"
#include "ddpeval/model.hpp"
#include "ddpeval/result.hpp"
#include "ddpeval/session.hpp"
#include "ddpeval/tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

/// The loaded library's version.
inline const char *version() noexcept { return ddpeval_version(); }

/// The whole process takes CUDA device memory from `allocator` from now on, or with null from the driver.
inline void set_device_allocator(const ddpeval_allocator *allocator) {
    detail::call(ddpeval_set_device_allocator, allocator);
}

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
