// Loads scores of each float type into vectors. Compiled once for each target, hence Highway's kind of guard.
#if defined(DDPEVAL_KERNELS_LANES) == defined(HWY_TARGET_TOGGLE)
#ifdef DDPEVAL_KERNELS_LANES
#undef DDPEVAL_KERNELS_LANES
#else
#define DDPEVAL_KERNELS_LANES
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "tensor/dtype.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The type that scores stored as T are worked on in.
template <class T> using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
template <class F> using Vector = hn::Vec<hn::ScalableTag<F>>;
template <class F> constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<F>());

/// Highway's portable code takes a pointer to be aligned for its lanes. Vector instructions don't.
template <class D> HWY_INLINE hn::Vec<D> load_bytes(D d, const std::byte *address) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    std::array<hn::TFromD<D>, hn::MaxLanes(D())> aligned;
    std::memcpy(aligned.data(), address, sizeof aligned);
    return hn::LoadU(d, aligned.data());
#else
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D> *>(address));
#endif
}

/// One vector of scores, from any alignment.
template <class T> HWY_INLINE Vector<Real<T>> load_scores(const std::byte *address) {
    const hn::ScalableTag<Real<T>> d;
    if constexpr (std::is_floating_point_v<T>) {
        return load_bytes(d, address);
    } else {
        const hn::RebindToUnsigned<decltype(d)> du;
        const auto halves = load_bytes(hn::Rebind<std::uint16_t, decltype(d)>(), address);
        if constexpr (std::is_same_v<T, BFloat16>) {
            return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, halves)));
        } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
            return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(d)>(), halves));
#else
            // Highway's own emulation turns infinities and NaN into finite numbers.
            const auto bits = hn::PromoteTo(du, halves);
            const auto rest = hn::BitCast(d, hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7fff))));
            const auto scaled = hn::Mul(rest, hn::Set(d, 0x1p112F));
            const auto special = hn::IfThenElseZero(hn::Ge(scaled, hn::Set(d, 0x1p16F)), hn::Inf(d));
            return hn::Or(hn::Or(scaled, special), hn::BitCast(d, hn::ShiftLeft<31>(hn::ShiftRight<15>(bits))));
#endif
        }
    }
}

template <class F> HWY_INLINE Vector<double> load_doubles(const F *values) {
    const hn::ScalableTag<double> d;
    if constexpr (std::is_same_v<F, double>) {
        return hn::LoadU(d, values);
    } else {
        return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), values));
    }
}

/// Calls `visitor` with a value of a float type. Unlike `visit`, it is compiled for this target.
template <class Visitor> HWY_INLINE decltype(auto) visit_float(DType dtype, const Visitor &visitor) {
    switch (dtype) {
    case DType::float16:
        return visitor(Float16{});
    case DType::bfloat16:
        return visitor(BFloat16{});
    case DType::float32:
        return visitor(float{});
    default:
        return visitor(double{});
    }
}

/// The address may lie outside any object, so it is a number.
HWY_INLINE void prefetch(const void *base, std::int64_t offset) {
    __builtin_prefetch(reinterpret_cast<const void *>(reinterpret_cast<std::intptr_t>(base) + offset), 0, 3);
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
