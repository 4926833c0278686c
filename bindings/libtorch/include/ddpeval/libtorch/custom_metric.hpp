#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>
#include <ddpeval.hpp>

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {

/// A tensor on any device, or named parts, of which "" is the metric's own value.
using MetricValues = std::variant<at::Tensor, std::map<std::string, at::Tensor>>;

namespace detail {

inline std::vector<at::Tensor> tensors_of(const Inputs &inputs) {
    std::vector<at::Tensor> tensors;
    for (const Named<Tensor> &input : inputs.all()) {
        ddpeval_tensor c = input.tensor.get();
        c.dtype = c.dtype.code == DDPEVAL_TEXT ? dtype_of<std::uint8_t>() : c.dtype;
        tensors.push_back(to_torch(Tensor(c)));
    }
    return tensors;
}

/// LibTorch's own messages end in a backtrace, which is of no use to the other ranks.
template <class Function, class Argument> auto result_of(const Function &function, const Argument &argument) {
    try {
        return function(argument);
    } catch (const c10::Error &error) {
        throw std::runtime_error(error.what_without_backtrace());
    }
}

inline Values values_of(const at::Tensor &tensor, bool to_host) {
    return Values(view(to_host && tensor.defined() && tensor.is_cuda() ? tensor.cpu() : tensor, "what it gave"));
}

inline Values on_host(const MetricValues &values) {
    if (const auto *whole = std::get_if<at::Tensor>(&values)) {
        return values_of(*whole, true);
    }
    std::map<std::string, Values> parts;
    for (const auto &[name, tensor] : std::get<1>(values)) {
        parts.emplace(name, values_of(tensor, true));
    }
    return parts;
}

} // namespace detail

/// As CustomMetric::from_samples. `function` gets the inputs in the order listed, on their devices, and after them the
/// offsets of ragged ones. They are the batch's own memory: it must neither change nor keep them. Text is uint8.
inline CustomMetric from_samples(std::string name, std::string inputs,
                                 std::function<at::Tensor(at::TensorList batch)> function,
                                 std::function<MetricValues(const at::Tensor &means)> finish = {}) {
    CustomMetric::Function of_batch = [function = std::move(function)](const Inputs &batch) {
        const at::Tensor values = detail::result_of(function, detail::tensors_of(batch));
        // The library reads in the order of the batch's stream, which a batch on the host lacks.
        return detail::values_of(values, current_stream(values) != batch.stream());
    };
    CustomMetric::Finish of_means;
    if (finish) {
        of_means = [finish = std::move(finish)](const std::vector<double> &means) {
            return detail::on_host(detail::result_of(finish, at::tensor(means, at::kDouble)));
        };
    }
    return CustomMetric::from_samples(std::move(name), std::move(inputs), std::move(of_batch), std::move(of_means));
}

/// As CustomMetric::from_rows. `function` gets the inputs as above, but on the host.
inline CustomMetric from_rows(std::string name, std::string inputs,
                              std::function<MetricValues(at::TensorList rows)> function) {
    CustomMetric::Function of_rows = [function = std::move(function)](const Inputs &rows) {
        return detail::on_host(detail::result_of(function, detail::tensors_of(rows)));
    };
    return CustomMetric::from_rows(std::move(name), std::move(inputs), std::move(of_rows));
}

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
