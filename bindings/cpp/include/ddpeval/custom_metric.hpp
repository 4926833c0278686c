#pragma once

#include <ddpeval.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "error.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

/// What the function of a custom metric gets: views that are valid until it returns.
class Inputs {
  public:
    explicit Inputs(const ddpeval_batch &batch) : stream_(batch.stream) {
        for (std::size_t index = 0; index < batch.input_count; ++index) {
            all_.push_back({batch.inputs[index].name, Tensor(batch.inputs[index].tensor)});
        }
    }

    const Tensor &operator[](std::string_view name) const {
        const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
        for (const auto &[own, tensor] : all_) {
            if (std::equal(own.begin(), own.end(), name.begin(), name.end(), same)) {
                return tensor;
            }
        }
        throw Error(DDPEVAL_BAD_INPUT,
                    "there is no input \"" + std::string(name) + "\"; list it among the metric's inputs");
    }

    /// A copy of a text input.
    std::vector<std::string> strings(const std::string &name) const {
        ddpeval_tensor text = (*this)[name].get();
        if (text.dtype.code != DDPEVAL_TEXT) {
            throw Error(DDPEVAL_BAD_INPUT, name + " holds numbers, not text; read it with to_vector");
        }
        text.dtype = dtype_of<char>();
        const std::vector<char> bytes = Tensor(text).to_vector<char>();
        const std::vector<std::int64_t> offsets = (*this)[name + ".offsets"].to_vector<std::int64_t>();
        std::vector<std::string> strings;
        for (std::size_t end = 1; end < offsets.size(); ++end) {
            strings.emplace_back(bytes.begin() + offsets[end - 1], bytes.begin() + offsets[end]);
        }
        return strings;
    }

    /// In the order listed, and after them the offsets of ragged ones.
    const std::vector<Named<Tensor>> &all() const noexcept { return all_; }
    /// The batch's, which orders access to inputs and values in CUDA memory.
    void *stream() const noexcept { return stream_; }

  private:
    std::vector<Named<Tensor>> all_;
    void *stream_;
};

/// What the function of a custom metric gives: a number, an array, or named parts.
class Values {
  public:
    Values(double number) : Values(std::vector{number}, {}) {}

    template <class T> Values(std::vector<T> values) {
        const auto count = static_cast<std::int64_t>(values.size());
        own(std::move(values), {count});
    }

    /// In row-major order, such as [samples, K].
    template <class T> Values(std::vector<T> values, Shape shape) { own(std::move(values), std::move(shape)); }

    /// Not a copy: unless the view keeps its memory alive, that must last until the session's call returns. Only a
    /// batch's values may be in CUDA memory.
    explicit Values(Tensor view) { parts_.push_back({"", std::move(view)}); }

    /// The part "" is the metric's own value.
    template <class Part> Values(const std::map<std::string, Part> &parts) {
        for (const auto &[name, part] : parts) {
            add(name, Values(part));
        }
    }

    /// As above, in the order given.
    Values(std::initializer_list<std::pair<std::string, Values>> parts) {
        for (const auto &[name, part] : parts) {
            add(name, part);
        }
    }

    const std::vector<Named<Tensor>> &parts() const noexcept { return parts_; }

  private:
    template <class T> void own(std::vector<T> values, Shape shape) {
        using Kept = std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>;
        std::shared_ptr<Kept> kept;
        if constexpr (std::is_same_v<T, bool>) {
            kept = std::make_shared<Kept>(values.begin(), values.end());
        } else {
            kept = std::make_shared<Kept>(std::move(values));
        }
        parts_.push_back({"", Tensor(Tensor(*kept, std::move(shape)).get(), kept)});
    }

    void add(const std::string &name, const Values &values) {
        for (const auto &[inner, tensor] : values.parts_) {
            parts_.push_back(
                {std::string(name).append(name.empty() || inner.empty() ? "" : ".").append(inner), tensor});
        }
    }

    std::vector<Named<Tensor>> parts_;
};

/// A metric of your own, for Config::custom_metrics. The metric text calls it by `name`. An exception from a function
/// fails the call on every rank with DDPEVAL_CALLBACK_FAILED. A session has its own copy of the functions.
class CustomMetric {
  public:
    using Function = std::function<Values(const Inputs &)>;
    using Finish = std::function<Values(const std::vector<double> &means)>;

    /// `function` gets each batch's `inputs`, a list such as "prediction, target", and gives [samples] or [samples, K].
    /// The metric is the exact mean of each column, or what `finish` makes of those means on one rank.
    static CustomMetric from_samples(std::string name, std::string inputs, Function function, Finish finish = {}) {
        CustomMetric metric(std::move(name), std::move(inputs));
        metric.from_samples_ = std::move(function);
        if (finish) {
            metric.finish_ = [finish = std::move(finish)](const Inputs &given) {
                return finish(given["means"].to_vector<double>());
            };
        }
        return metric;
    }

    /// `function` gets the `inputs` of all samples on one rank, each once and in the order of their ids, and gives the
    /// metric.
    static CustomMetric from_rows(std::string name, std::string inputs, Function function) {
        CustomMetric metric(std::move(name), std::move(inputs));
        metric.from_rows_ = std::move(function);
        return metric;
    }

  private:
    friend class Session;

    CustomMetric(std::string name, std::string inputs) : name_(std::move(name)), inputs_(std::move(inputs)) {}

    /// The library keeps the address of this object.
    ddpeval_custom_metric c_view() noexcept {
        return {sizeof(ddpeval_custom_metric),
                name_.c_str(),
                inputs_.c_str(),
                from_samples_ ? forward<&CustomMetric::from_samples_> : nullptr,
                finish_ ? forward<&CustomMetric::finish_> : nullptr,
                from_rows_ ? forward<&CustomMetric::from_rows_> : nullptr,
                this};
    }

    template <Function CustomMetric::*function>
    static ddpeval_status forward(void *context, const ddpeval_batch *batch, ddpeval_output *output,
                                  ddpeval_error *error) noexcept {
        return detail::shielded(error, [&] {
            CustomMetric &metric = *static_cast<CustomMetric *>(context);
            const Values values = (metric.*function)(Inputs(*batch));
            for (const auto &[part, tensor] : values.parts()) {
                const ddpeval_tensor view = tensor.get();
                detail::call(ddpeval_output_add, output, part.c_str(), &view);
                if (view.device.type != 0 && view.device.type != DDPEVAL_HOST) {
                    metric.on_device_.push_back(tensor);
                }
            }
        });
    }

    std::string name_;
    std::string inputs_;
    Function from_samples_;
    Function finish_;
    Function from_rows_;
    std::vector<Tensor> on_device_; ///< Values that the library reads until the update returns.
};

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
