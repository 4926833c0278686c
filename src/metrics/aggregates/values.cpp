#include "metrics/aggregates/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "metrics/aggregates/values_device.hpp"

namespace ddpeval {
namespace {

std::string value_complaint() { return cat("but must be a number; ", mask_only_padding); }

} // namespace

std::optional<std::int64_t> read_values(const Tensor &tensor, bool (*refused)(double), Values &records) {
    records.values = Numbers(tensor, records.keep, !fits_float(tensor.dtype));
    if (const std::size_t bad = records.values.find_refused(refused); bad < records.values.size()) {
        return bad;
    }
    if (records.weighs_samples || records.weights.empty()) {
        return std::nullopt;
    }
    // Only zero borrows from the top bit. Unlike a comparison of doubles, that vectorises on every processor.
    std::uint64_t zeros = 0;
    for (const double weight : records.weights) {
        zeros += ((std::bit_cast<std::uint64_t>(weight) & INT64_MAX) - 1) >> 63U;
    }
    if (zeros != (records.keep.empty() ? 0 : records.keep.size() - count_flags(records.keep))) {
        records.keep.resize(records.weights.size());
        std::ranges::transform(records.weights, records.keep.data(), [](double weight) { return weight != 0 ? 1 : 0; });
        records.values = Numbers(tensor, records.keep, records.values.wide());
    }
    return std::nullopt;
}

ValueScan &ValueScan::of(MetricBuilder &builder, const Selection &selection) {
    const Config config{.input = builder.input("input", ""),
                        .selection = selection,
                        .column_axis = builder.options.integer("column_axis", -limits::axes, limits::axes)};
    if (config.column_axis == 0) {
        builder.options.refuse("column_axis is 0, but the first axis is the sample; use 1, or -1 for the last axis");
    }
    return builder.scan<ValueScan>(config);
}

ValueScan::ValueScan(MetricBuilder &builder, Config chosen)
    : config(std::move(chosen)),
      columns_(config.column_axis
                   ? &builder.property(
                         {.name = cat("columns:", config.input.name, ':', *config.column_axis),
                          .subject = cat("the length of axis ", *config.column_axis, " of ", config.input.name)})
                   : nullptr) {}

int ValueScan::lay_out(const Batch &batch, Values &records) const {
    const Field &field = batch.field(config.input);
    int axis = -1;
    if (config.column_axis) {
        axis = static_cast<int>(*config.column_axis) + (*config.column_axis < 0 ? field.tensor.ndim : 0);
        if (axis < 1 || axis >= field.tensor.ndim) {
            bad_input(config.input.name, " has shape ", describe(field.tensor.dims()),
                      ", with no column_axis=", *config.column_axis,
                      " after the sample's; correct the option or leave it out");
        }
        records.columns = {.count = field.tensor.shape[axis], .run = field.tensor.count(axis + 1)};
        if (records.columns.count > limits::classes) {
            fail(DDPEVAL_LIMIT_EXCEEDED, config.input.name, " has ", records.columns.count,
                 " columns, past the limit of ", limits::classes, "; check column_axis");
        }
        columns_->note(records.columns.count);
    }
    records.items = Items(field, axis);
    return axis;
}

std::optional<DeviceScan::Offer> ValueScan::offer(const Batch &batch, const Demand &demand) {
    return offer_values(batch, demand,
                        {config.input,
                         Input(),
                         config.selection,
                         {cuda::Legal::numbers, false, 0},
                         std::bind_front(&ValueScan::lay_out, this),
                         value_complaint()});
}

std::unique_ptr<Records> ValueScan::read(const Batch &batch) {
    const Field &field = batch.field(config.input);
    auto records = std::make_unique<Values>();
    lay_out(batch, *records);
    records->keep = config.selection.keep(batch, records->items);
    records->read_weights(batch, config.selection);
    if (const auto refused = read_values(field.tensor, [](double value) { return std::isnan(value); }, *records)) {
        batch.bad_element(config.input, *refused, value_complaint());
    }
    return records;
}

std::size_t ValueScan::columns() const { return columns_ != nullptr ? columns_->value_or(0) : 1; }

std::vector<double> ValueScan::blank_results(const MemoryBudget &budget) const {
    budget.check(2 * columns() * sizeof(double));
    std::vector<double> results(columns(), undefined_value);
    return results;
}

void ValueScan::report(std::span<const double> values, std::string_view because, Report &report) const {
    if (columns_ == nullptr) {
        std::isnan(values[0]) ? report.undefined(because) : report.scalar(values[0]);
        return;
    }
    report.per_class(values);
    std::vector<std::int64_t> undefined;
    for (std::int64_t column = 0; column < std::ssize(values); ++column) {
        if (std::isnan(values[column])) {
            undefined.push_back(column);
        }
    }
    if (!undefined.empty()) {
        report.warn("undefined (NaN) for ", name_some(undefined, "column", "columns"), ", because ", because);
    }
}

} // namespace ddpeval
