#include <ddpeval.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "bootstrap/variables.hpp"
#include "capi/comm.hpp"
#include "capi/handles.hpp"
#include "cli/check_report.hpp"
#include "cli/commands.hpp"
#include "device/report.hpp"
#include "transport/nccl/report.hpp"
#include "transport/ucx/connect.hpp"

namespace ddpeval::cli {
namespace {

using Values = std::vector<std::int64_t>;
using ResultHandle = std::unique_ptr<ddpeval_result, decltype(&ddpeval_result_destroy)>;

constexpr std::int64_t large_bytes = 16 << 20;
constexpr std::int64_t large_count = large_bytes / sizeof(std::int64_t);

/// Calls a function of the C interface, and throws its error.
template <class Function, class... Parts> void call(Function function, Parts... arguments) {
    ddpeval_error error{};
    if (function(arguments..., &error) != DDPEVAL_OK) {
        throw Error(error.status, error.message, error.rank);
    }
}

/// A vector as a tensor.
struct View {
    explicit View(Values &values)
        : length(std::ssize(values)), tensor{values.data(), {}, 1, {DDPEVAL_INT, 64, 1}, &length, nullptr, 0} {}
    View(const View &) = delete;
    View &operator=(const View &) = delete;
    ~View() = default;

    std::int64_t length;
    ddpeval_tensor tensor;
};

Values counting(std::int64_t count, std::int64_t first) {
    Values values(static_cast<std::size_t>(count));
    std::iota(values.begin(), values.end(), first);
    return values;
}

class Checker {
  public:
    /// `report` is null on all ranks but one.
    Checker(ddpeval_comm *comm, const Surroundings &found, CheckReport *report)
        : comm_(comm), found_(found), report_(report), rank_(ddpeval_comm_rank(comm)), size_(ddpeval_comm_size(comm)) {}

    void describe() {
        if (report_ != nullptr) {
            report_->job(found_);
        }
        compare("UCX", ucx::describe_version());
        compare("transports", size_ == 1 ? "none needed" : found_.transports);
        compare("CUDA", device::describe_cuda());
        compare("NCCL", describe_nccl());
    }

    void try_collectives() {
        measure("barrier", 0, [&] { call(ddpeval_barrier, comm_); }, [] { return true; });
        std::int32_t any = 0;
        const auto ask = [&](bool mine) {
            call(ddpeval_any, comm_, mine ? 1 : 0, &any);
            return any != 0;
        };
        measure("any", 0, [&] { ask(rank_ == size_ - 1); }, [&] { return any != 0 && !ask(false); });
        for (const std::int64_t count : {std::int64_t{1}, large_count}) {
            try_broadcast(count);
            try_allreduce(count);
            try_gather(count);
        }
        try_evaluation();
    }

  private:
    void try_broadcast(std::int64_t count) {
        const int root = size_ - 1;
        Values values = counting(count, rank_);
        const View view(values);
        measure(
            "broadcast", count, [&] { call(ddpeval_broadcast, comm_, &view.tensor, root, nullptr); },
            [&] { return values == counting(count, root); });
    }

    void try_allreduce(std::int64_t count) {
        Values values = counting(count, rank_);
        const View view(values);
        measure(
            "allreduce", count, [&] { call(ddpeval_allreduce, comm_, &view.tensor, DDPEVAL_MAX, nullptr); },
            [&] { return values == counting(count, size_ - 1); });
    }

    /// A large gather has `count` values in all, so that its memory does not grow with the ranks.
    void try_gather(std::int64_t count) {
        const std::int64_t total = count == 1 ? size_ : count;
        std::int64_t first = 0;
        std::int64_t share = 0;
        call(ddpeval_shard, total, rank_, size_, &first, &share);
        Values values = counting(share, first);
        ResultHandle result(nullptr, ddpeval_result_destroy);
        measure(
            "gather", count, [&] { result = gather(values); },
            [&] {
                const std::span<const std::int64_t> rows = entry(*result, "rows");
                return Values(rows.begin(), rows.end()) == counting(total, 0);
            });
    }

    /// Each rank also submits its neighbour's sample, as a sampler's padding would.
    void try_evaluation() {
        Values ids{rank_, (rank_ + 1) % size_};
        const View view(ids);
        const std::array inputs{ddpeval_named_tensor{"id", view.tensor}, ddpeval_named_tensor{"value", view.tensor}};
        const ddpeval_batch batch{sizeof batch, inputs.data(), inputs.size(), nullptr};
        ddpeval_config config{};
        config.size = sizeof config;
        config.metrics = "mean(input=value)";
        config.dataset_size = size_;
        double mean = -1;
        const auto evaluate = [&] {
            ddpeval_session *session = nullptr;
            ddpeval_result *result = nullptr;
            call(ddpeval_begin, comm_, &config, &session);
            ddpeval_update(session, &batch, nullptr); // ddpeval_finish repeats a failure.
            call(ddpeval_finish, session, &result);
            const ResultHandle owner(result, ddpeval_result_destroy);
            call(ddpeval_result_scalar, result, "mean", &mean);
        };
        measure("evaluation", 0, evaluate, [&] { return mean == (size_ - 1) / 2.0; });
    }

    /// Runs `step` once and checks it on every rank, then reports the median time of further runs.
    void measure(std::string_view name, std::int64_t count, const std::function<void()> &step,
                 const std::function<bool()> &is_right) {
        step();
        Values wrong{is_right() ? -1 : rank_};
        const View view(wrong);
        call(ddpeval_allreduce, comm_, &view.tensor, DDPEVAL_MAX, nullptr);
        if (const auto culprit = static_cast<int>(wrong[0]); culprit >= 0) {
            fail(DDPEVAL_INTERNAL, name, " gave a wrong value on ",
                 rank_on_host(culprit, found_.roster.hosts[culprit]));
        }
        const bool is_large = count == large_count;
        std::vector<double> times(is_large ? 5 : 51);
        for (double &time : times) {
            const auto start = std::chrono::steady_clock::now();
            step();
            time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        }
        std::sort(times.begin(), times.end());
        if (report_ != nullptr) {
            report_->timing({.name = name,
                             .bytes = count * static_cast<std::int64_t>(sizeof(std::int64_t)),
                             .seconds = times[times.size() / 2],
                             .shows_bandwidth = is_large});
        }
    }

    ResultHandle gather(Values &values) {
        ddpeval_result *result = nullptr;
        const View view(values);
        call(ddpeval_gather, comm_, &view.tensor, DDPEVAL_ALL_RANKS, 0.0, nullptr, &result);
        return {result, ddpeval_result_destroy};
    }

    static std::span<const std::int64_t> entry(const ddpeval_result &result, const char *name) {
        ddpeval_tensor tensor{};
        call(ddpeval_result_tensor, &result, name, &tensor);
        return {static_cast<const std::int64_t *>(tensor.data), static_cast<std::size_t>(tensor.shape[0])};
    }

    /// One node with another driver or no fabric is the commonest fault, so each different text is shown.
    void compare(std::string_view name, std::string_view mine) {
        Values characters(mine.begin(), mine.end());
        const ResultHandle result = gather(characters);
        std::span<const std::int64_t> rest = entry(*result, "rows");
        RanksByText ranks_by_text;
        for (int rank = 0; const std::int64_t length : entry(*result, "counts")) {
            ranks_by_text[std::string(rest.begin(), rest.begin() + length)].push_back(rank++);
            rest = rest.subspan(static_cast<std::size_t>(length));
        }
        if (report_ != nullptr) {
            report_->software(name, ranks_by_text);
        }
    }

    ddpeval_comm *comm_;
    const Surroundings &found_;
    CheckReport *report_;
    int rank_;
    int size_;
};

struct CheckOptions {
    std::optional<std::int64_t> expected_ranks;
    bool json = false;
};

CheckOptions read_check_options(Arguments arguments) {
    constexpr std::string_view expect = "--expect-ranks";
    CheckOptions options;
    for (std::size_t at = 0; at < arguments.size(); ++at) {
        const std::string_view word = arguments[at];
        if (word == "--json") {
            options.json = true;
            continue;
        }
        if (word.substr(0, word.find('=')) != expect) {
            bad_input("check has no option ", in_quotes(word));
        }
        const std::string_view count = word != expect            ? word.substr(expect.size() + 1)
                                       : ++at < arguments.size() ? arguments[at]
                                                                 : "";
        options.expected_ranks = bootstrap::whole_number(count).value_or(0);
        if (options.expected_ranks < 1 || options.expected_ranks > limits::ranks) {
            bad_input(expect, " is ", in_quotes(count), ", but it must be a number of ranks from 1 to ", limits::ranks);
        }
    }
    return options;
}

} // namespace

int check(Arguments arguments) {
    const CheckOptions options = read_check_options(arguments);
    // Until it is known which is rank 0, each process reports for itself.
    std::unique_ptr<CheckReport> report = options.json ? json_report() : text_report();
    std::unique_ptr<ddpeval_comm> comm;
    std::optional<Error> failure;
    try {
        Surroundings found;
        comm = create_comm({}, found);
        if (ddpeval_comm_rank(comm.get()) != 0) {
            report.reset();
        }
        Checker checker(comm.get(), found, report.get());
        checker.describe();
        if (const int size = ddpeval_comm_size(comm.get()); size != options.expected_ranks.value_or(size)) {
            failure = Error(DDPEVAL_DISAGREEMENT, cat("found ", counted(size, "rank"), ", started by ", found.launcher,
                                                      ", but --expect-ranks is ", *options.expected_ranks,
                                                      "; start it with the launcher and options of the job itself"));
        } else {
            checker.try_collectives();
        }
    } catch (const Error &error) {
        failure = error;
    }
    if (report) {
        report->end(failure ? &*failure : nullptr);
    }
    if (!failure) {
        return 0;
    }
    complain(
        cat("check failed on ", host_name(), " with ", ddpeval_status_name(failure->status), ": ", failure->message));
    // A launcher may kill the job as soon as one rank fails, so none leaves before rank 0 has reported.
    if (comm) {
        ddpeval_barrier(comm.get(), nullptr);
    }
    return 1;
}

} // namespace ddpeval::cli
