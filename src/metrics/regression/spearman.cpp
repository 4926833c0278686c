// spearman. The ranks share out the pairs by prediction to place the predictions, then by target to place the targets.
// "Place" is used here for what statisticians call a rank.
#include <algorithm>
#include <utility>

#include "base/threads.hpp"
#include "kernels/keys.hpp"
#include "metrics/regression/moments.hpp"
#include "metrics/state/range_partition.hpp"

namespace ddpeval {
namespace {

/// By column.
constexpr struct PlaceFields : Layout {
    RowsField pairs = rows<KeyValue>("pairs"); ///< The keys of a target and of its prediction.
    CountField items = count("items", Role::derived);
    // Sums of products of places.
    SumField of_predictions = sum("prediction_squares", Role::derived);
    SumField of_targets = sum("target_squares", Role::derived);
    SumField of_both = sum("products", Role::derived);
} place_fields;

/// Some rows of a tie of `size`, which comes after `before` of a column's `items`. They get twice the tie's mean place,
/// counted from the column's middle: a whole number, and the column's sum is zero.
void place_tie(std::span<KeyValue> rows, std::int64_t before, std::int64_t size, std::int64_t items) {
    for (KeyValue &row : rows) {
        row = {.value = static_cast<std::uint64_t>(2 * before + size - items), .key = row.value};
    }
}

void sort_and_place(std::span<KeyValue> rows, std::int64_t before, std::int64_t items) {
    sort_keys(rows);
    // Threads take whole ties, and placing overwrites the keys that tell where those start.
    const std::size_t parts = Split(rows.size(), 2 * rows.size()).parts();
    Array<KeyValue *> starts(parts + 1, rows.data());
    starts.back() += rows.size();
    for (std::size_t i = 1; i < parts; ++i) {
        starts[i] = std::lower_bound(starts[0], starts.back(), first_with<KeyValue>(rows[rows.size() * i / parts].key));
    }
    Split(parts, 2 * rows.size()).run([&](const LoopPart &part) {
        for (KeyValue *begin = starts[part.begin], *const last = starts[part.end]; begin != last;) {
            KeyValue *const end = std::find_if(begin, last, [&](auto &row) { return row.key != begin->key; });
            place_tie({begin, end}, before + (begin - rows.data()), end - begin, items);
            begin = end;
        }
    });
}

/// One pass over a state that has its `items`. Each row's value becomes its key, and the place of its old key becomes
/// its value.
class Placing {
  public:
    Placing(State &state, Exchange &exchange) : state_(&state), exchange_(&exchange) {}

    void run() {
        if (exchange_->size() > 1) {
            share_out();
        }
        const auto previous = static_cast<std::size_t>(exchange_->rank() - 1);
        for (const std::size_t column : state_->elements(place_fields.pairs)) {
            const std::int64_t before =
                previous < ties_.size() && ties_[previous].column == column ? ties_[previous].end() : 0;
            sort_and_place(rows_of(column), before, state_->count(place_fields.items, column));
        }
        for (std::size_t i = 0; i < ties_.size(); ++i) {
            place_tie(tied_rows_[i].as<KeyValue>(), ties_[i].before, ties_[i].size,
                      state_->count(place_fields.items, ties_[i].column));
            exchange_->budget().take(tied_rows_[i].bytes());
            state_->list(place_fields.pairs, ties_[i].column).append<KeyValue>(tied_rows_[i].as<KeyValue>());
        }
    }

  private:
    /// The rows of one key, on all ranks.
    struct Tie {
        [[nodiscard]] std::int64_t end() const { return before + size; }

        std::size_t column;
        std::int64_t before;
        std::int64_t size;
    };

    [[nodiscard]] std::span<KeyValue> rows_of(std::size_t column) const {
        return state_->list(place_fields.pairs, column).as<KeyValue>();
    }

    /// Leaves this rank's range in the state. The rows that tie with a splitter stay on their ranks, aside.
    void share_out() {
        tied_rows_.resize(exchange_->size());
        const Array<Splitter> splitters =
            partition_by_key<KeyValue>(*state_, {.field = place_fields.pairs}, *exchange_,
                                       [&](std::size_t splitter, std::size_t /*list*/, std::span<const KeyValue> rows) {
                                           tied_rows_[splitter].append(rows);
                                       });
        // For each splitter: its own rows, and those of its column on the rank before it.
        State sizes;
        for (std::size_t i = 0; i < splitters.size(); ++i) {
            sizes.count(2 * i) = std::ssize(tied_rows_[i].as<KeyValue>());
            sizes.count(2 * i + 1) =
                std::cmp_equal(i, exchange_->rank()) ? std::ssize(rows_of(splitters[i].column)) : 0;
        }
        exchange_->sum(sizes);
        for (std::size_t i = 0; i < splitters.size(); ++i) {
            const std::size_t column = splitters[i].column;
            const std::int64_t lower = i > 0 && ties_.back().column == column ? ties_.back().end() : 0;
            const std::int64_t before = lower + sizes.count(2 * i + 1);
            ties_.push_back({.column = column, .before = before, .size = sizes.count(2 * i)});
        }
    }

    State *state_;
    Exchange *exchange_;
    // By splitter.
    std::vector<Tie> ties_;
    std::vector<Rows> tied_rows_;
};

/// Holds a sum of products of places for up to 2^42 rows.
using SignedWide = __int128_t;

void add_wide(SignedWide value, Exact &total) {
    constexpr std::int64_t base = std::int64_t{1} << 48U;
    for (double unit = 1; value != 0; value /= base) {
        total.add_product(static_cast<double>(value % base), unit);
        unit *= static_cast<double>(base);
    }
}

class PlaceFold final : public FoldOf<Values> {
  public:
    explicit PlaceFold(const PairScan *scan) : FoldOf(place_fields), config(scan) {}

    void settle(State &state, Exchange &exchange) const override {
        for (const std::size_t column : state.elements(place_fields.pairs)) {
            state.count(place_fields.items, column) = std::ssize(state.list(place_fields.pairs, column).as<KeyValue>());
        }
        exchange.sum(state);
        Placing(state, exchange).run();
        Placing(state, exchange).run();
        State totals;
        for (const std::size_t column : state.elements(place_fields.pairs)) {
            SignedWide predictions = 0;
            SignedWide targets = 0;
            SignedWide both = 0;
            for (const KeyValue &row : state.list(place_fields.pairs, column).as<KeyValue>()) {
                const auto prediction = static_cast<std::int64_t>(row.key);
                const auto target = static_cast<std::int64_t>(row.value);
                both += SignedWide{prediction} * target;
                predictions += SignedWide{prediction} * prediction;
                targets += SignedWide{target} * target;
            }
            add_wide(both, totals.sum(place_fields.of_both, column));
            add_wide(targets, totals.sum(place_fields.of_targets, column));
            add_wide(predictions, totals.sum(place_fields.of_predictions, column));
        }
        exchange.sum(totals);
        state.sums = std::move(totals.sums);
    }

    [[nodiscard]] std::size_t elements() const override { return config->columns(); }
    [[nodiscard]] bool rows_are_valid(const State &state) const override {
        return state.all_rows<KeyValue>(place_fields.pairs, [](const KeyValue &row) {
            return is_key_of_number(row.key) && is_key_of_number(row.value);
        });
    }

    const PairScan *const config;

  private:
    void add_records(const Values &records, Samples samples, State &state) const override {
        records.for_each_block(samples, [&](const ColumnBlock &block) {
            auto *rows = state.list(place_fields.pairs, block.column).extend<KeyValue>(block.kept());
            for (std::size_t i = 0; i < block.targets.size(); ++i) {
                if (block.keep.empty() || block.keep[i] != 0) {
                    *rows++ = {.value = key_of(block.targets[i]), .key = key_of(block.values[i])};
                }
            }
        });
    }
};

class Spearman final : public Metric {
  public:
    Spearman(MetricBuilder &builder, const ColumnChoice &choice)
        : Metric(*choice.scan, builder.fold<PlaceFold>(choice.scan)), choice_(choice) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        std::vector<ColumnValue> columns = room_for_columns(*choice_.scan, exchange.budget());
        for (std::size_t column = 0; column < choice_.scan->columns(); ++column) {
            const Spread spread{.predictions = state.sum(place_fields.of_predictions, column),
                                .targets = state.sum(place_fields.of_targets, column),
                                .both = state.sum(place_fields.of_both, column)};
            columns.push_back(spread.correlation(Exact(state.count(place_fields.items, column))));
        }
        report_columns(columns, choice_.average, report);
    }

  private:
    ColumnChoice choice_;
};

} // namespace

std::unique_ptr<Metric> make_spearman(MetricBuilder &builder) {
    return std::make_unique<Spearman>(builder, ColumnChoice(builder, builder.unweighted(), {}));
}

} // namespace ddpeval
