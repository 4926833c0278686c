#pragma once

#include <vector>

#include "metrics/accumulator/scanned.hpp"
#include "metrics/grouping/group_table.hpp"
#include "metrics/resampling/resampler.hpp"
#include "metrics/samples/id_log.hpp"
#include "metrics/samples/key_order.hpp"

namespace ddpeval {

/// Some samples of a batch that waited.
struct WaitingRun {
    const Scanned *scanned;
    Samples samples;
    const BatchIds *pieces;
};

/// The states of one fold under one grouping, and the way from them to its metrics' reports.
class Aggregation {
  public:
    Aggregation(const Plan &plan, const AggregationPlan &planned)
        : averages(planned.per_sample() || planned.per_group() ? planned.metrics.size() : 0), plan_(&plan),
          planned_(&planned), fold_(plan.folds()[planned.fold].fold) {}

    /// `pieces` has the ids of a batch that is in pieces, and is null for any other.
    void add(const Scanned &scanned, Samples samples, const BatchIds *pieces, MemoryBudget &budget);
    void add(std::span<const WaitingRun> runs, MemoryBudget &budget);

    // These two are collective, and use the states up.

    /// Averages the units of per= that were spread over the ranks, and appends the states that are to be summed.
    void prepare(Exchange &exchange, const KeyTexts &texts, std::vector<State *> &pooled);
    /// Once those states were summed. `reports` has one for each of the plan's metrics.
    void finish(Exchange &exchange, const KeyTexts &texts, Resampler &resampler, std::span<Report> reports);

    [[nodiscard]] std::size_t bytes() const;

    /// Of the fold's layout. A whole sample under per=sample is averaged at once, and has no state here.
    GroupTable groups;
    /// Under per=, for each metric: states of `average_fields`.
    std::vector<GroupTable> averages;

  private:
    [[nodiscard]] const LabelledMetric &labelled(std::size_t member) const {
        return plan_->metrics()[planned_->metrics[member]];
    }
    [[nodiscard]] const Metric &metric(std::size_t member) const { return *labelled(member).metric; }
    /// Of the samples or the groups that per= averages.
    [[nodiscard]] KeyOrder unit_keys(const KeyTexts &texts) const {
        return {planned_->per_group() ? planned_->grouping->config.per_group : plan_->id(), texts};
    }
    [[nodiscard]] Report blank_report(std::size_t member, MemoryBudget &budget) const;
    /// False, with nothing added, unless that is faster than taking the samples as they come.
    bool add_in_group_order(const Scanned &scanned, const SampleGroups &keys, Samples samples, MemoryBudget &budget);
    void add_each_sample(const Scanned &scanned, const SampleGroups &keys, Samples samples, const BatchIds *pieces,
                         MemoryBudget &budget);
    /// A sample or a group that per= averages.
    struct Unit {
        Key by;
        double weight;
        std::int64_t order;    ///< Its place among the keys, which matters only to highest= and lowest=.
        BucketSamples samples; ///< With interval=.
    };

    void average_group(Group &group, Exchange &holders, const KeyOrder &keys);
    void average_unit(State &state, const Unit &unit, Exchange &exchange);
    void note_unit(const LabelledMetric &of, const Unit &unit, Group &average, MemoryBudget &budget);
    /// A failure names the group.
    [[nodiscard]] Report group_report(std::size_t member, const Group &group, const KeyOrder &keys,
                                      const Report &overall, Exchange &holders) const;
    /// Gives the reports their replicates, if there are intervals, and returns the doubts of each.
    [[nodiscard]] std::vector<std::vector<std::string>> resample(Group &group, std::span<Report *const> reports,
                                                                 Resampler &resampler, Exchange &holders) const;
    void finish_pooled(Exchange &exchange, Resampler &resampler, std::span<Report> reports);
    void finish_groups(Exchange &exchange, const KeyTexts &texts, Resampler &resampler, std::span<Report> reports);
    void finish_average(std::size_t member, Exchange &exchange, const KeyTexts &texts, Resampler &resampler,
                        Report &report);

    const Plan *plan_;
    const AggregationPlan *planned_;
    const Fold *fold_;
    // Kept for their memory.
    State unit_;
    Report unit_report_;
};

} // namespace ddpeval
