#include <cmath>
#include <limits>

#include "kernels/dispatch.hpp"
#include "kernels/keys.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scan_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

/// One item's scores. The first pass brings them from memory and the others find them in the cache. Meanwhile each
/// pass asks for its share of a later row, so that memory is never idle. Loops run the same way for every row, as a
/// mispredicted branch costs as much as a hundred scores.
///
/// A row is at least a vector long. Its last vector overlaps the one before, so nothing is read past the end.
template <class T> class ScoreRow {
    using F = Real<T>;
    static constexpr hn::ScalableTag<F> d{};
    static constexpr hn::RebindToSigned<hn::ScalableTag<F>> di{};
    static constexpr std::int64_t n = lanes<F>;
    static constexpr std::int64_t stretch = 4 * n;

    struct Four {
        Vector<F> a, b, c, d;
    };

  public:
    ScoreRow(const std::byte *data, std::int64_t classes, std::int64_t ahead)
        : data_(data), classes_(classes), ahead_(ahead), ahead_end_(ahead + classes * sizeof(T)) {}

    [[nodiscard]] F score(std::int64_t at) const { return load<T>(data_ + at * sizeof(T)); }

    /// The highest score, unless one is NaN. `share` is this pass's part of the prefetching, in quarters.
    HWY_INLINE F top(std::int64_t share) {
        tops_ = hn::Set(d, -std::numeric_limits<F>::infinity());
        starts_ = hn::Zero(d);
        auto start = starts_;
        auto probe = starts_;
        const auto take = [&](const Four &some) HWY_ATTR {
            const auto most = hn::Max(hn::Max(some.a, some.b), hn::Max(some.c, some.d));
            probe = hn::Add(probe, hn::Add(hn::Add(some.a, some.b), hn::Add(some.c, some.d)));
            starts_ = hn::IfThenElse(hn::Gt(most, tops_), start, starts_);
            tops_ = hn::Max(tops_, most);
            start = hn::Add(start, hn::Set(d, stretch));
        };
        std::int64_t at = 0;
        for (; at + stretch <= classes_; at += stretch) {
            fetch(share);
            take(four(at));
        }
        if (at < classes_) {
            take({scores(clamped(at)), scores(clamped(at + n)), scores(clamped(at + 2 * n)), scores(classes_ - n)});
        }
        suspect_ = !hn::AllFalse(d, hn::IsNaN(probe));
        return hn::GetLane(hn::MaxOfLanes(d, tops_));
    }

    /// After `top`: false if no score is NaN.
    [[nodiscard]] bool suspect() const { return suspect_; }

    [[nodiscard]] HWY_INLINE bool any_negative() const {
        auto least = scores(classes_ - n);
        for (std::int64_t at = 0; at + n < classes_; at += n) {
            least = hn::Min(least, scores(at));
        }
        return !hn::AllFalse(d, hn::Lt(least, hn::Zero(d)));
    }

    /// After `top`: the first class with that score. Classes are exact as floats, up to limits::classes.
    [[nodiscard]] HWY_INLINE std::int32_t find(F top) const {
        const auto wanted = hn::Set(d, top);
        auto first = hn::Set(d, limits::classes);
        const auto start = static_cast<std::int64_t>(
            hn::GetLane(hn::MinOfLanes(d, hn::IfThenElse(hn::Eq(tops_, wanted), starts_, first))));
        for (std::int64_t at = stretch - n; at >= 0; at -= n) {
            const std::int64_t from = clamped(start + at);
            const auto here = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<F>(from)));
            first = hn::IfThenElse(hn::Eq(scores(from), wanted), here, first);
        }
        return static_cast<std::int32_t>(hn::GetLane(hn::MinOfLanes(d, first)));
    }

    /// A tie beats the label only from a lower class. Whole stretches below the label compare with the next lower
    /// number, so that one loop serves both sides.
    HWY_INLINE std::int32_t rank(std::int64_t label) {
        const F own = score(label);
        const std::int64_t tied_until = std::isinf(own) ? 0 : label - label % stretch;
        const F bars[] = {own, score_of(key_of(own) - (own == 0 ? 2 : 1))};
        std::size_t found = 0;
        const auto count = [&](auto beats) HWY_ATTR { found += hn::CountTrue(d, beats); };
        std::int64_t at = 0;
        for (; at + stretch <= classes_; at += stretch) {
            fetch(1);
            const auto bar = hn::Set(d, bars[at < tied_until ? 1 : 0]);
            const Four some = four(at);
            count(hn::Gt(some.a, bar));
            count(hn::Gt(some.b, bar));
            count(hn::Gt(some.c, bar));
            count(hn::Gt(some.d, bar));
        }
        const auto bar = hn::Set(d, own);
        for (; at < classes_; at += n) {
            count(hn::AndNot(hn::FirstN(d, at - clamped(at)), hn::Gt(scores(clamped(at)), bar)));
        }
        for (at = tied_until; at < label - label % stretch + stretch; at += n) {
            const auto here = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<F>(clamped(at))));
            const auto below =
                hn::And(hn::Ge(here, hn::Set(d, static_cast<F>(at))), hn::Lt(here, hn::Set(d, static_cast<F>(label))));
            count(hn::And(below, hn::Eq(scores(clamped(at)), bar)));
        }
        return static_cast<std::int32_t>(found);
    }

    /// Lanes are summed over a bounded number of terms, so the error does not grow with the number of classes.
    template <Sums sums> HWY_INLINE void add_up(F top, F &sum, F &squares) {
        constexpr std::int64_t span = 16 * stretch;
        const auto shift = hn::Set(d, top);
        double total = 0;
        double total_squares = 0;
        for (std::int64_t at = 0; at < classes_;) {
            const std::int64_t end = std::min(at + span, classes_);
            auto sum0 = hn::Zero(d);
            auto sum1 = sum0;
            auto squares0 = sum0;
            auto squares1 = sum0;
            for (; at + stretch <= end; at += stretch) {
                fetch(3);
                const Four some = four(at);
                add_terms<sums, F>(some.a, shift, sum0, squares0);
                add_terms<sums, F>(some.b, shift, sum1, squares1);
                add_terms<sums, F>(some.c, shift, sum0, squares0);
                add_terms<sums, F>(some.d, shift, sum1, squares1);
            }
            for (; at < end; at += n) {
                const std::int64_t from = clamped(at);
                const auto nothing = hn::Set(d, sums == Sums::squares ? 0 : -std::numeric_limits<F>::infinity());
                add_terms<sums, F>(hn::IfThenElse(hn::FirstN(d, at - from), nothing, scores(from)), shift, sum0,
                                   squares0);
            }
            total += hn::GetLane(hn::SumOfLanes(d, hn::Add(sum0, sum1)));
            if constexpr (sums != Sums::powers) {
                total_squares += hn::GetLane(hn::SumOfLanes(d, hn::Add(squares0, squares1)));
            }
        }
        sum = static_cast<F>(total);
        squares = static_cast<F>(total_squares);
    }

    /// Asks for what the passes left of the later row.
    HWY_INLINE void fetch_rest() {
        for (; ahead_ < ahead_end_; ahead_ += 64) {
            prefetch(data_, ahead_);
        }
    }

  private:
    [[nodiscard]] HWY_INLINE Vector<F> scores(std::int64_t at) const { return load_scores<T>(data_ + at * sizeof(T)); }

    /// Where the vector that covers `at` begins.
    [[nodiscard]] std::int64_t clamped(std::int64_t at) const { return std::min(at, classes_ - n); }

    /// The scores of a stretch, in an order that depends on T alone.
    [[nodiscard]] HWY_INLINE Four four(std::int64_t at) const {
        if constexpr (std::is_same_v<T, BFloat16>) {
            // Two scores share a lane, and parting them needs no shuffle.
            const auto low = hn::BitCast(di, load_scores<float>(data_ + at * sizeof(T)));
            const auto high = hn::BitCast(di, load_scores<float>(data_ + (at + 2 * n) * sizeof(T)));
            const auto upper = hn::Set(di, ~0xffff);
            return {hn::BitCast(d, hn::ShiftLeft<16>(low)), hn::BitCast(d, hn::And(low, upper)),
                    hn::BitCast(d, hn::ShiftLeft<16>(high)), hn::BitCast(d, hn::And(high, upper))};
        } else {
            return {scores(at), scores(at + n), scores(at + 2 * n), scores(at + 3 * n)};
        }
    }

    /// Asks for `share` vectors' worth.
    HWY_INLINE void fetch(std::int64_t share) {
        const std::int64_t bytes = share * n * sizeof(T);
        for (std::int64_t line = 0; line < bytes; line += 64) {
            prefetch(data_, ahead_ + line);
        }
        ahead_ += bytes;
    }

    Vector<F> tops_;   ///< Each lane's highest score.
    Vector<F> starts_; ///< The first stretch where the lane had it.
    const std::byte *data_;
    std::int64_t classes_;
    std::int64_t ahead_; ///< The next byte to ask for, from data_.
    std::int64_t ahead_end_;
    bool suspect_ = false;
};

template <class T>
std::optional<std::int64_t> scan_by_row(const ScoreBlock &tile, const std::int32_t *labels,
                                        const ScanOutputs &outputs) {
    using F = Real<T>;
    const bool logits = tile.kind == ScoreKind::logits;
    const bool sums = needs_sums(tile.kind, outputs);
    // Far enough ahead to hide the latency of memory.
    const std::int64_t ahead = (1 + 4096 / (tile.classes * sizeof(T))) * tile.item_stride;
    Totals<F> totals;
    for (std::int64_t item = 0; item < (tile.items + most_lanes - 1) / most_lanes * most_lanes; ++item) {
        totals.top[item] = totals.at_label[item] = totals.sum[item] = totals.squares[item] = 1;
    }
    for (std::int64_t item = 0; item < tile.items; ++item) {
        const std::int32_t label = labels[item];
        if (label == no_label) {
            // Branch-free code downstream reads these before it drops them.
            for (std::int32_t *output : {outputs.predicted, outputs.rank}) {
                if (output != nullptr) {
                    output[item] = 0;
                }
            }
            continue;
        }
        ScoreRow<T> row(tile.data + item * tile.item_stride, tile.classes, ahead);
        const F top = totals.top[item] = sums ? row.top(1) : row.top(3);
        const bool suspect = row.suspect() || (logits ? std::isinf(top) : top > 1 || row.any_negative());
        if (suspect && tile.refuses(item)) {
            return item;
        }
        totals.at_label[item] = row.score(label);

        if (outputs.predicted != nullptr) {
            outputs.predicted[item] = row.find(top);
        }
        if (outputs.rank != nullptr) {
            outputs.rank[item] = row.rank(label);
        }
        if (sums && !logits) {
            row.template add_up<Sums::squares>(top, totals.sum[item], totals.squares[item]);
        } else if (outputs.brier != nullptr) {
            row.template add_up<Sums::powers_and_squares>(top, totals.sum[item], totals.squares[item]);
        } else if (sums) {
            row.template add_up<Sums::powers>(top, totals.sum[item], totals.squares[item]);
        }
        row.fetch_rest();
    }
    write_outputs(tile, totals, outputs);
    return std::nullopt;
}

} // namespace

std::optional<std::int64_t> rows(const ScoreBlock &tile, const std::int32_t *labels, const ScanOutputs &outputs) {
    return visit_float(tile.dtype, [&]<class T>(T) HWY_ATTR { return scan_by_row<T>(tile, labels, outputs); });
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(rows);

std::optional<std::int64_t> scan_rows(const ScoreBlock &tile, const std::int32_t *labels, const ScanOutputs &outputs) {
    return DDPEVAL_DISPATCH(rows)(tile, labels, outputs);
}

} // namespace ddpeval
#endif
