#include "kernels/multiplicities.hpp"

#include <array>
#include <cstdlib>

#include "base/hash.hpp"
#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/multiplicities.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Turns uniform numbers into counts. There are whole blocks of them.
void poisson_counts(std::span<const std::uint16_t> uniform, std::uint8_t *counts) {
    // The last number that gives each count, from the distribution function. Rounded so, its mean is exactly 1.
    constexpr std::array<std::uint16_t, Multiplicities::greatest> lasts{24108, 48218, 60272, 64291,
                                                                        65295, 65496, 65530, 65534};
    const hn::CappedTag<std::uint16_t, Multiplicities::block> d;
    const hn::RebindToSigned<decltype(d)> signed_d;
    const hn::Rebind<std::uint8_t, decltype(d)> bytes;
    for (std::size_t at = 0; at < uniform.size(); at += hn::Lanes(d)) {
        const auto drawn = hn::LoadU(d, uniform.data() + at);
        auto count = hn::Zero(d);
        for (const std::uint16_t last : lasts) {
            count = hn::Add(count, hn::Min(hn::SaturatedSub(drawn, hn::Set(d, last)), hn::Set(d, 1)));
        }
        hn::StoreU(hn::DemoteTo(bytes, hn::BitCast(signed_d, count)), bytes, counts + at);
    }
}

/// The terms are added in F, which must hold their sums exactly.
template <class F>
void add_terms_in(std::span<const BucketTerm> terms, const std::uint8_t *counts, std::size_t pitch,
                  std::span<double> sums) {
    const hn::CappedTag<F, 8> d;
    const hn::Rebind<std::int32_t, decltype(d)> words;
    const hn::Rebind<std::uint8_t, decltype(d)> bytes;
    constexpr std::size_t lanes = hn::MaxLanes(d);
    constexpr std::size_t vectors = 8;
    for (std::size_t first = 0; first < sums.size(); first += vectors * lanes) {
        hn::Vec<decltype(d)> totals[vectors];
        for (auto &total : totals) {
            total = hn::Zero(d);
        }
        for (const BucketTerm &term : terms) {
            const auto value = hn::Set(d, static_cast<F>(term.value));
            const std::uint8_t *own = counts + term.bucket * pitch + first;
            HWY_UNROLL(8)
            for (std::size_t v = 0; v < vectors; ++v) {
                const auto times = hn::PromoteTo(words, hn::LoadU(bytes, own + v * lanes));
                if constexpr (std::is_same_v<F, float>) {
                    totals[v] = hn::MulAdd(value, hn::ConvertTo(d, times), totals[v]);
                } else {
                    totals[v] = hn::MulAdd(value, hn::PromoteTo(d, times), totals[v]);
                }
            }
        }
        F added[vectors * lanes];
        for (std::size_t v = 0; v < vectors; ++v) {
            hn::StoreU(totals[v], d, added + v * lanes);
        }
        for (std::size_t at = 0; at < vectors * lanes; ++at) {
            sums[first + at] += added[at];
        }
    }
}

void add_bucket_terms(std::span<const BucketTerm> terms, const std::uint8_t *counts, std::size_t pitch,
                      std::span<double> sums) {
    std::int64_t total = 0;
    for (const BucketTerm &term : terms) {
        total += std::abs(static_cast<std::int64_t>(term.value));
    }
    total <= (1 << 24) / Multiplicities::greatest ? add_terms_in<float>(terms, counts, pitch, sums)
                                                  : add_terms_in<double>(terms, counts, pitch, sums);
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(poisson_counts);
HWY_EXPORT(add_bucket_terms);

Multiplicities::Multiplicities(std::uint64_t seed, std::size_t resamples)
    : resamples_(resamples), pitch_(padded() | block), counts_(bucket_count * pitch_) {
    constexpr std::size_t per_hash = 4;
    const std::uint64_t stream = hash_word(seed);
    Array<std::uint16_t> uniform(padded());
    for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
        std::uint16_t *const drawn = uniform.data();
        for (std::size_t first = 0, end = uniform.size(); first < end; first += per_hash) {
            const std::uint64_t bits = hash_combine(stream, bucket << 32U | first);
            std::memcpy(drawn + first, &bits, sizeof bits);
        }
        DDPEVAL_DISPATCH(poisson_counts)(uniform, &counts_[bucket * pitch_]);
    }
}

void Multiplicities::add(std::span<const BucketTerm> terms, std::span<double> sums, std::size_t first) const {
    if (!terms.empty()) {
        DDPEVAL_DISPATCH(add_bucket_terms)(terms, counts_.data() + first, pitch_, sums);
    }
}

Array<double> Multiplicities::sums_of(std::span<const BucketTerm> terms) const {
    Array<double> sums(padded(), 0);
    add(terms, sums);
    return sums;
}

} // namespace ddpeval
#endif
