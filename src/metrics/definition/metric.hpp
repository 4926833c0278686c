#pragma once

#include <cstddef>
#include <memory>

#include "metrics/batch/batch.hpp"
#include "metrics/batch/items.hpp"
#include "metrics/definition/report.hpp"
#include "metrics/state/buckets.hpp"
#include "metrics/state/exchange.hpp"
#include "metrics/state/state.hpp"

// A metric is three steps, and metrics share the first two wherever they can:
//
//     batch --Scan--> records --Fold--> state --Metric--> report
//
// The accumulator decides when each runs and on which samples. That is how ids, by= and per= work for every metric.
namespace ddpeval {

struct Resampling;

/// What a scan took from one batch. It may point into the caller's memory, so that folds read that with no copy.
class Records {
  public:
    virtual ~Records() = default;
    /// Copies what it borrows, as it has to wait for `finish`.
    virtual void detach() {}
    /// Once detached.
    [[nodiscard]] virtual std::size_t bytes() const = 0;
    /// False where it is known that the samples' states would be no smaller.
    [[nodiscard]] virtual bool may_condense() const { return true; }
    /// A copy of some samples, in that order, which lets a fold take each group's at once. Null if there is no way.
    [[nodiscard]] virtual std::unique_ptr<Records> picked(std::span<const std::int32_t> /*samples*/) const {
        return nullptr;
    }
    /// Writes each sample's largest absolute value, if these are plain values. Where no metric has a target, that is
    /// all by which to tell whether two samples with one id are the same.
    virtual bool magnitudes(std::span<float> /*of_samples*/) const { return false; }
};

class Scan {
  public:
    virtual ~Scan() = default;
    /// Checks the batch and reads it. This is the only step that may find fault with the input. What it records of a
    /// sample must be a function of that sample alone.
    virtual std::unique_ptr<Records> read(const Batch &batch) = 0;
};

/// Some samples of one batch.
struct RecordRun {
    const Records *records;
    Samples samples;
};

class Fold {
  public:
    explicit Fold(const Layout &fields) : layout(&fields) {}
    virtual ~Fold() = default;

    /// Adds some of a batch's samples to a state. It may be called for each sample, so its cost must follow the range.
    virtual void add(const Records &records, Samples samples, State &state) const = 0;
    /// Adds batches that waited, in order. A fold can share these between threads where one batch is too little work.
    virtual void add_runs(std::span<const RecordRun> runs, State &state) const {
        for (const RecordRun &run : runs) {
            add(*run.records, run.samples, state);
        }
    }
    /// Adds each sample to its bucket's state, or returns false. It is only for speed: where a sample is one item, a
    /// call of `add` for each costs more than the work.
    [[nodiscard]] virtual bool add_single_items(const Records & /*records*/, Samples /*samples*/,
                                                BucketStates /*states*/) const {
        return false;
    }

    /// Runs once before the metrics, when the totals are already those of all ranks: the place to repartition and
    /// sort rows, and to fill in the derived fields.
    virtual void settle(State & /*state*/, Exchange & /*exchange*/) const {}

    // What a state from a file is held against.

    /// No stored field has an element from this on, as far as options and properties tell.
    [[nodiscard]] virtual std::size_t elements() const { return 1; }
    /// Whether `add` could have written these rows.
    [[nodiscard]] virtual bool rows_are_valid(const State & /*state*/) const { return true; }

    const Layout *layout;
};

/// A fold of one scan's own kind of records.
template <class R> class FoldOf : public Fold {
  public:
    using Fold::Fold;

    void add(const Records &records, Samples samples, State &state) const final {
        add_records(static_cast<const R &>(records), samples, state);
    }

  private:
    virtual void add_records(const R &records, Samples samples, State &state) const = 0;
};

class Metric {
  public:
    Metric(Scan &source, const Fold &statistic) : scan(&source), fold(&statistic) {}
    virtual ~Metric() = default;
    /// Reports the same on every rank, from a settled state, which may be empty. Under per=sample it runs during
    /// `update`, once for each sample.
    virtual void compute(const State &state, Exchange &exchange, Report &report) const = 0;
    /// Collective. A metric that keeps rows may have a faster way to the resamples' reports than to sort and compute
    /// each. If so, it adds them and returns true.
    [[nodiscard]] virtual bool resample(const Resampling & /*resampling*/) const { return false; }

    Scan *scan;
    const Fold *fold;
    /// False if a caller's function decides which figures there are. An empty state then gives one NaN.
    bool has_fixed_form = true;
    /// Its value grows with the number of samples, which differs between resamples. They are scaled to make up for it.
    bool is_total = false;
};

} // namespace ddpeval
