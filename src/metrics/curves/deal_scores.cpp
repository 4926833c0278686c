#include "metrics/curves/deal_scores.hpp"

#include <algorithm>

#include "base/threads.hpp"
#include "kernels/transpose.hpp"

namespace ddpeval {
namespace {

/// `deal` writes up to `most` rows to the ends of the two lists, and returns their new ends.
template <class Row, class Deal> void append_dealt(std::size_t most, ByLabel<Rows> lists, const Deal &deal) {
    const ByLabel<Row> ends = deal(ByLabel<Row>{lists[0]->extend<Row>(most), lists[1]->extend<Row>(most)});
    for (std::size_t label = 0; label < ends.size(); ++label) {
        lists[label]->resize<Row>(ends[label] - lists[label]->as<Row>().data());
    }
}

template <class Key> void append_keys(std::span<const Key> keys, const std::uint8_t *labels, ByLabel<Rows> lists) {
    append_dealt<Key>(keys.size(), lists, [&](ByLabel<Key> places) { return split_keys(keys, labels, places); });
}

void append_weighted(const ScoredItems &records, std::size_t first, std::size_t count, std::size_t stride,
                     ByLabel<Rows> lists) {
    append_dealt<KeyValue>(count, lists, [&](ByLabel<KeyValue> places) {
        for (std::size_t i = first; i < first + count * stride; i += stride) {
            const double weight = records.weights[i / records.scores_per_item];
            if (weight != 0 && records.labels[i] != ScoredItems::skipped) {
                *places[records.labels[i]]++ = {
                    .value = std::bit_cast<std::uint64_t>(weight),
                    .key = records.wide.empty() ? key_of(double{score_of(records.narrow[i])}) : records.wide[i]};
            }
        }
        return places;
    });
}

/// A part of a table of scores whose columns lie side by side. It stays in the cache while it is read by column.
struct Tile {
    static constexpr std::size_t most_rows = 256;
    static constexpr std::size_t most_columns = 16;

    std::size_t first;
    std::size_t rows;
    std::span<const ByLabel<Rows>> lists; ///< For each of its columns.
};

/// The scores of a tile that are not negatives, which with many classes are few.
class Exceptions {
  public:
    struct Place {
        std::uint8_t row;
        std::uint8_t column;
        std::uint8_t label;
    };

    /// False if there are many.
    bool find(const ScoredItems &records, const Tile &tile) {
        static constexpr std::array<std::uint8_t, Tile::most_columns> negatives{};
        const std::size_t most = tile.rows * tile.lists.size() / rarity;
        for (std::size_t row = tile.rows; row-- > 0;) {
            const std::uint8_t *const labels = records.labels.data() + tile.first + row * records.columns;
            if (tile.lists.size() == negatives.size() && std::memcmp(labels, negatives.data(), negatives.size()) == 0) {
                continue;
            }
            for (std::size_t column = 0; column < tile.lists.size(); ++column) {
                places_[count_] = {static_cast<std::uint8_t>(row), static_cast<std::uint8_t>(column), labels[column]};
                count_ += labels[column] != 0 ? 1 : 0;
            }
            if (count_ > most) {
                return false;
            }
        }
        return true;
    }

    /// By falling row.
    [[nodiscard]] std::span<const Place> places() const { return {places_.data(), count_}; }

  private:
    static constexpr std::size_t rarity = 32;

    std::array<Place, (Tile::most_rows / rarity + 1) * Tile::most_columns> places_;
    std::size_t count_ = 0;
};

template <class Key> void deal_keys(const ScoredItems &records, const Key *all_keys, const Tile &tile) {
    constexpr std::size_t pitch = Tile::most_rows + 16; // A power of two would crowd a few sets of the cache.
    std::array<Key, Tile::most_columns * pitch> keys;
    transpose({.data = reinterpret_cast<const std::byte *>(all_keys + tile.first),
               .count = static_cast<std::int64_t>(tile.rows),
               .line_stride = static_cast<std::int64_t>(records.columns * sizeof(Key)),
               .length = std::ssize(tile.lists),
               .stride = sizeof(Key)},
              sizeof(Key), reinterpret_cast<std::byte *>(keys.data()), pitch);
    if (Exceptions exceptions; exceptions.find(records, tile)) {
        std::array<std::size_t, Tile::most_columns> negatives;
        negatives.fill(tile.rows);
        for (const auto [row, column, label] : exceptions.places()) {
            Key *const own = &keys[column * pitch];
            if (label == 1 && tile.lists[column][1] != nullptr) {
                tile.lists[column][1]->push_back(own[row]);
            }
            own[row] = own[--negatives[column]];
        }
        for (std::size_t column = 0; column < tile.lists.size(); ++column) {
            if (Rows *const list = tile.lists[column][0]) {
                list->append<Key>({&keys[column * pitch], negatives[column]});
            }
        }
        return;
    }
    std::array<std::uint8_t, Tile::most_columns * pitch> labels;
    transpose({.data = reinterpret_cast<const std::byte *>(records.labels.data() + tile.first),
               .count = static_cast<std::int64_t>(tile.rows),
               .line_stride = static_cast<std::int64_t>(records.columns),
               .length = std::ssize(tile.lists),
               .stride = 1},
              1, reinterpret_cast<std::byte *>(labels.data()), pitch);
    for (std::size_t column = 0; column < tile.lists.size(); ++column) {
        if (tile.lists[column][0] != nullptr) {
            append_keys<Key>({&keys[column * pitch], tile.rows}, &labels[column * pitch], tile.lists[column]);
        }
    }
}

void deal_tile(const ScoredItems &records, const Tile &tile) {
    if (records.weights.empty()) {
        records.wide.empty() ? deal_keys(records, records.narrow.data(), tile)
                             : deal_keys(records, records.wide.data(), tile);
        return;
    }
    for (std::size_t column = 0; column < tile.lists.size(); ++column) {
        if (tile.lists[column][0] != nullptr) {
            append_weighted(records, tile.first + column, tile.rows, records.columns, tile.lists[column]);
        }
    }
}

/// The columns [begin, end) of `rows` rows from the score `first` on.
void deal_columns(const ScoredItems &records, std::size_t first, std::size_t rows, std::span<const ByLabel<Rows>> lists,
                  std::size_t begin, std::size_t end) {
    const bool side_by_side = records.run == 1;
    for (std::size_t row = 0; row < rows; row += side_by_side ? Tile::most_rows : 1) {
        for (std::size_t column = begin; column < end; column += side_by_side ? Tile::most_columns : 1) {
            const std::size_t at = first + (row * records.columns + column) * records.run;
            if (side_by_side) {
                deal_tile(records, {.first = at,
                                    .rows = std::min(Tile::most_rows, rows - row),
                                    .lists = lists.subspan(column, std::min(Tile::most_columns, end - column))});
            } else if (lists[column][0] != nullptr) {
                pool_scores(records, at, at + records.run, lists[column]);
            }
        }
    }
}

template <class Key>
void deal_keys_to_buckets(const Key *keys, const std::uint8_t *labels, Samples samples, BucketStates states) {
    constexpr RowsField field = RowTraits<Key>::field;
    constexpr std::size_t lists = 2 * bucket_count;
    if (static_cast<std::size_t>(samples.end - samples.begin) < 2 * lists) {
        for (std::int64_t i = samples.begin; i < samples.end; ++i) {
            if (labels[i] != ScoredItems::skipped) {
                states.of(i).list(field, labels[i]).push_back(keys[i]);
            }
        }
        return;
    }
    // Each list is lengthened once. The skipped keys have lists of their own, after the others.
    const auto list_of = [&](std::int64_t i) { return labels[i] * bucket_count + states.tags[i] % bucket_count; };
    std::array<std::size_t, lists + bucket_count> counts{};
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
        ++counts[list_of(i)];
    }
    std::array<Key *, lists> ends;
    for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
        for (const std::size_t list : {bucket, bucket + bucket_count}) {
            if (counts[list] != 0) {
                ends[list] = states.all[bucket].state.list(field, list / bucket_count).extend<Key>(counts[list]);
                __builtin_prefetch(ends[list] + counts[list] - 1, 1);
            }
        }
    }
    for (std::int64_t i = samples.begin; i < samples.end; ++i) {
        if (const std::size_t list = list_of(i); list < lists) {
            *ends[list]++ = keys[i];
        }
    }
}

} // namespace

void deal_to_buckets(const ScoredItems &records, Samples samples, BucketStates states) {
    records.wide.empty() ? deal_keys_to_buckets(records.narrow.data(), records.labels.data(), samples, states)
                         : deal_keys_to_buckets(records.wide.data(), records.labels.data(), samples, states);
}

void pool_scores(const ScoredItems &records, std::size_t first, std::size_t end, ByLabel<Rows> lists) {
    if (!records.weights.empty()) {
        append_weighted(records, first, end - first, 1, lists);
    } else if (records.wide.empty()) {
        append_keys(std::span(records.narrow).subspan(first, end - first), &records.labels[first], lists);
    } else {
        append_keys(std::span(records.wide).subspan(first, end - first), &records.labels[first], lists);
    }
}

void deal_scores(const ScoredItems &records, std::size_t first, std::size_t end, std::span<const ByLabel<Rows>> lists,
                 bool shared) {
    const std::size_t rows = (end - first) / (records.columns * records.run);
    const std::size_t step = shared ? records.columns : records.run == 1 ? Tile::most_columns : 1;
    Split((records.columns + step - 1) / step, 2 * (end - first)).run([&](const LoopPart &part) {
        deal_columns(records, first, rows, lists, part.begin * step, std::min(part.end * step, records.columns));
    });
}

} // namespace ddpeval
