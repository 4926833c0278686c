// quantile and median. No row leaves its rank: each sorts its own, and together they count their way to the answer.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/threads.hpp"
#include "kernels/keys.hpp"
#include "kernels/partial_sort.hpp"
#include "metrics/aggregates/key_search.hpp"
#include "metrics/aggregates/resampled_quantiles.hpp"
#include "metrics/aggregates/values.hpp"
#include "metrics/aggregates/weighted_quantiles.hpp"

namespace ddpeval {
namespace {

/// By column.
constexpr struct SortedFields : Layout {
    RowsField keys = rows<std::uint64_t>("keys"); ///< Once settled, sorted; or on one rank, as far as the levels need.
    RowsField weighted = rows<KeyValue>("weighted_keys"); ///< In their place, with the bits of their weights.
    CountField items = count("items", Role::derived);
} sorted_fields;

class SortedValuesFold final : public FoldOf<Values> {
  public:
    explicit SortedValuesFold(const ValueScan *scan) : FoldOf(sorted_fields), config(scan) {}

    void settle(State &state, Exchange &exchange) const override {
        for (const std::size_t column : state.elements(sorted_fields.weighted)) {
            sort_keys(state.list(sorted_fields.weighted, column).as<KeyValue>());
        }
        std::vector<std::span<std::uint64_t>> columns;
        std::vector<std::size_t> nanoseconds;
        for (const std::size_t column : state.elements(sorted_fields.keys)) {
            columns.push_back(state.list(sorted_fields.keys, column).as<std::uint64_t>());
            nanoseconds.push_back(4 * columns.back().size());
            state.count(sorted_fields.items, column) = std::ssize(columns.back());
        }
        const bool alone = exchange.size() == 1;
        for_each_task(nanoseconds, [&](std::size_t task) {
            const std::span keys = columns[task];
            alone ? sort_places(keys, places_among(std::ssize(keys))) : sort_keys(keys);
        });
        exchange.sum(state);
    }

    [[nodiscard]] std::size_t elements() const override { return config->columns(); }
    [[nodiscard]] bool rows_are_valid(const State &state) const override {
        const bool weighted = config->config.selection.weighted();
        return state.all_rows<std::uint64_t>(sorted_fields.keys, [&](auto key) {
            return !weighted && is_key_of_number(key);
        }) && state.all_rows<KeyValue>(sorted_fields.weighted, [&](const KeyValue &row) {
            return weighted && is_key_of_number(row.key) && row.value != 0 &&
                   row.value < std::bit_cast<std::uint64_t>(HUGE_VAL);
        });
    }

    const ValueScan *const config;
    std::vector<double> levels; ///< Of all its metrics.

  private:
    [[nodiscard]] std::vector<std::size_t> places_among(std::int64_t items) const {
        std::vector<std::size_t> places;
        for (const double level : levels) {
            std::ranges::copy(QuantilePlace(level, items).neighbours, std::back_inserter(places));
        }
        std::ranges::sort(places);
        return places;
    }

    static void add_weighted(const ColumnBlock &block, Rows &list) {
        auto *rows = list.extend<KeyValue>(block.kept());
        for (std::size_t i = 0; i < block.values.size(); ++i) {
            if (block.keep.empty() || block.keep[i] != 0) {
                const double weight = block.weights.each != nullptr ? block.weights.each[i] : block.weights.all;
                *rows++ = {.value = std::bit_cast<std::uint64_t>(weight), .key = key_of(block.values[i])};
            }
        }
    }

    void add_records(const Values &records, Samples samples, State &state) const override {
        records.for_each_block(samples, [&](const ColumnBlock &block) {
            if (block.weighted) {
                add_weighted(block, state.list(sorted_fields.weighted, block.column));
                return;
            }
            auto *keys = state.list(sorted_fields.keys, block.column).extend<std::uint64_t>(block.kept());
            for (std::size_t i = 0; i < block.values.size(); ++i) {
                if (block.keep.empty() || block.keep[i] != 0) {
                    *keys++ = key_of(block.values[i]);
                }
            }
        });
    }
};

/// Works from the nearer end, as NumPy does, so that the result never leaves [low, high].
double between(double low, double high, double fraction) {
    if (fraction == 0 || low == high) {
        return low;
    }
    const double gap = high - low;
    if (!std::isfinite(gap)) {
        return low * (1 - fraction) + high * fraction;
    }
    return fraction < 0.5 ? low + gap * fraction : high - gap * (1 - fraction);
}

class Quantile final : public Metric {
  public:
    Quantile(MetricBuilder &builder, ValueScan &values, std::vector<double> levels)
        : Metric(values, builder.fold<SortedValuesFold>(&values)), values_(&values), levels_(std::move(levels)) {
        std::ranges::copy(levels_, std::back_inserter(builder.fold<SortedValuesFold>(&values).levels));
        if (std::ranges::any_of(levels_, [](double level) { return level == 0 || level == 1; })) {
            builder.forbid_interval();
        }
    }

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        const std::size_t columns = values_->columns();
        if (weighted()) {
            report_levels(weighted_quantiles(state, sorted_fields.weighted, columns, levels_, exchange),
                          exchange.budget(), report);
            return;
        }
        exchange.budget().check(levels_.size() * columns * sizeof(Neighbours));
        std::vector<KeySearch> searches;
        std::vector<Neighbours> found(levels_.size() * columns);
        for (std::size_t i = 0; i < found.size(); ++i) {
            if (const std::int64_t items = state.count(sorted_fields.items, i % columns); items != 0) {
                const QuantilePlace place(levels_[i / columns], items);
                found[i].fraction = place.fraction;
                for (const std::int64_t at : place.neighbours) {
                    searches.push_back({state.list(sorted_fields.keys, i % columns).as<std::uint64_t>(), at});
                }
            }
        }
        if (exchange.size() > 1) {
            find_keys(std::span(searches), exchange);
        } else {
            for (KeySearch &search : searches) {
                search.key = search.mine[search.place];
            }
        }
        auto search = searches.begin();
        for (Neighbours &pair : found) {
            for (std::size_t side = 0; side < 2 && !std::isnan(pair.fraction); ++side) {
                pair.values[side] = score_of((search++)->key);
            }
        }
        report_levels(found, exchange.budget(), report);
    }

    [[nodiscard]] bool resample(const Resampling &resampling) const override {
        const std::size_t each = levels_.size() * values_->columns();
        const std::vector<Neighbours> found =
            resampled_quantiles(resampling, weighted() ? sorted_fields.weighted : sorted_fields.keys, weighted(),
                                values_->columns(), levels_);
        resampling.replicates.compute_mine([&](std::size_t resample, Report &report) {
            report_levels(std::span(found).subspan(resample * each, each), resampling.exchange.budget(), report);
        });
        return true;
    }

  private:
    [[nodiscard]] bool weighted() const { return values_->config.selection.weighted(); }

    /// `found` is by level, and then by column.
    void report_levels(std::span<const Neighbours> found, const MemoryBudget &budget, Report &report) const {
        auto next = found.begin();
        for (const double level : levels_) {
            std::vector<double> results = values_->blank_results(budget);
            bool opposed = false;
            for (std::size_t column = 0; column < values_->columns(); ++column, ++next) {
                if (!std::isnan(next->fraction)) {
                    results[column] = between(next->values[0], next->values[1], next->fraction);
                    opposed = opposed || std::isnan(results[column]);
                }
            }
            values_->report(results, opposed ? "it lies between -inf and inf" : "no item was counted", report);
            if (levels_.size() > 1) {
                report.figures.back().part = cat(level);
            }
        }
        report.warnings.erase(std::unique(report.warnings.begin(), report.warnings.end()), report.warnings.end());
    }

    const ValueScan *values_;
    std::vector<double> levels_;
};

} // namespace

std::unique_ptr<Metric> make_quantile(MetricBuilder &builder) {
    const std::vector<double> levels = builder.options.numbers("q", 0, 1);
    if (levels.empty()) {
        builder.options.refuse("say which quantile, from 0 to 1, as in q=0.95 or q=[0.5, 0.99]");
    }
    std::vector<double> sorted = levels;
    std::sort(sorted.begin(), sorted.end());
    if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end()) {
        builder.options.refuse("q lists ", *twice, " twice; keep one");
    }
    return std::make_unique<Quantile>(builder, ValueScan::of(builder, builder.selection()), levels);
}

std::unique_ptr<Metric> make_median(MetricBuilder &builder) {
    return std::make_unique<Quantile>(builder, ValueScan::of(builder, builder.selection()), std::vector{0.5});
}

} // namespace ddpeval
