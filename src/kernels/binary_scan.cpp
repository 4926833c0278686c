#include "kernels/binary_scan.hpp"

#include <cmath>
#include <limits>

#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/binary_scan.cpp"
#include <hwy/foreach_target.h>

#include "kernels/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

/// A tile's scores and labels, filled up to a multiple of most_lanes.
template <class F> struct BinaryTile {
    HWY_ALIGN_MAX F scores[tile_items];
    HWY_ALIGN_MAX F labels[tile_items];
    std::int64_t count;
};

template <class T> void fill(const std::byte *scores, const std::int32_t *labels, BinaryTile<Real<T>> &tile) {
    using F = Real<T>;
    const std::int64_t count = tile.count;
    std::int64_t at = 0;
    for (; at + lanes<F> <= count; at += lanes<F>) {
        hn::Store(load_scores<T>(scores + at * sizeof(T)), hn::ScalableTag<F>(), tile.scores + at);
    }
    for (; at < count; ++at) {
        tile.scores[at] = load<T>(scores + at * sizeof(T));
    }
    for (at = 0; at < count; ++at) {
        tile.labels[at] = static_cast<F>(labels[at]);
    }
    for (; at % most_lanes != 0; ++at) {
        tile.scores[at] = tile.labels[at] = 0;
    }
}

/// Which scores are legal, and which predict class 1.
template <class F> struct Bounds {
    [[nodiscard]] bool allow(F score) const { return score >= least && score <= most; }

    F least;
    F most;
    F threshold;
};

/// Writes a tile's predicted classes. False if a score may be refused.
template <class T>
HWY_INLINE bool decide(const std::byte *scores, std::int64_t count, const Bounds<Real<T>> &bounds,
                       std::int32_t *HWY_RESTRICT predicted) {
    using F = Real<T>;
    const hn::ScalableTag<F> d;
    const hn::Rebind<std::int32_t, decltype(d)> integers;
    const auto least = hn::Set(d, bounds.least);
    const auto most = hn::Set(d, bounds.most);
    const auto threshold = hn::Set(d, bounds.threshold);
    auto legal = hn::FirstN(d, lanes<F>);
    std::int64_t at = 0;
    for (; at + lanes<F> <= count; at += lanes<F>) {
        prefetch(scores, (at + 2 * tile_items) * sizeof(T));
        const auto some = load_scores<T>(scores + at * sizeof(T));
        legal = hn::And(legal, hn::And(hn::Ge(some, least), hn::Le(some, most)));
        const auto above = hn::Gt(some, threshold);
        if constexpr (std::is_same_v<F, float>) {
            hn::StoreU(hn::IfThenElseZero(hn::RebindMask(integers, above), hn::Set(integers, 1)), integers,
                       predicted + at);
        } else {
            hn::StoreU(hn::DemoteTo(integers, hn::IfThenElseZero(above, hn::Set(d, 1))), integers, predicted + at);
        }
    }
    bool all_legal = hn::AllTrue(d, legal);
    for (; at < count; ++at) {
        const F score = load<T>(scores + at * sizeof(T));
        all_legal = all_legal && bounds.allow(score);
        predicted[at] = score > bounds.threshold ? 1 : 0;
    }
    return all_legal;
}

template <class F>
void write_outputs(const BinaryScores &items, const BinaryTile<F> &tile, std::int64_t first,
                   const ScanOutputs &outputs) {
    const hn::ScalableTag<double> d;
    const auto zero = hn::Zero(d);
    const auto one = hn::Set(d, 1.0);
    const bool logits = items.kind == ScoreKind::logits;
    // The odds of the less likely class, which cannot overflow. Short loops let the processor overlap their turns.
    HWY_ALIGN double all_odds[tile_items];
    for (std::int64_t at = 0; logits && at < tile.count; at += lanes<double>) {
        const auto exponent = hn::Max(hn::Neg(hn::Abs(load_doubles(tile.scores + at))), hn::Set(d, -800.0));
        hn::Store(hn::Exp(d, exponent), d, all_odds + at);
    }
    for (std::int64_t at = 0; at < tile.count; at += lanes<double>) {
        const auto scores = load_doubles(tile.scores + at);
        const auto labels = load_doubles(tile.labels + at);
        const auto positive = hn::Gt(labels, zero);
        const auto odds = logits ? hn::Load(d, all_odds + at) : zero;
        if (outputs.loss != nullptr) {
            const auto loss =
                logits ? hn::Add(hn::Log1p(d, odds), hn::Max(hn::IfThenElse(positive, hn::Neg(scores), scores), zero))
                       : clipped_loss(hn::IfThenElse(positive, scores, hn::Sub(one, scores)),
                                      probability_floor(items.dtype));
            store_doubles(loss, outputs.loss + first, at, tile.count);
        }
        if (outputs.confidence == nullptr && outputs.brier == nullptr) {
            continue;
        }
        const auto chance =
            logits ? hn::Div(hn::IfThenElse(hn::Lt(scores, zero), odds, one), hn::Add(one, odds)) : scores;
        if (outputs.confidence != nullptr) {
            store_doubles(chance, outputs.confidence + first, at, tile.count);
        }
        if (outputs.brier != nullptr) {
            const auto miss = hn::Sub(chance, labels);
            store_doubles(hn::Mul(miss, miss), outputs.brier + first, at, tile.count);
        }
    }
}

template <class T>
std::optional<std::int64_t> scan(const BinaryScores &items, const std::int32_t *labels, const ScanOutputs &outputs) {
    using F = Real<T>;
    // Rounded down, a threshold has the same scores above it.
    const auto nearest = static_cast<F>(items.threshold);
    const F threshold =
        nearest > items.threshold ? std::nextafter(nearest, -std::numeric_limits<F>::infinity()) : nearest;
    constexpr F infinity = std::numeric_limits<F>::infinity();
    const bool logits = items.kind == ScoreKind::logits;
    const Bounds<F> bounds{logits ? -infinity : 0, logits ? infinity : 1, threshold};
    BinaryTile<F> tile;
    std::int32_t unwanted[tile_items];
    for (std::int64_t first = 0; first < items.count; first += tile_items) {
        const std::int64_t count = tile.count = std::min(tile_items, items.count - first);
        const std::byte *const scores = items.scores + first * sizeof(T);
        if (!decide<T>(scores, count, bounds, outputs.predicted != nullptr ? outputs.predicted + first : unwanted)) {
            for (std::int64_t at = 0; at < count; ++at) {
                if (labels[first + at] != no_label && !bounds.allow(load<T>(scores + at * sizeof(T)))) {
                    return first + at;
                }
            }
        }
        if (outputs.loss != nullptr || outputs.confidence != nullptr || outputs.brier != nullptr) {
            fill<T>(scores, labels + first, tile);
            write_outputs(items, tile, first, outputs);
        }
    }
    return std::nullopt;
}

} // namespace

std::optional<std::int64_t> binary(const BinaryScores &items, const std::int32_t *labels, const ScanOutputs &outputs) {
    return visit_float(items.dtype, [&]<class T>(T) HWY_ATTR { return scan<T>(items, labels, outputs); });
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(binary);

std::optional<std::int64_t> scan_binary(const BinaryScores &items, const std::int32_t *labels,
                                        const ScanOutputs &outputs) {
    return DDPEVAL_DISPATCH(binary)(items, labels, outputs);
}

} // namespace ddpeval
#endif
