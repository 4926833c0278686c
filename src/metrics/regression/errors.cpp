// mse, rmse, psnr, mae and mape: the mean of one error for each item.
#include <cmath>
#include <functional>

#include "kernels/exact_sums.hpp"
#include "metrics/regression/columns.hpp"
#include "metrics/resampling/bucket_sums.hpp"

namespace ddpeval {
namespace {

constexpr struct ErrorFields : Layout {
    // By column.
    MassField items = mass("items");
    SumField errors = sum("errors"); ///< Weighted.
    /// Of all columns: the targets that are too small to divide by.
    CountField small_targets = count("small_targets");
} error_fields;

class ErrorFold final : public FoldOf<Values>, public DeviceFold {
  public:
    struct Config {
        const PairScan *scan;
        ErrorKind kind;

        bool operator==(const Config &) const = default;
    };

    explicit ErrorFold(Config chosen) : FoldOf(error_fields), config(chosen) {}

    [[nodiscard]] std::size_t elements() const override { return config.scan->columns(); }

    const Config config;

  private:
    [[nodiscard]] std::vector<Total> totals() const override {
        using namespace cuda;
        const Total items{error_fields.items, {.by = By::column}};
        switch (config.kind) {
        case ErrorKind::squared:
            return {items, {error_fields.errors, {.term = Term::squared_error, .by = By::column}}};
        case ErrorKind::absolute:
            return {items, {error_fields.errors, {.term = Term::absolute_error, .by = By::column}}};
        case ErrorKind::relative:
            return {items,
                    {error_fields.errors, {.term = Term::relative_error, .by = By::column}},
                    {error_fields.small_targets, {.term = Term::small_target}}};
        }
        return {};
    }

    void add_records(const Values &records, Samples samples, State &state) const override {
        records.for_each_block(samples, [&](const ColumnBlock &block) {
            if (const std::int64_t small = add_errors(state.sum(error_fields.errors, block.column), config.kind,
                                                      block.values, block.targets, block.weights)) {
                state.count(error_fields.small_targets) += small;
            }
            block.add_mass(state, error_fields.items);
        });
    }

    [[nodiscard]] bool add_single_items(const Records &scanned, Samples samples, BucketStates states) const override {
        const auto &records = static_cast<const Values &>(scanned);
        if (!records.are_single_items() || config.kind == ErrorKind::relative) {
            return false;
        }
        Array<double> errors(samples.end - samples.begin);
        for (std::size_t i = 0; i < errors.size(); ++i) {
            errors[i] = std::fabs(records.values[samples.begin + i] - records.targets[samples.begin + i]);
        }
        add_to_bucket_sums(states, samples, error_fields.items.items, error_fields.errors, errors,
                           std::span(errors).first(config.kind == ErrorKind::squared ? errors.size() : 0));
        return true;
    }
};

/// `Finish` turns a column's mean error into its value.
template <class Finish> class MeanError final : public Metric {
  public:
    MeanError(MetricBuilder &builder, const ColumnChoice &choice, ErrorKind kind, Finish finish)
        : Metric(*choice.scan, builder.fold<ErrorFold>(ErrorFold::Config{choice.scan, kind})), choice_(choice),
          finish_(finish) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<ColumnValue> columns = room_for_columns(*choice_.scan, exchange.budget());
        for (std::size_t column = 0; column < choice_.scan->columns(); ++column) {
            const Exact mass = state.mass(error_fields.items, column);
            columns.push_back({finish_(ratio(state.sum(error_fields.errors, column), mass)), mass, no_items});
        }
        report_columns(columns, choice_.average, report);
        if (state.count(error_fields.small_targets) != 0) {
            report.warn("errors are divided by ", least_target, " for ",
                        counted(state.count(error_fields.small_targets), "target"),
                        " of zero or nearly; mask those, or use mae");
        }
    }

  private:
    ColumnChoice choice_;
    Finish finish_;
};

template <class Finish = std::identity>
std::unique_ptr<Metric> mean_error(MetricBuilder &builder, ErrorKind kind, Finish finish = {},
                                   ColumnChoice::Defaults defaults = {}) {
    return std::make_unique<MeanError<Finish>>(builder, ColumnChoice(builder, builder.selection(), defaults), kind,
                                               finish);
}

} // namespace

std::unique_ptr<Metric> make_mse(MetricBuilder &builder) { return mean_error(builder, ErrorKind::squared); }
std::unique_ptr<Metric> make_mae(MetricBuilder &builder) { return mean_error(builder, ErrorKind::absolute); }
std::unique_ptr<Metric> make_mape(MetricBuilder &builder) { return mean_error(builder, ErrorKind::relative); }

std::unique_ptr<Metric> make_rmse(MetricBuilder &builder) {
    return mean_error(builder, ErrorKind::squared, [](double mse) { return std::sqrt(mse); });
}

std::unique_ptr<Metric> make_psnr(MetricBuilder &builder) {
    const double range = read_data_range(builder.options);
    const auto decibels = [range](double mse) { return 20 * std::log10(range) - 10 * std::log10(mse); };
    return mean_error(builder, ErrorKind::squared, decibels, {.pooled = true});
}

} // namespace ddpeval
