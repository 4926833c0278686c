#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

using Arguments = c10::ArrayRef<const c10::IValue>;

#ifdef NDEBUG
inline Arguments arguments_of(const at::RecordFunction &call) { return call.inputs(); }
#else
// Without NDEBUG, inputs() asserts on a flag that a release build of LibTorch never sets. So the member behind it is
// read directly, by way of an explicit instantiation, which may name a private member.
namespace {
Arguments arguments_of(const at::RecordFunction &call);
template <Arguments at::RecordFunction::*member> struct ArgumentsReader {
    friend Arguments arguments_of(const at::RecordFunction &call) { return call.*member; }
};
template struct ArgumentsReader<&at::RecordFunction::inputs_>;
} // namespace
#endif

/// Sees each batch_norm operator that runs on running statistics. C++ modules have no forward hooks, but the
/// dispatcher's observers see every kind of module alike.
class BatchNormObserver : public c10::DebugInfoBase {
  public:
    using Callback = std::function<void(const at::Tensor &input, const at::Tensor &mean, const at::Tensor &variance)>;

    explicit BatchNormObserver(Callback callback) : callback_(std::move(callback)) {}

    static void during(const std::function<void()> &pass, Callback callback) {
        const auto observer = std::make_shared<BatchNormObserver>(std::move(callback));
        // An observer is a plain function, so its context travels in LibTorch's own slot for that.
        const c10::DebugInfoGuard context(c10::DebugInfoKind::PRODUCER_INFO, observer);
        // TorchScript's fuser would hide the operator.
        const torch::jit::GraphOptimizerEnabledGuard unfused(false);
        const at::RecordFunctionGuard recording;
        const Registration registration;
        pass();
        if (observer->failure_) {
            std::rethrow_exception(observer->failure_);
        }
    }

  private:
    struct Registration {
        at::CallbackHandle handle = at::addThreadLocalCallback(
            at::RecordFunctionCallback(on_operator).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
        ~Registration() { at::removeCallback(handle); }
    };

    static std::unique_ptr<at::ObserverContext> on_operator(const at::RecordFunction &call) {
        auto *self =
            dynamic_cast<BatchNormObserver *>(c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PRODUCER_INFO));
        if (self != nullptr && std::string_view(call.name()) == "aten::batch_norm") {
            self->observe(call);
        }
        return nullptr;
    }

    void observe(const at::RecordFunction &call) {
        const std::lock_guard lock(mutex_); // TorchScript may fork
        try {
            // TorchScript passes its whole stack. That ends in input, weight, bias, running_mean, running_var, training
            // and a few more.
            const Arguments stack = arguments_of(call);
            const Arguments arguments = stack.slice(stack.size() - call.num_inputs());
            if (!failure_ && !arguments.at(5).toBool() && arguments[3].isTensor() && arguments[4].isTensor()) {
                callback_(arguments[0].toTensor(), arguments[3].toTensor(), arguments[4].toTensor());
            }
        } catch (...) {
            failure_ = std::current_exception(); // the dispatcher would swallow it
        }
    }

    Callback callback_;
    std::mutex mutex_;
    std::exception_ptr failure_;
};

} // namespace detail
} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
