#include <limits>
#include <span>

#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scan_columns.cpp"
#include <hwy/foreach_target.h>

#include "kernels/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

/// A tile's scores. Each class is a stretch of memory, and few of those are read at once, however many there are.
/// Classes and ranks are held as floats, which is exact up to limits::classes and keeps to one kind of vector.
template <class T> class ScoreColumns {
    using F = Real<T>;
    static constexpr hn::ScalableTag<F> d{};
    static constexpr std::int64_t n = lanes<F>;
    static constexpr std::int64_t streams = 4;

  public:
    explicit ScoreColumns(const ScoreBlock &tile)
        : data_(tile.data), stride_(tile.class_stride), classes_(tile.classes),
          width_((tile.items + most_lanes - 1) / most_lanes * most_lanes) {}

    /// Finds each item's highest score and its class. False if all scores are certain to be legal.
    HWY_INLINE bool find_tops(bool logits, F *HWY_RESTRICT top, F *HWY_RESTRICT predicted) const {
        auto probe = hn::Zero(d);
        auto least = probe;
        for (std::int64_t first = 0; first < classes_; first += streams) {
            const std::int64_t end = std::min(first + streams, classes_);
            // The classes that are read next, in this tile or the next.
            const std::int64_t ahead = end < classes_ ? streams * stride_ : width_ * sizeof(T) - first * stride_;
            for (std::int64_t at = 0; at < width_; at += n) {
                auto best = first == 0 ? hn::Set(d, -std::numeric_limits<F>::infinity()) : hn::Load(d, top + at);
                auto best_class = first == 0 ? hn::Zero(d) : hn::Load(d, predicted + at);
                auto index = hn::Set(d, static_cast<F>(first));
                auto sum = hn::Zero(d);
                auto low = sum;
                for (std::int64_t column = first; column < end; ++column) {
                    prefetch(data_, column * stride_ + at * sizeof(T) + ahead);
                    const auto some = scores(column, at);
                    sum = hn::Add(sum, some);
                    low = hn::Min(low, some);
                    best_class = hn::IfThenElse(hn::Gt(some, best), index, best_class);
                    best = hn::Max(best, some);
                    index = hn::Add(index, hn::Set(d, 1));
                }
                probe = hn::Add(probe, sum);
                least = hn::Min(least, low);
                hn::Store(best, d, top + at);
                hn::Store(best_class, d, predicted + at);
            }
        }
        auto most = hn::Zero(d);
        for (std::int64_t at = 0; at < width_; at += n) {
            most = hn::Max(most, hn::Abs(hn::Load(d, top + at)));
        }
        const auto beyond = hn::Gt(most, hn::Set(d, logits ? std::numeric_limits<F>::max() : 1));
        return !hn::AllFalse(d, hn::Or(hn::IsNaN(probe), beyond)) ||
               (!logits && !hn::AllFalse(d, hn::Lt(least, hn::Zero(d))));
    }

    HWY_INLINE void pick(std::span<const std::int32_t> labels, F *HWY_RESTRICT at_label) const {
        std::int64_t at = 0;
        for (const std::int32_t label : labels) {
            at_label[at] = load<T>(data_ + std::max(label, 0) * stride_ + at * sizeof(T));
            ++at;
        }
        std::fill(at_label + at, at_label + width_, F{0});
    }

    /// Turns each label into its rank.
    HWY_INLINE void rank(const F *HWY_RESTRICT at_label, F *HWY_RESTRICT numbers) const {
        for (std::int64_t at = 0; at < width_; at += n) {
            const auto own = hn::Load(d, at_label + at);
            const auto one = hn::Set(d, 1);
            auto to_label = hn::Load(d, numbers + at);
            auto found = hn::Zero(d);
            for (std::int64_t column = 0; column < classes_; ++column) {
                const auto some = scores(column, at);
                const auto beats = hn::Or(hn::Gt(some, own), hn::And(hn::Eq(some, own), hn::Gt(to_label, hn::Zero(d))));
                found = hn::Add(found, hn::IfThenElseZero(beats, one));
                to_label = hn::Sub(to_label, one);
            }
            hn::Store(found, d, numbers + at);
        }
    }

    template <Sums sums> HWY_INLINE void add_up(Totals<F> &totals) const {
        for (std::int64_t at = 0; at < width_; at += n) {
            const auto top = hn::Load(d, totals.top + at);
            auto sum = hn::Zero(d);
            auto squares = sum;
            for (std::int64_t column = 0; column < classes_; ++column) {
                add_terms<sums, F>(scores(column, at), top, sum, squares);
            }
            hn::Store(sum, d, totals.sum + at);
            hn::Store(squares, d, totals.squares + at);
        }
    }

  private:
    [[nodiscard]] HWY_INLINE Vector<F> scores(std::int64_t column, std::int64_t at) const {
        return load_scores<T>(data_ + column * stride_ + at * sizeof(T));
    }

    const std::byte *data_;
    std::int64_t stride_;
    std::int64_t classes_;
    std::int64_t width_;
};

/// std::copy would be compiled for the baseline target.
template <class From, class To>
HWY_INLINE void convert_scores(const From *from, std::int64_t count, To *HWY_RESTRICT to) {
    for (std::int64_t at = 0; at < count; ++at) {
        to[at] = static_cast<To>(from[at]);
    }
}

template <class T>
std::optional<std::int64_t> scan_by_column(const ScoreBlock &tile, const std::int32_t *labels,
                                           const ScanOutputs &outputs) {
    using F = Real<T>;
    const bool logits = tile.kind == ScoreKind::logits;
    const ScoreColumns<T> columns(tile);
    Totals<F> totals;
    HWY_ALIGN_MAX F numbers[tile_items];
    if (columns.find_tops(logits, totals.top, numbers)) {
        for (std::int64_t item = 0; item < tile.items; ++item) {
            if (labels[item] != no_label && tile.refuses(item)) {
                return item;
            }
        }
    }
    if (outputs.predicted != nullptr) {
        convert_scores(numbers, tile.items, outputs.predicted);
    }
    if (outputs.rank != nullptr || outputs.loss != nullptr || outputs.brier != nullptr) {
        columns.pick(std::span(labels, tile.items), totals.at_label);
    }
    if (outputs.rank != nullptr) {
        convert_scores(labels, tile.items, numbers);
        columns.rank(totals.at_label, numbers);
        convert_scores(numbers, tile.items, outputs.rank);
    }
    if (outputs.brier != nullptr) {
        logits ? columns.template add_up<Sums::powers_and_squares>(totals)
               : columns.template add_up<Sums::squares>(totals);
    } else if (needs_sums(tile.kind, outputs)) {
        columns.template add_up<Sums::powers>(totals);
    }
    write_outputs(tile, totals, outputs);
    return std::nullopt;
}

} // namespace

std::optional<std::int64_t> columns(const ScoreBlock &tile, const std::int32_t *labels, const ScanOutputs &outputs) {
    return visit_float(tile.dtype, [&]<class T>(T) HWY_ATTR { return scan_by_column<T>(tile, labels, outputs); });
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(columns);

std::optional<std::int64_t> scan_columns(const ScoreBlock &tile, const std::int32_t *labels,
                                         const ScanOutputs &outputs) {
    return DDPEVAL_DISPATCH(columns)(tile, labels, outputs);
}

} // namespace ddpeval
#endif
