#include "collective/split.hpp"

#include <algorithm>
#include <thread>

#include "base/wire.hpp"
#include "base/world_ranks.hpp"
#include "bootstrap/allgather_bootstrap.hpp"
#include "collective/channel.hpp"

namespace ddpeval {
namespace {

/// The parent's ranks that are in this rank's group, in the group's order.
std::vector<int> find_members(Operation &operation, std::int64_t color, std::int64_t key) {
    Writer mine;
    mine.integer(color);
    mine.integer(key);
    const std::vector<Buffer> all = operation.gather(mine.take(), DDPEVAL_ALL_RANKS);
    std::vector<std::int64_t> keys(all.size());
    std::vector<int> members;
    for (int rank = 0; color >= 0 && rank < operation.size(); ++rank) {
        if (Reader theirs(all[rank]); theirs.integer() == color) {
            keys[rank] = theirs.integer();
            members.push_back(rank);
        }
    }
    std::ranges::sort(members, {}, [&](int rank) { return std::pair(keys[rank], rank); });
    return members;
}

WorldRanks in_the_world(std::vector<int> members) {
    std::ranges::transform(members, members.begin(), world_rank);
    return std::make_shared<const std::vector<int>>(std::move(members));
}

/// One rank's part in making all the groups. Steps of the parent's name its ranks, also from within the group's.
class GroupFormation {
  public:
    GroupFormation(Operation &operation, std::vector<int> members)
        : operation_(operation), members_(std::move(members)) {}

    void run(const ConnectGroup &connect) {
        if (members_.empty()) {
            return attend_other_rounds();
        }
        const UsingWorldRanks naming(in_the_world(members_));
        bootstrap::LaunchInfo launch;
        if (members_.size() > 1) {
            const auto place = std::ranges::find(members_, operation_.rank()) - members_.begin();
            launch =
                bootstrap::launch_from_allgather({.rank = static_cast<int>(place),
                                                  .size = static_cast<int>(members_.size()),
                                                  .allgather = [this](auto mine, auto all) { allgather(mine, all); }},
                                                 std::nullopt);
        }
        attend_other_rounds();
        launch.launcher = launch.call = "ddpeval_comm_split";
        connect(std::move(launch), [this] {
            const UsingWorldRanks of_parent(parent_ranks_);
            operation_.channel().check_call();
        });
    }

  private:
    std::vector<Buffer> round(Buffer mine) {
        const UsingWorldRanks of_parent(parent_ranks_);
        ++rounds_;
        return operation_.gather(std::move(mine), DDPEVAL_ALL_RANKS);
    }

    void allgather(std::span<const std::byte> mine, std::span<std::byte> all) {
        const std::vector<Buffer> found = round(Buffer::copy_of(mine));
        for (std::size_t place = 0; place < members_.size(); ++place) {
            if (found[members_[place]].size() != mine.size()) {
                Reader::malformed();
            }
            std::ranges::copy(found[members_[place]].bytes(), all.subspan(place * mine.size()).begin());
        }
    }

    /// Another group may need more rounds than this one.
    void attend_other_rounds() {
        while (rounds_ < bootstrap::AllgatherGroup::most_rounds) {
            round({});
        }
    }

    Operation &operation_;
    std::vector<int> members_;
    WorldRanks parent_ranks_ = UsingWorldRanks::current();
    int rounds_ = 0;
};

/// A member that hangs up in the rendezvous may be dead, or may have heard of another rank's failure. The parent knows
/// which, and throws that once its news is here.
void await_parents_news(Channel &channel) {
    constexpr int looks = 20;
    for (int look = 0; look < looks; ++look) {
        channel.check_call();
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

} // namespace

void split_ranks(Operation &operation, std::int64_t color, std::int64_t key, const ConnectGroup &connect) {
    try {
        GroupFormation(operation, find_members(operation, color, key)).run(connect);
    } catch (Error &error) {
        if (error.status == DDPEVAL_PEER_LOST) {
            await_parents_news(operation.channel());
        }
        // These always poison, whichever of the two communicators has met them.
        error.poisoned = error.poisoned || error.status == DDPEVAL_PEER_LOST || error.status == DDPEVAL_TIMED_OUT ||
                         error.status == DDPEVAL_CANCELLED;
        throw;
    }
    operation.agree();
}

} // namespace ddpeval
