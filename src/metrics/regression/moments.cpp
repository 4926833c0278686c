// r2, explained_variance and pearson, from one state of exact first and second moments.
#include "metrics/regression/moments.hpp"

#include <cmath>

#include "kernels/exact_sums.hpp"
#include "metrics/definition/mass_unit.hpp"

namespace ddpeval {
namespace {

constexpr std::string_view equal_targets = "the targets are all equal";

/// By column: weighted sums, of p for prediction and t for target.
constexpr struct PairMomentFields : Layout {
    MassField items = mass("items");
    SumField of_p = sum("predictions");
    SumField of_t = sum("targets");
    SumField of_pp = sum("prediction_squares");
    SumField of_tt = sum("target_squares");
    SumField of_pt = sum("products");
} pair_fields;

class MomentFold final : public FoldOf<Values>, public DeviceFold {
  public:
    explicit MomentFold(const PairScan *scan) : FoldOf(pair_fields), config(scan) {}

    [[nodiscard]] std::size_t elements() const override { return config->columns(); }

    const PairScan *const config;

  private:
    [[nodiscard]] std::vector<Total> totals() const override {
        using namespace cuda;
        const auto of = [](Term term) { return Quantity{.term = term, .by = By::column}; };
        return {{pair_fields.items, of(Term::one)},
                {pair_fields.of_p, of(Term::value)},
                {pair_fields.of_t, of(Term::target)},
                {pair_fields.of_pp, of(Term::value_squared)},
                {pair_fields.of_tt, of(Term::target_squared)},
                {pair_fields.of_pt, of(Term::product)}};
    }

    void add_records(const Values &records, Samples samples, State &state) const override {
        records.for_each_block(samples, [&](const ColumnBlock &block) {
            const auto sum = [&](SumField moment) -> Exact & { return state.sum(moment, block.column); };
            add_products(sum(pair_fields.of_pt), block.values, block.targets, block.weights);
            add_products(sum(pair_fields.of_tt), block.targets, block.targets, block.weights);
            add_products(sum(pair_fields.of_pp), block.values, block.values, block.weights);
            add_values(sum(pair_fields.of_t), block.targets, block.weights);
            add_values(sum(pair_fields.of_p), block.values, block.weights);
            block.add_mass(state, pair_fields.items);
        });
    }
};

enum class Fit : std::uint8_t { r2, explained_variance, pearson };

class MomentMetric final : public Metric {
  public:
    MomentMetric(MetricBuilder &builder, const ColumnChoice &choice, Fit fit)
        : Metric(*choice.scan, builder.fold<MomentFold>(choice.scan)), choice_(choice), fit_(fit) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<ColumnValue> columns = room_for_columns(*choice_.scan, exchange.budget());
        for (std::size_t column = 0; column < choice_.scan->columns(); ++column) {
            columns.push_back(value_of(state, column));
        }
        report_columns(columns, choice_.average, report);
    }

  private:
    [[nodiscard]] ColumnValue value_of(const State &state, std::size_t column) const {
        const auto sum = [&](SumField moment) -> const Exact & { return state.sum(moment, column); };
        const Exact mass = state.mass(pair_fields.items, column);
        const Spread spread{.predictions =
                                mass * sum(pair_fields.of_pp) - sum(pair_fields.of_p) * sum(pair_fields.of_p),
                            .targets = mass * sum(pair_fields.of_tt) - sum(pair_fields.of_t) * sum(pair_fields.of_t),
                            .both = mass * sum(pair_fields.of_pt) - sum(pair_fields.of_p) * sum(pair_fields.of_t)};
        if (fit_ == Fit::pearson) {
            return spread.correlation(mass);
        }
        if (spread.targets.is_zero()) {
            return ColumnValue::undefined(mass.is_zero() ? no_items : equal_targets);
        }
        // The targets' spread less the residuals'. Only r2 also charges for a residual mean other than zero.
        Exact explained = spread.both + spread.both - spread.predictions;
        if (fit_ == Fit::r2) {
            const Exact bias = sum(pair_fields.of_p) - sum(pair_fields.of_t);
            explained -= bias * bias;
        }
        const bool by_variance = choice_.average == ColumnAverage::variance_weighted;
        const MassUnit unit(by_variance ? mass.value() : 1);
        const Exact share = by_variance ? unit.restored(ratio(spread.targets, mass * unit.restored(1))) : mass;
        return {ratio(explained, spread.targets), share};
    }

    ColumnChoice choice_;
    Fit fit_;
};

std::unique_ptr<Metric> make_fit(MetricBuilder &builder, Fit fit) {
    const ColumnChoice choice(builder, builder.selection(), {.variance_weighted = fit != Fit::pearson});
    return std::make_unique<MomentMetric>(builder, choice, fit);
}

} // namespace

ColumnValue Spread::correlation(const Exact &mass) const {
    if (mass.is_zero()) {
        return ColumnValue::undefined(no_items);
    }
    if (targets.is_zero() || predictions.is_zero()) {
        return ColumnValue::undefined(targets.is_zero() ? equal_targets : "the predictions are all equal");
    }
    // The square is an exact fraction of at most 1, whatever the inputs' scale.
    const double size = std::sqrt(ratio(both * both, predictions * targets));
    return {both.is_negative() ? -size : size, mass};
}

std::unique_ptr<Metric> make_r2(MetricBuilder &builder) { return make_fit(builder, Fit::r2); }
std::unique_ptr<Metric> make_explained_variance(MetricBuilder &builder) {
    return make_fit(builder, Fit::explained_variance);
}
std::unique_ptr<Metric> make_pearson(MetricBuilder &builder) { return make_fit(builder, Fit::pearson); }

} // namespace ddpeval
