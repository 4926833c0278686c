#include "kernels/log_softmax.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/array.hpp"
#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/log_softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

constexpr double lowest_exponent = -50; ///< Its power rounds to zero.
constexpr std::uint64_t power_of_zero = std::uint64_t{1} << 62U;

/// The series of e^r from its square term on, over r^2: 1 / 2!, ..., 1 / 13!.
constexpr std::array<double, 12> series = [] {
    std::array<double, 12> terms{};
    double factorial = 1;
    for (std::size_t i = 0; i < terms.size(); ++i) {
        factorial *= static_cast<double>(i + 2);
        terms[i] = 1 / factorial;
    }
    return terms;
}();

/// Adding this rounds to a whole number, and leaves that in the lowest bits.
constexpr double shifter = 0x1.8p52;

/// Rounded twice, so that processors with and without fused operations agree.
HWY_INLINE Vector<double> mul_add(Vector<double> a, Vector<double> b, Vector<double> c) {
    return hn::Add(hn::Mul(a, b), c);
}

/// For |r| <= log 2 / 2. By Estrin's scheme, in which few steps wait for each other.
HWY_INLINE Vector<double> small_power(Vector<double> r) {
    const hn::ScalableTag<double> d;
    const auto r2 = hn::Mul(r, r);
    const auto r4 = hn::Mul(r2, r2);
    const auto two_terms = [&](std::size_t i)
                               HWY_ATTR { return mul_add(r, hn::Set(d, series[i + 1]), hn::Set(d, series[i])); };
    const auto four_terms = [&](std::size_t i) HWY_ATTR { return mul_add(r2, two_terms(i + 2), two_terms(i)); };
    const auto rest = mul_add(hn::Mul(r4, r4), four_terms(8), mul_add(r4, four_terms(4), four_terms(0)));
    return hn::Add(hn::Set(d, 1.0), mul_add(r2, rest, r));
}

/// Calls `take(at, upper, lower)` with the power of each `exponents_at(at)`, which is upper * 2^32 + a signed lower.
/// Each step has a loop of its own over a few vectors, as one long chain would leave the processor waiting.
template <class Exponents, class Take>
HWY_INLINE void for_each_power(std::size_t whole_vectors, const Exponents &exponents_at, const Take &take) {
    const hn::ScalableTag<double> d;
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto shift = hn::Set(d, shifter);
    constexpr std::size_t block = 256;
    HWY_ALIGN double fractions[block];
    HWY_ALIGN std::uint64_t scales[block];
    for (std::size_t first = 0, end = whole_vectors * lanes<double>; first < end; first += block) {
        const std::size_t count = std::min(block, end - first);
        for (std::size_t at = 0; at < count; at += lanes<double>) {
            // x = n log 2 + r. The first part of log 2 is short enough for an exact product.
            const Vector<double> x = exponents_at(first + at);
            const auto shifted = mul_add(x, hn::Set(d, std::numbers::log2e), shift);
            const auto minus_n = hn::Sub(shift, shifted);
            const auto near = mul_add(minus_n, hn::Set(d, 0x1.62e42fefa38p-1), x);
            hn::Store(mul_add(minus_n, hn::Set(d, 0x1.ef35793c7673p-45), near), d, fractions + at);
            hn::Store(hn::ShiftLeft<52>(hn::Add(hn::BitCast(du, shifted), hn::Set(du, 30))), du, scales + at);
        }
        for (std::size_t at = 0; at < count; at += lanes<double>) {
            hn::Store(small_power(hn::Load(d, fractions + at)), d, fractions + at);
        }
        for (std::size_t at = 0; at < count; at += lanes<double>) {
            // Times 2^(n + 30), and to an integer in two halves, as only AVX-512 can convert 64 bits.
            const auto power =
                hn::BitCast(d, hn::Add(hn::BitCast(du, hn::Load(d, fractions + at)), hn::Load(du, scales + at)));
            const auto upper = hn::Add(power, shift);
            const auto lower = mul_add(hn::Sub(power, hn::Sub(upper, shift)), hn::Set(d, 0x1p32), shift);
            take(first + at, hn::Sub(hn::BitCast(du, upper), hn::BitCast(du, shift)),
                 hn::Sub(hn::BitCast(du, lower), hn::BitCast(du, shift)));
        }
    }
}

void store_powers(const double *exponents, std::size_t whole_vectors, std::uint64_t *powers) {
    for_each_power(
        whole_vectors, [=](std::size_t at) HWY_ATTR { return hn::LoadU(hn::ScalableTag<double>(), exponents + at); },
        [=](std::size_t at, Vector<std::uint64_t> upper, Vector<std::uint64_t> lower) HWY_ATTR {
            hn::StoreU(hn::Add(hn::ShiftLeft<32>(upper), lower), hn::ScalableTag<std::uint64_t>(), powers + at);
        });
}

struct Leaders {
    HWY_INLINE void add(double logit) {
        second = std::max(second, std::min(first, logit));
        first = std::max(first, logit);
    }

    double first = -HUGE_VAL;
    double second = -HUGE_VAL;
};

Leaders leaders_of(std::span<const double> logits) {
    const hn::ScalableTag<double> d;
    Leaders leaders;
    std::size_t at = 0;
    if (logits.size() >= 4 * lanes<double>) {
        auto first = hn::Set(d, -HUGE_VAL);
        auto second = first;
        for (; at + lanes<double> <= logits.size(); at += lanes<double>) {
            const auto some = hn::LoadU(d, logits.data() + at);
            second = hn::Max(second, hn::Min(first, some));
            first = hn::Max(first, some);
        }
        std::array<double, 2 * lanes<double>> found;
        hn::StoreU(first, d, found.data());
        hn::StoreU(second, d, found.data() + lanes<double>);
        for (const double logit : found) {
            leaders.add(logit);
        }
    }
    for (const double logit : logits.subspan(at)) {
        leaders.add(logit);
    }
    return leaders;
}

HWY_INLINE Vector<double> exponents_of(const double *logits, double second) {
    const hn::ScalableTag<double> d;
    const auto gap = hn::Sub(hn::LoadU(d, logits), hn::Set(d, second));
    return hn::Min(hn::Max(gap, hn::Set(d, lowest_exponent)), hn::Zero(d));
}

void write_exponents(std::span<const double> logits, double second, double *exponents) {
    if (second == -HUGE_VAL) {
        std::fill_n(exponents, logits.size(), lowest_exponent);
        return;
    }
    std::size_t at = 0;
    for (; at + lanes<double> <= logits.size(); at += lanes<double>) {
        hn::StoreU(exponents_of(logits.data() + at, second), hn::ScalableTag<double>(), exponents + at);
    }
    for (; at < logits.size(); ++at) {
        exponents[at] = std::clamp(logits[at] - second, lowest_exponent, 0.0);
    }
}

/// The sum of the powers of whole vectors of logits, beside the runner-up's.
__int128_t sum_of_powers(const double *logits, std::size_t whole_vectors, double second) {
    const hn::ScalableTag<std::uint64_t> du;
    auto uppers = hn::Zero(du);
    auto lowers = hn::Zero(du);
    for_each_power(
        whole_vectors, [=](std::size_t at) HWY_ATTR { return exponents_of(logits + at, second); },
        [&](std::size_t /*at*/, Vector<std::uint64_t> upper, Vector<std::uint64_t> lower) HWY_ATTR {
            uppers = hn::Add(uppers, upper);
            lowers = hn::Add(lowers, lower);
        });
    return (__int128_t{hn::GetLane(hn::SumOfLanes(du, uppers))} << 32U) +
           static_cast<std::int64_t>(hn::GetLane(hn::SumOfLanes(du, lowers)));
}

void subtract_log_sum(std::span<double> logits, Leaders leaders, double others) {
    constexpr double widest_gap = 700;
    const auto [most, second] = leaders;
    const double log_sum = std::log1p(std::exp(second - most) * others);
    const auto top = most - second > widest_gap ? std::find(logits.begin(), logits.end(), most) : logits.end();
    for (double &logit : logits) {
        logit = (logit - most) - log_sum;
    }
    if (top != logits.end()) {
        *top = (most - second) - std::log(std::max(others, 1.0));
    }
}

} // namespace

void powers_of(std::span<const double> exponents, std::uint64_t *powers) {
    const std::size_t whole = exponents.size() / lanes<double> * lanes<double>;
    store_powers(exponents.data(), whole / lanes<double>, powers);
    if (whole != exponents.size()) {
        std::array<double, lanes<double>> last{};
        std::array<std::uint64_t, lanes<double>> last_powers;
        std::ranges::copy(exponents.subspan(whole), last.begin());
        store_powers(last.data(), 1, last_powers.data());
        std::copy_n(last_powers.begin(), exponents.size() - whole, powers + whole);
    }
}

void rank_items(std::span<double> logits, std::span<const std::int32_t> labels) {
    const std::size_t classes = logits.size() / labels.size();
    // An item of many classes fills vectors by itself. The classes that are left fill them with those of other items.
    const std::size_t vectors = classes >= 64 ? classes / lanes<double> : 0;
    const std::size_t left = classes - vectors * lanes<double>;
    const std::size_t block = std::min(labels.size(), 512 / classes + 1);
    Array<Leaders> leaders(block);
    Array<double> exponents(block * left);
    Array<std::uint64_t> powers(block * left);
    for (std::size_t first = 0; first < labels.size(); first += block) {
        const std::size_t count = std::min(block, labels.size() - first);
        for (std::size_t i = 0; i < count; ++i) {
            const std::span<const double> own = logits.subspan((first + i) * classes, classes);
            leaders[i] = labels[first + i] >= 0 ? leaders_of(own) : Leaders();
            write_exponents(own.last(left), leaders[i].second, exponents.data() + i * left);
        }
        powers_of({exponents.data(), count * left}, powers.data());
        for (std::size_t i = 0; i < count; ++i) {
            const std::span<double> own = logits.subspan((first + i) * classes, classes);
            // In fixed point, so that items whose logits differ only in order stay tied. The winner stands there as
            // the runner-up's equal.
            __int128_t others = 0;
            if (leaders[i].second > -HUGE_VAL) {
                others = std::accumulate(powers.data() + i * left, powers.data() + (i + 1) * left,
                                         vectors != 0 ? sum_of_powers(own.data(), vectors, leaders[i].second) : 0) -
                         power_of_zero;
            }
            if (labels[first + i] >= 0) {
                subtract_log_sum(own, leaders[i], static_cast<double>(others) / power_of_zero);
            }
        }
    }
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(powers_of);
HWY_EXPORT(rank_items);

void write_powers(std::span<const double> exponents, std::uint64_t *powers) {
    DDPEVAL_DISPATCH(powers_of)(exponents, powers);
}

void rank_softmax(std::span<double> logits, std::span<const std::int32_t> labels) {
    if (!logits.empty()) {
        DDPEVAL_DISPATCH(rank_items)(logits, labels);
    }
}

} // namespace ddpeval
#endif
