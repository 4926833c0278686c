#include "collective/halving_doubling.hpp"

#include <vector>

#include "collective/channel.hpp"
#include "collective/hypercube.hpp"

namespace ddpeval {
namespace {

/// How this rank and its neighbour along one edge share what is left to them.
struct Halves {
    int edge;
    int peer;
    Buffer kept;
    Buffer given;
};

/// Near edges first: they carry the most bytes, and are the likeliest to lie within a node.
std::vector<Halves> splits_of(const Hypercube &cube, int rank, Buffer rest) {
    std::vector<Halves> splits;
    for (int edge = 1; edge < cube.corners() && !cube.is_guest(rank); edge *= 2) {
        const int peer = cube.across(rank, edge);
        const std::size_t half = rest.size() / 32 * 16;
        const Buffer front = rest.slice(0, half);
        const Buffer back = rest.slice(half, rest.size() - half);
        splits.push_back({edge, peer, rank < peer ? front : back, rank < peer ? back : front});
        rest = splits.back().kept;
    }
    return splits;
}

} // namespace

void reduce_in_place(Channel &channel, const Buffer &values, const Combine &combine) {
    const Hypercube cube(channel.size());
    const int me = channel.rank();
    const Step inward = channel.take_steps(1);
    const Step outward = channel.take_steps(1);
    const std::vector<Halves> splits = splits_of(cube, me, values);

    if (cube.is_guest(me)) {
        channel.send(me - 1, inward, values);
        channel.flush();
        channel.receive(me - 1, outward, values);
        return;
    }
    const Buffer scratch(cube.has_guest(me) ? values.size() : values.size() / 2 + 16);
    if (cube.has_guest(me)) {
        channel.receive(me + 1, inward, scratch);
        combine(values.data(), values.data(), scratch.data(), values.size());
    }
    for (const auto &[edge, peer, kept, given] : splits) {
        channel.send(peer, inward, given);
        channel.receive(peer, inward, scratch.slice(0, kept.size()));
        channel.flush();
        combine(kept.data(), me < peer ? kept.data() : scratch.data(), me < peer ? scratch.data() : kept.data(),
                kept.size());
    }
    for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
        channel.send(split->peer, outward, split->kept);
        channel.receive(split->peer, outward, split->given);
    }
    if (cube.has_guest(me)) {
        channel.send(me + 1, outward, values);
    }
    channel.flush();
}

void broadcast_in_place(Channel &channel, const Buffer &values, int root) {
    const Hypercube cube(channel.size());
    const int me = channel.rank();
    const Step scatter = channel.take_steps(1);
    const Step share = channel.take_steps(1);
    const std::vector<Halves> splits = splits_of(cube, me, values);
    const bool hosts_root = cube.has_guest(me) && root == me + 1;

    if (cube.is_guest(me) && me == root) {
        channel.send(me - 1, scatter, values);
    } else if (cube.is_guest(me)) {
        channel.receive(me - 1, share, values);
    } else if (hosts_root) {
        channel.receive(root, scatter, values);
    }
    // A corner has its whole part at an edge if it differs from the root's along nearer edges only.
    const int from_root = cube.corner_of(me) ^ cube.corner_of(root);
    for (const auto &[edge, peer, kept, given] : splits) {
        if (from_root < edge) {
            channel.send(peer, scatter, given);
        } else if (from_root < 2 * edge) {
            channel.receive(peer, scatter, kept);
        }
    }
    for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
        if ((from_root ^ split->edge) >= split->edge) {
            channel.send(split->peer, share, split->kept);
        }
        if (from_root >= split->edge) {
            channel.receive(split->peer, share, split->given);
        }
    }
    if (cube.has_guest(me) && !hosts_root) {
        channel.send(me + 1, share, values);
    }
    channel.flush();
}

} // namespace ddpeval
