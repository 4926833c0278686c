// mean, sum and variance, from exact moments: no cancellation, however large the mean.

#include "metrics/aggregates/sums.hpp"

#include <cmath>

#include "metrics/resampling/bucket_sums.hpp"

namespace ddpeval {
namespace {

/// By column. The sums are weighted.
constexpr struct SumFields : Layout {
    MassField items = mass("items");
    SumField total = sum("total");
    SumField squares = sum("squares");
} sum_fields;

class SumMetric final : public Metric {
  public:
    SumMetric(MetricBuilder &builder, ValueScan &values, bool mean)
        : Metric(values, builder.fold<SumFold>(SumFold::Config{&values})), values_(&values), mean_(mean) {
        is_total = !mean;
    }

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<double> results = values_->blank_results(exchange.budget());
        bool opposed = false;
        for (std::size_t column = 0; column < results.size(); ++column) {
            const Exact &total = state.sum(sum_fields.total, column);
            results[column] = total.value();
            opposed = opposed || std::isnan(results[column]);
            if (mean_) {
                results[column] = ratio(total, state.mass(sum_fields.items, column));
            }
        }
        values_->report(results, opposed ? "the items include both inf and -inf" : "no item was counted", report);
    }

  private:
    const ValueScan *values_;
    bool mean_;
};

class Variance final : public Metric {
  public:
    Variance(MetricBuilder &builder, ValueScan &values)
        : Metric(values, builder.fold<SumFold>(SumFold::Config{.scan = &values, .squares = true})), values_(&values),
          ddof_(*builder.options.integer("ddof", 0, INT64_MAX, 0)) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<double> results = values_->blank_results(exchange.budget());
        bool infinite = false;
        for (std::size_t column = 0; column < results.size(); ++column) {
            const Exact count = state.mass(sum_fields.items, column);
            const Exact freedom = count - Exact(ddof_);
            if (freedom.value() > 0) {
                const Exact &total = state.sum(sum_fields.total, column);
                results[column] = ratio(count * state.sum(sum_fields.squares, column) - total * total, count * freedom);
                infinite = infinite || std::isnan(results[column]);
            }
        }
        values_->report(results,
                        infinite     ? "an item is infinite"
                        : ddof_ == 0 ? "no item was counted"
                                     : "the number of items, or their weight, is not above ddof",
                        report);
    }

  private:
    const ValueScan *values_;
    std::int64_t ddof_;
};

} // namespace

SumFold::SumFold(Config chosen) : FoldOf(sum_fields), config(chosen) {}

std::vector<Total> SumFold::totals() const {
    using namespace cuda;
    std::vector<Total> all{{sum_fields.items, {.by = By::column}},
                           {sum_fields.total, {.term = Term::value, .by = By::column}}};
    if (config.squares) {
        all.push_back({sum_fields.squares, {.term = Term::value_squared, .by = By::column}});
    }
    return all;
}

void SumFold::add_records(const Values &records, Samples samples, State &state) const {
    records.for_each_block(samples, [&](const ColumnBlock &block) {
        if (config.squares) {
            add_products(state.sum(sum_fields.squares, block.column), block.values, block.values, block.weights);
        }
        add_values(state.sum(sum_fields.total, block.column), block.values, block.weights);
        block.add_mass(state, sum_fields.items);
    });
}

bool SumFold::add_single_items(const Records &scanned, Samples samples, BucketStates states) const {
    const auto &records = static_cast<const Values &>(scanned);
    if (!records.are_single_items() || config.squares) {
        return false;
    }
    Array<double> values(samples.end - samples.begin);
    for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = records.values[samples.begin + i];
    }
    add_to_bucket_sums(states, samples, sum_fields.items.items, sum_fields.total, values);
    return true;
}

std::vector<double> SumFold::means(const State &state, const MemoryBudget &budget) const {
    std::vector<double> results = config.scan->blank_results(budget);
    for (std::size_t column = 0; column < results.size(); ++column) {
        results[column] = ratio(state.sum(sum_fields.total, column), state.mass(sum_fields.items, column));
    }
    return results;
}

bool SumFold::counted_any(const State &state) { return state.mass(sum_fields.items, 0).value() != 0; }

std::unique_ptr<Metric> make_mean(MetricBuilder &builder) {
    return std::make_unique<SumMetric>(builder, ValueScan::of(builder, builder.selection()), true);
}

std::unique_ptr<Metric> make_sum(MetricBuilder &builder) {
    return std::make_unique<SumMetric>(builder, ValueScan::of(builder, builder.selection()), false);
}

std::unique_ptr<Metric> make_variance(MetricBuilder &builder) {
    return std::make_unique<Variance>(builder, ValueScan::of(builder, builder.selection()));
}

} // namespace ddpeval
