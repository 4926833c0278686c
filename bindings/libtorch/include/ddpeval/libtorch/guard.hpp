#pragma once

#include <ATen/Context.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/GradMode.h>
#include <ddpeval.hpp>

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "network.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

/// The default generators belong to the process, and sessions may end in any order. So the first guard to enter saves
/// them, and the last to leave puts them back.
class OpenGuards {
  public:
    static OpenGuards &of_process() {
        static OpenGuards guards;
        return guards;
    }

    void enter(const void *model, const std::unordered_set<at::Device> &devices) {
        const std::lock_guard lock(mutex_);
        if (models_.count(model) != 0) {
            throw Error(DDPEVAL_BAD_INPUT, "an open session guards this model already; end that one first, or begin "
                                           "the second without a model");
        }
        std::unordered_map<at::Device, at::Tensor> states;
        for (const at::Device &device : devices) {
            at::Generator generator = at::globalContext().defaultGenerator(device);
            const std::lock_guard drawing(generator.mutex());
            states.emplace(device, generator.get_state());
        }
        states_.merge(states);
        models_.insert(model);
    }

    void leave(const void *model) {
        const std::lock_guard lock(mutex_);
        models_.erase(model);
        if (!models_.empty()) {
            return;
        }
        for (const auto &[device, state] : std::exchange(states_, {})) {
            at::Generator generator = at::globalContext().defaultGenerator(device);
            const std::lock_guard drawing(generator.mutex());
            generator.set_state(state);
        }
    }

  private:
    std::mutex mutex_;
    std::unordered_set<const void *> models_;
    std::unordered_map<at::Device, at::Tensor> states_;
};

/// The guard only copies and compares, so a type that the library lacks passes as integers of its width.
inline MutableTensor view_of_bits(const at::Tensor &tensor, const std::string &name) {
    const at::Tensor real = tensor.is_complex() ? at::view_as_real(tensor.is_conj() ? tensor.conj() : tensor) : tensor;
    const ddpeval_dtype bits{DDPEVAL_UINT, static_cast<std::uint8_t>(8 * real.element_size()), 1};
    return view_as(real, dtype_for(real.scalar_type()).value_or(bits), name);
}

/// Whether the layer at `index` is a BatchNorm in which, its children included, no buffer could hold statistics.
inline bool lacks_running_statistics(const std::vector<Layer> &layers, std::size_t index) {
    const Layer &layer = layers[index];
    const std::string name = layer.type.substr(0, layer.type.find('<'));
    const std::string inside = layer.path_of("");
    return name.find("BatchNorm", name.rfind(':') + 1) != std::string::npos && layer.buffers.empty() &&
           std::none_of(layers.begin(), layers.end(), [&](const Layer &other) {
               return other.path.compare(0, inside.size(), inside) == 0 && !other.buffers.empty();
           });
}

} // namespace detail

/// The guard for a LibTorch model. It also turns gradients off on this thread, and restores the default generators of
/// the CPU and of the model's devices.
class Guard final : public Model {
  public:
    explicit Guard(Network network) : network_(std::move(network)) {}
    Guard(const Guard &) = delete;
    Guard &operator=(const Guard &) = delete;
    // Once more, since a NoGradGuard made inside the session and destroyed after `finish` restores "off".
    ~Guard() override { restore_gradients(); }

    State state() override {
        layers_ = network_.layers();
        State state;
        for (std::size_t index = 0; index < layers_.size(); ++index) {
            const detail::Layer &layer = layers_[index];
            add(layer.buffers, state.buffers, state);
            add(layer.parameters, state.parameters, state);
            const std::string name = layer.path.empty() ? "the model" : "layer " + layer.path;
            if (layer.ignores_eval) {
                state.warnings.push_back(name + " was traced in training mode and ignores eval(); trace it after "
                                                "eval(), or script it");
            } else if (detail::lacks_running_statistics(layers_, index)) {
                state.warnings.push_back(name + " is a BatchNorm without running statistics, so its output depends "
                                                "on how the samples are batched and sharded");
            }
        }
        return state;
    }

    void enter() override {
        detail::OpenGuards::of_process().enter(network_.identity(), devices_);
        had_gradients_ = c10::GradMode::is_enabled();
        c10::GradMode::set_enabled(false);
        try {
            for (const detail::Layer &layer : layers_) {
                layer.enter_eval();
            }
        } catch (...) {
            leave();
            throw;
        }
    }

    void leave() override {
        restore_gradients();
        detail::OpenGuards::of_process().leave(network_.identity());
        // Parents first: setting a module's mode sets its children's too.
        for (const detail::Layer &layer : layers_) {
            layer.restore();
        }
    }

  private:
    template <class View>
    void add(const std::vector<Named<at::Tensor>> &tensors, std::vector<Named<View>> &views, State &state) {
        for (const auto &[name, tensor] : tensors) {
            if (!detail::is_dense(tensor)) {
                state.warnings.push_back(name + " is not a dense tensor, so it is neither compared nor restored");
                continue;
            }
            views.push_back({name, detail::view_of_bits(tensor, name)});
            if (devices_.insert(tensor.device()).second && state.stream == nullptr) {
                state.stream = current_stream(tensor);
            }
        }
    }

    /// A guard that found them off leaves them be: an overlapping session may have turned them on since.
    void restore_gradients() const noexcept {
        if (had_gradients_) {
            c10::GradMode::set_enabled(true);
        }
    }

    Network network_;
    std::vector<detail::Layer> layers_;
    std::unordered_set<at::Device> devices_{at::Device(at::kCPU)};
    bool had_gradients_ = false;
};

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
