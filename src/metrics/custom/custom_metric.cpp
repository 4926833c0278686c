#include "metrics/custom/custom_metric.hpp"

#include <algorithm>
#include <array>

#include "metrics/custom/from_rows.hpp"
#include "metrics/custom/from_samples.hpp"

namespace ddpeval {
namespace {

constexpr std::array<std::string_view, 3> kind_names{"means", "function_of_means", "function_of_rows"};

/// Takes the text up to the first of some characters, and that one, off `rest`.
std::string_view take_until(std::string_view &rest, std::string_view ends) {
    const std::string_view taken = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(std::min(rest.size(), taken.size() + 1));
    return taken;
}

bool is_name(std::string_view text) {
    return !text.empty() && text.size() <= limits::name_bytes && printable(text) == text &&
           text.find_first_of(" ,;=()[]'\"") == std::string_view::npos;
}

/// The library's metrics beside it obey these defaults, so a figure that does not would be taken for one that does.
void warn_of_passed_defaults(MetricBuilder &builder, const CustomMetric &custom) {
    const auto warn = [&](std::string_view option, std::string_view value, std::string_view cure) {
        builder.warn_of_input(
            [text = cat(builder.label(), ": ", option, '=', printable(value),
                        " does not reach its function, which gets its inputs as they are; ", cure,
                        ". If it is right as it is, give this metric ", option, "=none")] { return text; });
    };
    const auto takes_input = [&](std::string_view role) {
        const std::string name = builder.options.passed_over(role).value_or(std::string(role));
        if (custom.takes(role) && !custom.takes(name)) {
            warn(role, name, cat("list ", in_quotes(name), " among them, in place of ", in_quotes(role)));
        }
        return custom.takes(role) || custom.takes(name);
    };
    const bool takes_prediction = takes_input("prediction");
    const bool takes_target = takes_input("target");
    if (const auto ignored = builder.options.passed_over("ignore_index"); ignored && takes_target) {
        warn("ignore_index", *ignored, "have it leave those targets out");
    }
    if (const auto shift = builder.options.passed_over("shift");
        shift && *shift != "0" && takes_prediction && takes_target) {
        warn("shift", *shift, "have it hold each prediction against the next target");
    }
}

} // namespace

CustomMetric::CustomMetric(std::string_view metric_name, std::string_view input_list, Kind its_kind)
    : name(metric_name), kind(its_kind) {
    if (!is_name(name)) {
        bad_input("a custom metric is named ", in_quotes(name), "; use up to ", limits::name_bytes,
                  " letters, digits and underscores");
    }
    while (!input_list.empty()) {
        std::string input = lower_case(take_until(input_list, ", "));
        if (input.empty()) {
            continue;
        }
        if (!is_name(input) || input.ends_with(".offsets") || inputs.size() == limits::inputs || takes(input)) {
            bad_input(name, " lists the input ", in_quotes(input), "; list up to ", limits::inputs,
                      " names of a batch's inputs, each once and without offsets, as in \"prediction, target\"");
        }
        inputs.push_back(std::move(input));
    }
    if (inputs.empty()) {
        bad_input(name, " lists no input; name those that its function takes, as in \"prediction, target\"");
    }
}

const MetricInfo &CustomMetric::info() const {
    static constexpr MetricInfo of_samples{"from_samples", "", nullptr, "", ""};
    static constexpr MetricInfo of_rows{"from_rows", "", nullptr, "", ""};
    return kind == Kind::function_of_rows ? of_rows : of_samples;
}

bool CustomMetric::takes(std::string_view input) const { return std::ranges::find(inputs, input) != inputs.end(); }

std::string declarations_of(std::span<const CustomMetric> metrics) {
    std::string text;
    for (const CustomMetric &metric : metrics) {
        text += cat(metric.name, ' ', kind_names.at(static_cast<std::size_t>(metric.kind)), ' ',
                    join(metric.inputs, " "), '\n');
    }
    return text;
}

std::vector<CustomMetric> read_declarations(std::string_view text) {
    std::vector<CustomMetric> metrics;
    while (!text.empty()) {
        std::string_view line = take_until(text, "\n");
        const std::string_view name = take_until(line, " ");
        const auto *kind = std::ranges::find(kind_names, take_until(line, " "));
        if (kind == kind_names.end() || metrics.size() == limits::metrics) {
            bad_input("the custom metric ", in_quotes(name), " is of no known kind, or one too many");
        }
        metrics.emplace_back(name, line, static_cast<CustomMetric::Kind>(kind - kind_names.begin()));
    }
    return metrics;
}

const CustomMetric *find_custom(std::span<const CustomMetric> metrics, std::string_view name) {
    const auto has_name = [&](const CustomMetric &metric) { return same_word(metric.name, name); };
    if (std::ranges::count_if(metrics, has_name) > 1) {
        bad_input("several custom metrics are named ", in_quotes(name), "; give each its own name");
    }
    const auto found = std::ranges::find_if(metrics, has_name);
    return found != metrics.end() ? &*found : nullptr;
}

std::unique_ptr<Metric> make_custom(MetricBuilder &builder, const CustomMetric &custom) {
    builder.need_whole_samples();
    warn_of_passed_defaults(builder, custom);
    builder.options.note("function", custom.name);
    builder.options.note("inputs", cat('[', join(custom.inputs), ']'));
    if (custom.kind == CustomMetric::Kind::function_of_means) {
        builder.options.note("finish", "true");
    }
    return custom.kind == CustomMetric::Kind::function_of_rows ? make_from_rows(builder, custom)
                                                               : make_from_samples(builder, custom);
}

} // namespace ddpeval
