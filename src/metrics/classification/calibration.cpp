#include <algorithm>
#include <cmath>

#include "kernels/verdicts.hpp"
#include "metrics/classification/outcome_scan.hpp"
#include "metrics/definition/mass_unit.hpp"

namespace ddpeval {
namespace {

constexpr std::int64_t most_bins = 1 << 16;

/// By bin.
constexpr struct BinFields : Layout {
    MassField all = mass("items");
    MassField came_true = mass("came_true");
    SumField promised = sum("probabilities");
} bin_fields;

class BinFold final : public FoldOf<Outcomes>, public DeviceFold {
  public:
    struct Config {
        const OutcomeScan *scan;
        std::int64_t bins;

        bool operator==(const Config &) const = default;
    };
    explicit BinFold(Config chosen) : FoldOf(bin_fields), config(chosen) {}

    [[nodiscard]] std::size_t elements() const override { return config.bins; }

    const Config config;

  private:
    [[nodiscard]] std::vector<Total> totals() const override {
        using namespace cuda;
        const auto of = [&](Term term, Only only) {
            return Quantity{.term = term, .only = only, .by = By::bin, .bins = static_cast<std::int32_t>(config.bins)};
        };
        return {{bin_fields.all, of(Term::one, Only::all)},
                {bin_fields.came_true,
                 of(Term::one, config.scan->task() == ddpeval::Task::multiclass ? Only::right : Only::positive)},
                {bin_fields.promised, of(Term::confidence, Only::all)}};
    }

    void add_records(const Outcomes &outcomes, Samples samples, State &state) const override {
        const auto labels = outcomes.items.of(outcomes.labels, samples);
        const auto chances = outcomes.items.of(outcomes.confidence, samples);
        const auto weights = outcomes.items.of(outcomes.weights, samples);
        const bool top_label = config.scan->task() == Task::multiclass;
        Array<std::int32_t> keys(labels.size());
        bin_keys(labels, top_label ? outcomes.items.of(outcomes.predicted, samples).data() : nullptr, chances.data(),
                 static_cast<std::int32_t>(config.bins), keys.data());
        for_each_mass(keys, 2 * config.bins, weights, [&](std::int32_t key, const Mass &mass) {
            mass.add_to(state, bin_fields.all, key / 2);
            mass.add_to(state, bin_fields.came_true, key / 2, key % 2);
        });
        add_by_key(keys, 2 * config.bins, chances, weights,
                   [&](std::int32_t key) -> Exact & { return state.sum(bin_fields.promised, key / 2); });
    }
};

class CalibrationError final : public Metric {
  public:
    enum class Norm : std::uint8_t { l1, l2, max };

    CalibrationError(MetricBuilder &builder, OutcomeScan &outcomes, std::int64_t bins)
        : Metric(outcomes, builder.fold<BinFold>(BinFold::Config{&outcomes, bins})), outcomes_(&outcomes),
          norm_(builder.options.choice("norm", {"l1", "l2", "max"}, Norm::l1)) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        const bool weighted = outcomes_->weighted();
        Exact whole;
        Exact total;
        double widest = 0;
        for (const std::size_t bin : state.elements(bin_fields.all.items)) {
            if (const Exact own = state.mass(bin_fields.all, bin, weighted); !own.is_zero()) {
                const double gap = std::fabs(
                    ratio(state.mass(bin_fields.came_true, bin, weighted) - state.sum(bin_fields.promised, bin), own));
                whole += own;
                const MassUnit unit(own.value());
                total += unit.restored(unit.rounded(own)) * Exact(gap) * Exact(norm_ == Norm::l2 ? gap : 1.0);
                widest = std::max(widest, gap);
            }
        }
        if (whole.is_zero()) {
            report.undefined(why_no_mass(weighted));
            return;
        }
        const double mean = ratio(total, whole);
        report.scalar(norm_ == Norm::l1 ? mean : norm_ == Norm::l2 ? std::sqrt(mean) : widest);
    }

  private:
    const OutcomeScan *outcomes_;
    Norm norm_;
};

} // namespace

std::unique_ptr<Metric> make_calibration_error(MetricBuilder &builder) {
    OutcomeScan &scan = OutcomeScan::scoring(builder, read_task_options(builder));
    scan.needs.confidence = true;
    scan.needs.predicted |= scan.task() == Task::multiclass;
    return std::make_unique<CalibrationError>(builder, scan,
                                              builder.options.integer("bins", 1, most_bins, 15).value_or(15));
}

} // namespace ddpeval
