#include "collective/routing.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "collective/routed_message.hpp"

namespace ddpeval {
namespace {

/// The most peers that a rank sends to, or hears from, in one round between cells.
constexpr int fan = 16;

/// The smallest base in which distances between cells have no more digits than in base `fan`.
int base_for(int cells) {
    const auto digits = [cells](int base) {
        int count = 0;
        for (int unit = 1; unit < cells; unit *= base) {
            ++count;
        }
        return count;
    };
    int base = 2;
    while (digits(base) > digits(fan)) {
        ++base;
    }
    return base;
}

template <class Range, class Keep> auto kept(const Range &all, const Keep &keep) {
    std::vector<typename Range::value_type> kept;
    std::copy_if(all.begin(), all.end(), std::back_inserter(kept), keep);
    return kept;
}

template <class Keep> std::vector<int> cell_mates(const Channel &channel, const Keep &keep) {
    const Topology &grid = channel.topology();
    return kept(grid.members(grid.cell_of(channel.rank())),
                [&](int mate) { return mate != channel.rank() && keep(mate); });
}

/// The ranks of this cell that lead no lane, and that this one acts for.
std::vector<int> followers(const Channel &channel) {
    const Topology &grid = channel.topology();
    const int me = channel.rank();
    return cell_mates(channel, [&](int mate) { return grid.leads(me) && grid.lane_of(mate) == grid.lane_of(me); });
}

/// This rank itself if it leads a lane, or else the one that acts for it.
int own_leader(const Channel &channel) {
    const Topology &grid = channel.topology();
    return grid.leader(grid.cell_of(channel.rank()), grid.lane_of(channel.rank()));
}

std::vector<int> unless_self(const Channel &channel, int rank) {
    return rank != channel.rank() ? std::vector{rank} : std::vector<int>();
}

/// Each byte enters each cell once: lanes gather among the cells by doubling, then share within the cell.
void gather_to_all(Channel &channel, std::vector<RoutedMessage> &held, std::span<const Buffer> places) {
    const Topology &grid = channel.topology();
    const int me = channel.rank();
    const int cell = grid.cell_of(me);
    const int lane = grid.lane_of(me);

    Handover inward(channel);
    if (!grid.leads(me)) {
        inward.send(own_leader(channel), held);
        held.clear();
    }
    inward.receive(followers(channel), held, places);

    for (int reach = 1; reach < grid.cells(); reach *= 2) {
        Handover along(channel);
        if (grid.leads(me)) {
            const auto lacking = [&](const RoutedMessage &routed) {
                return grid.distance(me, routed.from) < grid.cells() - reach;
            };
            along.send(grid.leader(cell - reach, lane), kept(held, lacking));
            along.receive(std::array{grid.leader(cell + reach, lane)}, held, places);
        }
    }

    Handover outward(channel);
    for (const int mate : cell_mates(channel, [&](int) { return grid.leads(me); })) {
        outward.send(mate, kept(held, [&](const RoutedMessage &routed) { return routed.from != mate; }));
    }
    outward.receive(cell_mates(channel, [&](int mate) { return grid.leads(mate); }), held, places);
}

/// The next rank on the way from `rank` to `root`: its cell's leader in the root's lane, then a digit of the distance
/// at a time, over the connections that a repartition uses too.
int toward_root(const Topology &grid, int base, int rank, int root) {
    const int distance = grid.distance(root, rank);
    const int lane = grid.lane_of(root);
    if (distance == 0) {
        return root;
    }
    if (const int leader = grid.leader(grid.cell_of(rank), lane); leader != rank) {
        return leader;
    }
    int unit = base;
    while (distance % unit == 0) {
        unit *= base;
    }
    return distance < unit ? root : grid.leader(grid.cell_of(rank) - distance % unit, lane);
}

void gather_to_one(Channel &channel, std::vector<RoutedMessage> &held, std::span<const Buffer> places, int root) {
    const int base = base_for(channel.topology().cells());
    const auto next = [&](int rank) {
        return channel.size() <= Topology::cell_limit ? root : toward_root(channel.topology(), base, rank, root);
    };
    std::vector<int> children;
    for (int rank = 0; rank < channel.size(); ++rank) {
        if (rank != root && next(rank) == channel.rank()) {
            children.push_back(rank);
        }
    }
    Handover upward(channel);
    upward.receive(children, held, places);
    if (channel.rank() != root) {
        upward.send(next(channel.rank()), held);
        held.clear();
    }
}

/// One round: each message goes to `next(message)`, which is this rank or one of `targets`.
template <class Next>
void forward(Channel &channel, std::vector<RoutedMessage> &held, std::span<const int> targets,
             std::span<const int> sources, const Next &next) {
    std::map<int, std::vector<RoutedMessage>> sorted;
    for (RoutedMessage &routed : held) {
        sorted[next(routed)].push_back(std::move(routed));
    }
    Handover handover(channel);
    for (const int target : targets) {
        handover.send(target, sorted[target]);
        sorted.erase(target);
    }
    held = std::move(sorted[channel.rank()]);
    handover.receive(sources, held);
    channel.flush(); // Frees what was sent before the next round brings more.
}

void exchange_directly(Channel &channel, std::vector<RoutedMessage> &held) {
    std::vector<int> others;
    for (int offset = 1; offset < channel.size(); ++offset) {
        others.push_back((channel.rank() + offset) % channel.size());
    }
    forward(channel, held, others, others, [](const RoutedMessage &routed) { return routed.to; });
}

/// A message changes to its addressee's lane within the cell, then covers the distance between the cells digit by
/// digit.
void exchange_by_lanes(Channel &channel, std::vector<RoutedMessage> &held) {
    const Topology &grid = channel.topology();
    const int me = channel.rank();
    const int cell = grid.cell_of(me);
    const int lane = grid.lane_of(me);

    forward(channel, held, cell_mates(channel, [&](int mate) { return grid.leads(mate); }),
            cell_mates(channel, [&](int) { return grid.leads(me); }),
            [&](const RoutedMessage &routed) { return grid.leader(cell, grid.lane_of(routed.to)); });

    const int base = base_for(grid.cells());
    for (int unit = 1; unit < grid.cells(); unit *= base) {
        std::vector<int> targets;
        std::vector<int> sources;
        for (int hop = unit; grid.leads(me) && hop < std::min(unit * base, grid.cells()); hop += unit) {
            targets.push_back(grid.leader(cell + hop, lane));
            sources.push_back(grid.leader(cell - hop, lane));
        }
        forward(channel, held, targets, sources, [&](const RoutedMessage &routed) {
            return grid.leader(cell + grid.distance(me, routed.to) / unit % base * unit, lane);
        });
    }

    forward(channel, held, followers(channel), unless_self(channel, own_leader(channel)),
            [](const RoutedMessage &routed) { return routed.to; });
}

} // namespace

void gather_pieces(Channel &channel, std::span<Buffer> pieces, int root) {
    std::vector<RoutedMessage> held;
    if (const Buffer &mine = pieces[channel.rank()]; !mine.empty()) {
        held.push_back({channel.rank(), std::max(root, 0), mine});
    }
    if (root == DDPEVAL_ALL_RANKS) {
        gather_to_all(channel, held, pieces);
    } else {
        gather_to_one(channel, held, pieces, root);
    }
    channel.flush();
    for (RoutedMessage &routed : held) {
        pieces[routed.from] = std::move(routed.bytes);
    }
}

void exchange_pieces(Channel &channel, std::span<Buffer> pieces) {
    std::vector<RoutedMessage> held;
    for (int rank = 0; rank < channel.size(); ++rank) {
        if (Buffer piece = std::exchange(pieces[rank], {}); !piece.empty()) {
            held.push_back({channel.rank(), rank, std::move(piece)});
        }
    }
    if (channel.size() <= Topology::cell_limit) {
        exchange_directly(channel, held);
    } else {
        exchange_by_lanes(channel, held);
    }
    for (RoutedMessage &routed : held) {
        pieces[routed.from] = std::move(routed.bytes);
    }
}

} // namespace ddpeval
