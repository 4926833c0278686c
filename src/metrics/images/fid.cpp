#include <array>
#include <cmath>

#include "kernels/matrix_root.hpp"
#include "kernels/similarity.hpp"
#include "metrics/definition/builder.hpp"
#include "metrics/images/feature_moments.hpp"
#include "metrics/images/reading.hpp"

namespace ddpeval {
namespace {

/// The generated rows, and the real ones.
constexpr std::size_t sides = 2;

constexpr struct FidFields : Layout {
    std::array<MomentFields, sides> of{
        {{count("prediction_rows"), rows<std::int32_t>("prediction_waiting"), rows<std::int64_t>("prediction_sums"),
          rows<std::int64_t>("prediction_products")},
         {count("target_rows"), rows<std::int32_t>("target_waiting"), rows<std::int64_t>("target_sums"),
          rows<std::int64_t>("target_products")}}};
} fid_fields;

/// The counted rows of one input.
struct RoundedRows {
    Array<std::size_t> starts; ///< Of each sample's rows, and their end. Empty if the batch lacks the input.
    Array<std::int32_t> scales;
    Array<std::int32_t> values;
};

struct Features final : Records {
    [[nodiscard]] std::size_t bytes() const override {
        std::size_t total = 0;
        for (const RoundedRows &rows : of) {
            total += rows.starts.bytes() + rows.scales.bytes() + rows.values.bytes();
        }
        return total;
    }

    std::array<RoundedRows, sides> of;
};

class FeatureScan final : public Scan {
  public:
    struct Config {
        std::array<Input, sides> inputs;
        std::array<Input, sides> own_masks;
        Input mask;

        bool operator==(const Config &) const = default;
    };

    FeatureScan(MetricBuilder &builder, Config chosen) : config(std::move(chosen)), label_(builder.label()) {
        const auto &[prediction, target] = config.inputs;
        features_ =
            &builder.property({.name = cat("features:", prediction.name, ':', target.name),
                               .subject = cat("the number of features in ", prediction.name, " and ", target.name),
                               .least = 1,
                               .most = limits::features});
        builder.need_whole_samples();
        builder.compare_copies(target, std::nullopt, -1);
    }

    std::unique_ptr<Records> read(const Batch &batch) override {
        const auto &[prediction, target] = config.inputs;
        const std::array<std::int64_t, sides> widths{features_of(batch, prediction), features_of(batch, target)};
        if (batch.find(prediction) == nullptr && batch.find(target) == nullptr) {
            bad_input("the batch has neither \"", prediction.name, "\" nor \"", target.name, "\", which ", label_,
                      " reads; pass one or both in every batch");
        }
        if (widths[0] != 0 && widths[1] != 0 && widths[0] != widths[1]) {
            bad_input(prediction.name, " has ", counted(widths[0], "feature"), " and ", target.name, " has ", widths[1],
                      ", from ", name_sample(batch, 0), " on; take both from the same layer of the same network");
        }
        auto records = std::make_unique<Features>();
        for (std::size_t side = 0; side < sides; ++side) {
            if (widths[side] != 0) {
                features_->note(widths[side]);
                round_rows(batch, side, records->of[side]);
            }
        }
        return records;
    }

    /// Zero if no batch told.
    [[nodiscard]] std::size_t features() const { return features_->value_or(0); }

    const Config config;

  private:
    /// Zero if the batch has no row of the input, which may then have any shape.
    [[nodiscard]] std::int64_t features_of(const Batch &batch, const Input &input) const {
        const Field *field = batch.find(input);
        if (field == nullptr || field->tensor.shape[0] == 0) {
            return 0;
        }
        const Tensor &tensor = field->tensor;
        const std::int64_t count = tensor.count(1);
        if (tensor.ndim < 2 || count == 0 || std::ranges::max(tensor.dims().subspan(1)) != count) {
            bad_input(input.name, " has shape ", describe(tensor.dims()), ", from ", name_sample(batch, 0), " on, but ",
                      label_, " takes a row of features for each image, [B, F]; pass the pooled output of a network ",
                      "such as Inception, not the images");
        }
        if (count > limits::features) {
            fail(DDPEVAL_LIMIT_EXCEEDED, input.name, " has ", count, " features, past the limit of ", limits::features,
                 " for ", label_, "; pool them first");
        }
        return count;
    }

    void round_rows(const Batch &batch, std::size_t side, RoundedRows &rounded) const {
        const Input &input = config.inputs[side];
        const Field &field = batch.field(input);
        const std::size_t count = features();
        const Items rows({Tensor::dense(nullptr, DType::uint8, field.tensor.dims().first(1)), field.offsets});
        const std::array keeps{Selection{.mask = config.mask, .weight = {}}.keep(batch, rows),
                               Selection{.mask = config.own_masks[side], .weight = {}}.keep(batch, rows)};
        const bool wide = !fits_float(field.tensor.dtype);
        rounded.values.reserve(rows.count() * count);
        rounded.starts.push_back(0);
        for (std::int64_t sample = 0; sample < batch.samples; ++sample) {
            for (std::int64_t row = rows.first(sample); row < rows.first(sample + 1); ++row) {
                if (std::ranges::any_of(keeps, [&](const auto &keep) { return !keep.empty() && keep[row] == 0; })) {
                    continue;
                }
                const DenseFloats values(field.tensor.select(0, row), wide);
                const std::optional<Extremes> extremes = finite_extremes(values.data(), count, wide);
                const std::optional<std::int32_t> scale = extremes ? scale_of(*extremes) : std::nullopt;
                if (!scale) {
                    refuse_beyond(batch, input, row, 0x1p128,
                                  cat("but must be finite, and within the range of float32; ", mask_only_padding));
                }
                rounded.scales.push_back(*scale);
                round_row(values.data(), count, wide, *scale, rounded.values.extend(count));
            }
            rounded.starts.push_back(rounded.scales.size());
        }
    }

    std::string label_;
    InferredProperty *features_;
};

class FeatureFold final : public FoldOf<Features> {
  public:
    explicit FeatureFold(const FeatureScan *scan) : FoldOf(fid_fields), config(scan) {}

    void settle(State &state, Exchange &exchange) const override {
        if (!has_value(state)) {
            return;
        }
        // At most the digits of both sides and four square matrices, in `compute`.
        const std::size_t features = config->features();
        exchange.budget().check(8 * features * features * sizeof(double));
        for (const MomentFields &side : fid_fields.of) {
            side.settle(state, features, exchange);
        }
    }
    [[nodiscard]] std::size_t elements() const override { return MomentFields::elements; }
    [[nodiscard]] bool rows_are_valid(const State &state) const override {
        return std::ranges::all_of(fid_fields.of,
                                   [&](const auto &side) { return side.are_valid(state, config->features()); });
    }

    [[nodiscard]] bool has_value(const State &state) const {
        return config->features() != 0 && state.count(fid_fields.of[0].rows) >= 2 &&
               state.count(fid_fields.of[1].rows) >= 2;
    }

    const FeatureScan *const config;

  private:
    void add_records(const Features &records, Samples samples, State &state) const override {
        const std::size_t count = config->features();
        for (std::size_t side = 0; side < sides; ++side) {
            const RoundedRows &rows = records.of[side];
            const std::size_t end = rows.starts.empty() ? 0 : rows.starts[samples.end];
            for (std::size_t row = end == 0 ? 0 : rows.starts[samples.begin]; row < end; ++row) {
                fid_fields.of[side].add_row(state, {&rows.values[row * count], count}, rows.scales[row]);
            }
        }
    }
};

class Fid final : public Metric {
  public:
    Fid(FeatureScan &source, const FeatureFold &moments) : Metric(source, moments), moments_(&moments) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        const auto &[prediction, target] = moments_->config->config.inputs;
        const std::array rows{state.count(fid_fields.of[0].rows), state.count(fid_fields.of[1].rows)};
        const std::string sizes =
            cat(prediction.name, " has ", counted(rows[0], "row"), " and ", target.name, " has ", rows[1]);
        if (!moments_->has_value(state)) {
            report.undefined(cat(sizes, ", but each needs at least 2"));
            return;
        }
        // It takes seconds and much memory, which one rank is enough to spend.
        Array<Distance> own;
        if (exchange.rank() == 0) {
            own.push_back(distance_of(state, exchange));
        }
        const Distance distance = exchange.join(std::move(own))[0];
        std::isnan(distance.value) ? report.undefined("the eigenvalues did not converge")
                                   : report.scalar(distance.value);
        if (const std::size_t features = moments_->config->features();
            std::cmp_less_equal(std::ranges::min(rows), features)) {
            report.warn(sizes, ", too few for the covariance of ", counted(features, "feature"), "; FID grows as the ",
                        "rows get fewer, so compare it only with figures from as many");
        }
        if (distance.is_coarse != 0) {
            report.warn(
                "the features vary by too little beside their size: each row is rounded to 24 bits of its ",
                "largest value, which may show in the figure; subtract one vector, such as the mean, from both");
        }
    }

  private:
    struct Distance {
        double value;
        std::int64_t is_coarse; ///< The variance that rounding the rows adds may be 10^-8 of theirs.
    };

    [[nodiscard]] Distance distance_of(const State &state, Exchange &exchange) const {
        const std::size_t features = moments_->config->features();
        Gaussian generated = fid_fields.of[0].gaussian(state, features);
        exchange.report_progress();
        Gaussian real = fid_fields.of[1].gaussian(state, features);
        double gap = 0;
        double variance = 0;
        double largest = 0;
        for (std::size_t at = 0; at < features; ++at) {
            gap += (generated.mean[at] - real.mean[at]) * (generated.mean[at] - real.mean[at]);
            variance += generated.covariance[at * (features + 1)] + real.covariance[at * (features + 1)];
            largest = std::max({largest, std::fabs(generated.mean[at]), std::fabs(real.mean[at])});
        }
        const double step = largest * 0x1p-23;
        const double root = trace_of_root(std::move(generated.covariance), std::move(real.covariance), features,
                                          [&] { exchange.report_progress(); });
        return {.value = gap + std::max(variance - 2 * root, 0.0),
                .is_coarse = static_cast<double>(features) * step * step / 6 > 1e-8 * variance ? 1 : 0};
    }

    const FeatureFold *moments_;
};

} // namespace

std::unique_ptr<Metric> make_fid(MetricBuilder &builder) {
    Options &options = builder.options;
    if (!builder.per_sample && !builder.per_group && options.has_own("interval") &&
        options.word("interval") != "none") {
        options.refuse("interval= has no meaning for FID: a resample repeats rows, which raises it, so the interval ",
                       "would lie above the value. For an error bar, split the rows into groups and add per=group");
    }
    builder.forbid_interval();
    auto &scan = builder.scan<FeatureScan>(FeatureScan::Config{
        .inputs = {builder.occasional_input("prediction"), builder.occasional_input("target")},
        .own_masks = {builder.optional_input("prediction_mask"), builder.optional_input("target_mask")},
        .mask = builder.unweighted().mask});
    return std::make_unique<Fid>(scan, builder.fold<FeatureFold>(&scan));
}

} // namespace ddpeval
