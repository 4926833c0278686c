#include "result/compare.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numbers>

#include "base/exact.hpp"
#include "metrics/resampling/interval.hpp"
#include "result/intervals.hpp"

namespace ddpeval {
namespace {

using Described = Provenance::Metric;

template <class... Parts> [[noreturn]] void refuse_comparison(const Described &metric, const Parts &...parts) {
    bad_input("can't compare ", in_quotes(metric.label), ": ", parts...);
}

bool belongs_to(const Entry &entry, const Described &metric) {
    return entry.name == metric.label || entry.name.starts_with(metric.label + '.');
}

bool has_all_replicates(const Entry &entry, const Described &metric, const Result &result) {
    if (!entry.replicates) {
        return std::ranges::count(result.entries, entry.name + ".stderr", &Entry::name) == 0;
    }
    const auto option = std::ranges::find(metric.options, "resamples", &ResolvedOptions::value_type::first);
    const std::size_t count = entry.tensor.view.count();
    return count == 0 ||
           (option != metric.options.end() && option->second == cat(entry.replicates->as<double>().size() / count));
}

std::vector<const Described *> with_intervals(const Result &result, std::string_view which) {
    std::vector<const Described *> found;
    for (const Described &metric :
         result.provenance ? std::span(result.provenance->metrics) : std::span<const Described>()) {
        if (!metric.fingerprint.empty()) {
            found.push_back(&metric);
        }
    }
    if (found.empty() &&
        std::ranges::any_of(result.entries, [](const Entry &one) { return one.name.ends_with(".p_value"); })) {
        bad_input("the ", which, " result is itself a comparison; pass the results of two evaluations");
    }
    if (found.empty()) {
        bad_input("the ", which, " result has no resamples to compare; evaluate both with interval=0.95");
    }
    for (const Entry &entry : result.entries) {
        const auto metric = std::ranges::find_if(found, [&](const Described *one) { return belongs_to(entry, *one); });
        if (metric != found.end() && !has_all_replicates(entry, **metric, result)) {
            refuse_comparison(**metric, "the ", which, " result lacks some \"replicates\" of ", in_quotes(entry.name),
                              "; pass the results as they were written");
        }
    }
    return found;
}

void check_paired(const Described &a, const Described &b, const Coverage &of_a, const Coverage &of_b) {
    if (a.name != b.name) {
        refuse_comparison(a, "it is ", in_quotes(a.name), " in the first result and ", in_quotes(b.name),
                          " in the second; evaluate both with the same metrics");
    }
    std::map<std::string, std::array<std::string, 2>> options;
    for (const auto &[metric, side] : {std::pair{&a, 0}, {&b, 1}}) {
        for (const auto &[option, value] : metric->options) {
            options.try_emplace(option, std::array<std::string, 2>{"none", "none"}).first->second.at(side) = value;
        }
    }
    for (const auto &[option, values] : options) {
        if (values[0] != values[1]) {
            refuse_comparison(a, "the option ", in_quotes(option), " is ", in_quotes(values[0]),
                              " in the first result and ", in_quotes(values[1]),
                              " in the second; evaluate both with the same options");
        }
    }
    if (a.fingerprint != b.fingerprint) {
        refuse_comparison(a, "the two runs counted other samples",
                          of_a.samples != of_b.samples ? cat(" (", of_a.samples, " and ", of_b.samples, ')')
                                                       : ", or gave them other ids or clusters",
                          "; a paired comparison needs the same samples under the same ids");
    }
}

double level_of(const Described &metric) {
    const auto option = std::ranges::find(metric.options, "interval", &ResolvedOptions::value_type::first);
    double level = 0;
    if (option != metric.options.end()) {
        std::from_chars(std::to_address(option->second.begin()), std::to_address(option->second.end()), level);
    }
    if (!(level > 0 && level < 1)) {
        refuse_comparison(metric, "its options have no valid interval; pass the results as they were written");
    }
    return level;
}

const Entry &counterpart(const Entry &entry, const Result &other, const Described &metric) {
    const auto found = std::ranges::find(other.entries, entry.name, &Entry::name);
    if (found == other.entries.end() || found->replicates.has_value() != entry.replicates.has_value()) {
        refuse_comparison(metric, "only one result has ", in_quotes(entry.name),
                          "; evaluate both with the same metrics");
    }
    if (!entry.replicates && !std::ranges::equal(entry.tensor.memory.bytes(), found->tensor.memory.bytes())) {
        refuse_comparison(metric, "the two runs have other groups; give by= the same values in both");
    }
    if (!std::ranges::equal(entry.tensor.view.dims(), found->tensor.view.dims()) ||
        (entry.replicates && entry.replicates->size() != found->replicates->size())) {
        refuse_comparison(metric, in_quotes(entry.name), " has shape ", describe(entry.tensor.view.dims()),
                          " in the first result and ", describe(found->tensor.view.dims()),
                          " in the second; give both the same classes, as num_classes does");
    }
    return *found;
}

Buffer difference(const Buffer &a, const Buffer &b) {
    Buffer result(a.size());
    std::ranges::transform(a.as<double>(), b.as<double>(), result.as<double>().begin(),
                           [](double first, double second) { return canonical(second - first); });
    return result;
}

/// The chance that a standard normal number is further from zero than this.
double two_sided(double deviation) { return std::erfc(deviation / std::numbers::sqrt2); }

double deviation_for(double level) {
    double deviation = 0;
    for (int power = 3; power > -50; --power) {
        const double further = deviation + std::ldexp(1.0, power);
        deviation = two_sided(further) > 1 - level ? further : deviation;
    }
    return deviation;
}

/// The two runs' skews and biases mostly cancel, so a difference is taken to be normal. Percentiles would also make too
/// little of a difference between quantiles.
void add_difference(const Entry &a, const Entry &b, double level, Result &result) {
    const Entry entry{.name = a.name,
                      .metric = a.metric,
                      .kind = a.kind,
                      .tensor = {difference(a.tensor.memory, b.tensor.memory), DType::float64, a.tensor.view.dims()}};
    const Buffer replicates = difference(*a.replicates, *b.replicates);
    std::vector<Interval> intervals = intervals_of(entry.tensor.view, replicates.as<double>(), level);
    std::vector<double> p_values(intervals.size());
    const double deviation = deviation_for(level);
    for (std::size_t i = 0; i < intervals.size(); ++i) {
        const double estimate = entry.tensor.memory.as<double>()[i];
        const double error = intervals[i].standard_error;
        intervals[i].low = canonical(estimate - deviation * error);
        intervals[i].high = canonical(estimate + deviation * error);
        p_values[i] = canonical(estimate == 0 && error == 0 ? 1 : two_sided(std::fabs(estimate) / error));
    }
    append_with_interval(entry, intervals, result.entries);
    result.entries.push_back(part_of(entry, "p_value", p_values));
    if (std::ranges::any_of(intervals, &Interval::has_no_width)) {
        result.warnings.push_back(
            cat(a.name, ": ", a.kind == DDPEVAL_KIND_SCALAR ? "the" : "some",
                " interval of the difference has no width, because the resamples all agree; ",
                "that does not make it certain, as rare cases may be missing from these samples"));
    }
}

void add_metric(const Described &metric, const Result &a, const Result &b, Result &result) {
    const auto has_by_group = [&](const Entry &entry) {
        return belongs_to(entry, metric) && entry.replicates && entry.name.ends_with(".by_group");
    };
    const bool has_groups = std::ranges::any_of(a.entries, has_by_group);
    for (const Entry &entry : a.entries) {
        if (has_groups && !entry.replicates && entry.name == metric.label + ".groups") {
            result.entries.push_back(counterpart(entry, b, metric));
        } else if (belongs_to(entry, metric) && entry.replicates) {
            add_difference(entry, counterpart(entry, b, metric), level_of(metric), result);
        }
    }
}

} // namespace

Result compare(const Result &a, const Result &b) {
    const std::vector<const Described *> of_a = with_intervals(a, "first");
    const std::vector<const Described *> of_b = with_intervals(b, "second");
    Result result;
    result.coverage = b.coverage;
    result.coverage.per_rank.clear();
    std::vector<std::string> compared;
    for (const Described *metric : of_a) {
        if (const auto same = std::ranges::find(of_b, metric->label, &Described::label); same != of_b.end()) {
            check_paired(*metric, **same, a.coverage, b.coverage);
            add_metric(*metric, a, b, result);
            compared.push_back(metric->label);
        }
    }
    if (compared.empty()) {
        bad_input("the results share no metric that has an interval: the first has ", in_quotes(of_a[0]->label),
                  " and the second ", in_quotes(of_b[0]->label), "; evaluate both with the same metrics and labels");
    }
    for (const auto &[run, which] : {std::pair{&a, "first"}, {&b, "second"}}) {
        for (const Described &metric : run->provenance->metrics) {
            if (std::ranges::count(compared, metric.label) == 0) {
                result.warnings.push_back(cat(metric.label, ": left out, as it has no interval in both results"));
                compared.push_back(metric.label);
            }
        }
        for (const std::string &warning : run->warnings) {
            result.warnings.push_back(cat("in the ", which, " result, ", warning));
        }
    }
    return result;
}

} // namespace ddpeval
