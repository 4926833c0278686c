#include "metrics/detection/match_fold.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "base/threads.hpp"
#include "kernels/sort.hpp"
#include "metrics/state/range_partition.hpp"

namespace ddpeval {
namespace {

/// The sum, over the recall levels, of the best precision at that recall or above. `precisions` has one for each
/// object found, in order.
double interpolated(std::span<const double> precisions, std::int64_t wanted) {
    double total = 0;
    double best = 0;
    std::size_t found = precisions.size();
    for (std::size_t level = recall_levels; level-- > 0;) {
        // Levels are rounded as numpy.linspace rounds them, which decides cases such as 35 of 100.
        const double recall = static_cast<double>(level) * 0.01;
        for (; found > 0 && static_cast<double>(found) / static_cast<double>(wanted) >= recall; --found) {
            best = std::max(best, precisions[found - 1]);
        }
        total += best;
    }
    return total;
}

/// The address may lie outside any object, so it is a number.
void prefetch_after(const void *place, std::uintptr_t bytes) {
    __builtin_prefetch(reinterpret_cast<const void *>(reinterpret_cast<std::uintptr_t>(place) + bytes));
}

const MatchedImages &images_of(const RecordRun &run) { return static_cast<const MatchedImages &>(*run.records); }

std::span<const MatchedDetection> verdicts_of(const RecordRun &run) {
    const MatchedImages &images = images_of(run);
    return std::span(images.verdicts)
        .first(images.starts[run.samples.end].verdict)
        .subspan(images.starts[run.samples.begin].verdict);
}

void add_objects(const MatchedImages &records, Samples samples, State &state) {
    const MatchedImages::Start &begin = records.starts[samples.begin];
    const MatchedImages::Start &end = records.starts[samples.end];
    state.count(match_fields.inverted) += end.inverted - begin.inverted;
    state.count(match_fields.empty) += end.empty - begin.empty;
    for (const auto &wanted : std::span(records.wanted).subspan(begin.wanted, end.wanted - begin.wanted)) {
        state.raise(match_fields.largest_label, 0, wanted.label);
        for (std::size_t size = 0; size < sizes; ++size) {
            if (wanted.counts_as[size]) {
                ++state.count(match_fields.objects, wanted.label * sizes + size);
            }
        }
    }
}

/// Each goes to `place_of(label)`, with the order of its image.
template <class Place> void copy_verdicts(const MatchedImages &records, Samples samples, const Place &place_of) {
    for (std::int64_t image = samples.begin; image < samples.end; ++image) {
        for (std::size_t i = records.starts[image].verdict; i < records.starts[image + 1].verdict; ++i) {
            const MatchedDetection &verdict = records.verdicts[i];
            MatchedDetection *const kept = place_of(verdict.label);
            *kept = verdict;
            kept->image = samples.order[image];
            // Records that waited have left the cache, and the classes' lists are more than the processor follows.
            prefetch_after(&verdict, 2048);
            prefetch_after(kept, 256);
        }
    }
}

/// Lengthens the classes' lists by some counts for each part of a loop, and gives the place at which each part starts.
std::vector<std::vector<MatchedDetection *>> make_room(std::span<std::vector<std::size_t>> counts, State &state) {
    const std::size_t classes = std::ranges::max_element(counts, {}, &std::vector<std::size_t>::size)->size();
    std::vector places(counts.size(), std::vector<MatchedDetection *>(classes));
    for (std::vector<std::size_t> &own : counts) {
        own.resize(classes);
    }
    for (std::size_t label = 0; label < classes; ++label) {
        std::size_t total = 0;
        for (const std::vector<std::size_t> &own : counts) {
            total += own[label];
        }
        if (total == 0) {
            continue;
        }
        state.raise(match_fields.largest_label, 0, static_cast<std::int64_t>(label));
        auto *next = state.list(match_fields.detections, label).extend<MatchedDetection>(total);
        for (std::size_t part = 0; part < counts.size(); ++part) {
            places[part][label] = std::exchange(next, next + counts[part][label]);
        }
    }
    return places;
}

/// A verdict at one size.
struct SizeVerdict {
    std::uint16_t right;
    std::uint16_t wrong;
};
using SizeVerdicts = std::array<Array<SizeVerdict>, sizes>;

/// One class's verdicts in order, for each size those that are not ignored at every threshold.
SizeVerdicts best_first(std::span<const MatchedDetection> verdicts) {
    const Array<KeyValue> order = ranking_of(verdicts);
    SizeVerdicts outcomes;
    for (std::size_t i = 0; i < order.size(); ++i) {
        // The verdicts lie far apart, and the branches below keep the processor from reading ahead by itself.
        constexpr std::size_t ahead = 16;
        __builtin_prefetch(&verdicts[order[std::min(i + ahead, order.size() - 1)].value].right);
        const MatchedDetection &verdict = verdicts[order[i].value];
        for (std::size_t size = 0; size < sizes; ++size) {
            if ((verdict.right[size] | verdict.wrong[size]) != 0) {
                outcomes[size].push_back({verdict.right[size], verdict.wrong[size]});
            }
        }
    }
    return outcomes;
}

/// For each threshold, the precision at each object that is found.
using Precisions = std::array<std::vector<double>, most_thresholds>;

void find_precisions(std::span<const SizeVerdict> outcomes, const MatchRule &rule, Precisions &precisions) {
    const std::uint16_t every_threshold = rule.every_threshold();
    std::ranges::for_each(precisions, &std::vector<double>::clear);
    // Most detections match nothing, and those are counted once for all thresholds.
    std::size_t always_wrong = 0;
    std::array<std::size_t, most_thresholds> wrong{};
    for (const SizeVerdict outcome : outcomes) {
        if (outcome.wrong == every_threshold) {
            ++always_wrong;
            continue;
        }
        for (std::size_t step = 0; step < rule.thresholds.size(); ++step) {
            wrong[step] += outcome.wrong >> step & 1U;
        }
        for (unsigned steps = outcome.right & every_threshold; steps != 0; steps &= steps - 1) {
            const int step = std::countr_zero(steps);
            const std::size_t right = precisions[step].size() + 1;
            precisions[step].push_back(static_cast<double>(right) /
                                       static_cast<double>(right + wrong[step] + always_wrong));
        }
    }
}

void accumulate(std::size_t label, const SizeVerdicts &outcomes, const MatchRule &rule, const State &totals,
                State &derived) {
    const std::size_t first = label * precision_kinds(rule);
    Precisions precisions;
    for (std::size_t size = 0; size < sizes; ++size) {
        if (std::as_const(derived).count(match_fields.found, label * sizes + size) == 0) {
            continue;
        }
        find_precisions(outcomes[size], rule, precisions);
        for (std::size_t step = 0; step < rule.thresholds.size(); ++step) {
            const double total =
                interpolated(precisions[step], totals.count(match_fields.objects, label * sizes + size));
            derived.sum(match_fields.precisions, first + size).add(total);
            for (std::size_t shown = 0; size == any_size && shown < rule.shown.size(); ++shown) {
                if (rule.shown[shown].step == step) {
                    derived.sum(match_fields.precisions, first + sizes + shown).add(total);
                }
            }
        }
    }
}

} // namespace

Array<KeyValue> ranking_of(std::span<const MatchedDetection> verdicts) {
    Array<KeyValue> order(verdicts.size());
    for (std::size_t i = 0; i < verdicts.size(); ++i) {
        order[i] = {.value = i, .key = ~verdicts[i].score_key};
    }
    sort_keys(order);
    for (KeyValue *begin = order.begin(); begin != order.end();) {
        KeyValue *const end =
            std::find_if(begin, order.end(), [&](const KeyValue &row) { return row.key != begin->key; });
        std::ranges::sort(begin, end, {}, [&](const KeyValue &row) {
            return std::pair(verdicts[row.value].image, verdicts[row.value].place);
        });
        begin = end;
    }
    return order;
}

void MatchFold::add_records(const MatchedImages &records, Samples samples, State &state) const {
    add_objects(records, samples, state);
    std::int32_t largest = -1;
    copy_verdicts(records, samples, [&](std::int32_t label) {
        largest = std::max(largest, label);
        return state.list(match_fields.detections, label).extend<MatchedDetection>(1);
    });
    if (largest >= 0) {
        state.raise(match_fields.largest_label, 0, largest);
    }
}

void MatchFold::add_runs(std::span<const RecordRun> runs, State &state) const {
    std::size_t nanoseconds = 0;
    for (const RecordRun &run : runs) {
        nanoseconds += 20 * verdicts_of(run).size();
    }
    const Split split(std::min(runs.size(), threads_at_hand()), nanoseconds);
    if (split.parts() == 1) {
        Fold::add_runs(runs, state);
        return;
    }
    const auto runs_of = [&](const LoopPart &part) {
        return runs.first(runs.size() * (part.index + 1) / split.parts())
            .subspan(runs.size() * part.index / split.parts());
    };
    // Each thread counts its detections of every class, and then fills as many places of the class's list.
    std::vector<std::vector<std::size_t>> counts(split.parts());
    split.run([&](const LoopPart &part) {
        std::vector<std::size_t> own;
        for (const RecordRun &run : runs_of(part)) {
            for (const MatchedDetection &verdict : verdicts_of(run)) {
                own.resize(std::max<std::size_t>(own.size(), verdict.label + 1));
                ++own[verdict.label];
            }
        }
        counts[part.index] = std::move(own);
    });
    std::vector<std::vector<MatchedDetection *>> places = make_room(counts, state);
    split.run([&](const LoopPart &part) {
        for (const RecordRun &run : runs_of(part)) {
            copy_verdicts(images_of(run), run.samples, [&](std::int32_t label) { return places[part.index][label]++; });
        }
    });
    for (const RecordRun &run : runs) {
        add_objects(images_of(run), run.samples, state);
    }
}

bool MatchFold::rows_are_valid(const State &state) const {
    return state.maximum(match_fields.largest_label) < most_classes();
}

void MatchFold::count_found(std::size_t label, std::span<const MatchedDetection> detections, State &derived) const {
    const std::vector<std::int64_t> &caps = config->rule.max_detections;
    std::array<std::int64_t, sizes> found{};
    std::vector<std::int64_t> within(caps.size());
    for (const MatchedDetection &verdict : detections) {
        if (std::bit_cast<std::uint64_t>(verdict.right) == 0) {
            continue;
        }
        for (std::size_t size = 0; size < sizes; ++size) {
            found[size] += std::popcount(verdict.right[size]);
        }
        for (std::size_t cap = 0; cap < caps.size() && verdict.right[any_size] != 0; ++cap) {
            within[cap] += verdict.place < caps[cap] ? std::popcount(verdict.right[any_size]) : 0;
        }
    }
    for (std::size_t size = 0; size < sizes; ++size) {
        derived.count(match_fields.found, label * sizes + size) = found[size];
    }
    for (std::size_t cap = 0; cap < caps.size(); ++cap) {
        derived.count(match_fields.found_within, label * caps.size() + cap) = within[cap];
    }
}

void MatchFold::settle(State &state, Exchange &exchange) const {
    const State &totals = state;
    // A class with no object has no use for its detections.
    for (const std::size_t label : state.elements(match_fields.detections)) {
        if (totals.count(match_fields.objects, label * sizes + any_size) == 0) {
            state.list(match_fields.detections, label) = {};
        }
    }
    if (exchange.size() > 1) {
        partition_by_list(state, match_fields.detections, sizeof(MatchedDetection), exchange);
    }
    const std::vector<std::size_t> labels = state.elements(match_fields.detections);
    std::vector<std::size_t> nanoseconds;
    for (const std::size_t label : labels) {
        const std::span detections = totals.list(match_fields.detections, label).as<MatchedDetection>();
        exchange.budget().check(detections.size_bytes());
        nanoseconds.push_back(100 * detections.size());
    }
    State derived;
    std::mutex merging;
    for_each_task(nanoseconds, [&](std::size_t task) {
        const std::size_t label = labels[task];
        const std::span detections = totals.list(match_fields.detections, label).as<MatchedDetection>();
        State own;
        count_found(label, detections, own);
        accumulate(label, best_first(detections), config->rule, totals, own);
        const std::lock_guard lock(merging);
        derived.merge(own);
    });
    exchange.sum(derived);
    state.merge(derived);
}

} // namespace ddpeval
