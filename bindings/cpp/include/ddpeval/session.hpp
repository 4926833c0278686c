#pragma once

#include <ddpeval.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "communicator.hpp"
#include "custom_metric.hpp"
#include "error.hpp"
#include "model.hpp"
#include "result.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

/// As ddpeval_config: zero or empty means the default.
struct Config {
    std::string metrics{};
    std::string defaults{};
    /// Unset: unknown. Zero is an empty data set.
    std::optional<std::int64_t> dataset_size{};
    std::int64_t shard_block = 0;
    std::int64_t step = 0;
    double timeout = 0;
    std::uint64_t memory_limit = 0;
    bool allow_missing = false;
    bool allow_conflicts = false;
    /// The ranks hold different parts of the model: neither compare parameters nor copy buffers.
    bool sharded = false;
    /// This rank's samples are those of the data set from this index on, in order. Their indices then serve as ids.
    std::optional<std::int64_t> first_index{};
    /// Metrics of your own, for `metrics` to name.
    std::vector<CustomMetric> custom_metrics{};
    /// How many may work for the session on this rank. The default is the variable DDPEVAL_THREADS, or else 1.
    int threads = 0;
    /// The ranks hold different parts of the model, and this is any number for this rank's. Those that give the same
    /// one must agree in their parameters, and get the buffers of the lowest of them.
    std::optional<std::int64_t> model_shard{};
};

/// The samples that no rank has counted.
struct Remaining {
    std::vector<std::int64_t> ids; ///< Ascending. Feed those samples with an "id" input.
    std::vector<std::string> warnings;
};

/// One evaluation. If it is destroyed before `finish` it is abandoned, which never waits for a peer.
class Session {
  public:
    /// Collective.
    Session(Communicator &comm, const Config &config) { begin(comm, config, nullptr); }

    /// Collective. `model` is guarded until the session ends, and must live that long.
    Session(Communicator &comm, const Config &config, Model &model) {
        begin(comm, config, detail::CModel(model, config.sharded, config.model_shard).get());
    }

    Session(Session &&other) noexcept
        : custom_metrics_(std::move(other.custom_metrics_)), session_(std::exchange(other.session_, nullptr)) {}
    // Assignment would begin the new session before it ends the old, and so guard a model twice.
    Session &operator=(Session &&) = delete;

    ~Session() {
        if (session_ != nullptr) {
            const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
            ddpeval_abandon(session_, unwinding ? "an exception was thrown" : "finish() was not called", nullptr);
        }
    }

    void update(const std::vector<Named<Tensor>> &inputs, void *stream = nullptr) {
        std::vector<Named<Tensor>> offsets;
        for (const auto &[name, tensor] : inputs) {
            if (tensor.text_) {
                offsets.push_back({name + ".offsets", tensor.text_->offsets});
            }
        }
        std::vector<ddpeval_named_tensor> views = detail::c_views(inputs);
        const std::vector<ddpeval_named_tensor> offset_views = detail::c_views(offsets);
        views.insert(views.end(), offset_views.begin(), offset_views.end());
        const ddpeval_batch batch{sizeof batch, views.data(), views.size(), stream};
        detail::call(ddpeval_update, open(), &batch);
        for (CustomMetric &metric : custom_metrics_) {
            metric.on_device_.clear();
        }
    }

    /// Collective. The result of the samples so far.
    Result peek() { return result_of(ddpeval_peek, open(), std::uint64_t{0}); }

    /// The result of this rank's samples so far.
    Result peek_local() { return result_of(ddpeval_peek, open(), std::uint64_t{DDPEVAL_PEEK_LOCAL}); }

    /// All that this rank has accumulated or loaded, as bytes.
    std::string save() {
        const Tensor state = result_of(ddpeval_save, open()).tensor("state");
        return {reinterpret_cast<const char *>(state.elements<std::uint8_t>()), state.element_count()};
    }

    /// Adds what `save` gave, on any rank of any job. A state that is refused leaves the session as it was.
    void load(std::string_view state) { detail::call(ddpeval_load, open(), state.data(), state.size()); }

    /// Collective. Needs Config::dataset_size.
    Remaining remaining() {
        const Result found = result_of(ddpeval_remaining, open());
        return {found.tensor("ids").to_vector<std::int64_t>(), found.warnings()};
    }

    /// Collective. Ends the session, even if it throws.
    Result finish() { return result_of(ddpeval_finish, release()); }

    /// Collective. Calls `body()`, which makes the updates, and then finishes. If `body` throws, the other ranks get
    /// the exception's message, which a destructor cannot see, and the exception goes on from here.
    template <class Body> Result run(Body &&body) {
        try {
            std::forward<Body>(body)();
        } catch (const std::exception &exception) {
            ddpeval_abandon(std::exchange(session_, nullptr), exception.what(), nullptr);
            throw;
        } catch (...) {
            ddpeval_abandon(std::exchange(session_, nullptr), "an exception was thrown", nullptr);
            throw;
        }
        return finish();
    }

    /// Ends the session, and tells the other ranks why. Does nothing if it has ended.
    void abandon(const std::string &reason = {}) {
        if (session_ != nullptr) {
            detail::call(ddpeval_abandon, release(), detail::null_if_empty(reason));
        }
    }

    /// NULL once the session has ended.
    ddpeval_session *get() const noexcept { return session_; }

  private:
    template <class Function, class... Arguments> static Result result_of(Function function, Arguments... arguments) {
        ddpeval_result *result = nullptr;
        detail::call(function, arguments..., &result);
        return Result(result);
    }

    void begin(Communicator &comm, const Config &config, const ddpeval_model *model) {
        custom_metrics_ = config.custom_metrics;
        std::vector<ddpeval_custom_metric> custom_views;
        custom_views.reserve(custom_metrics_.size());
        for (CustomMetric &metric : custom_metrics_) {
            custom_views.push_back(metric.c_view());
        }
        ddpeval_config c{};
        c.size = sizeof c;
        c.metrics = config.metrics.c_str();
        c.defaults = detail::null_if_empty(config.defaults);
        c.dataset_size = config.dataset_size == 0 ? DDPEVAL_EMPTY_DATASET : config.dataset_size.value_or(0);
        c.shard_block = config.shard_block;
        c.step = config.step;
        c.model = model;
        c.timeout = config.timeout;
        c.memory_limit = config.memory_limit;
        c.flags = (config.allow_missing ? DDPEVAL_ALLOW_MISSING : 0) |
                  (config.allow_conflicts ? DDPEVAL_ALLOW_CONFLICTS : 0) |
                  (config.first_index ? DDPEVAL_USE_FIRST_INDEX : 0);
        c.first_index = config.first_index.value_or(0);
        c.threads = config.threads;
        c.custom_metrics = custom_views.data();
        c.custom_metric_count = custom_views.size();
        detail::call(ddpeval_begin, comm.get(), &c, &session_);
    }

    ddpeval_session *open() const {
        if (session_ == nullptr) {
            throw Error(DDPEVAL_BAD_INPUT, "this session was finished or abandoned; begin a new one");
        }
        return session_;
    }

    ddpeval_session *release() {
        open();
        return std::exchange(session_, nullptr);
    }

    std::vector<CustomMetric> custom_metrics_; ///< The library keeps their addresses, which a move leaves alone.
    ddpeval_session *session_ = nullptr;
    int exceptions_at_start_ = std::uncaught_exceptions();
};

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
