#include <cmath>
#include <vector>

#include "base/threads.hpp"
#include "kernels/similarity.hpp"
#include "metrics/definition/suspicion.hpp"
#include "metrics/images/image_mean.hpp"
#include "metrics/images/reading.hpp"
#include "metrics/regression/columns.hpp"

namespace ddpeval {
namespace {

constexpr ImageMeanFields ssim_fields;

struct Similarities final : Records {
    [[nodiscard]] std::size_t bytes() const override { return values.bytes() + weights.bytes(); }

    Array<double> values; ///< NaN for a masked sample.
    Array<double> weights;
};

class SimilarityScan final : public Scan {
  public:
    struct Config {
        Input prediction;
        Input target;
        Selection selection;
        double data_range;
        int channel_axis; ///< Zero for none; negative from the end.

        bool operator==(const Config &) const = default;
    };

    SimilarityScan(MetricBuilder &builder, Config chosen)
        : config(std::move(chosen)), label_(builder.label()),
          widest_(&builder.property({.name = cat("widest_image:", config.target.name, ':', config.selection.mask.name,
                                                 ':', config.data_range),
                                     .rule = InferredProperty::Rule::largest})),
          scales_differ_(builder, cat("like_other_scale:", config.prediction.name, ':', config.target.name),
                         cat("in every image, one of ", config.prediction.name, " and ", config.target.name,
                             " spans over ", scale_gap, " times what the other does. If they are on different scales, ",
                             "as bytes and values from 0 to 1 are, ssim is wrong: bring both to that of data_range")),
          signs_differ_(
              builder, cat("like_other_sign:", config.prediction.name, ':', config.target.name, ':', config.data_range),
              cat("in every image, one of ", config.prediction.name, " and ", config.target.name,
                  " goes far below 0 and the other never does. If one is from -1 to 1 and the other from ",
                  "0 to 1, ssim is wrong: bring both to one scale")) {
        builder.need_whole_samples();
        builder.compare_copies(config.target);
        builder.warn_of_input([this] { return doubt_of_range(); });
    }

    std::unique_ptr<Records> read(const Batch &batch) override {
        const Images images = lay_out(batch);
        if (const Field *mask = batch.find(config.selection.mask); mask != nullptr && !is_per_sample(*mask)) {
            bad_input(config.selection.mask.name, " has shape ", describe(mask->tensor.dims()), ", but ", label_,
                      " takes whole images; crop them, give each one flag, or set mask=none for that metric");
        }
        const Array<std::uint8_t> keep = config.selection.keep_samples(batch);
        auto records = std::make_unique<Similarities>();
        records->weights = image_weights(batch, config.selection, label_);
        records->values = Array<double>(batch.samples, undefined_value);
        Array<Spans> spans(batch.samples, {});
        const std::vector<std::size_t> nanoseconds(batch.samples, 3 * images.target.count(1));
        for_each_task(nanoseconds, [&](std::size_t sample) {
            if (keep.empty() || keep[sample] != 0) {
                records->values[sample] = compare(batch, images, static_cast<std::int64_t>(sample), spans[sample]);
            }
        });
        for (const Spans &own : spans) {
            if (const auto [less, more] = std::minmax(own.prediction, own.target); less != 0) {
                scales_differ_.note(more > scale_gap * less ? Likeness::like : Likeness::unlike);
                signs_differ_.note(own.one_is_signed ? Likeness::like : Likeness::unlike);
            }
        }
        const double widest = std::ranges::max(spans, {}, &Spans::target).target / config.data_range * span_steps;
        widest_->note(static_cast<std::int64_t>(std::ceil(std::min(widest, static_cast<double>(widest_->most)))));
        return records;
    }

    const Config config;

  private:
    static constexpr std::int64_t span_steps = 1000; ///< `widest_` counts these parts of data_range.

    static constexpr int scale_gap = 30;

    /// How far an image's values spread.
    struct Spans {
        double prediction;
        double target;
        bool one_is_signed; ///< One side goes far below zero, and the other not at all.
    };

    struct Images {
        // With any channels next to the sample's axis.
        Tensor prediction;
        Tensor target;
        ImagePair form;
    };

    [[nodiscard]] Images lay_out(const Batch &batch) const {
        refuse_ragged_images(batch, config.prediction, label_);
        refuse_ragged_images(batch, config.target, label_);
        const Field &prediction = batch.field(config.prediction);
        const Field &target = batch.field(config.target);
        const Items items(prediction.tensor.ndim > target.tensor.ndim ? prediction : target);
        const Shape shape = items.shape();
        std::optional<Tensor> first = items.match(prediction);
        std::optional<Tensor> second = items.match(target);
        if (!first || !second) {
            bad_input(config.prediction.name, " has shape ", describe(prediction.tensor.dims()), " and ",
                      config.target.name, " has ", describe(target.tensor.dims()), ", from ", name_sample(batch, 0),
                      " on, but they must match pixel for pixel; nothing is resized or broadcast");
        }
        const int ndim = first->ndim;
        const bool has_channels = config.channel_axis != 0 && ndim > 3;
        const int axis = config.channel_axis + (config.channel_axis < 0 ? ndim : 0);
        const int sides = ndim - (has_channels ? 2 : 1);
        if (sides < 2 || sides > 3 || (has_channels && (axis < 1 || axis >= ndim))) {
            bad_input(config.target.name, " has shape ", describe(shape), ", but ", label_,
                      " takes images [B, H, W] or [B, C, H, W], or volumes [B, C, D, H, W]; ", cure_of_axes);
        }
        if (has_channels) {
            first = first->move_axis(axis, 1);
            second = second->move_axis(axis, 1);
        }
        const Shape lengths = first->dims().last(sides);
        if (std::ranges::min(lengths) < ssim_window || first->count() == 0) {
            bad_input(config.target.name, " has shape ", describe(shape), ", so ", name_sample(batch, 0), " is ",
                      join(lengths, " x "), has_channels ? cat(" with ", counted(first->shape[1], "channel")) : "",
                      ", but ", label_, " needs at least ", ssim_window, " along each side for its window; ",
                      cure_of_axes);
        }
        ImagePair form{};
        form.channels = has_channels ? first->shape[1] : 1;
        form.depth = sides == 3 ? lengths[0] : 1;
        form.height = lengths[sides - 2];
        form.width = lengths[sides - 1];
        form.data_range = config.data_range;
        return {*first, *second, form};
    }

    static constexpr std::string_view cure_of_axes =
        "set channel_axis=-1 if the channels come last, or channel_axis=none for volumes [B, D, H, W]";

    double compare(const Batch &batch, const Images &images, std::int64_t sample, Spans &spans) const {
        const Tensor first = images.prediction.select(0, sample);
        const Tensor second = images.target.select(0, sample);
        ImagePair pair = images.form;
        pair.wide = !fits_float(first.dtype) || !fits_float(second.dtype);
        DenseFloats prediction(first, pair.wide);
        DenseFloats target(second, pair.wide);
        const std::optional<Extremes> predicted = finite_extremes(prediction.data(), first.count(), pair.wide);
        const std::optional<Extremes> wanted = finite_extremes(target.data(), first.count(), pair.wide);
        if (!predicted || !wanted) {
            refuse_beyond(batch, predicted ? config.target : config.prediction, sample, HUGE_VAL,
                          "but must be finite; look for an overflow in the model, or fill in what the image lacks");
        }
        const double least = std::min(predicted->least, wanted->least);
        spans = {predicted->greatest - predicted->least, wanted->greatest - wanted->least,
                 least < -config.data_range / 4 && std::max(predicted->least, wanted->least) >= 0};
        const double greatest = std::max(predicted->greatest, wanted->greatest);
        pair.middle = least / 2 + greatest / 2;
        if (!pair.wide && !suits_float(greatest - least, pair.middle)) {
            pair.wide = true;
            prediction = DenseFloats(first, true);
            target = DenseFloats(second, true);
        }
        pair.prediction = prediction.data();
        pair.target = target.data();
        // Beyond that, even float64 rounds the variances by more than the constant that keeps them from zero.
        constexpr double widest_span = 1e5;
        const double value =
            greatest - least <= widest_span * config.data_range ? mean_similarity(pair) : undefined_value;
        if (!std::isfinite(value)) {
            bad_input(name_sample(batch, sample), " has values from ", least, " to ", greatest, ", far beyond ", label_,
                      "'s data_range of ", config.data_range, "; correct that, or clamp the prediction");
        }
        return value;
    }

    /// Whether float32 can't overflow, and rounds a variance by much less than SSIM's constant adds to it.
    [[nodiscard]] bool suits_float(double span, double middle) const {
        const double range = config.data_range;
        return span <= 2 * range && std::fabs(middle) <= 1e6 * range && range > 1e-30 && range < 1e30;
    }

    [[nodiscard]] std::string doubt_of_range() const {
        const std::int64_t widest = widest_->value_or(0);
        const bool too_wide = widest > span_steps * 3 / 2;
        if (!too_wide && (widest == 0 || widest > span_steps / 100)) {
            return {};
        }
        return cat("data_range is ", config.data_range, ", but ", too_wide ? "an" : "no", " image of ",
                   config.target.name, " spans more than ", too_wide ? "1.5 times" : "a hundredth of",
                   " that. If it is not the span of possible values, ssim is wrong: set 1 for values from 0 to 1, ",
                   "2 for -1 to 1, and 255 for bytes");
    }

    std::string label_;
    InferredProperty *widest_;
    Suspicion scales_differ_;
    Suspicion signs_differ_;
};

class SimilarityFold final : public FoldOf<Similarities> {
  public:
    explicit SimilarityFold(const SimilarityScan *scan) : FoldOf(ssim_fields), config(scan) {}

    const SimilarityScan *const config;

  private:
    void add_records(const Similarities &records, Samples samples, State &state) const override {
        for (std::int64_t sample = samples.begin; sample < samples.end; ++sample) {
            if (!std::isnan(records.values[sample])) {
                ssim_fields.add(state, 0, records.values[sample], records.weights, sample);
            }
        }
    }
};

class Ssim final : public Metric {
  public:
    Ssim(MetricBuilder &builder, SimilarityScan &source)
        : Metric(source, builder.fold<SimilarityFold>(&source)), selection_(&source.config.selection) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        const double mean = ssim_fields.mean(state, 0, selection_->weighted());
        std::isnan(mean) ? report.undefined("no image was counted") : report.scalar(mean);
    }

  private:
    const Selection *selection_;
};

int read_channel_axis(Options &options) {
    if (!options.is_numeric("channel_axis") && options.word("channel_axis") == "none") {
        return 0;
    }
    const std::int64_t axis = *options.integer("channel_axis", -limits::axes, limits::axes, 1);
    if (axis == 0) {
        options.refuse("channel_axis is 0, but the first axis is the sample; use 1, -1 for the last axis, or none");
    }
    return static_cast<int>(axis);
}

} // namespace

std::unique_ptr<Metric> make_ssim(MetricBuilder &builder) {
    const SimilarityScan::Config config{.prediction = builder.input("prediction"),
                                        .target = builder.input("target"),
                                        .selection = builder.selection(),
                                        .data_range = read_data_range(builder.options),
                                        .channel_axis = read_channel_axis(builder.options)};
    return std::make_unique<Ssim>(builder, builder.scan<SimilarityScan>(config));
}

} // namespace ddpeval
