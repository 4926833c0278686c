#include "metrics/classification/given_losses.hpp"

#include "metrics/aggregates/values_device.hpp"
#include "metrics/classification/task.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

std::string loss_complaint() { return cat("but a loss is a number or inf; ", mask_only_padding); }

Likeness as_log_probability(double loss) {
    return loss > 0 ? Likeness::unlike : loss < 0 ? Likeness::like : Likeness::unknown;
}

} // namespace

GivenLosses &GivenLosses::of(MetricBuilder &builder) {
    if (read_shift(builder.options)) {
        builder.options.refuse("shift=1 pairs scores with targets, but input= names losses, which are paired already; ",
                               "set shift=0 on this metric, and give it the mask and the targets of those losses");
    }
    Config config{.losses = builder.input("input", ""),
                  .selection = builder.selection(),
                  .target = Input(),
                  .ignore_index = builder.options.integer("ignore_index", INT64_MIN + 1, INT64_MAX)};
    if (config.ignore_index) {
        config.target = builder.input("target");
        builder.compare_copies(config.target, config.ignore_index);
    }
    return builder.scan<GivenLosses>(config);
}

GivenLosses::GivenLosses(MetricBuilder &builder, Config chosen)
    : config(std::move(chosen)),
      log_probabilities_(builder, cat("like_log_probabilities:", config.losses.name),
                         cat(config.losses.name, " looks like log-probabilities: no value is above 0. They were read ",
                             "as losses; if they are log-probabilities, the perplexity is wrong: negate them")) {}

void GivenLosses::drop_ignored(const Batch &batch, const Items &items, Array<std::uint8_t> &keep) const {
    const Field &target = batch.field(config.target);
    const std::optional<Tensor> matched = items.match(target);
    if (!matched) {
        bad_input(
            config.losses.name, " has shape ", describe(items.shape()), " and ", config.target.name, " has shape ",
            describe(target.tensor.dims()), ", but ignore_index needs a target for each loss; pass the losses ",
            "unreduced, with the targets that they are of: without the first of each sequence, if they were shifted. ",
            "Mean losses need ignore_index=none, and each one's number of tokens as its weight");
    }
    Array<std::int64_t> labels(items.count());
    to_integers(*matched, labels.data());
    if (keep.empty()) {
        keep = Array<std::uint8_t>(items.count(), 1);
    }
    std::ranges::transform(labels, keep, keep.data(), [ignored = *config.ignore_index](auto label, std::uint8_t flag) {
        return label != ignored ? flag : 0;
    });
}

std::optional<DeviceScan::Offer> GivenLosses::offer(const Batch &batch, const Demand &demand) {
    // The kernel compares targets as doubles.
    const std::int64_t ignored = config.ignore_index.value_or(0);
    if (std::abs(ignored) >= std::int64_t{1} << 53U) {
        return std::nullopt;
    }
    const auto lay_out = [this](const Batch &some, Values &losses) {
        losses.items = Items(some.field(config.losses));
        return -1;
    };
    const cuda::ValueRule rule{cuda::Legal::above_minus_infinity, !!config.target, static_cast<double>(ignored)};
    ValueSource source{config.losses, config.target, config.selection, rule, lay_out, loss_complaint()};
    if (log_probabilities_.open()) {
        source.look_at = [this](double least, double greatest) {
            log_probabilities_.note(std::max(as_log_probability(least), as_log_probability(greatest)));
        };
    }
    return offer_values(batch, demand, source);
}

std::unique_ptr<Records> GivenLosses::read(const Batch &batch) {
    const Field &field = batch.field(config.losses);
    auto losses = std::make_unique<Values>();
    losses->items = Items(field);
    losses->keep = config.selection.keep(batch, losses->items);
    if (config.target) {
        drop_ignored(batch, losses->items, losses->keep);
    }
    losses->read_weights(batch, config.selection);
    if (const auto refused = read_values(field.tensor, [](double loss) { return !(loss > 0); }, *losses)) {
        batch.bad_element(config.losses, *refused, loss_complaint());
    }
    for (std::size_t item = 0; item < losses->values.size() && log_probabilities_.open(); ++item) {
        log_probabilities_.note(as_log_probability(losses->values[item]));
    }
    return losses;
}

} // namespace ddpeval
