#include "metrics/accumulator/scanned.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "metrics/batch/numbers.hpp"
#include "metrics/device/from_device.hpp"

namespace ddpeval {
namespace {

/// Records of up to so many bytes a sample are not worth the time of folding them twice.
constexpr std::size_t small_records = 64;

/// The samples' states under some folds of one scan; none if they would not save enough of the records: a quarter for
/// rows, and half for totals, which take far longer to write and read than the records take to fold. That is
/// asked of each fold by itself, so that metrics which share a scan never retain more than they would alone.
std::vector<std::unique_ptr<Condensed>> states_of(const Plan &plan, std::span<const std::size_t> folds,
                                                  const Records &records, std::int64_t samples) {
    std::vector<std::unique_ptr<Condensed>> all;
    for (const std::size_t fold : folds) {
        all.push_back(std::make_unique<Condensed>(*plan.folds()[fold].fold->layout));
    }
    const Array<std::int64_t> any_order(plan.ordered() ? samples : 0, 0);
    const std::size_t of_records = records.bytes() / samples;
    const std::int64_t least_to_judge = std::clamp<std::int64_t>(samples / 8, 1, 4);
    State state;
    for (std::int64_t done = 1; done <= samples; ++done) {
        std::size_t bytes = 0;
        bool each_saves = true;
        for (std::size_t f = 0; f < folds.size(); ++f) {
            const Fold &fold = *plan.folds()[folds[f]].fold;
            state.clear();
            fold.add(records, {done - 1, done, any_order.data()}, state);
            all[f]->append(state);
            bytes += all[f]->bytes();
            each_saves &= all[f]->bytes() <= of_records * (fold.layout->keeps_rows() ? 3 : 2) / 4 * done;
        }
        if (done >= least_to_judge && (!each_saves || bytes > of_records * done)) {
            return {};
        }
    }
    return all;
}

/// Takes the next scan's results from a device: records, or else the states of its folds.
void read_prescan(const Plan &plan, const Batch &batch, const Prescan &prescan, Scanned &scanned) {
    const std::size_t scan = scanned.records.size();
    scanned.records.push_back(prescan.read(batch));
    scanned.pooled.resize(plan.shared().scans.size());
    scanned.pooled[scan] = prescan.pooled;
    State state;
    for (std::size_t fold = 0; prescan.totals && fold < plan.folds().size(); ++fold) {
        if (const FoldPlan &planned = plan.folds()[fold]; planned.scan == scan) {
            scanned.condensed.resize(plan.folds().size());
            scanned.condensed[fold] = std::make_unique<Condensed>(*planned.fold->layout);
            for (std::int64_t sample = 0; sample < (prescan.pooled ? 1 : batch.samples); ++sample) {
                state.clear();
                prescan.totals(*planned.fold, sample, state);
                scanned.condensed[fold]->append(state);
            }
        }
    }
}

} // namespace

void Condensed::append(const State &state) {
    state.write(states_);
    starts_.push_back(states_.written().size());
}

void Condensed::add(Samples samples, State &state) const {
    State own;
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
        Reader reader(states_.written().subspan(starts_[i], starts_[i + 1] - starts_[i]));
        if (!layout_->ordered()) {
            state.merge(reader);
            continue;
        }
        own.clear();
        own.merge(reader);
        own.change_keys(*layout_, [&](std::int64_t /*key*/) { return samples.order[i]; });
        state.merge(own);
    }
}

Scanned Scanned::read(Plan &plan, const Batch &batch) {
    const SharedRanges sharing;
    Scanned scanned;
    scanned.samples = batch.samples;
    scanned.records.reserve(plan.shared().scans.size());
    for (const std::unique_ptr<Scan> &scan : plan.shared().scans) {
        const Prescan *prescan = find_from_device(batch, &FromDevice::prescans, scan.get());
        prescan != nullptr ? read_prescan(plan, batch, *prescan, scanned)
                           : scanned.records.push_back(scan->read(batch));
    }
    return scanned;
}

void Scanned::condense(const Plan &plan) {
    for (std::size_t scan = 0; scan < records.size(); ++scan) {
        if (!records[scan] || !records[scan]->may_condense() || records[scan]->bytes() / samples <= small_records) {
            continue;
        }
        std::vector<std::size_t> folds;
        for (std::size_t fold = 0; fold < plan.folds().size(); ++fold) {
            if (plan.folds()[fold].scan == scan) {
                folds.push_back(fold);
            }
        }
        std::vector<std::unique_ptr<Condensed>> states = states_of(plan, folds, *records[scan], samples);
        for (std::size_t f = 0; f < states.size(); ++f) {
            condensed.resize(plan.folds().size());
            condensed[folds[f]] = std::move(states[f]);
            records[scan].reset();
        }
    }
    for (const std::unique_ptr<Records> &left : records) {
        if (left) {
            left->detach();
        }
    }
}

void Scanned::add(const Plan &plan, std::size_t fold, Samples some, State &state) const {
    const FoldPlan &planned = plan.folds()[fold];
    if (!pooled.empty() && pooled[planned.scan]) {
        if (some.begin != 0 || some.end != samples) {
            fail(DDPEVAL_INTERNAL, "some samples are wanted of a batch that a device has pooled");
        }
        some.end = 1;
    }
    records[planned.scan] ? planned.fold->add(*records[planned.scan], some, state) : condensed[fold]->add(some, state);
}

void Scanned::add(const Plan &plan, std::size_t fold, Samples some, std::span<const std::uint64_t> tags,
                  Buckets &buckets, MemoryBudget &budget) const {
    const FoldPlan &planned = plan.folds()[fold];
    const bool all_at_once = records[planned.scan] && !budget.limited();
    for (; some.begin < some.end && !(all_at_once && buckets.full()); ++some.begin) {
        buckets.change(BucketSamples::of_tag(tags[some.begin]), budget,
                       [&](State &state) { add(plan, fold, {some.begin, some.begin + 1, some.order}, state); });
    }
    if (some.begin == some.end) {
        return;
    }
    const BucketStates states = buckets.note(tags, some.begin, some.end);
    if (!planned.fold->add_single_items(*records[planned.scan], some, states)) {
        for (std::int64_t i = some.begin; i < some.end; ++i) {
            planned.fold->add(*records[planned.scan], {i, i + 1, some.order}, states.of(i));
        }
    }
}

std::size_t Scanned::bytes() const {
    std::size_t total = sizeof *this;
    for (const auto &part : records) {
        total += part ? part->bytes() : 0;
    }
    for (const auto &part : condensed) {
        total += part ? part->bytes() : 0;
    }
    return total;
}

} // namespace ddpeval
