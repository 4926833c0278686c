#include "metrics/resampling/tagged_rows.hpp"

#include <utility>

#include "kernels/partial_sort.hpp"

namespace ddpeval {
namespace {

/// By column. Nothing saves them, so one field serves both types.
constexpr struct TaggedFields : Layout {
    RowsField tagged = rows<std::byte>("tagged", Role::derived);
} tagged_fields;

constexpr std::size_t kinds = Tagged<KeyValue>::kinds;

Array<BucketTerm> terms_of(const State &masses, std::size_t column, std::size_t label) {
    Array<BucketTerm> terms;
    for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
        if (const std::int64_t mass = masses.count(column * kinds + label * bucket_count + bucket); mass != 0) {
            terms.push_back({static_cast<double>(mass), bucket});
        }
    }
    return terms;
}

} // namespace

template <class Row> Row *TaggedRows<Row>::extend(std::size_t column, std::size_t count) {
    return lists_.list(tagged_fields.tagged, column).extend<Row>(count);
}

template <class Row> std::span<const Row> TaggedRows<Row>::rows(std::size_t column) const {
    return lists_.list(tagged_fields.tagged, column).as<Row>();
}

template <class Row> Array<BucketTerm> TaggedRows<Row>::total(std::size_t column, std::size_t label) const {
    return terms_of(total_, column, label);
}

template <class Row> Array<BucketTerm> TaggedRows<Row>::lower(std::size_t column, std::size_t label) const {
    return terms_of(lower_, column, label);
}

template <class Row> State TaggedRows<Row>::masses_here() const {
    State masses;
    for (const std::size_t column : lists_.elements(tagged_fields.tagged)) {
        std::array<std::int64_t, kinds> own{};
        for (const Row row : rows(column)) {
            own[Tagged<Row>::kind(row)] += Tagged<Row>::mass(row);
        }
        for (std::size_t kind = 0; kind < kinds; ++kind) {
            if (own[kind] != 0) {
                masses.count(column * kinds + kind) = own[kind];
            }
        }
    }
    return masses;
}

/// The rows that tie with a splitter are not sent. Their masses are, and become a few heavy rows.
template <class Row> void TaggedRows<Row>::share_out(Exchange &exchange) {
    using Tags = Tagged<Row>;
    State ties;
    const Array<Splitter> splitters =
        partition_by_key<Row>(lists_, {.field = tagged_fields.tagged, .payload = Tags::is_wide ? 0 : UINT32_MAX},
                              exchange, [&](std::size_t splitter, std::size_t /*list*/, std::span<Row> tied) {
                                  for (const Row row : tied) {
                                      ties.count(splitter * kinds + Tags::kind(row)) += Tags::mass(row);
                                  }
                              });
    exchange.sum(ties);
    const auto mine = static_cast<std::size_t>(exchange.rank() - 1);
    for (std::size_t kind = 0; mine < splitters.size() && kind < kinds; ++kind) {
        const std::uint64_t key = Tags::key(first_with<Row>(splitters[mine].key));
        for (std::uint64_t rest = std::as_const(ties).count(mine * kinds + kind); rest != 0;) {
            const std::uint64_t mass = std::min(rest, Tags::most_mass);
            *extend(splitters[mine].column, 1) = Tags::row(key, kind, mass);
            rest -= mass;
        }
    }
}

template <class Row> void TaggedRows<Row>::sort(Exchange &exchange) {
    MemoryBudget &budget = exchange.budget();
    budget.take(lists_.row_bytes());
    if (exchange.size() > 1) {
        share_out(exchange);
    }
    for (const std::size_t column : lists_.elements(tagged_fields.tagged)) {
        if constexpr (const std::span<Row> own = lists_.list(tagged_fields.tagged, column).as<Row>();
                      Tagged<Row>::is_wide) {
            sort_keys(own);
        } else {
            sort_by_upper_half(own);
        }
    }
    total_ = masses_here();
    if (exchange.size() > 1) {
        lower_ = total_;
        exchange.prefix_sum(lower_);
        exchange.sum(total_);
    }
    budget.check(total_.bytes() + lower_.bytes());
    budget.give_back(lists_.row_bytes());
}

template class TaggedRows<std::uint64_t>;
template class TaggedRows<KeyValue>;

} // namespace ddpeval
