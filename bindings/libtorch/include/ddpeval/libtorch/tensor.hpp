#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/Allocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <ddpeval.hpp>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {
namespace libtorch {
namespace detail {

inline constexpr std::array<std::pair<at::ScalarType, ddpeval_dtype>, 13> element_types{{
    {at::kBool, dtype_of<bool>()},
    {at::kChar, dtype_of<std::int8_t>()},
    {at::kShort, dtype_of<std::int16_t>()},
    {at::kInt, dtype_of<std::int32_t>()},
    {at::kLong, dtype_of<std::int64_t>()},
    {at::kByte, dtype_of<std::uint8_t>()},
    {at::kUInt16, dtype_of<std::uint16_t>()},
    {at::kUInt32, dtype_of<std::uint32_t>()},
    {at::kUInt64, dtype_of<std::uint64_t>()},
    {at::kHalf, dtype_of<Float16>()},
    {at::kBFloat16, dtype_of<BFloat16>()},
    {at::kFloat, dtype_of<float>()},
    {at::kDouble, dtype_of<double>()},
}};

inline std::optional<ddpeval_dtype> dtype_for(at::ScalarType type) {
    for (const auto &[theirs, ours] : element_types) {
        if (theirs == type) {
            return ours;
        }
    }
    return std::nullopt;
}

inline at::ScalarType scalar_type_for(ddpeval_dtype dtype) {
    for (const auto &[theirs, ours] : element_types) {
        if (ours.code == dtype.code && ours.bits == dtype.bits) {
            return theirs;
        }
    }
    throw Error(DDPEVAL_BAD_INPUT, c10::str("LibTorch has no type of code ", +dtype.code, ", ", +dtype.bits, " bits"));
}

inline bool is_dense(const at::Tensor &tensor) { return tensor.layout() == at::kStrided && !tensor.is_nested(); }

/// The tensor's memory, read as `dtype`. The view keeps that memory alive, whatever becomes of the tensor.
inline MutableTensor view_as(const at::Tensor &tensor, ddpeval_dtype dtype, const std::string &name) {
    if (!tensor.is_cpu() && !tensor.is_cuda()) {
        throw Error(DDPEVAL_BAD_INPUT,
                    c10::str(name, " is on the device ", tensor.device(), "; move it to the CPU or a CUDA device"));
    }
    const ddpeval_device device =
        tensor.is_cuda() ? ddpeval_device{DDPEVAL_CUDA, tensor.device().index()} : ddpeval_device{DDPEVAL_HOST, 0};
    const ddpeval_tensor view{
        tensor.data_ptr(),       device, static_cast<std::int32_t>(tensor.dim()), dtype, tensor.sizes().data(),
        tensor.strides().data(), 0};
    return MutableTensor(view, std::make_shared<at::Storage>(tensor.storage()));
}

/// LibTorch's cache hands memory out in the order of the current stream, and of no other.
inline void *allocate_from_cache(void * /*context*/, std::size_t bytes, std::int32_t index, void *stream) noexcept {
    try {
        const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(index));
        const c10::DeviceGuard current(device);
        const bool in_order = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(device).native_handle() == stream;
        return in_order ? c10::GetAllocator(at::kCUDA)->raw_allocate(bytes) : nullptr;
    } catch (const std::exception &) {
        return nullptr; // Out of memory. The library warns, and has the host do the work.
    }
}

inline void release_to_cache(void * /*context*/, void *memory, std::size_t /*bytes*/, std::int32_t /*index*/) noexcept {
    c10::GetAllocator(at::kCUDA)->raw_deallocate(memory);
}

/// LibTorch keeps what it has freed, so the driver may have no memory left while LibTorch has plenty.
inline void use_libtorchs_allocator() {
    static const ddpeval_allocator cache{sizeof cache, allocate_from_cache, release_to_cache, nullptr};
    static std::once_flag once;
    std::call_once(once, set_device_allocator, &cache);
}

} // namespace detail

/// A view of a tensor of any strides, which may require gradients. `name` is for the message of a failure.
inline MutableTensor view(const at::Tensor &tensor, const std::string &name = "the tensor") {
    if (!tensor.defined()) {
        throw Error(DDPEVAL_BAD_INPUT, name + " is undefined; give a tensor, which may have no rows");
    }
    if (!detail::is_dense(tensor)) {
        throw Error(DDPEVAL_BAD_INPUT, name + " is sparse, nested or in MKL-DNN's layout; give a dense tensor");
    }
    if (tensor.is_neg()) {
        throw Error(DDPEVAL_BAD_INPUT, name + " is a lazily negated view; call resolve_neg() on it");
    }
    const std::optional<ddpeval_dtype> dtype = detail::dtype_for(tensor.scalar_type());
    if (!dtype) {
        throw Error(DDPEVAL_BAD_INPUT, c10::str(name, " is of type ", tensor.scalar_type(),
                                                "; convert it to bool, an integer, or a float of 16, 32 or 64 bits"));
    }
    return detail::view_as(tensor, *dtype, name);
}

/// A tensor on the same memory. If that is a result's, the tensor keeps the result alive.
inline at::Tensor to_torch(const Tensor &tensor) {
    const ddpeval_tensor c = tensor.get();
    const at::Device device = c.device.type == DDPEVAL_CUDA || c.device.type == DDPEVAL_CUDA_MANAGED
                                  ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(c.device.id))
                                  : at::Device(at::kCPU);
    return at::for_blob(c.data, tensor.shape())
        .strides(c.strides == nullptr ? at::OptionalIntArrayRef() : at::IntArrayRef(c.strides, tensor.shape().size()))
        .deleter([kept = tensor](void *) {})
        .options(at::TensorOptions(device).dtype(detail::scalar_type_for(c.dtype)))
        .target_device(device)
        .make_tensor();
}

/// The cudaStream_t on which this thread's work on `tensor` is queued; NULL for a host tensor.
inline void *current_stream(const at::Tensor &tensor) {
    if (!tensor.defined() || !tensor.is_cuda()) {
        return nullptr;
    }
    detail::use_libtorchs_allocator();
    // By way of the backend's registry, so that a program for the CPU links no CUDA library.
    return c10::impl::VirtualGuardImpl(at::kCUDA).getStream(tensor.device()).native_handle();
}

} // namespace libtorch
} // namespace v1_1
} // namespace v1
} // namespace ddpeval
