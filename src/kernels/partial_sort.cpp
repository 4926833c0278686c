#include "kernels/partial_sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>

#include "base/array.hpp"
#include "kernels/sort_pieces.hpp"

namespace ddpeval {
namespace {

/// Past so many partitions the pivots are unlucky, and a sort bounds the time.
constexpr int deepest = 32;

template <class Row> std::size_t count_below(std::span<const Row> sorted, std::uint64_t key) {
    return std::lower_bound(sorted.begin(), sorted.end(), first_with<Row>(key)) - sorted.begin();
}

/// No row is below `floor`, which is the key of a pivot too.
template <class Row>
void arrange(std::span<Row> rows, std::span<const Row> pivots, std::optional<std::uint64_t> floor, int depth) {
    if (pivots.empty()) {
        if (floor) {
            partition_keys(rows, first_with<Row>(*floor + 1));
        }
        return;
    }
    if (rows.size() / pivots.size() < std::max<std::size_t>(pivots.size(), 32) || depth == deepest) {
        sort_keys(rows);
        return;
    }
    // A pivot near the middle of the rows: where a model is good, most of them then need only one pass.
    const std::size_t near = count_below(pivots, key_in(sampled_row<5>(rows, rows.size() / 2)));
    const std::uint64_t key = key_in(pivots[std::min(near, pivots.size() - 1)]);
    const std::size_t below = partition_keys(rows, first_with<Row>(key));
    arrange(rows.first(below), pivots.first(count_below(pivots, key)), floor, depth + 1);
    arrange(rows.subspan(below), pivots.subspan(count_below(pivots, key + 1)), key, depth + 1);
}

/// `keys` start at the place `first`.
void select_places(std::span<std::uint64_t> keys, std::size_t first, std::span<const std::size_t> places, int depth) {
    constexpr std::size_t few = 256;
    if (places.empty()) {
        return;
    }
    if (keys.size() <= few * places.size() || depth == deepest) {
        sort_keys(keys);
        return;
    }
    // A little towards the middle, so that the place is likely to be in the shorter part.
    const std::size_t place = places[places.size() / 2] - first;
    const std::size_t margin = keys.size() / 16;
    const std::uint64_t pivot = sampled_row<63>(keys, place < keys.size() / 2 ? place + margin : place - margin);
    const std::size_t below = partition_keys(keys, pivot);
    // A pivot that is low may be the least of a heavy tie, which must be got out of the way.
    const std::size_t above = below < margin ? below + partition_keys(keys.subspan(below), pivot + 1) : below;
    const auto before = [&](std::size_t end) { return std::ranges::lower_bound(places, first + end) - places.begin(); };
    select_places(keys.first(below), first, places.first(before(below)), depth + 1);
    select_places(keys.subspan(above), first + above, places.subspan(before(above)), depth + 1);
}

/// A radix sort from the lowest digit up, over only the bits in which the upper halves differ.
void sort_by_digits(std::span<std::uint64_t> rows, std::uint64_t *spare) {
    std::uint32_t least = UINT32_MAX;
    std::uint32_t most = 0;
    for (const std::uint64_t row : rows) {
        least = std::min(least, static_cast<std::uint32_t>(row >> 32U));
        most = std::max(most, static_cast<std::uint32_t>(row >> 32U));
    }
    constexpr unsigned widest_digit = 11;
    const auto bits = static_cast<unsigned>(std::bit_width(most - least));
    const unsigned passes = (bits + widest_digit - 1) / widest_digit;
    std::span<std::uint64_t> from = rows;
    for (unsigned pass = 0; pass < passes; ++pass) {
        const unsigned width = (bits + passes - 1) / passes;
        const auto digit = [floor = std::uint64_t{least} << 32U, shift = 32 + pass * width,
                            mask = (1U << width) - 1](std::uint64_t row) { return (row - floor) >> shift & mask; };
        std::array<std::uint32_t, 1U << widest_digit> places{};
        for (const std::uint64_t row : from) {
            ++places[digit(row)];
        }
        std::exclusive_scan(places.begin(), places.begin() + (1U << width), places.begin(), 0U);
        for (const std::uint64_t row : from) {
            spare[places[digit(row)]++] = row;
        }
        spare = std::exchange(from, {spare, rows.size()}).data();
    }
    if (from.data() != rows.data()) {
        std::ranges::copy(from, rows.begin());
    }
}

/// Cuts the rows down to pieces that fit the cache together with `spare`.
void sort_upper(std::span<std::uint64_t> rows, std::span<std::uint64_t> spare, int depth) {
    constexpr std::size_t few = 1024;
    if (rows.size() < few || depth == deepest) {
        sort_keys(rows);
    } else if (rows.size() <= spare.size()) {
        sort_by_digits(rows, spare.data());
    } else {
        const std::uint64_t pivot = sampled_row<31>(rows, rows.size() / 2) >> 32U << 32U;
        const std::size_t below = partition_keys(rows, pivot);
        // As in `select`, a low pivot may start a heavy tie.
        const std::size_t above =
            below < rows.size() / 8 ? below + partition_keys(rows.subspan(below), pivot | UINT32_MAX) : below;
        sort_upper(rows.first(below), spare, depth + 1);
        sort_upper(rows.subspan(above), spare, depth + 1);
    }
}

} // namespace

void sort_by_upper_half(std::span<std::uint64_t> rows) {
    for_each_piece(rows, [](const SortPiece<std::uint64_t> &piece) {
        constexpr std::size_t cached_rows = 24 << 10;
        Array<std::uint64_t> spare(std::min(piece.rows.size(), cached_rows));
        sort_upper(piece.rows, spare, 0);
    });
}

template <class Row> void sort_around(std::span<Row> rows, std::span<const Row> pivots) {
    for_each_piece(rows, [&](const SortPiece<Row> &piece) {
        const std::size_t end = piece.most != UINT64_MAX ? count_below(pivots, piece.most + 1) : pivots.size();
        arrange(piece.rows, pivots.first(end).subspan(count_below(pivots, piece.least)), std::nullopt, 0);
    });
}

template <class Row> std::size_t least_first(std::span<Row> rows, std::size_t count) {
    if (count > rows.size() / 3) {
        return rows.size();
    }
    // Dealt to `count` hands, the rows have that many that are no greater than the greatest of the hands' least.
    Array<std::uint64_t> hands(count, UINT64_MAX);
    for (std::size_t first = 0; first + count <= rows.size(); first += count) {
        std::transform(hands.begin(), hands.end(), rows.data() + first, hands.begin(),
                       [](std::uint64_t least, const Row &row) { return std::min(least, key_in(row)); });
    }
    return partition_keys(rows, first_with<Row>(std::ranges::max(hands) + 1));
}

void sort_places(std::span<std::uint64_t> keys, std::span<const std::size_t> places) {
    select_places(keys, 0, places, 0);
}

template void sort_around(std::span<std::uint32_t>, std::span<const std::uint32_t>);
template void sort_around(std::span<std::uint64_t>, std::span<const std::uint64_t>);
template void sort_around(std::span<KeyValue>, std::span<const KeyValue>);
template std::size_t least_first(std::span<std::uint64_t>, std::size_t);
template std::size_t least_first(std::span<KeyValue>, std::size_t);

} // namespace ddpeval
