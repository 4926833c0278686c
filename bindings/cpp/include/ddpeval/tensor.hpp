#pragma once

#include <ddpeval.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "error.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

using Shape = std::vector<std::int64_t>;

/// The bits of a half-precision value.
struct Float16 {
    std::uint16_t bits;
};
struct BFloat16 {
    std::uint16_t bits;
};

/// Specialise it to pass elements of your own type, such as CUDA's __half.
template <class T> constexpr ddpeval_dtype dtype_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "libddpeval has no such element type");
    constexpr int code = std::is_same_v<T, bool>       ? DDPEVAL_BOOL
                         : std::is_floating_point_v<T> ? DDPEVAL_FLOAT
                         : std::is_signed_v<T>         ? DDPEVAL_INT
                                                       : DDPEVAL_UINT;
    return {code, 8 * sizeof(T), 1};
}
template <> constexpr ddpeval_dtype dtype_of<Float16>() { return {DDPEVAL_FLOAT, 16, 1}; }
template <> constexpr ddpeval_dtype dtype_of<BFloat16>() { return {DDPEVAL_BFLOAT, 16, 1}; }

namespace detail {
template <class Container> using ElementOf = std::remove_pointer_t<decltype(std::declval<Container &>().data())>;
template <class T> inline constexpr bool is_string = std::is_convertible_v<const T &, std::string_view>;
template <class T> using IfMutable = std::enable_if_t<!std::is_const_v<T> && !is_string<T>>;

/// Strings as a ragged input: their bytes end to end, and where each starts and the last ends.
struct Text {
    std::string bytes;
    std::vector<std::int64_t> offsets{0};
};
} // namespace detail

/// A read-only view. It has its own copy of the shape, and never copies the elements, unless they are strings.
class Tensor {
  public:
    /// `strides` count elements; none means row-major without gaps.
    template <class T>
    Tensor(const T *data, Shape shape, Shape strides = {}, ddpeval_device device = {DDPEVAL_HOST, 0})
        : data_(const_cast<T *>(data)), device_(device), dtype_(dtype_of<T>()), shape_(std::move(shape)),
          strides_(std::move(strides)) {
        if (!strides_.empty() && strides_.size() != shape_.size()) {
            throw Error(DDPEVAL_BAD_INPUT, "a tensor of " + std::to_string(shape_.size()) + " axes has " +
                                               std::to_string(strides_.size()) + " strides; give one each, or none");
        }
    }

    /// All of a std::vector, std::array, std::span or the like, as one axis. Elements that convert to std::string_view
    /// make a text input for Session::update, with a string for each sample.
    template <class Container, class = detail::ElementOf<const Container>>
    Tensor(const Container &values) : Tensor(one_axis(values.data(), values.size())) {}

    template <class Container, class = detail::ElementOf<const Container>>
    Tensor(const Container &values, Shape shape) : Tensor(values.data(), std::move(shape)) {
        if (element_count() != values.size()) {
            throw Error(DDPEVAL_BAD_INPUT, "a tensor's shape makes " + std::to_string(element_count()) +
                                               " elements, but its container holds " + std::to_string(values.size()));
        }
    }

    /// The view keeps `owner` alive.
    explicit Tensor(const ddpeval_tensor &tensor, std::shared_ptr<const void> owner = nullptr)
        : data_(static_cast<char *>(tensor.data) + tensor.byte_offset), device_(tensor.device), dtype_(tensor.dtype),
          shape_(tensor.shape, tensor.shape + tensor.ndim), owner_(std::move(owner)) {
        if (tensor.strides != nullptr) {
            strides_.assign(tensor.strides, tensor.strides + tensor.ndim);
        }
    }

    const Shape &shape() const noexcept { return shape_; }
    ddpeval_dtype dtype() const noexcept { return dtype_; }
    ddpeval_device device() const noexcept { return device_; }

    std::size_t element_count() const noexcept {
        std::size_t count = 1;
        for (const std::int64_t extent : shape_) {
            count *= static_cast<std::size_t>(extent);
        }
        return count;
    }

    /// The first element, on the tensor's device. Throws unless the elements are of type T.
    template <class T> const T *elements() const {
        constexpr ddpeval_dtype wanted = dtype_of<T>();
        if (dtype_.code != wanted.code || dtype_.bits != wanted.bits) {
            throw Error(DDPEVAL_BAD_INPUT, "the tensor holds " + name(dtype_) + ", not " + name(wanted));
        }
        return static_cast<const T *>(data_);
    }

    /// A copy of a host tensor's elements, in row-major order.
    template <class T> std::vector<T> to_vector() const {
        const T *first = elements<T>();
        if (device_.type == DDPEVAL_CUDA) {
            throw Error(DDPEVAL_BAD_INPUT, "the tensor is in CUDA memory; copy it from elements() with cudaMemcpy");
        }
        std::vector<T> values(element_count());
        for (std::size_t index = 0; index < values.size(); ++index) {
            values[index] = first[offset(static_cast<std::int64_t>(index))];
        }
        return values;
    }

    /// The C view, valid as long as this object.
    ddpeval_tensor get() const noexcept {
        const std::int64_t *strides = strides_.empty() ? nullptr : strides_.data();
        return {data_, device_, static_cast<std::int32_t>(shape_.size()), dtype_, shape_.data(), strides, 0};
    }

  private:
    friend class Session;

    template <class T> static Tensor one_axis(const T *first, std::size_t count) {
        if constexpr (detail::is_string<T>) {
            const auto text = std::make_shared<detail::Text>();
            for (std::size_t index = 0; index < count; ++index) {
                text->bytes += std::string_view(first[index]);
                text->offsets.push_back(static_cast<std::int64_t>(text->bytes.size()));
            }
            Tensor tensor = one_axis(text->bytes.data(), text->bytes.size());
            tensor.dtype_ = {DDPEVAL_TEXT, 8, 1};
            tensor.text_ = text;
            return tensor;
        } else {
            return Tensor(first, {static_cast<std::int64_t>(count)});
        }
    }

    static std::string name(ddpeval_dtype dtype) {
        const char *kind = dtype.code == DDPEVAL_INT      ? "int"
                           : dtype.code == DDPEVAL_UINT   ? "uint"
                           : dtype.code == DDPEVAL_FLOAT  ? "float"
                           : dtype.code == DDPEVAL_BFLOAT ? "bfloat"
                           : dtype.code == DDPEVAL_TEXT   ? "text"
                                                          : "bool";
        return kind + std::to_string(dtype.bits);
    }

    std::int64_t offset(std::int64_t index) const noexcept {
        if (strides_.empty()) {
            return index;
        }
        std::int64_t offset = 0;
        for (std::size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis]) {
            offset += index % shape_[axis] * strides_[axis];
        }
        return offset;
    }

    void *data_;
    ddpeval_device device_;
    ddpeval_dtype dtype_;
    Shape shape_;
    Shape strides_;
    std::shared_ptr<const void> owner_;
    std::shared_ptr<const detail::Text> text_;
};

/// A view that the library may write to. One of const memory does not compile.
class MutableTensor : public Tensor {
  public:
    template <class T, class = detail::IfMutable<T>>
    MutableTensor(T *data, Shape shape, Shape strides = {}, ddpeval_device device = {DDPEVAL_HOST, 0})
        : Tensor(data, std::move(shape), std::move(strides), device) {}

    template <class Container, class = detail::IfMutable<detail::ElementOf<Container>>>
    MutableTensor(Container &values) : Tensor(values) {}

    template <class Container, class = detail::IfMutable<detail::ElementOf<Container>>>
    MutableTensor(Container &values, Shape shape) : Tensor(values, std::move(shape)) {}

    explicit MutableTensor(const ddpeval_tensor &tensor, std::shared_ptr<const void> owner = nullptr)
        : Tensor(tensor, std::move(owner)) {}
};

template <class View> struct Named {
    std::string name;
    View tensor;
};

namespace detail {

/// Valid as long as `tensors`.
template <class View> std::vector<ddpeval_named_tensor> c_views(const std::vector<Named<View>> &tensors) {
    std::vector<ddpeval_named_tensor> views;
    views.reserve(tensors.size());
    for (const auto &[name, tensor] : tensors) {
        views.push_back({name.c_str(), tensor.get()});
    }
    return views;
}

} // namespace detail
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
