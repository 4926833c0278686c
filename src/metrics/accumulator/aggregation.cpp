#include "metrics/accumulator/aggregation.hpp"

#include "metrics/grouping/average.hpp"
#include "metrics/grouping/extremes.hpp"
#include "metrics/grouping/form.hpp"
#include "metrics/grouping/group_order.hpp"
#include "metrics/grouping/group_results.hpp"
#include "metrics/resampling/interval.hpp"

namespace ddpeval {
namespace {

BucketSamples bucket_of(const SampleGroups &keys, std::int64_t sample) {
    return keys.tags.empty() ? BucketSamples() : BucketSamples::of_tag(keys.tags[sample]);
}

void note_in_bucket(const SampleGroups &keys, std::int64_t sample, Group &group, MemoryBudget &budget) {
    if (!keys.tags.empty()) {
        group.buckets.change(bucket_of(keys, sample), budget, [](State & /*state*/) {});
    }
}

/// With interval= a group's bucket counts its samples anyway. Without, the first one is kept for that alone.
void note_size(const Grouping &grouping, Samples added, Group &group, MemoryBudget &budget) {
    if (grouping.config.weighs_by_size && !grouping.config.resampling) {
        group.buckets.change({.count = added.end - added.begin}, budget, [](State & /*state*/) {});
    }
}

std::string_view first_of(const std::vector<std::string> &doubts) {
    return doubts.empty() ? std::string_view() : doubts.front();
}

} // namespace

void Aggregation::add(const Scanned &scanned, Samples samples, const BatchIds *pieces, MemoryBudget &budget) {
    if (planned_->grouping == nullptr) {
        groups.change({}, budget, [&](Group &group) { scanned.add(*plan_, planned_->fold, samples, group.state); });
        return;
    }
    const auto &keys = static_cast<const SampleGroups &>(*scanned.records[planned_->grouping_scan]);
    if (planned_->per_sample()) {
        add_each_sample(scanned, keys, samples, pieces, budget);
        return;
    }
    const auto add_to = [&](const GroupKey &key, Samples some) {
        groups.change(key, budget, [&](Group &group) {
            if (!keys.tags.empty() && !planned_->per_group()) {
                scanned.add(*plan_, planned_->fold, some, keys.tags, group.buckets, budget);
                return;
            }
            scanned.add(*plan_, planned_->fold, some, group.state);
            note_size(*planned_->grouping, some, group, budget);
            for (std::int64_t i = some.begin; i < some.end && !keys.tags.empty(); ++i) {
                note_in_bucket(keys, i, group, budget);
            }
        });
    };
    if (keys.live.empty() && keys.by.empty() && keys.per.empty()) {
        add_to({}, samples);
        return;
    }
    if (keys.tags.empty() && add_in_group_order(scanned, keys, samples, budget)) {
        return;
    }
    for (std::int64_t begin = samples.begin, end = 0; begin < samples.end; begin = end) {
        end = end_of_run(keys, {begin, samples.end});
        if (is_live(keys, begin)) {
            add_to(key_of(keys, begin), {begin, end, samples.order});
        }
    }
}

void Aggregation::add(std::span<const WaitingRun> runs, MemoryBudget &budget) {
    const std::size_t scan = plan_->folds()[planned_->fold].scan;
    const auto has_records = [&](const WaitingRun &run) { return run.scanned->records[scan] != nullptr; };
    if (planned_->grouping != nullptr || runs.size() <= 1 || !std::ranges::all_of(runs, has_records)) {
        for (const WaitingRun &run : runs) {
            add(*run.scanned, run.samples, run.pieces, budget);
        }
        return;
    }
    std::vector<RecordRun> own(runs.size());
    std::ranges::transform(runs, own.begin(), [&](const WaitingRun &run) {
        return RecordRun{run.scanned->records[scan].get(), run.samples};
    });
    groups.change({}, budget, [&](Group &group) { fold_->add_runs(own, group.state); });
}

bool Aggregation::add_in_group_order(const Scanned &scanned, const SampleGroups &keys, Samples samples,
                                     MemoryBudget &budget) {
    const Records *records = scanned.records[plan_->folds()[planned_->fold].scan].get();
    if (records == nullptr || fold_->layout->ordered()) {
        return false;
    }
    const GroupOrder order = order_by_group(keys, samples, records->bytes() / scanned.samples);
    const std::unique_ptr<Records> picked = order.groups.empty() ? nullptr : records->picked(order.samples);
    for (std::size_t g = 0; picked && g < order.groups.size(); ++g) {
        groups.change(order.groups[g].key, budget, [&](Group &group) {
            fold_->add(*picked, order.groups[g].places, group.state);
            note_size(*planned_->grouping, order.groups[g].places, group, budget);
        });
    }
    return picked != nullptr;
}

void Aggregation::add_each_sample(const Scanned &scanned, const SampleGroups &keys, Samples samples,
                                  const BatchIds *pieces, MemoryBudget &budget) {
    SoloExchange solo(budget);
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
        const Samples one{i, i + 1, samples.order};
        const double weight = keys.weights.empty() ? 1 : keys.weights[i];
        if (!is_live(keys, i)) {
            continue;
        }
        if (pieces != nullptr) {
            groups.change({.by = key_of(keys, i).by, .per = pieces->id(i)}, budget, [&](Group &group) {
                scanned.add(*plan_, planned_->fold, one, group.state);
                group.weights.add(weight);
                note_in_bucket(keys, i, group, budget);
            });
        } else if (weight != 0) {
            unit_.clear();
            scanned.add(*plan_, planned_->fold, one, unit_);
            const std::int64_t order = plan_->shows_ids() ? samples.order[i] : 0;
            average_unit(unit_, {key_of(keys, i).by, weight, order, bucket_of(keys, i)}, solo);
        }
    }
}

void Aggregation::average_group(Group &group, Exchange &holders, const KeyOrder &keys) {
    const WeightRange &weights = group.weights;
    if (weights.least < weights.greatest) {
        bad_input(planned_->grouping->config.sample_weight.name, " is both ", weights.least, " and ", weights.greatest,
                  " for the pieces of one sample, which per=sample joins; give every piece the weight of the whole ",
                  "sample");
    }
    Unit unit{group.key.by, weights.empty() ? 1 : weights.least, keys.of(group.key.per), {}};
    const ResamplingOptions *resampling = planned_->resampling();
    const bool by_size = planned_->grouping->config.weighs_by_size;
    if (resampling != nullptr || by_size) {
        group.buckets.sum(holders);
        unit.weight = by_size ? static_cast<double>(group.buckets.samples().count) : unit.weight;
    }
    if (resampling != nullptr) {
        if (group.buckets.size() > 1) {
            bad_input(labelled(0).label, ": ", (resampling->cluster ? resampling->cluster : resampling->id).input.name,
                      " differs within one of the ", planned_->per_group() ? "groups" : "samples",
                      " that per= averages, which can only be resampled ",
                      "whole; give cluster= an input that is the same for all of it, or leave cluster= out");
        }
        unit.samples = group.buckets.size() == 0 ? BucketSamples() : group.buckets.begin()->samples;
    }
    if (unit.weight != 0) {
        average_unit(group.state, unit, holders);
    }
}

void Aggregation::average_unit(State &state, const Unit &unit, Exchange &exchange) {
    fold_->settle(state, exchange);
    for (std::size_t member = 0; member < averages.size(); ++member) {
        unit_report_.figures.clear();
        unit_report_.warnings.clear();
        metric(member).compute(state, exchange, unit_report_);
        if (exchange.rank() == 0) {
            averages[member].change({.by = unit.by}, exchange.budget(),
                                    [&](Group &group) { note_unit(labelled(member), unit, group, exchange.budget()); });
        }
    }
}

void Aggregation::note_unit(const LabelledMetric &of, const Unit &unit, Group &average, MemoryBudget &budget) {
    if (!of.only_extremes) {
        if (!of.metric->has_fixed_form) {
            static const Report number{.figures = std::vector<Figure>(1), .warnings = {}};
            fit_to_form(number, of.label, "per= averages one number for each sample or group", unit_report_);
        }
        add_to_average(unit_report_, unit.weight, average.state);
        if (unit.samples.count != 0) {
            average.buckets.change(unit.samples, budget,
                                   [&](State &state) { add_to_means(unit_report_, unit.weight, state); });
        }
    }
    if (of.extremes && !planned_->by_group()) {
        const Figure &first = unit_report_.figures.front();
        if (first.kind != DDPEVAL_KIND_SCALAR) {
            bad_input(of.label, ": highest= and lowest= order by one number, but this metric has shape ",
                      describe(first.view().dims()),
                      "; average its classes or columns, or use by=id to get all values");
        }
        add_to_extremes(first.scalar, unit.order, of.extremes, average.state);
    }
}

void Aggregation::prepare(Exchange &exchange, const KeyTexts &texts, std::vector<State *> &pooled) {
    if (planned_->per_group() || (planned_->per_sample() && plan_->has_pieces())) {
        const KeyOrder keys = unit_keys(texts);
        groups.resolve(exchange, fold_->layout->keeps_rows(),
                       [&](Group &group, Exchange &holders) { average_group(group, holders, keys); });
    }
    if (planned_->by_group()) {
        return;
    }
    for (GroupTable &average : averages) {
        pooled.push_back(&average.pooled().state);
    }
    if (averages.empty()) {
        Group &all = groups.pooled();
        if (planned_->resampling() != nullptr) {
            all.state = all.buckets.merged(exchange.budget());
        }
        pooled.push_back(&all.state);
    }
}

void Aggregation::finish(Exchange &exchange, const KeyTexts &texts, Resampler &resampler, std::span<Report> reports) {
    if (!averages.empty()) {
        for (std::size_t member = 0; member < averages.size(); ++member) {
            finish_average(member, exchange, texts, resampler, reports[planned_->metrics[member]]);
        }
    } else if (planned_->by_group()) {
        finish_groups(exchange, texts, resampler, reports);
    } else {
        finish_pooled(exchange, resampler, reports);
    }
}

std::vector<std::vector<std::string>> Aggregation::resample(Group &group, std::span<Report *const> reports,
                                                            Resampler &resampler, Exchange &holders) const {
    std::vector<std::vector<std::string>> doubts(reports.size());
    if (const ResamplingOptions *options = planned_->resampling()) {
        std::vector<Resampler::Estimate> estimates;
        estimates.reserve(reports.size());
        for (std::size_t member = 0; member < reports.size(); ++member) {
            estimates.push_back({&metric(member), reports[member]});
        }
        const std::size_t units =
            resampler.resample(*options, group.buckets, group.state, estimates, planned_->by_group(), holders);
        for (std::size_t member = 0; member < reports.size(); ++member) {
            doubts[member] = doubts_of(*reports[member], labelled(member).interval, units);
        }
    }
    return doubts;
}

void Aggregation::finish_pooled(Exchange &exchange, Resampler &resampler, std::span<Report> reports) {
    Group &all = groups.pooled();
    fold_->settle(all.state, exchange);
    std::vector<Report *> own;
    for (std::size_t member = 0; member < planned_->metrics.size(); ++member) {
        metric(member).compute(all.state, exchange, *own.emplace_back(&reports[planned_->metrics[member]]));
    }
    const std::vector<std::vector<std::string>> doubts = resample(all, own, resampler, exchange);
    for (std::size_t member = 0; member < own.size(); ++member) {
        own[member]->warnings.insert(own[member]->warnings.end(), doubts[member].begin(), doubts[member].end());
    }
    exchange.budget().give_back(exchange.budget().limited() ? all.state.row_bytes() + all.buckets.bytes() : 0);
    groups = {};
}

Report Aggregation::blank_report(std::size_t member, MemoryBudget &budget) const {
    SoloExchange solo(budget);
    State empty;
    Report blank;
    fold_->settle(empty, solo);
    metric(member).compute(empty, solo, blank);
    return blank;
}

Report Aggregation::group_report(std::size_t member, const Group &group, const KeyOrder &keys, const Report &overall,
                                 Exchange &holders) const {
    Report own;
    try {
        metric(member).compute(group.state, holders, own);
        if (!metric(member).has_fixed_form) {
            fit_to_form(overall, labelled(member).label,
                        "by= needs the same parts and shapes for a group as for all samples", own);
        }
    } catch (Error &error) {
        // An error that came from another rank has it already.
        error.message +=
            error.agreed || error.rank >= 0 ? "" : cat(" (group ", keys.describe(keys.of(group.key.by)), ')');
        throw;
    }
    return own;
}

void Aggregation::finish_groups(Exchange &exchange, const KeyTexts &texts, Resampler &resampler,
                                std::span<Report> reports) {
    const KeyOrder order(planned_->grouping->config.by, texts);
    const bool resampled = planned_->resampling() != nullptr;
    std::vector<GroupResults> results;
    std::vector<Report> own(planned_->metrics.size());
    std::vector<Report *> to_resample;
    results.reserve(own.size());
    to_resample.reserve(own.size());
    for (Report &report : own) {
        results.emplace_back(order, resampled);
        to_resample.push_back(&report);
    }
    groups.resolve(exchange, fold_->layout->keeps_rows(), [&](Group &group, Exchange &holders) {
        const MemoryBudget before = holders.budget();
        if (resampled) {
            group.state = group.buckets.merged(holders.budget());
            holders.sum(group.state);
        }
        fold_->settle(group.state, holders);
        for (std::size_t member = 0; member < own.size(); ++member) {
            own[member] = group_report(member, group, order, reports[planned_->metrics[member]], holders);
        }
        std::vector<std::vector<std::string>> doubts;
        if (resampled) {
            doubts = resample(group, to_resample, resampler, holders);
            group.state = {};
            holders.budget() = before;
        }
        for (std::size_t member = 0; member < own.size() && holders.rank() == 0; ++member) {
            results[member].add(group.key.by, own[member], resampled ? first_of(doubts[member]) : "", holders.budget());
        }
    });
    for (std::size_t member = 0; member < results.size(); ++member) {
        Report &overall = reports[planned_->metrics[member]];
        const Report form = metric(member).has_fixed_form ? blank_report(member, exchange.budget()) : overall;
        results[member].report(form, exchange, overall);
    }
}

void Aggregation::finish_average(std::size_t member, Exchange &exchange, const KeyTexts &texts, Resampler &resampler,
                                 Report &report) {
    const Report blank = blank_report(member, exchange.budget());
    const std::string_view unit = planned_->per_sample() ? "sample" : "group";
    const ResamplingOptions *options = planned_->resampling();
    // Returns the doubts of the intervals.
    const auto report_group = [&](Group &group, Exchange &holders, Report &own) {
        const auto compute = [&](const State &state, Exchange &among, Report &into) {
            report_average(blank, unit, state, among, into);
        };
        compute(group.state, holders, own);
        if (options == nullptr) {
            return std::vector<std::string>();
        }
        const std::size_t units = resampler.resample(*options, group.buckets, compute, own, holders);
        return doubts_of(own, labelled(member).interval, units);
    };
    if (!planned_->by_group()) {
        Group &all = averages[member].pooled();
        if (!labelled(member).only_extremes) {
            for (const std::string &doubt : report_group(all, exchange, report)) {
                report.warn(doubt);
            }
            planned_->grouping->warn_of_weights(report);
        }
        report_extremes(all.state, labelled(member).extremes, unit_keys(texts), exchange, report);
        return;
    }
    const KeyOrder order(planned_->grouping->config.by, texts);
    GroupResults results(order, options != nullptr);
    averages[member].resolve(exchange, false, [&](Group &group, Exchange &holder) {
        Report own;
        const std::vector<std::string> doubts = report_group(group, holder, own);
        results.add(group.key.by, own, first_of(doubts), holder.budget());
    });
    SoloExchange solo(exchange.budget());
    Report blank_average;
    report_average(blank, unit, State(), solo, blank_average);
    results.report(blank_average, exchange, report);
}

std::size_t Aggregation::bytes() const {
    std::size_t total = groups.bytes();
    for (const GroupTable &average : averages) {
        total += average.bytes();
    }
    return total;
}

} // namespace ddpeval
