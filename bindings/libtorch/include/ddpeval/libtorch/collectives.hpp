#pragma once

#include <ATen/core/Tensor.h>
#include <ddpeval.hpp>

#include <optional>

#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

/// Runs a collective on a view of `tensor`. A rank whose tensor has none still joins the call, with one that the
/// library refuses, so that its peers fail with it and don't wait.
template <class Collective> auto on_view(const at::Tensor &tensor, const Collective &collective) {
    std::optional<MutableTensor> viewed;
    try {
        viewed = view(tensor);
    } catch (const Error &refusal) {
        try {
            collective(MutableTensor(ddpeval_tensor{}), nullptr);
        } catch (const Error &failure) {
            throw failure.poisoned() ? failure : refusal;
        }
        throw;
    }
    return collective(*viewed, current_stream(tensor));
}

} // namespace detail

/// In place, and unseen by autograd.
inline void broadcast(Communicator &comm, const at::Tensor &tensor, int root = 0) {
    detail::on_view(tensor, [&](const MutableTensor &viewed, void *stream) { comm.broadcast(viewed, root, stream); });
}

/// In place, and unseen by autograd.
inline void allreduce(Communicator &comm, const at::Tensor &tensor, Operation operation = Operation::sum) {
    detail::on_view(tensor,
                    [&](const MutableTensor &viewed, void *stream) { comm.allreduce(viewed, operation, stream); });
}

struct Gathered {
    at::Tensor rows;   ///< all ranks' rows in rank order, the later axes padded; none off the root
    at::Tensor counts; ///< each rank's number of rows
    at::Tensor shapes; ///< each rank's own shape
};

/// A rank with nothing to give may pass an undefined tensor.
inline Gathered gather(Communicator &comm, const at::Tensor &rows, int root = DDPEVAL_ALL_RANKS, double pad = 0) {
    const auto join = [&](const Tensor &viewed, void *stream) { return comm.gather(viewed, root, pad, stream); };
    const Result result = rows.defined() ? detail::on_view(rows, join) : comm.gather(nullptr, root, pad);
    return {to_torch(result.tensor("rows")), to_torch(result.tensor("counts")), to_torch(result.tensor("shapes"))};
}

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
