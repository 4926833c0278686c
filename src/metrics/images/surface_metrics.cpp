// hausdorff, hd95, surface_distance and surface_dice: a value for each class of each sample, and their means.
#include <algorithm>
#include <cmath>

#include "metrics/images/image_mean.hpp"
#include "metrics/images/surface_scan.hpp"

namespace ddpeval {
namespace {

using Kind = SurfaceMeasure::Kind;

/// The mean has an element for each class with average=none, and else one.
constexpr struct SurfaceFields : ImageMeanFields {
    CountField missing = count("missing"); ///< By class: the samples that have it in just one of their two masks.
    CountField blank = count("blank");     ///< The samples that have none of the classes in either.
} surface_fields;

/// What a class counts as that only the target has, or only the prediction.
struct MissingRule {
    enum class Choice : std::uint8_t { infinity, diagonal, skip, number };

    static MissingRule read(Options &options) {
        if (options.is_numeric("missing")) {
            return {Choice::number, options.number("missing", 0, 1e300).value_or(0)};
        }
        return {options.choice("missing", {"inf", "diagonal", "skip"}, Choice::infinity), HUGE_VAL};
    }
    bool operator==(const MissingRule &) const = default;

    Choice choice;
    double value;
};

class SurfaceFold final : public FoldOf<MeasuredClasses> {
  public:
    struct Config {
        const SurfaceScan *scan;
        std::size_t measure;
        bool by_class;
        MissingRule missing;

        bool operator==(const Config &) const = default;
    };

    explicit SurfaceFold(Config chosen) : FoldOf(surface_fields), config(chosen) {}
    [[nodiscard]] std::size_t elements() const override {
        return std::max<std::size_t>(config.scan->decisions().classes(), 1);
    }

    const Config config;

  private:
    void add_records(const MeasuredClasses &records, Samples samples, State &state) const override {
        for (std::int64_t sample = samples.begin; sample < samples.end; ++sample) {
            if (records.diagonals[sample] != 0 && (records.weights.empty() || records.weights[sample] != 0)) {
                add_sample(records, sample, state);
            }
        }
    }

    void add_sample(const MeasuredClasses &records, std::int64_t sample, State &state) const {
        const std::span<const SurfaceMeasure> measures = config.scan->measures();
        const MissingRule::Choice choice = config.missing.choice;
        double total = 0;
        double classes = 0;
        bool is_blank = true;
        for (std::size_t at = records.starts[sample]; at < records.starts[sample + 1]; ++at) {
            const auto [number, is_missing] = records.classes[at];
            if (!measures[config.measure].covers(number)) {
                continue;
            }
            is_blank = false;
            double value = records.values[at * measures.size() + config.measure];
            if (is_missing) {
                ++state.count(surface_fields.missing, number);
                if (choice == MissingRule::Choice::skip) {
                    continue;
                }
                value = choice == MissingRule::Choice::diagonal ? records.diagonals[sample] : config.missing.value;
            }
            if (config.by_class) {
                surface_fields.add(state, number, value, records.weights, sample);
            }
            total += value;
            ++classes;
        }
        if (is_blank) {
            ++state.count(surface_fields.blank);
        } else if (!config.by_class && classes != 0) {
            surface_fields.add(state, 0, total / classes, records.weights, sample);
        }
    }
};

class SurfaceMetric final : public Metric {
  public:
    SurfaceMetric(SurfaceScan &source, const SurfaceFold &means) : Metric(source, means), config_(&means.config) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        const bool weighted = config_->scan->config.labels.task.selection.weighted();
        const std::size_t count = config_->by_class ? config_->scan->decisions().classes() : 1;
        exchange.budget().check(4 * count * sizeof(double));
        std::vector<double> means(count);
        std::vector<double> support(count);
        std::vector<std::int64_t> undefined;
        for (std::size_t at = 0; at < count; ++at) {
            means[at] = surface_fields.mean(state, at, weighted);
            support[at] = state.mass(surface_fields.images, at, weighted).value();
            if (std::isnan(means[at])) {
                undefined.push_back(static_cast<std::int64_t>(at));
            }
        }
        warn_of_missing(state, report);
        if (config_->by_class) {
            report.per_class(means);
            report.support(support, weighted);
        } else {
            report.scalar(means[0]);
        }
        const std::int64_t blank = state.count(surface_fields.blank);
        if (!config_->by_class && blank != 0) {
            report.warn(counted(blank, "sample has", "samples have"),
                        " none of the classes in either the target or the ",
                        "prediction, and so no surface; the mean leaves ", blank == 1 ? "it" : "them", " out");
        }
        if (!undefined.empty() || count == 0) {
            report.warn("undefined (NaN)", config_->by_class && count != 0 ? cat(" for ", name_some(undefined)) : "",
                        ", because no sample with such a surface was counted");
        }
    }

  private:
    void warn_of_missing(const State &state, Report &report) const {
        const MissingRule::Choice choice = config_->missing.choice;
        if (choice != MissingRule::Choice::infinity && choice != MissingRule::Choice::skip) {
            return;
        }
        const std::vector<std::size_t> classes = state.elements(surface_fields.missing);
        const auto name_at = [&](std::size_t at) {
            return cat(classes[at], " (in ", counted(state.count(surface_fields.missing, classes[at]), "sample"), ')');
        };
        if (!classes.empty()) {
            report.warn("only one of target and prediction has ",
                        name_some(classes.size(), name_at, "class", "classes"),
                        choice == MissingRule::Choice::skip
                            ? "; missing=skip leaves those out, which flatters the model"
                            : ", which makes the distance infinite; for a finite mean set missing=diagonal, or "
                              "missing= a distance");
        }
    }

    const SurfaceFold::Config *config_;
};

std::unique_ptr<Metric> make_surface_metric(MetricBuilder &builder, SurfaceMeasure measure, MissingRule missing) {
    enum class Average : std::uint8_t { macro, none, binary };
    Options &options = builder.options;
    const TaskOptions task = read_task_options(builder);
    const bool is_binary = task.task == Task::binary;
    const Average average =
        options.choice("average", {"macro", "none", "binary"}, is_binary ? Average::binary : Average::macro);
    if (average == Average::binary && !is_binary) {
        options.refuse("average=binary needs task=binary; use macro or none");
    }
    measure.excluded = options.integers("exclude_classes", 0, limits::classes - 1);
    auto &scan = builder.scan<SurfaceScan>(
        SurfaceScan::Config{OutcomeScan::Config::deciding(builder, task), SpacingOption::read(builder)});
    if (average != Average::macro && !measure.excluded.empty()) {
        warn_of_unused_exclusion(builder, average == Average::none
                                              ? every_class_is_listed
                                              : "a binary task reports class 1 unless average is set");
    } else if (!measure.excluded.empty()) {
        builder.warn_of_input(
            [&scan, highest = std::ranges::max(measure.excluded), label = std::string(builder.label())] {
                const std::int64_t known = scan.decisions().stated_classes();
                return known == 0 || highest < known ? std::string()
                                                     : cat(label, ": exclude_classes names class ", highest,
                                                           ", but the classes are 0 to ", known - 1);
            });
    }
    if (average != Average::macro) {
        measure.excluded.assign(average == Average::binary ? 1 : 0, 0);
    }
    // The targets of a multilabel task are not its classes.
    if (task.ignore_index && task.task != Task::multilabel) {
        measure.excluded.push_back(*task.ignore_index);
    }
    std::ranges::sort(measure.excluded);
    if (average == Average::none && builder.per_sample) {
        scan.need_class_count();
    }
    const SurfaceFold::Config config{&scan, scan.add_measure(measure), average == Average::none, missing};
    return std::make_unique<SurfaceMetric>(scan, builder.fold<SurfaceFold>(config));
}

} // namespace

std::unique_ptr<Metric> make_hausdorff(MetricBuilder &builder) {
    const double percentile = *builder.options.number("percentile", 0, 100, 100);
    if (percentile <= 1) {
        builder.options.refuse("percentile is ", percentile, ", but is in percent: above 1, as in percentile=95");
    }
    return make_surface_metric(builder, {Kind::percentile, {percentile}}, MissingRule::read(builder.options));
}

std::unique_ptr<Metric> make_hd95(MetricBuilder &builder) {
    return make_surface_metric(builder, {Kind::percentile, {95}}, MissingRule::read(builder.options));
}

std::unique_ptr<Metric> make_surface_distance(MetricBuilder &builder) {
    const Kind kind = builder.options.flag("symmetric", false) ? Kind::mean_of_both : Kind::mean_from_prediction;
    return make_surface_metric(builder, {kind}, MissingRule::read(builder.options));
}

std::unique_ptr<Metric> make_surface_dice(MetricBuilder &builder) {
    std::vector<double> tolerances = builder.options.numbers("tolerance", 0, 1e38);
    if (tolerances.empty()) {
        builder.options.refuse("say how far apart two surfaces may be and still agree, in the unit of the spacing, as ",
                               "in tolerance=2");
    }
    return make_surface_metric(builder, {Kind::share_within, std::move(tolerances)}, {MissingRule::Choice::number, 0});
}

} // namespace ddpeval
