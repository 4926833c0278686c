#pragma once

#include <c10/core/GradMode.h>
#include <ddpeval.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "network.hpp"
#include "observer.hpp"
#include "session.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

struct RunningStatistics {
    std::string layer;
    at::Tensor mean;
    at::Tensor variance;
};

/// The layers that `pass` reaches on any rank, in the order in which they run, less the frozen ones.
inline std::vector<RunningStatistics> find_statistics(Communicator &comm, const Network &network,
                                                      const std::function<void()> &pass) {
    const std::vector<Layer> layers = network.layers();
    std::vector<Named<at::Tensor>> buffers; // each under its layer's path
    std::vector<bool> frozen;
    for (const Layer &layer : layers) {
        for (const Named<at::Tensor> &buffer : layer.buffers) {
            buffers.push_back({layer.path, buffer.tensor});
            frozen.push_back(layers.front().training && !layer.training);
        }
    }
    const auto index_of = [&](const at::Tensor &tensor) {
        const auto same = [&](const Named<at::Tensor> &buffer) { return buffer.tensor.is_same(tensor); };
        return static_cast<std::size_t>(std::find_if(buffers.begin(), buffers.end(), same) - buffers.begin());
    };

    // For each buffer that is a running mean: its turn, and the index of its variance.
    std::vector<std::int64_t> turn(buffers.size(), -1);
    std::vector<std::int64_t> partner(buffers.size(), -1);
    std::int64_t turns = 0;
    Guard guard(network);
    ddpeval::Session session(comm, {"sum(input=turns)"}, guard);
    BatchNormObserver::during(pass, [&](const at::Tensor &, const at::Tensor &mean, const at::Tensor &variance) {
        const std::size_t first = index_of(mean);
        const std::size_t second = index_of(variance);
        if (std::max(first, second) < buffers.size() && !frozen[first] && turn[first] < 0) {
            turn[first] = turns++;
            partner[first] = static_cast<std::int64_t>(second);
        }
        session.update({{"turns", {&turns, {1}}}}); // shows waiting ranks that this one makes progress
    });
    comm.allreduce(turn, Operation::max);
    comm.allreduce(partner, Operation::max);
    session.finish();

    std::vector<RunningStatistics> found;
    for (std::int64_t now = 0; now < static_cast<std::int64_t>(buffers.size()); ++now) {
        for (std::size_t index = 0; index < buffers.size(); ++index) {
            if (turn[index] == now) {
                found.push_back({buffers[index].name, buffers[index].tensor,
                                 buffers[static_cast<std::size_t>(partner[index])].tensor});
            }
        }
    }
    return found;
}

inline void recompute(Communicator &comm, const Network &network, const std::function<void()> &pass,
                      const RunningStatistics &statistics) {
    Session session(comm, {"mean, variance(ddof=1)", "input=activations, column_axis=1"}, network);
    BatchNormObserver::during(pass, [&](const at::Tensor &input, const at::Tensor &mean, const at::Tensor &) {
        if (mean.is_same(statistics.mean)) {
            session.update({{"activations", input}});
        }
    });
    const Result result = session.finish();
    const at::Tensor variance = to_torch(result.tensor("variance"));
    if (variance.isnan().any().item<bool>()) {
        throw Error(DDPEVAL_BAD_INPUT, "layer " + statistics.layer +
                                           " saw fewer than two values for each channel on all ranks together, so it "
                                           "has no variance; give it more samples");
    }
    statistics.mean.copy_(to_torch(result.tensor("mean")));
    statistics.variance.copy_(variance);
}

} // namespace detail

/// Collective. Sets the running mean and variance of each BatchNorm layer to those of its input over all ranks'
/// samples, and returns the layers' names in the order done.
///
/// `pass` runs the model over this rank's samples, without padding. It is called under the guard, once to find the
/// layers and once for each: a layer's input is final only when the layers before it are. Layers in evaluation mode
/// inside a model in training mode are frozen, and stay as they are. After a failure so does every layer.
inline std::vector<std::string> recompute_batch_norm(Communicator &comm, const Network &network,
                                                     const std::function<void()> &pass) {
    const c10::NoGradGuard no_gradients;
    std::vector<std::string> names;
    std::vector<std::pair<at::Tensor, at::Tensor>> originals;
    try {
        for (const detail::RunningStatistics &statistics : detail::find_statistics(comm, network, pass)) {
            originals.emplace_back(statistics.mean, statistics.mean.clone());
            originals.emplace_back(statistics.variance, statistics.variance.clone());
            detail::recompute(comm, network, pass, statistics);
            names.push_back(statistics.layer);
        }
    } catch (...) {
        for (const auto &[buffer, original] : originals) {
            buffer.copy_(original);
        }
        throw;
    }
    return names;
}

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
