#include "transport/in_process.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <thread>

#include "base/wire.hpp"

namespace ddpeval {
namespace {

constexpr std::size_t eager_limit = 8192;

/// A large message that is still its sender's.
struct Loan {
    int peer = 0;
    std::atomic<bool> returned = false;
};

struct Letter {
    Buffer bytes;
    std::shared_ptr<Loan> loan;
};

/// Ordered by slot first.
using Mailbox = std::pair<Tag, int>;

struct Seat {
    void ring() {
        {
            const std::lock_guard lock(mutex);
            rung = true;
        }
        bell.notify_one();
    }

    int node = 0;
    int leader = 0;
    std::atomic<bool> gone = false; ///< Its memory can no longer be read.
    std::atomic<bool> severed = false;
    Liveness *liveness = nullptr; ///< Guarded by Shared::mutex.

    std::mutex mutex;
    std::condition_variable bell;
    bool rung = false;
    std::uint64_t oldest_slot = 0;
    std::map<Mailbox, Letter> inbox;
};

} // namespace

struct InProcessWorld::Shared : std::enable_shared_from_this<Shared> {
    Shared(int size, Courier deliverer) : seats(size), courier(std::move(deliverer)) {}

    [[nodiscard]] int size() const { return static_cast<int>(seats.size()); }
    [[nodiscard]] std::string host(int rank) const { return size() == 1 ? "this host" : cat("node", seats[rank].node); }

    template <class Item> void tell(int rank, const Item &item) {
        const auto delivery = [self = shared_from_this(), rank, item] {
            const std::lock_guard lock(self->mutex);
            if (Liveness *liveness = self->seats[rank].liveness) {
                liveness->deliver(item);
            }
        };
        courier ? courier(delivery) : delivery();
    }

    /// As over a tree, no answer to an item overtakes it.
    template <class Item> void tell_others(int sender, const Item &item) {
        const std::lock_guard lock(telling);
        for (int rank = 0; rank < size(); ++rank) {
            if (rank != sender) {
                tell(rank, item);
            }
        }
    }

    std::vector<Seat> seats;
    Courier courier;
    std::mutex telling;
    std::mutex mutex;
};

namespace {

using Shared = InProcessWorld::Shared;

class InProcessTransport final : public Transport {
  public:
    InProcessTransport(std::shared_ptr<Shared> world, int rank)
        : world_(std::move(world)), rank_(rank), seat_(world_->seats[rank]) {}
    ~InProcessTransport() override { seat_.gone = true; }

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return world_->size(); }
    [[nodiscard]] int leader(int rank) const override { return world_->seats[rank].leader; }
    [[nodiscard]] bool oversubscribed() const override {
        return size() > 1 && static_cast<unsigned>(size()) > std::thread::hardware_concurrency();
    }

    void send(int peer, const Tag &tag, Buffer message) override {
        Letter letter{std::move(message), nullptr};
        if (letter.bytes.size() > eager_limit) {
            letter.loan = loans_.emplace_back(std::make_shared<Loan>(peer));
        } else {
            letter.bytes = Buffer::copy_of(letter.bytes.bytes());
        }
        if (seat_.gone) {
            return;
        }
        Seat &target = world_->seats[peer];
        {
            const std::lock_guard lock(target.mutex);
            if (tag.slot < target.oldest_slot) {
                give_back(letter);
            } else if (!target.inbox.emplace(Mailbox(tag, rank_), std::move(letter)).second) {
                fail(DDPEVAL_INTERNAL, "a message was sent twice to rank ", peer);
            }
        }
        target.ring();
    }

    [[nodiscard]] std::optional<int> unsent() override {
        while (!loans_.empty() && loans_.back()->returned) {
            loans_.pop_back();
        }
        return loans_.empty() ? std::nullopt : std::optional(loans_.back()->peer);
    }

    void expect(int peer, const Tag &tag, Buffer into) override { expected_[{tag, peer}] = std::move(into); }

    [[nodiscard]] std::optional<Buffer> take(int peer, const Tag &tag) override {
        std::unique_lock lock(seat_.mutex);
        const auto found = seat_.inbox.find({tag, peer});
        if (found == seat_.inbox.end() || (found->second.loan && world_->seats[peer].gone)) {
            return std::nullopt;
        }
        Letter letter = std::move(seat_.inbox.extract(found).mapped());
        lock.unlock();

        Buffer into = std::move(expected_.at({tag, peer}));
        expected_.erase({tag, peer});
        if (into.empty()) {
            into = letter.loan ? Buffer::copy_of(letter.bytes.bytes()) : letter.bytes;
        } else if (into.size() == letter.bytes.size()) {
            std::copy_n(letter.bytes.data(), into.size(), into.data());
        } else {
            Reader::malformed();
        }
        if (give_back(letter)) {
            world_->seats[peer].ring();
        }
        return into;
    }

    void discard(std::uint64_t slot) override {
        loans_.clear();
        expected_.clear();
        std::unique_lock lock(seat_.mutex);
        seat_.oldest_slot = slot;
        while (!seat_.inbox.empty() && seat_.inbox.begin()->first.first.slot < slot) {
            auto stale = seat_.inbox.extract(seat_.inbox.begin());
            lock.unlock();
            if (give_back(stale.mapped())) {
                world_->seats[stale.key().second].ring();
            }
            lock.lock();
        }
    }

    bool progress() override { return false; }

    void sleep(std::chrono::milliseconds most) override {
        std::unique_lock lock(seat_.mutex);
        seat_.bell.wait_for(lock, most, [&] { return seat_.rung; });
        seat_.rung = false;
    }

    void wake() noexcept override { seat_.ring(); }

  private:
    /// True if the sender may be waiting for that.
    static bool give_back(Letter &letter) {
        if (letter.loan) {
            letter.bytes = {};
            letter.loan->returned = true;
        }
        return letter.loan != nullptr;
    }

    std::shared_ptr<Shared> world_;
    int rank_;
    Seat &seat_;
    std::vector<std::shared_ptr<Loan>> loans_;
    std::map<Mailbox, Buffer> expected_;
};

class InProcessLiveness final : public Liveness {
  public:
    InProcessLiveness(std::shared_ptr<Shared> world, int rank) : world_(std::move(world)), rank_(rank) {
        const std::lock_guard lock(world_->mutex);
        world_->seats[rank_].liveness = this;
    }
    ~InProcessLiveness() override {
        {
            const std::lock_guard lock(world_->mutex);
            world_->seats[rank_].liveness = nullptr;
        }
        if (!world_->seats[rank_].severed) {
            world_->tell_others(rank_, Departure{rank_, progress().calls()});
        }
    }

    [[nodiscard]] std::string host(int rank) const override { return world_->host(rank); }

    void flood(Buffer notice) override {
        if (!world_->seats[rank_].severed) {
            world_->tell_others(rank_, notice);
        }
    }

    void request_survey() override {
        Survey survey;
        {
            const std::lock_guard lock(world_->mutex);
            for (int rank = 0; rank < world_->size(); ++rank) {
                if (Liveness *liveness = world_->seats[rank].liveness) {
                    survey.merge(liveness->progress().survey(rank));
                }
            }
        }
        world_->tell(rank_, survey);
    }

    /// A thread cannot freeze apart from its process.
    void set_timeout(double /*seconds*/) override {}

  private:
    std::shared_ptr<Shared> world_;
    int rank_;
};

} // namespace

InProcessWorld::InProcessWorld(int size, const std::function<int(int)> &node_of, Courier courier)
    : shared_(std::make_shared<Shared>(size, std::move(courier))) {
    std::map<int, int> leaders;
    for (int rank = 0; rank < size; ++rank) {
        Seat &seat = shared_->seats[rank];
        seat.node = node_of ? node_of(rank) : 0;
        seat.leader = leaders.emplace(seat.node, rank).first->second;
    }
}

std::unique_ptr<Transport> InProcessWorld::transport(int rank) const {
    return std::make_unique<InProcessTransport>(shared_, rank);
}

std::unique_ptr<Liveness> InProcessWorld::liveness(int rank) const {
    return std::make_unique<InProcessLiveness>(shared_, rank);
}

void InProcessWorld::sever(int rank) const {
    shared_->seats[rank].gone = true;
    shared_->seats[rank].severed = true;
    shared_->tell_others(
        -1, Error(DDPEVAL_PEER_LOST, cat("rank ", rank, " on ", shared_->host(rank), " was cut off"), rank));
}

} // namespace ddpeval
