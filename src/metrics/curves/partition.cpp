#include "metrics/curves/partition.hpp"

#include "base/threads.hpp"
#include "kernels/partial_sort.hpp"

namespace ddpeval {
namespace {

/// Adds the mass of each of a state's lists to a field of `masses`.
template <class Row> void add_masses(const State &state, MassField field, State &masses) {
    using Traits = RowTraits<Row>;
    for (const std::size_t list : state.elements(Traits::field)) {
        Traits::add(Traits::at(masses, field, list), state.list(Traits::field, list).template as<Row>());
    }
}

template <class Row> void share_out(State &state, Exchange &exchange) {
    using Traits = RowTraits<Row>;
    State ties; // Its columns are the splitters.
    const Array<Splitter> splitters =
        partition_by_key<Row>(state, {.field = Traits::field, .per_column = 2}, exchange,
                              [&](std::size_t splitter, std::size_t list, std::span<Row> rows) {
                                  Traits::add(Traits::at(ties, curve_fields.tied, 2 * splitter + list % 2), rows);
                              });
    exchange.sum(std::array{&state, &ties});
    State held;
    if (const auto mine = static_cast<std::size_t>(exchange.rank() - 1); mine < splitters.size()) {
        state.raise(curve_fields.tied_key, 0, static_cast<std::int64_t>(splitters[mine].key));
        for (std::size_t label = 0; label < 2; ++label) {
            const std::size_t list = 2 * splitters[mine].column + label;
            Traits::at(held, curve_fields.lower, list) = Traits::at(state, curve_fields.tied, list) =
                Traits::at(ties, curve_fields.tied, 2 * mine + label);
        }
    }
    add_masses<Row>(state, curve_fields.lower, held);
    exchange.prefix_sum(held);
    state.merge(held);
}

template <class Row> void sort_columns(State &state, Curve::Visit visited) {
    std::vector<std::array<std::span<Row>, 2>> columns;
    std::vector<std::size_t> nanoseconds;
    std::size_t next = 0;
    for (const std::size_t list : state.elements(RowTraits<Row>::field)) {
        if (list >= next) {
            next = list / 2 * 2 + 2;
            columns.emplace_back();
            nanoseconds.push_back(0);
        }
        const std::span rows = state.list(RowTraits<Row>::field, list).template as<Row>();
        columns.back()[list % 2] = rows;
        nanoseconds.back() += rows.size_bytes();
    }
    for_each_task(nanoseconds, [&](std::size_t column) {
        const auto [negatives, positives] = columns[column];
        sort_keys(positives);
        visited == Curve::Visit::all ? sort_keys(negatives) : sort_around<Row>(negatives, positives);
    });
}

} // namespace

void partition_rows(State &state, RowKind kind, Curve::Visit visited, Exchange &exchange) {
    visit(kind, [&]<class Row>(Row) {
        add_masses<Row>(state, curve_fields.total, state);
        if (exchange.size() > 1) {
            share_out<Row>(state, exchange);
        }
        sort_columns<Row>(state, visited);
    });
}

} // namespace ddpeval
