#include "metrics/grouping/group_table.hpp"

#include <algorithm>
#include <utility>

#include "base/hash.hpp"
#include "base/wire.hpp"
#include "kernels/keys.hpp"

namespace ddpeval {
namespace {

/// What follows in a message to the groups' owner.
enum GroupMessage : std::uint8_t { plain_group, weighted_group, another_round };

void write_group(const Group &group, Writer &writer) {
    writer.number(group.weights.empty() ? plain_group : weighted_group);
    for (const Key &key : {group.key.by, group.key.per}) {
        writer.integer(key.low);
        writer.number(key.high);
    }
    if (!group.weights.empty()) {
        writer.value(group.weights);
    }
    group.state.write(writer);
    group.buckets.write(writer);
}

void merge_weights(WeightRange &weights, const WeightRange &other) {
    if (!other.empty()) {
        weights.add(other.least);
        weights.add(other.greatest);
    }
}

void sum_group(Group &group, Exchange &exchange) {
    State weights;
    weights.raise(0, signed_key_of(-group.weights.least));
    weights.raise(1, signed_key_of(group.weights.greatest));
    exchange.sum(std::array{&group.state, &weights});
    group.weights = {.least = -score_of_signed(weights.maximum(0)), .greatest = score_of_signed(weights.maximum(1))};
}

} // namespace

std::uint64_t GroupKey::hash() const { return hash_combine(by.low ^ by.high, per.low ^ per.high); }

std::size_t GroupTable::bytes() const {
    std::size_t total = 0;
    for (const Group &group : groups_) {
        total += bytes_of(group) + group.buckets.bytes();
    }
    return total;
}

void GroupTable::merge(GroupTable other, MemoryBudget &budget) {
    for (Group &theirs : other.groups_) {
        const bool fresh = groups_.find(theirs.key) == nullptr;
        change(theirs.key, budget, [&](Group &mine) {
            Buckets buckets = std::exchange(theirs.buckets, {});
            if (fresh) {
                mine = std::move(theirs);
            } else {
                mine.state.merge(std::exchange(theirs.state, {}));
                merge_weights(mine.weights, theirs.weights);
            }
            mine.buckets.merge(std::move(buckets), budget);
        });
    }
}

void GroupTable::release(Group &group, MemoryBudget &budget) {
    budget.give_back(budget.limited() ? group.state.bytes() + group.buckets.bytes() : 0);
    group = {.key = group.key, .gone = true};
}

void GroupTable::resolve(Exchange &exchange, bool may_be_large, const Visitor &visitor) {
    if (exchange.size() > 1) {
        if (may_be_large) {
            resolve_large(exchange, visitor);
        }
        send_to_owners(exchange);
    }
    MemoryBudget &budget = exchange.budget();
    SoloExchange solo(budget);
    for (Group &group : groups_) {
        if (!group.gone) {
            const std::size_t counted = budget.limited() ? group.state.bytes() + group.buckets.bytes() : 0;
            visitor(group, solo);
            group.state = {};
            group.buckets = {};
            budget.give_back(counted);
        }
    }
    budget.give_back(groups_.size() * KeyedList<Group>::entry_bytes);
    groups_ = {};
}

void GroupTable::resolve_large(Exchange &exchange, const Visitor &visitor) {
    // A group is large if some rank has so much of it that one owner could end up with more than a rank's share.
    constexpr std::size_t least_share = std::size_t{1} << 20U;
    const auto ranks = static_cast<std::size_t>(exchange.size());
    std::size_t held = 0;
    for (const Group &group : groups_) {
        held += group.row_bytes();
    }
    const std::size_t threshold = std::max(least_share, held / 2) / ranks;
    Array<GroupKey> mine;
    for (const Group &group : groups_) {
        if (group.row_bytes() > threshold) {
            mine.push_back(group.key);
        }
    }
    Array<GroupKey> large = exchange.join(std::move(mine));
    std::sort(large.begin(), large.end());
    for (const GroupKey &key : std::span(large.begin(), std::unique(large.begin(), large.end()))) {
        Group &group = groups_.at(key);
        sum_group(group, exchange);
        visitor(group, exchange);
        release(group, exchange.budget());
    }
}

void GroupTable::send_to_owners(Exchange &exchange) {
    // Groups travel a few at a time, so that those that arrive take the memory of those that left while it is cached.
    constexpr std::size_t cached_bytes = std::size_t{1} << 19U;
    constexpr std::size_t least_message_bytes = std::size_t{1} << 16U;
    const auto ranks = static_cast<std::size_t>(exchange.size());
    const std::size_t round_bytes = std::max(cached_bytes, least_message_bytes * ranks);
    const std::size_t held = groups_.size();
    std::size_t next = 0;
    for (bool more = true; std::exchange(more, false);) {
        std::vector<Writer> writers(ranks);
        for (std::size_t bytes = 0; next < held && bytes < round_bytes; ++next) {
            Group &group = groups_[next];
            const std::size_t owner = hash_word(group.key.hash()) % ranks;
            if (!group.gone && std::cmp_not_equal(owner, exchange.rank())) {
                const std::size_t before = writers[owner].written().size();
                write_group(group, writers[owner]);
                bytes += writers[owner].written().size() - before;
                release(group, exchange.budget());
            }
        }
        if (next < held) {
            for (Writer &writer : writers) {
                writer.number(another_round);
            }
        }
        for (const Buffer &part : exchange.repartition(take_all(writers))) {
            for (Reader reader(part); !reader.done();) {
                const std::uint64_t item = reader.number(another_round);
                if (item == another_round) {
                    more = true;
                    continue;
                }
                const GroupKey key{{reader.integer(), reader.number()}, {reader.integer(), reader.number()}};
                change(key, exchange.budget(), [&](Group &group) {
                    merge_weights(group.weights, item == weighted_group ? reader.value<WeightRange>() : WeightRange());
                    group.state.merge(reader);
                    group.buckets.merge(reader, exchange.budget());
                });
            }
        }
    }
}

} // namespace ddpeval
