#pragma once

#include <ATen/core/Tensor.h>
#include <ddpeval.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "guard.hpp"
#include "network.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {

/// A ddpeval::Session that takes at::Tensor. With a model, end it on the thread that began it: LibTorch keeps the
/// gradient mode for each thread.
class Session {
  public:
    /// Collective.
    Session(Communicator &comm, const Config &config) : session_(comm, config) {}

    /// Collective. The model is guarded until the session ends, and must live that long.
    Session(Communicator &comm, const Config &config, Network network)
        : guard_(std::make_unique<Guard>(std::move(network))), session_(comm, config, *guard_) {}

    /// CUDA tensors are read in the order of the current stream. A tensor that has no view ends the session, as the
    /// result would lack its batch. `views` are further inputs that are no at::Tensor, such as a vector of strings.
    void update(const std::vector<Named<at::Tensor>> &inputs, std::vector<Named<Tensor>> views = {}) {
        void *stream = nullptr;
        try {
            for (const auto &[name, tensor] : inputs) {
                views.push_back({name, view(tensor, name)});
                stream = stream != nullptr ? stream : current_stream(tensor);
            }
        } catch (const std::exception &refusal) {
            session_.abandon(refusal.what());
            throw;
        }
        session_.update(views, stream);
    }

    /// Collective.
    Result peek() { return session_.peek(); }
    Result peek_local() { return session_.peek_local(); }

    std::string save() { return session_.save(); }
    void load(std::string_view state) { session_.load(state); }

    /// Collective.
    Remaining remaining() { return session_.remaining(); }

    /// Collective. Ends the session, even if it throws.
    Result finish() { return session_.finish(); }

    /// Collective. Calls `body()` and finishes. The message of an exception from `body` reaches the other ranks.
    template <class Body> Result run(Body &&body) { return session_.run(std::forward<Body>(body)); }

    void abandon(const std::string &reason = {}) { session_.abandon(reason); }

  private:
    std::unique_ptr<Guard> guard_; // first, so that it outlives the session
    ddpeval::Session session_;
};

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
