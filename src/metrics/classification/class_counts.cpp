#include "metrics/classification/class_counts.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/verdicts.hpp"
#include "metrics/resampling/bucket_sums.hpp"

namespace ddpeval {
namespace {

/// Fills in totals that have their numbers. `Mass` is Exact, or an integer where counts will do.
template <class Mass, class Read>
void read_totals(const State &state, bool multilabel, const Read &read, std::span<ClassTotals> totals) {
    Mass whole{};
    for (const ClassTotals &one : totals) {
        whole += read(class_fields.support, one.number);
    }
    double greatest = MassUnit().rounded(whole);
    for (std::size_t i = 0; multilabel && i < totals.size(); ++i) {
        greatest = std::max(greatest, MassUnit().rounded(read(class_fields.labelled, totals[i].number)));
    }
    const MassUnit unit(greatest);
    const auto rounded = [&](const Mass &mass) { return unit.rounded(mass); };
    for (ClassTotals &one : totals) {
        const std::int64_t at = one.number;
        const Mass others = (multilabel ? read(class_fields.labelled, at) : whole) - read(class_fields.support, at);
        one = {.number = at,
               .hits = rounded(read(class_fields.hits, at)),
               .support = rounded(read(class_fields.support, at)),
               .predicted = rounded(read(class_fields.predicted, at)),
               .rejections = rounded(others - read(class_fields.predicted, at) + read(class_fields.hits, at)),
               .others = rounded(others),
               .seen = state.count(class_fields.support.items, at) != 0 ||
                       state.count(class_fields.predicted.items, at) != 0,
               .unit = unit};
    }
}

double penalty_of(Penalty penalty, std::int32_t target, std::int32_t predicted) {
    const double distance = std::fabs(static_cast<double>(target) - predicted);
    return penalty == Penalty::linear ? distance : distance * distance;
}

/// The same as by pairs, for classes that have too many of those.
void add_by_class(const Outcomes &outcomes, Samples samples, Penalty penalty, State &state) {
    const auto labels = outcomes.items.of(outcomes.labels, samples);
    const auto weights = outcomes.items.of(outcomes.weights, samples);
    const std::int32_t *const predicted = outcomes.items.of(outcomes.predicted, samples).data();
    Array<std::int32_t> keys(labels.size());
    std::transform(labels.begin(), labels.end(), predicted, keys.data(), std::equal_to());
    combine_keys(labels, labels.data(), 2, keys.data(), keys.data());
    for_each_mass(keys, 2 * outcomes.classes, weights, [&](std::int32_t key, const Mass &mass) {
        mass.add_to(state, class_fields.support, key / 2);
        mass.add_to(state, class_fields.hits, key / 2, key % 2);
    });
    combine_keys(labels, labels.data(), 0, predicted, keys.data());
    for_each_mass(keys, outcomes.classes, weights,
                  [&](std::int32_t key, const Mass &mass) { mass.add_to(state, class_fields.predicted, key); });
    // With so few items and classes, no total of squared distances leaves 64 bits.
    constexpr std::int64_t few = 1 << 20;
    if (penalty != Penalty::none && weights.empty() && std::ssize(labels) <= few && outcomes.classes <= few) {
        Array<std::int64_t> totals(outcomes.classes + 1, 0);
        std::int64_t *const of_class = totals.data() - no_label;
        const std::int32_t *guess = keys.data();
        for (const std::int64_t target : labels) {
            const std::int64_t distance = std::abs(target - *guess++);
            of_class[target] += penalty == Penalty::linear ? distance : distance * distance;
        }
        for (std::int64_t target = 0; target < outcomes.classes; ++target) {
            if (of_class[target] != 0) {
                state.sum(class_fields.penalties, target).add(of_class[target]);
            }
        }
    } else if (penalty != Penalty::none) {
        Array<double> penalties(labels.size());
        std::transform(labels.begin(), labels.end(), keys.data(), penalties.data(),
                       [=](std::int32_t target, std::int32_t guess) { return penalty_of(penalty, target, guess); });
        add_by_key(labels, outcomes.classes, penalties, weights,
                   [&](std::int32_t target) -> Exact & { return state.sum(class_fields.penalties, target); });
    }
}

/// The same as by pairs for a multilabel task without weights, with one visit to each of a class's counts.
void add_by_column(const Outcomes &outcomes, Samples samples, State &state) {
    const Array<std::int64_t> cells =
        count_cells(outcomes.items.of(outcomes.labels, samples), outcomes.items.of(outcomes.predicted, samples).data(),
                    2, outcomes.columns, outcomes.column_run);
    for (std::int64_t column = 0; column < outcomes.columns; ++column) {
        const std::int64_t *const own = &cells[4 * column];
        if (const std::int64_t labelled = own[0] + own[1] + own[2] + own[3]; labelled != 0) {
            state.count(class_fields.labelled.items, column) += labelled;
            state.count(class_fields.hits.items, column) += own[3];
            state.count(class_fields.support.items, column) += own[2] + own[3];
            state.count(class_fields.predicted.items, column) += own[1] + own[3];
        }
    }
}

} // namespace

std::vector<Total> ClassFold::totals() const {
    using cuda::By, cuda::Only, cuda::Term;
    if (config.scan->task() == Task::multilabel) {
        return {{class_fields.labelled, {.by = By::column}},
                {class_fields.hits, {.only = Only::true_positive, .by = By::column}},
                {class_fields.support, {.only = Only::positive, .by = By::column}},
                {class_fields.predicted, {.only = Only::predicted_positive, .by = By::column}}};
    }
    std::vector<Total> all{{class_fields.support, {.by = By::label}},
                           {class_fields.hits, {.only = Only::right, .by = By::label}},
                           {class_fields.predicted, {.by = By::predicted}}};
    if (config.penalty != Penalty::none) {
        const Term term = config.penalty == Penalty::linear ? Term::distance : Term::squared_distance;
        all.push_back({class_fields.penalties, {.term = term, .by = By::label}});
    }
    return all;
}

void ClassFold::add_records(const Outcomes &outcomes, Samples samples, State &state) const {
    constexpr std::int64_t many_samples = 8;
    if (config.scan->task() == Task::multilabel) {
        if (!outcomes.weighted() && outcomes.pair_offsets.empty() && samples.end - samples.begin >= many_samples) {
            add_by_column(outcomes, samples, state);
            return;
        }
        outcomes.for_each_pair(samples, [&](const Pair &pair) {
            pair.mass.add_to(state, class_fields.labelled, pair.column);
            pair.mass.add_to(state, class_fields.hits, pair.column, pair.target * pair.predicted);
            pair.mass.add_to(state, class_fields.support, pair.column, pair.target);
            pair.mass.add_to(state, class_fields.predicted, pair.column, pair.predicted);
        });
        return;
    }
    constexpr std::int64_t items_in_cell = 32;
    const std::int64_t count = std::ssize(outcomes.items.of(outcomes.labels, samples));
    if (keys_pay_off(count, 2 * outcomes.classes) && count / items_in_cell < outcomes.classes * outcomes.classes) {
        add_by_class(outcomes, samples, config.penalty, state);
        return;
    }
    outcomes.for_each_pair(samples, [&](const Pair &pair) {
        pair.mass.add_to(state, class_fields.support, pair.target);
        pair.mass.add_to(state, class_fields.hits, pair.target, static_cast<int>(pair.target == pair.predicted));
        pair.mass.add_to(state, class_fields.predicted, pair.predicted);
        if (config.penalty != Penalty::none) {
            state.sum(class_fields.penalties, pair.target)
                .add_product(penalty_of(config.penalty, pair.target, pair.predicted),
                             static_cast<double>(pair.mass.times), pair.mass.weight);
        }
    });
}

bool ClassFold::add_single_items(const Records &scanned, Samples samples, BucketStates states) const {
    const auto &outcomes = static_cast<const Outcomes &>(scanned);
    if (!outcomes.are_single_items() || config.scan->task() == Task::multilabel || config.penalty != Penalty::none) {
        return false;
    }
    const std::int32_t *const labels = outcomes.labels.data();
    const std::int32_t *const predicted = outcomes.predicted.data();
    const auto add = [=](std::int64_t i, const auto &count) {
        if (labels[i] != no_label) {
            ++count(class_fields.support.items, labels[i]);
            count(class_fields.hits.items, labels[i]) += static_cast<int>(labels[i] == predicted[i]);
            ++count(class_fields.predicted.items, predicted[i]);
        }
    };
    std::int32_t highest = 0;
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
        highest = std::max(highest, labels[i] != no_label ? std::max(labels[i], predicted[i]) : 0);
    }
    add_to_bucket_counts(states, samples, class_fields, highest + 1, add);
    return true;
}

Exact ClassMetric::sum_of(const State &state, MassField field) const {
    Exact total;
    for (const std::size_t at : state.elements(field.items)) {
        if (outcomes_->weighted()) {
            total += state.sum(field.weight, at);
        } else {
            total.add(state.count(field.items, at));
        }
    }
    return total;
}

std::vector<ClassTotals> ClassMetric::totals(const State &state, bool all, const MemoryBudget &budget) const {
    constexpr std::int64_t few_classes = 16;
    const bool multilabel = outcomes_->task() == Task::multilabel;
    std::vector<ClassTotals> totals;
    // A multilabel state has something of nearly every class.
    if (const std::int64_t classes = outcomes_->classes(); all || multilabel || classes <= few_classes) {
        budget.check(all ? classes * sizeof(ClassTotals) : 0);
        totals.resize(classes);
        for (std::int64_t at = 0; at < classes; ++at) {
            totals[at].number = at;
        }
    } else {
        for (const std::int64_t at : classes_with_items(state)) {
            totals.push_back({.number = at});
        }
    }
    if (outcomes_->weighted()) {
        const auto weight = [&](MassField field, std::size_t at) -> const Exact & {
            return state.sum(field.weight, at);
        };
        read_totals<Exact>(state, multilabel, weight, totals);
    } else {
        const auto count = [&](MassField field, std::size_t at) { return state.count(field.items, at); };
        read_totals<std::int64_t>(state, multilabel, count, totals);
    }
    return totals;
}

std::vector<std::int64_t> classes_with_items(const State &state) {
    std::vector<std::int64_t> classes;
    state.counts.for_each([&](std::size_t index, std::int64_t /*count*/) {
        const auto at = static_cast<std::int64_t>(index / class_fields.stride(FieldType::count));
        if (classes.empty() || classes.back() != at) {
            classes.push_back(at);
        }
    });
    return classes;
}

bool any_mass(std::span<const ClassTotals> totals) {
    return std::any_of(totals.begin(), totals.end(),
                       [](const ClassTotals &one) { return one.support + one.others > 0; });
}

} // namespace ddpeval
