#pragma once

#include <ddpeval.hpp>
#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

/// One module without its children, as it was when it was listed.
struct Layer {
    std::string path; ///< empty for the root
    std::string type;
    bool training = false;
    /// Its code was recorded in training mode, and no longer reads the mode.
    bool ignores_eval = false;
    std::vector<Named<at::Tensor>> buffers{};
    std::vector<Named<at::Tensor>> parameters{};
    std::function<void()> enter_eval{};
    /// Puts back the mode, and whatever a forward can rebind. The buffers' contents are the library's to restore.
    std::function<void()> restore{};

    std::string path_of(const std::string &member) const { return path.empty() ? member : path + "." + member; }
};

inline void list_layers(torch::nn::Module &module, const std::string &path, std::vector<Layer> &layers) {
    Layer layer{path, module.name(), module.is_training()};
    std::vector<std::pair<at::Tensor, at::Tensor>> memory;
    for (const auto &buffer : module.named_buffers(false)) {
        layer.buffers.push_back({layer.path_of(buffer.key()), buffer.value()});
        memory.emplace_back(buffer.value(), buffer.value().variable_data());
    }
    for (const auto &parameter : module.named_parameters(false)) {
        layer.parameters.push_back({layer.path_of(parameter.key()), parameter.value()});
    }
    // train() recurses and may be overridden, so only the root is asked.
    layer.enter_eval = [&module, root = path.empty()] {
        if (root) {
            module.eval();
        }
    };
    layer.restore = [&module, training = layer.training, memory] {
        if (module.is_training() != training) {
            module.train(training);
        }
        for (const auto &[buffer, original] : memory) {
            if (buffer.has_storage() && !buffer.is_alias_of(original)) {
                buffer.set_data(original);
            }
        }
    };
    layers.push_back(layer);
    for (const auto &child : module.named_children()) {
        list_layers(*child.value(), layer.path_of(child.key()), layers);
    }
}

/// Whether the method passes a literal `true` for an operator's training flag, as tracing in training mode leaves it.
inline bool always_trains(const torch::jit::Method &method) {
    for (const torch::jit::Node *node : method.graph()->nodes()) {
        const c10::FunctionSchema *schema = node->maybeSchema();
        for (const char *flag : {"train", "training"}) {
            const std::optional<int> index = schema != nullptr ? schema->argumentIndexWithName(flag) : std::nullopt;
            if (index && torch::jit::constant_as<bool>(node->inputs().at(*index)).value_or(false)) {
                return true;
            }
        }
    }
    return false;
}

inline void list_layers(const torch::jit::Module &module, const std::string &path, std::vector<Layer> &layers) {
    const c10::ClassTypePtr type = module.type();
    // A frozen module has no mode.
    const bool has_mode = module.hasattr("training");
    Layer layer{path, type->name()->name(), has_mode && module.is_training()};
    const std::vector<c10::IValue> slots = module._ivalue()->slots();
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        if (slots[slot].isTensor() && slots[slot].toTensor().defined()) {
            const Named<at::Tensor> tensor{layer.path_of(type->getAttributeName(slot)), slots[slot].toTensor()};
            if (type->is_buffer(slot)) {
                layer.buffers.push_back(tensor);
            } else if (type->is_parameter(slot)) {
                layer.parameters.push_back(tensor);
            }
        }
    }
    const auto forward = module.find_method("forward");
    layer.ignores_eval = forward && forward->function().isGraphFunction() && always_trains(*forward);
    layer.enter_eval = [object = module._ivalue(), has_mode] {
        if (has_mode) {
            object->setAttr("training", false);
        }
    };
    layer.restore = [object = module._ivalue(), slots] {
        for (std::size_t slot = 0; slot < slots.size(); ++slot) {
            object->setSlot(slot, slots[slot]);
        }
    };
    layers.push_back(layer);
    for (const torch::jit::NameModule &child : module.named_children()) {
        list_layers(child.value, layer.path_of(child.name), layers);
    }
}

} // namespace detail

/// A reference to a model of either kind. Functions that take one take the module itself.
class Network {
  public:
    Network(torch::nn::Module &module) : module_(&module) {}
    template <class Impl> Network(torch::nn::ModuleHolder<Impl> &holder) : Network(*holder) {}
    Network(const torch::jit::Module &module) : module_(module) {}

    /// Every parent comes before its children.
    std::vector<detail::Layer> layers() const {
        std::vector<detail::Layer> layers;
        if (const auto *script = std::get_if<torch::jit::Module>(&module_)) {
            detail::list_layers(*script, "", layers);
        } else {
            detail::list_layers(*std::get<torch::nn::Module *>(module_), "", layers);
        }
        return layers;
    }

    /// Equal for all references to one model.
    const void *identity() const {
        if (const auto *script = std::get_if<torch::jit::Module>(&module_)) {
            return script->_ivalue().get();
        }
        return std::get<torch::nn::Module *>(module_);
    }

  private:
    std::variant<torch::nn::Module *, torch::jit::Module> module_;
};

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
