#include "collective/reduction.hpp"

#include <array>

#include "base/wire.hpp"
#include "collective/halving_doubling.hpp"
#include "collective/tensors.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

constexpr std::size_t bulk_reduction_bytes = std::size_t{1} << 15U;

/// The built-in type in which elements of type T travel and are joined.
template <class T> using Widened = decltype(load<T>(nullptr));

std::size_t wide_bytes(const Tensor &tensor) {
    return static_cast<std::size_t>(tensor.count()) *
           visit(tensor.dtype, []<class T>(T) { return sizeof(Widened<T>); });
}

Buffer widen(const Tensor &tensor) {
    Buffer values(wide_bytes(tensor));
    visit(tensor.dtype, [&]<class T>(T) {
        if constexpr (std::is_arithmetic_v<T>) {
            pack(tensor, values.data());
        } else {
            for_each_run(tensor, [out = values.as<Widened<T>>()](const Run &run) {
                for (std::int64_t i = 0; i < run.count; ++i) {
                    out[run.first + i] = load<T>(run.data + i * run.stride);
                }
            });
        }
    });
    return values;
}

void narrow(const Buffer &values, const Tensor &tensor) {
    if (values.size() != wide_bytes(tensor)) {
        Reader::malformed();
    }
    visit(tensor.dtype, [&]<class T>(T) {
        if constexpr (sizeof(T) == sizeof(Widened<T>)) {
            unpack(values.data(), tensor);
        } else {
            for_each_run(tensor, [in = values.as<float>()](const Run &run) {
                for (std::int64_t i = 0; i < run.count; ++i) {
                    const T element = T::nearest(in[run.first + i]);
                    std::memcpy(run.data + i * run.stride, &element, sizeof element);
                }
            });
        }
    });
}

template <class T, Reduction reduction> T join(T lower, T higher) {
    if constexpr (reduction != Reduction::sum) {
        const bool better = reduction == Reduction::min ? higher < lower : higher > lower;
        return better || higher != higher ? higher : lower; // NOLINT(misc-redundant-expression): true of a NaN
    } else if constexpr (std::is_integral_v<T>) {
        using Unsigned = std::make_unsigned_t<T>;
        return static_cast<T>(static_cast<Unsigned>(lower) + static_cast<Unsigned>(higher));
    } else {
        return lower + higher;
    }
}

template <class T, Reduction reduction>
void combine(std::byte *out, const std::byte *lower, const std::byte *higher, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
        const T joined = join<T, reduction>(load<T>(lower + at), load<T>(higher + at));
        std::memcpy(out + at, &joined, sizeof joined);
    }
}

auto combiner(DType dtype, Reduction reduction) {
    if (dtype == DType::boolean && reduction == Reduction::sum) {
        reduction = Reduction::max;
    }
    return visit(dtype, [&]<class T>(T) {
        return std::array{&combine<Widened<T>, Reduction::sum>, &combine<Widened<T>, Reduction::min>,
                          &combine<Widened<T>, Reduction::max>}[static_cast<std::size_t>(reduction)];
    });
}

} // namespace

void propose_reduction(Call &call, const Tensor &tensor, Reduction reduction) {
    constexpr std::array names{"sum", "min", "max"};
    call.signature = cat("operation: ", names[static_cast<std::size_t>(reduction)], '\n', signature_of(tensor));
    if (wide_bytes(tensor) >= bulk_reduction_bytes || tensor.count() == 0 || !tensor.on_host()) {
        propose_place(call, tensor);
        return;
    }
    call.payload = widen(tensor);
    call.merge = [combine = combiner(tensor.dtype, reduction)](const Buffer &lower, const Buffer &higher) {
        if (lower.empty() || higher.empty()) {
            return Buffer();
        }
        if (lower.size() != higher.size()) {
            Reader::malformed();
        }
        Buffer joined(lower.size());
        combine(joined.data(), lower.data(), higher.data(), joined.size());
        return joined;
    };
}

Combine combiner_of(DType dtype, Reduction reduction) { return combiner(dtype, reduction); }

void reduce_tensor(Operation &operation, const Tensor &tensor, Reduction reduction) {
    if (wide_bytes(tensor) >= bulk_reduction_bytes) {
        reduce_bulk(operation, tensor, reduction);
    } else if (tensor.count() != 0) {
        narrow(operation.payload(), tensor);
    }
}

void reduce_bulk(Operation &operation, const Tensor &tensor, Reduction reduction) {
    const Buffer values = widen(tensor);
    reduce_in_place(operation.channel(), values, combiner(tensor.dtype, reduction));
    narrow(values, tensor);
}

} // namespace ddpeval
