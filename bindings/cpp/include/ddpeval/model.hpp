#pragma once

#include <ddpeval.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "error.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

/// What the guard needs of a model, as ddpeval_model describes it. An exception from any of these functions fails the
/// call on every rank with DDPEVAL_CALLBACK_FAILED.
class Model {
  public:
    struct State {
        /// Their memory must stay where it is until the session ends.
        std::vector<Named<MutableTensor>> buffers{};
        std::vector<Named<Tensor>> parameters{};
        std::vector<std::string> warnings{};
        void *stream = nullptr;
    };

    virtual ~Model() = default;

    /// Called once for each session, before `enter`.
    virtual State state() = 0;
    /// Saves each layer's mode and the random generators, then enters evaluation mode. If it throws, it must have
    /// undone its own work.
    virtual void enter() = 0;
    /// Restores what `enter` saved.
    virtual void leave() = 0;
};

namespace detail {

/// A Model as the C struct, for the length of ddpeval_begin. Afterwards the library holds the Model alone.
class CModel {
  public:
    CModel(Model &model, bool sharded, std::optional<std::int64_t> shard) {
        c_.size = sizeof c_;
        c_.flags = (sharded ? DDPEVAL_MODEL_SHARDED : 0) | (shard ? DDPEVAL_MODEL_USE_SHARD : 0);
        c_.shard = shard.value_or(0);
        if (shielded(&failure_, [&] { describe(model); }) != DDPEVAL_OK) {
            // The other ranks are in ddpeval_begin, so the failure has to reach them through it.
            c_.context = &failure_;
            c_.enter = [](void *failure, ddpeval_error *error) {
                return shielded(error, [&] { throw Error(*static_cast<ddpeval_error *>(failure)); });
            };
        }
    }
    CModel(const CModel &) = delete;
    CModel &operator=(const CModel &) = delete;

    const ddpeval_model *get() const noexcept { return &c_; }

  private:
    template <void (Model::*step)()> static ddpeval_status forward(void *model, ddpeval_error *error) noexcept {
        return shielded(error, [&] { (static_cast<Model *>(model)->*step)(); });
    }

    void describe(Model &model) {
        state_ = model.state();
        buffers_ = c_views(state_.buffers);
        parameters_ = c_views(state_.parameters);
        for (const std::string &warning : state_.warnings) {
            warnings_ += (warnings_.empty() ? "" : "\n") + warning;
        }
        c_.enter = forward<&Model::enter>;
        c_.leave = forward<&Model::leave>;
        c_.context = &model;
        c_.buffers = buffers_.data();
        c_.buffer_count = buffers_.size();
        c_.parameters = parameters_.data();
        c_.parameter_count = parameters_.size();
        c_.warnings = null_if_empty(warnings_);
        c_.stream = state_.stream;
    }

    Model::State state_;
    std::vector<ddpeval_named_tensor> buffers_;
    std::vector<ddpeval_named_tensor> parameters_;
    std::string warnings_;
    ddpeval_error failure_{};
    ddpeval_model c_{};
};

} // namespace detail
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
