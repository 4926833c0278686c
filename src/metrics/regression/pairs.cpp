#include "metrics/regression/pairs.hpp"

#include "metrics/aggregates/values_device.hpp"

namespace ddpeval {
namespace {

std::string pair_complaint() { return cat("but must be finite; ", mask_only_padding); }

/// In row-major order, which axes of length one don't change.
Numbers finite_values(const Batch &batch, const Input &input, std::span<const std::uint8_t> keep, bool wide) {
    Numbers values(batch.field(input).tensor, keep, wide);
    if (const std::size_t bad = values.find_refused([](double) { return true; }); bad < values.size()) {
        batch.bad_element(input, static_cast<std::int64_t>(bad), pair_complaint());
    }
    return values;
}

std::string shape_of(const Field &field) {
    return cat(describe(field.tensor.dims()), field.ragged() ? " (ragged)" : "");
}

} // namespace

PairScan::Config PairScan::pooled(MetricBuilder &builder, const Selection &selection) {
    return {.prediction = builder.input("prediction"), .target = builder.input("target"), .selection = selection};
}

PairScan::PairScan(MetricBuilder &builder, Config chosen) : config(std::move(chosen)) {
    const std::string &target = config.target.name;
    if (config.column_axis) {
        columns_ =
            &builder.property({.name = cat("target_columns:", target, ':', *config.column_axis),
                               .subject = cat("the number of columns on axis ", *config.column_axis, " of ", target)});
    } else if (config.matrix_has_columns) {
        columns_ =
            &builder.property({.name = cat("target_columns:", target),
                               .subject = cat("the number of columns of ", target, " (average=micro pools them)")});
    }
    builder.compare_copies(config.target, std::nullopt, static_cast<int>(config.column_axis.value_or(0)));
}

int PairScan::lay_out(const Batch &batch, Values &records) const {
    const Field &prediction = batch.field(config.prediction);
    const Field &target = batch.field(config.target);
    if (!Items(target).match(prediction)) {
        bad_input(config.prediction.name, " has shape ", shape_of(prediction), " and ", config.target.name, " has ",
                  shape_of(target), ", but they must match item for item",
                  prediction.offsets != target.offsets ? ", with the same offsets" : "", "; nothing is broadcast");
    }
    const Field &layout = prediction.tensor.ndim > target.tensor.ndim ? prediction : target;
    const int ndim = layout.tensor.ndim;
    int axis = config.matrix_has_columns && ndim == 2 ? 1 : -1;
    if (config.column_axis) {
        axis = static_cast<int>(*config.column_axis) + (*config.column_axis < 0 ? ndim : 0);
        if (axis < 1 || axis >= ndim) {
            bad_input(config.target.name, " has shape ", shape_of(target),
                      ", with no column_axis=", *config.column_axis,
                      " after the sample's; correct the option or leave it out");
        }
    }
    if (axis > 0) {
        records.columns = {.count = layout.tensor.shape[axis], .run = layout.tensor.count(axis + 1)};
    }
    if (records.columns.count > limits::classes) {
        fail(DDPEVAL_LIMIT_EXCEEDED, config.target.name, " has ", records.columns.count, " columns, past the limit of ",
             limits::classes, "; set average=micro to pool them");
    }
    if (columns_ != nullptr) {
        columns_->note(records.columns.count);
    }
    records.items = Items(layout, axis);
    return axis;
}

std::optional<DeviceScan::Offer> PairScan::offer(const Batch &batch, const Demand &demand) {
    return offer_values(batch, demand,
                        {config.prediction,
                         config.target,
                         config.selection,
                         {cuda::Legal::finite, false, 0},
                         std::bind_front(&PairScan::lay_out, this),
                         pair_complaint()});
}

std::unique_ptr<Records> PairScan::read(const Batch &batch) {
    const Field &prediction = batch.field(config.prediction);
    const Field &target = batch.field(config.target);
    auto records = std::make_unique<Values>();
    lay_out(batch, *records);
    records->keep = config.selection.keep(batch, records->items);
    records->read_weights(batch, config.selection);
    const bool wide = !fits_float(prediction.tensor.dtype) || !fits_float(target.tensor.dtype);
    records->values = finite_values(batch, config.prediction, records->keep, wide);
    records->targets = finite_values(batch, config.target, records->keep, wide);
    return records;
}

} // namespace ddpeval
