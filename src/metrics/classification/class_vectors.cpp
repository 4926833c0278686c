#include "metrics/classification/class_vectors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/threads.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

/// How far probabilities may be from a sum of 1. Rounding them to bfloat16 stays within it.
constexpr double sum_tolerance = 0.02;
constexpr std::int64_t vectors_per_tile = 512;

struct Decoding {
    LabelFormat format;
    std::int64_t classes;
    std::int64_t class_stride; ///< In bytes.
    bool sums_to_one;
    std::int32_t malformed;
    std::optional<std::int32_t> filler;
};

/// Calls `add(item, class, value)` for all values of some items, in the order that suits their memory. Each item's
/// classes rise either way.
template <class T, class Add> void for_each_value(const Run &items, const Decoding &how, const Add &add) {
    const auto classes = static_cast<std::int32_t>(how.classes);
    if (items.stride == sizeof(T)) {
        for (std::int32_t of_class = 0; of_class < classes; ++of_class) {
            const std::byte *const values = items.data + of_class * how.class_stride;
            for (std::int64_t item = 0, count = items.count; item < count; ++item) {
                add(item, of_class, load<T>(values + item * sizeof(T)));
            }
        }
        return;
    }
    for (std::int64_t item = 0; item < items.count; ++item) {
        const std::byte *const values = items.data + item * items.stride;
        for (std::int32_t of_class = 0; of_class < classes; ++of_class) {
            add(item, of_class, load<T>(values + of_class * how.class_stride));
        }
    }
}

template <class T> void decode_tile(const Run &items, const Decoding &how, std::int32_t *labels) {
    std::int32_t found[vectors_per_tile];
    std::int32_t faults[vectors_per_tile];
    std::fill_n(found, items.count, 0);
    if (how.format == LabelFormat::one_hot) {
        // A 1 takes one off, and any value but 0 and 1 takes two.
        std::fill_n(faults, items.count, 1);
        for_each_value<T>(items, how, [&](std::int64_t item, std::int32_t of_class, auto value) {
            const auto is_one = static_cast<std::int32_t>(value == 1);
            found[item] |= of_class & -is_one;
            faults[item] += is_one - 2 * static_cast<std::int32_t>(value != 0);
        });
    } else {
        double sums[vectors_per_tile];
        std::fill_n(sums, items.count, 0);
        std::fill_n(faults, items.count, 0);
        for_each_value<T>(items, how, [&](std::int64_t item, std::int32_t /*of_class*/, auto value) {
            const auto probability = static_cast<double>(value);
            sums[item] += probability;
            faults[item] |= probability >= 0 && probability <= 1 ? 0 : 1;
        });
        for (std::int64_t item = 0; how.sums_to_one && item < items.count; ++item) {
            faults[item] |= std::fabs(sums[item] - 1) <= sum_tolerance ? 0 : 1;
        }
    }
    for (std::int64_t item = 0; item < items.count; ++item) {
        labels[item] = faults[item] == 0 ? found[item] : how.malformed;
    }
    for (std::int64_t item = 0; how.filler && item < items.count; ++item) {
        bool filled = faults[item] != 0;
        for (std::int64_t of_class = 0; filled && of_class < how.classes; ++of_class) {
            const std::byte *const value = items.data + item * items.stride + of_class * how.class_stride;
            filled = static_cast<double>(load<T>(value)) == *how.filler;
        }
        labels[item] = filled ? *how.filler : labels[item];
    }
}

void decode(const Tensor &items, const Decoding &how, std::int32_t *labels) {
    Split(items.shape[0], items.count() * how.classes / 2).run([&](const LoopPart &part) {
        const auto first_row = static_cast<std::int64_t>(part.begin);
        for_each_run(items.slice(first_row, static_cast<std::int64_t>(part.end)), [&](const Run &run) {
            for (std::int64_t done = 0; done < run.count; done += vectors_per_tile) {
                const Run tile{run.data + done * run.stride, run.stride, std::min(vectors_per_tile, run.count - done),
                               first_row * items.count(1) + run.first + done};
                visit(items.dtype, [&]<class T>(T) { decode_tile<T>(tile, how, labels + tile.first); });
            }
        });
    });
}

/// With one more axis at the end, of length one.
Tensor with_one_class(Tensor tensor) {
    if (tensor.ndim == limits::axes) {
        fail(DDPEVAL_LIMIT_EXCEEDED, "a tensor of ", limits::axes, " axes leaves none for the classes; merge two");
    }
    tensor.shape[tensor.ndim] = 1;
    tensor.strides[tensor.ndim++] = 0;
    return tensor;
}

} // namespace

ItemValues::ItemValues(const Tensor &values) : values_(values), item_(values.shape[values.ndim - 1]) {}

std::span<const double> ItemValues::operator[](std::int64_t item) {
    const int last = values_.ndim - 1;
    std::int64_t first = 0;
    for (int axis = last - 1; axis > 0; --axis) {
        first += item % values_.shape[axis] * values_.strides[axis];
        item /= values_.shape[axis];
    }
    first += item * values_.strides[0];
    visit(values_.dtype, [&]<class T>(T) {
        constexpr std::int64_t size = sizeof(T);
        const std::byte *const data = values_.data + first * size;
        const std::int64_t stride = values_.strides[last] * size;
        for (std::int64_t at = 0, count = std::ssize(item_); at < count; ++at) {
            item_[at] = static_cast<double>(load<T>(data + at * stride));
        }
    });
    return item_;
}

ClassVectors::ClassVectors(const Field &field, LabelFormat format, int class_axis,
                           std::optional<std::int64_t> ignore_index)
    : format_(format), has_class_axis_(class_axis >= 0),
      class_run_(has_class_axis_ ? field.tensor.count(class_axis + 1) : 1),
      values_(has_class_axis_ ? field.tensor.move_axis(class_axis, field.tensor.ndim - 1)
                              : with_one_class(field.tensor)),
      labels_(field) {
    const Tensor items = values_.select(values_.ndim - 1, 0);
    memory_ = OwnedTensor(DType::int32, items.dims());
    labels_.tensor = memory_.view;
    // Zeros and ones are values, whatever class is ignored.
    const bool has_filler =
        ignore_index && std::in_range<std::int32_t>(*ignore_index) && *ignore_index != 0 && *ignore_index != 1;
    decode(items,
           {.format = format,
            .classes = classes(),
            .class_stride = values_.strides[values_.ndim - 1] * static_cast<std::int64_t>(size_of(values_.dtype)),
            .sums_to_one = has_class_axis_,
            .malformed = ignore_index == -2 ? -3 : -2,
            .filler = has_filler ? std::optional(static_cast<std::int32_t>(*ignore_index)) : std::nullopt},
           reinterpret_cast<std::int32_t *>(memory_.view.data));
}

void ClassVectors::refuse(const Batch &batch, const Input &input, std::int64_t item) const {
    ItemValues all(values_);
    const std::span<const double> own = all[item];
    const auto refuse_at = [&](std::span<const double>::iterator value, std::string_view complaint) {
        if (value != own.end()) {
            const std::int64_t of_class = value - own.begin();
            batch.bad_element(input, (item / class_run_ * classes() + of_class) * class_run_ + item % class_run_,
                              complaint);
        }
    };
    constexpr std::string_view several = "check class_axis, or set task=multilabel if an item may have several classes";
    if (format_ == LabelFormat::probabilities) {
        refuse_at(std::ranges::find_if(own, [](double value) { return !(value >= 0 && value <= 1); }),
                  cat("but target_format=probabilities takes values in [0, 1]; put a teacher's logits through a ",
                      has_class_axis_ ? "softmax" : "sigmoid", " first, and mask the items that have no target"));
        refuse_at(own.begin(), cat("and its item's probabilities sum to ", std::accumulate(own.begin(), own.end(), 0.0),
                                   ", but must sum to 1; ", several,
                                   ". Divide votes by their number, and mask only the items ", "that have no target"));
    }
    refuse_at(std::ranges::find_if(own, [](double value) { return value != 0 && value != 1; }),
              "but a one-hot vector holds 0 and 1; scores need no prediction_format, and smoothed or mixed targets "
              "need target_format=probabilities");
    if (const auto one = std::ranges::find(own, 1); one != own.end()) {
        refuse_at(std::find(one + 1, own.end(), 1), cat("as is the value of its item's class ", one - own.begin(),
                                                        ", but a one-hot vector has one 1; ", several));
    }
    batch.bad_element(input, item / class_run_ * classes() * class_run_ + item % class_run_,
                      cat("as are the values of all its other classes, but a one-hot vector has one 1; check ",
                          "class_axis, or set task=multilabel if the background has no class of its own; ",
                          mask_only_padding));
}

} // namespace ddpeval
