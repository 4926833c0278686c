// map and mask_map: COCO's twelve figures, and each class's AP.
#include <cmath>

#include "metrics/detection/box_scan.hpp"
#include "metrics/detection/mask_scan.hpp"
#include "metrics/detection/resampled_matches.hpp"

namespace ddpeval {
namespace {

class MeanAveragePrecision final : public Metric {
  public:
    MeanAveragePrecision(MetricBuilder &builder, DetectionScan &source)
        : Metric(source, builder.fold<MatchFold>(&source.options)), options_(&source.options),
          per_class_(options_->num_classes || !(builder.by || builder.per_sample || builder.per_group)) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        constexpr std::array<std::string_view, sizes> names{"", "small", "medium", "large"};
        const std::vector<std::size_t> with_objects = state.elements(match_fields.objects);
        const MatchRule &rule = options_->rule;
        const std::size_t caps = rule.max_detections.size();
        const std::size_t thresholds = rule.thresholds.size();
        const auto wanted = [&](std::size_t label, std::size_t size) {
            return static_cast<double>(state.count(match_fields.objects, label * sizes + size));
        };
        const auto precision = [&](std::size_t label, std::size_t field) {
            return state.sum(match_fields.precisions, label * precision_kinds(rule) + field).value() /
                   static_cast<double>(recall_levels * (field < sizes ? thresholds : 1));
        };
        // The mean over the classes that have an object of the size.
        const auto mean = [&](std::size_t size, const auto &value_of) {
            Exact total;
            std::int64_t present = 0;
            for (const std::size_t element : with_objects) {
                if (element % sizes == size) {
                    total.add(value_of(element / sizes));
                    ++present;
                }
            }
            return ratio(total, Exact(present));
        };
        const auto mean_precision = [&](std::size_t size, std::size_t field) {
            return mean(size, [&](std::size_t label) { return precision(label, field); });
        };
        const auto mean_recall = [&](std::size_t size, CountField found, std::size_t per_label, std::size_t which) {
            return mean(size, [&](std::size_t label) {
                return static_cast<double>(state.count(found, label * per_label + which)) /
                       (static_cast<double>(thresholds) * wanted(label, size));
            });
        };

        const double overall = mean_precision(any_size, any_size);
        std::isnan(overall) ? report.undefined("no image has an object that is not a crowd") : report.scalar(overall);
        for (std::size_t shown = 0; shown < rule.shown.size(); ++shown) {
            report.scalar(mean_precision(any_size, sizes + shown), rule.shown[shown].part);
        }
        for (std::size_t size = small_size; size < sizes; ++size) {
            report.scalar(mean_precision(size, size), names[size]);
            if (std::isnan(report.figures.back().scalar) && !std::isnan(overall)) {
                report.warn(names[size], " and recall_", names[size], " are undefined (NaN), because no object is ",
                            names[size], "; sizes are measured in pixels");
            }
        }
        for (std::size_t cap = 0; cap < caps; ++cap) {
            report.scalar(mean_recall(any_size, match_fields.found_within, caps, cap),
                          cat("recall_", rule.max_detections[cap]));
        }
        for (std::size_t size = small_size; size < sizes; ++size) {
            report.scalar(mean_recall(size, match_fields.found, sizes, size), cat("recall_", names[size]));
        }
        if (per_class_) {
            const std::size_t classes = options_->num_classes.value_or(
                std::max<std::int64_t>(state.maximum(match_fields.largest_label), -1) + 1);
            exchange.budget().check(4 * classes * sizeof(double));
            std::vector<double> values(classes);
            std::vector<double> support(classes);
            for (std::size_t label = 0; label < classes; ++label) {
                support[label] = wanted(label, any_size);
                values[label] = support[label] != 0 ? precision(label, any_size) : undefined_value;
            }
            report.per_class(values, "per_class");
            report.support(support, false);
        }
        if (state.count(match_fields.inverted) != 0) {
            report.warn(counted(state.count(match_fields.inverted), "predicted box has", "predicted boxes have"),
                        " a negative width or height, and can match nothing; check box_format");
        }
        if (state.count(match_fields.empty) != 0) {
            report.warn(counted(state.count(match_fields.empty), "object has", "objects have"),
                        " a mask with no pixel, and can never be found; polygons must be in pixels");
        }
    }

    [[nodiscard]] bool resample(const Resampling &resampling) const override {
        SoloExchange solo(resampling.exchange.budget());
        resample_matches(resampling, options_->rule,
                         [&](const State &settled, Report &report) { compute(settled, solo, report); });
        return true;
    }

  private:
    const DetectionOptions *options_;
    bool per_class_; ///< Groups are stacked, so their vectors need a length that is known beforehand.
};

} // namespace

std::unique_ptr<Metric> make_map(MetricBuilder &builder) {
    return std::make_unique<MeanAveragePrecision>(builder, builder.scan<BoxScan>(BoxScan::Config(builder)));
}

std::unique_ptr<Metric> make_mask_map(MetricBuilder &builder) {
    return std::make_unique<MeanAveragePrecision>(builder, builder.scan<MaskScan>(MaskScan::Config(builder)));
}

} // namespace ddpeval
