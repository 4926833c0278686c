#pragma once

#include <ddpeval.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "error.hpp"
#include "result.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

/// As ddpeval_comm_config: zero or empty means the default.
struct CommConfig {
    int rank = 0;
    int world_size = 0;
    std::string address{};
    /// Puts every rank's `bytes` bytes from `mine` into `all`, in rank order. It fails by throwing.
    std::function<void(const void *mine, void *all, std::size_t bytes)> allgather{};
    /// Asked while a call waits. True, or an exception, cancels the communicator.
    std::function<bool()> interrupted{};
    std::string secret{};
    double timeout = 0;
    double heartbeat_timeout = 0;
};

enum class Operation : std::int32_t { sum = DDPEVAL_SUM, min = DDPEVAL_MIN, max = DDPEVAL_MAX };

/// The samples [first, first + count).
struct Shard {
    std::int64_t first;
    std::int64_t count;
};

inline Shard shard(std::int64_t total, int rank, int world_size) {
    Shard share{};
    detail::call(ddpeval_shard, total, rank, world_size, &share.first, &share.count);
    return share;
}

class Communicator {
  public:
    /// Collective. By default the launcher says who the ranks are.
    explicit Communicator(CommConfig config = {}) : state_(std::make_unique<State>(std::move(config))) {
        const CommConfig &kept = state_->config;
        ddpeval_comm_config c{};
        c.size = sizeof c;
        c.rank = kept.rank;
        c.world_size = kept.world_size;
        c.address = detail::null_if_empty(kept.address);
        c.allgather = kept.allgather ? on_allgather : nullptr;
        c.interrupted = kept.interrupted ? on_wait : nullptr;
        c.context = state_.get();
        c.secret = detail::null_if_empty(kept.secret);
        c.timeout = kept.timeout;
        c.heartbeat_timeout = kept.heartbeat_timeout;
        detail::call(ddpeval_comm_create, &c, &state_->comm);
    }

    /// One rank by itself, whatever the launcher.
    static Communicator alone() {
        CommConfig config;
        config.world_size = 1;
        return Communicator(std::move(config));
    }

    /// Collective. The ranks that give the same `color` form a group, numbered by `key` and then by their rank here. A
    /// negative color joins none. The group has this communicator's settings, and does not depend on it.
    std::optional<Communicator> split(std::int64_t color, std::int64_t key = 0) {
        auto group = std::make_unique<State>(CommConfig{});
        if (state_) {
            group->config.interrupted = state_->config.interrupted;
        }
        ddpeval_comm_config c{};
        c.size = sizeof c;
        c.interrupted = group->config.interrupted ? on_wait : nullptr;
        c.context = group.get();
        detail::call(ddpeval_comm_split, get(), color, key, &c, &group->comm);
        if (group->comm == nullptr) {
            return std::nullopt;
        }
        return Communicator(std::move(group), std::in_place);
    }

    int rank() const noexcept { return ddpeval_comm_rank(get()); }
    int size() const noexcept { return ddpeval_comm_size(get()); }

    /// This rank's share of `total` samples, without padding.
    Shard shard(std::int64_t total) const { return ddpeval::shard(total, rank(), size()); }

    /// Any thread may call it.
    void cancel() noexcept { ddpeval_comm_cancel(get()); }

    void barrier() { detail::call(ddpeval_barrier, get()); }

    bool any(bool mine) {
        std::int32_t any = 0;
        detail::call(ddpeval_any, get(), mine ? 1 : 0, &any);
        return any != 0;
    }

    void broadcast(const MutableTensor &tensor, int root = 0, void *stream = nullptr) {
        const ddpeval_tensor view = tensor.get();
        detail::call(ddpeval_broadcast, get(), &view, root, stream);
    }

    void allreduce(const MutableTensor &tensor, Operation operation = Operation::sum, void *stream = nullptr) {
        const ddpeval_tensor view = tensor.get();
        detail::call(ddpeval_allreduce, get(), &view, static_cast<std::int32_t>(operation), stream);
    }

    /// The result holds "rows", "counts" and "shapes".
    Result gather(const Tensor &rows, int root = DDPEVAL_ALL_RANKS, double pad = 0, void *stream = nullptr) {
        const ddpeval_tensor view = rows.get();
        return gather_view(&view, root, pad, stream);
    }

    /// For a rank that has no rows, and need not know their type.
    Result gather(std::nullptr_t, int root = DDPEVAL_ALL_RANKS, double pad = 0, void *stream = nullptr) {
        return gather_view(nullptr, root, pad, stream);
    }

    /// NULL once moved from.
    ddpeval_comm *get() const noexcept { return state_ ? state_->comm : nullptr; }

  private:
    /// On the heap, as the library keeps its address for the callbacks.
    struct State {
        explicit State(CommConfig settings) : config(std::move(settings)) {}
        State(const State &) = delete;
        State &operator=(const State &) = delete;
        ~State() { ddpeval_comm_destroy(comm); }

        CommConfig config;
        ddpeval_comm *comm = nullptr;
    };

    // The second parameter keeps `Communicator({})` from meaning this one.
    Communicator(std::unique_ptr<State> state, std::in_place_t) noexcept : state_(std::move(state)) {}

    static ddpeval_status on_allgather(void *state, const void *mine, void *all, std::size_t bytes,
                                       ddpeval_error *error) noexcept {
        return detail::shielded(error, [&] { static_cast<State *>(state)->config.allgather(mine, all, bytes); });
    }

    static ddpeval_status on_wait(void *state) noexcept {
        bool stop = true;
        detail::shielded(nullptr, [&] { stop = static_cast<State *>(state)->config.interrupted(); });
        return stop ? DDPEVAL_CANCELLED : DDPEVAL_OK;
    }

    Result gather_view(const ddpeval_tensor *rows, int root, double pad, void *stream) {
        ddpeval_result *result = nullptr;
        detail::call(ddpeval_gather, get(), rows, root, pad, stream, &result);
        return Result(result);
    }

    std::unique_ptr<State> state_;
};

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
