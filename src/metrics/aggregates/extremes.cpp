// min and max.
#include "kernels/keys.hpp"
#include "metrics/aggregates/values.hpp"

namespace ddpeval {
namespace {

/// By column, as `signed_key_of` gives them.
constexpr struct ExtremeFields : Layout {
    MaximumField greatest = maximum("greatest");
    MaximumField least_negated = maximum("least_negated");
} extreme_fields;

class ExtremeFold final : public FoldOf<Values>, public DeviceFold {
  public:
    explicit ExtremeFold(const ValueScan *scan) : FoldOf(extreme_fields), config(scan) {}

    [[nodiscard]] std::size_t elements() const override { return config->columns(); }

    const ValueScan *const config;

  private:
    [[nodiscard]] std::vector<Total> totals() const override {
        using namespace cuda;
        return {{extreme_fields.greatest, {.term = Term::value, .by = By::column}},
                {extreme_fields.least_negated, {.term = Term::negated_value, .by = By::column}}};
    }

    void add_records(const Values &records, Samples samples, State &state) const override {
        records.for_each_block(samples, [&](const ColumnBlock &block) {
            const std::size_t column = block.column;
            const auto [least, greatest] = extremes_of(block.values, block.keep.empty() ? nullptr : block.keep.data());
            if (least <= greatest) {
                state.raise(extreme_fields.greatest, column, signed_key_of(greatest));
                state.raise(extreme_fields.least_negated, column, signed_key_of(-least));
            }
        });
    }
};

class Extreme final : public Metric {
  public:
    Extreme(MetricBuilder &builder, ValueScan &values, bool least)
        : Metric(values, builder.fold<ExtremeFold>(&values)), values_(&values), least_(least) {
        builder.forbid_interval();
    }

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<double> results = values_->blank_results(exchange.budget());
        for (std::size_t column = 0; column < results.size(); ++column) {
            const double most =
                score_of_signed(state.maximum(least_ ? extreme_fields.least_negated : extreme_fields.greatest, column));
            results[column] = least_ ? -most : most;
        }
        values_->report(results, "no item was counted", report);
    }

  private:
    const ValueScan *values_;
    bool least_;
};

} // namespace

// A weight decides only whether an item counts.
std::unique_ptr<Metric> make_min(MetricBuilder &builder) {
    return std::make_unique<Extreme>(builder, ValueScan::of(builder, builder.selection()), true);
}

std::unique_ptr<Metric> make_max(MetricBuilder &builder) {
    return std::make_unique<Extreme>(builder, ValueScan::of(builder, builder.selection()), false);
}

} // namespace ddpeval
