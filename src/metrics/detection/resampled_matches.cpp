#include "metrics/detection/resampled_matches.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/wire.hpp"
#include "metrics/resampling/resampled_totals.hpp"
#include "metrics/state/range_partition.hpp"

namespace ddpeval {
namespace {

/// How many recall levels so many objects reach. Levels are rounded as in MatchFold.
double levels_reached(double found, double wanted) {
    constexpr double rounder = 0x1p52;
    const double recall = found / wanted;
    const double nearest = recall * (recall_levels - 1) + rounder - rounder;
    return found == 0 ? 0 : nearest + (nearest * 0.01 <= recall ? 1 : 0);
}

/// One class's detections, worst first. Each has its bucket in place of its label.
class ClassSweep {
  public:
    ClassSweep(const Resampling &resampling, std::size_t label, std::span<const MatchedDetection> unsorted)
        : resampling_(&resampling), label_(label) {
        const Array<KeyValue> order = ranking_of(unsorted);
        for (std::size_t i = order.size(); i-- > 0;) {
            detections_.push_back(unsorted[order[i].value]);
        }
    }

    /// For each derived element in turn, its value in all resamples: `found`, `found_within` and `precisions`.
    void write(const MatchRule &rule, Writer &writer) const {
        const auto write_values = [&](const Array<double> &values) { writer.bytes(std::as_bytes(std::span(values))); };
        writer.number(label_);
        for (std::size_t size = 0; size < sizes; ++size) {
            write_values(sums_of([&](const MatchedDetection &one) { return std::popcount(one.right[size]); }));
        }
        for (const std::int64_t cap : rule.max_detections) {
            write_values(sums_of(
                [&](const MatchedDetection &one) { return one.place < cap ? std::popcount(one.right[any_size]) : 0; }));
        }
        std::vector<Array<double>> precisions(precision_kinds(rule));
        for (std::size_t size = 0; size < sizes; ++size) {
            const Array<double> wanted = objects(size);
            precisions[size] = Array<double>(wanted.size(), 0);
            for (std::size_t step = 0; step < rule.thresholds.size(); ++step) {
                Array<double> own = interpolated(size, step, wanted);
                std::ranges::transform(precisions[size], own, precisions[size].begin(), std::plus());
                const auto shown = std::ranges::find(rule.shown, step, &MatchRule::Shown::step);
                if (size == any_size && shown != rule.shown.end()) {
                    precisions[sizes + (shown - rule.shown.begin())] = std::move(own);
                }
            }
        }
        std::ranges::for_each(precisions, write_values);
    }

  private:
    template <class Count> [[nodiscard]] Array<double> sums_of(const Count &count) const {
        std::array<double, bucket_count> counts{};
        for (const MatchedDetection &one : detections_) {
            counts[one.label] += count(one);
        }
        Array<BucketTerm> terms;
        for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
            if (counts[bucket] != 0) {
                terms.push_back({counts[bucket], bucket});
            }
        }
        return resampling_->multiplicities.sums_of(terms);
    }

    [[nodiscard]] Array<double> objects(std::size_t size) const {
        Array<BucketTerm> terms;
        for (const auto &[samples, state] : resampling_->buckets) {
            if (const std::int64_t count = state.count(match_fields.objects, label_ * sizes + size); count != 0) {
                terms.push_back({static_cast<double>(count), samples.number});
            }
        }
        return resampling_->multiplicities.sums_of(terms);
    }

    /// For each resample the sum, over the recall levels, of the best precision at that recall or above.
    [[nodiscard]] Array<double> interpolated(std::size_t size, std::size_t step, std::span<const double> wanted) const {
        const auto is_right = [&](const MatchedDetection &one) { return one.right[size] >> step & 1U; };
        const auto is_wrong = [&](const MatchedDetection &one) { return one.wrong[size] >> step & 1U; };
        Array<double> total(wanted.size(), 0);
        if (std::ranges::none_of(detections_, is_right)) {
            return total;
        }
        Array<double> right = sums_of(is_right);
        Array<double> wrong = sums_of(is_wrong);
        Array<double> best(wanted.size(), 0);
        Array<double> levels(wanted.size());
        std::ranges::transform(right, wanted, levels.begin(), levels_reached);
        Array<BucketTerm> passed;
        for (const MatchedDetection &one : detections_) {
            if (is_wrong(one) != 0) {
                passed.push_back({-1, static_cast<std::size_t>(one.label)});
            }
            if (is_right(one) == 0) {
                continue;
            }
            resampling_->multiplicities.add(passed, wrong);
            passed.clear();
            const std::uint8_t *times = resampling_->multiplicities.of(one.label);
            for (std::size_t r = 0; r < wanted.size(); ++r) {
                best[r] = std::max(best[r], right[r] / (right[r] + wrong[r]));
                right[r] -= times[r];
                const double still = levels_reached(right[r], wanted[r]);
                total[r] += (std::exchange(levels[r], still) - still) * best[r];
            }
        }
        resampling_->report_progress();
        return total;
    }

    const Resampling *resampling_;
    std::size_t label_;
    Array<MatchedDetection> detections_;
};

/// Adds one resample of what a ClassSweep wrote.
void read_class(Reader &reader, std::size_t resample, const MatchRule &rule, State &state) {
    const std::size_t caps = rule.max_detections.size();
    const std::size_t kinds = precision_kinds(rule);
    const std::size_t label = reader.number(limits::classes);
    const auto next = [&] {
        const std::span<const std::byte> values = reader.bytes();
        if (values.size() < (resample + 1) * sizeof(double)) {
            Reader::malformed();
        }
        return load<double>(&values[resample * sizeof(double)]);
    };
    for (std::size_t size = 0; size < sizes; ++size) {
        state.count(match_fields.found, label * sizes + size) = std::llround(next());
    }
    for (std::size_t cap = 0; cap < caps; ++cap) {
        state.count(match_fields.found_within, label * caps + cap) = std::llround(next());
    }
    for (std::size_t kind = 0; kind < kinds; ++kind) {
        state.sum(match_fields.precisions, label * kinds + kind).add(next());
    }
}

} // namespace

void resample_matches(const Resampling &resampling, const MatchRule &rule,
                      const std::function<void(const State &, Report &)> &compute) {
    Exchange &exchange = resampling.exchange;
    const std::size_t classes = resampling.settled.elements(match_fields.objects).size() / 2;
    const std::size_t each =
        (sizes + rule.max_detections.size() + precision_kinds(rule)) * resampling.multiplicities.padded();
    exchange.budget().check(resampling.buckets.row_bytes() + classes * each * sizeof(double));
    State rows;
    for (const auto &[samples, state] : resampling.buckets) {
        for (const std::size_t label : state.elements(match_fields.detections)) {
            if (resampling.settled.count(match_fields.objects, label * sizes + any_size) == 0) {
                continue;
            }
            for (MatchedDetection one : state.list(match_fields.detections, label).as<MatchedDetection>()) {
                one.label = static_cast<std::int32_t>(samples.number);
                rows.list(match_fields.detections, label).push_back(one);
            }
        }
    }
    if (exchange.size() > 1) {
        partition_by_list(rows, match_fields.detections, sizeof(MatchedDetection), exchange);
    }
    Writer mine;
    for (const std::size_t label : rows.elements(match_fields.detections)) {
        ClassSweep(resampling, label, rows.list(match_fields.detections, label).as<MatchedDetection>())
            .write(rule, mine);
    }
    const std::vector<Buffer> parts = exchange.gather(mine.take(), DDPEVAL_ALL_RANKS);
    ResampledTotals totals(resampling.buckets, resampling.multiplicities, exchange.budget());
    State state;
    resampling.replicates.compute_mine([&](std::size_t resample, Report &report) {
        state.clear();
        state.merge(totals.of(resample));
        for (const Buffer &part : parts) {
            for (Reader reader(part); !reader.done();) {
                read_class(reader, resample, rule, state);
            }
        }
        compute(state, report);
    });
}

} // namespace ddpeval
