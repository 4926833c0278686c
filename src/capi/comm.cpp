#include "capi/comm.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "bootstrap/allgather_bootstrap.hpp"
#include "bootstrap/launcher.hpp"
#include "capi/boundary.hpp"
#include "capi/handles.hpp"
#include "collective/split.hpp"
#include "device/allocator.hpp"
#include "transport/ucx/connect.hpp"

namespace ddpeval {
namespace {

/// Frees a communicator in the process that made it. In a forked child its threads are gone and its memory is shared
/// with the ranks, so there it is left as it is.
struct Owner {
    std::uint64_t generation = fork_generation();

    [[nodiscard]] bool is_this_process() const { return generation == fork_generation(); }
    void operator()(Communicator *communicator) const {
        if (is_this_process()) {
            delete communicator;
        }
    }
};

/// A time-out from the configuration, else `fallback`.
double seconds_or(double given, std::string_view field, double fallback) {
    if (std::isnan(given) || (given < 0 && given != DDPEVAL_NO_TIMEOUT)) {
        bad_input(field, " is ", given, "; give it in seconds, or 0 for the default, or DDPEVAL_NO_TIMEOUT");
    }
    return given == 0 ? fallback : given > 0 ? given : HUGE_VAL;
}

double seconds_in_variable(const char *variable_name, double fallback) {
    const std::optional<std::string> text = bootstrap::variable(variable_name);
    if (!text) {
        return fallback;
    }
    double value = 0;
    const char *end = text->data() + text->size();
    if (std::from_chars(text->data(), end, value).ptr != end || !(value > 0)) {
        bad_input(variable_name, " is ", in_quotes(*text),
                  R"(, but it must be a positive number of seconds, or "inf")");
    }
    return value;
}

std::string bounded(const char *text, std::string_view field) {
    if (strnlen(text, limits::text_bytes + 1) > limits::text_bytes) {
        fail(DDPEVAL_LIMIT_EXCEEDED, field, " is longer than the limit of ", limits::text_bytes, " bytes");
    }
    return text;
}

/// For what the configuration leaves open.
bootstrap::RendezvousOptions options_in_environment(const ddpeval_comm_config &config) {
    bootstrap::RendezvousOptions options{.secret = bootstrap::variable("DDPEVAL_SECRET").value_or("")};
    if (config.timeout == 0) {
        options.timeout = seconds_in_variable("DDPEVAL_TIMEOUT", options.timeout);
    }
    if (config.heartbeat_timeout == 0) {
        options.heartbeat_timeout = seconds_in_variable("DDPEVAL_HEARTBEAT_TIMEOUT", options.heartbeat_timeout);
    }
    return options;
}

/// Replaces those `options` that the configuration sets.
bootstrap::RendezvousOptions read_options(const ddpeval_comm_config &config, bootstrap::RendezvousOptions options) {
    if (config.secret != nullptr && *config.secret != '\0') {
        options.secret = bounded(config.secret, "secret");
    }
    options.timeout = seconds_or(config.timeout, "timeout", options.timeout);
    options.heartbeat_timeout = seconds_or(config.heartbeat_timeout, "heartbeat_timeout", options.heartbeat_timeout);
    if (config.interrupted != nullptr) {
        options.interrupted = [ask = config.interrupted, context = config.context] {
            return ask(context) != DDPEVAL_OK;
        };
    }
    return options;
}

bool has_address(const ddpeval_comm_config &config) { return config.address != nullptr && *config.address != '\0'; }

bool names_ranks(const ddpeval_comm_config &config) {
    return config.rank != 0 || config.world_size != 0 || has_address(config) || config.allgather != nullptr;
}

bootstrap::AllgatherGroup callers_group(const ddpeval_comm_config &config) {
    const auto allgather = [config](std::span<const std::byte> mine, std::span<std::byte> all) {
        ddpeval_error written{};
        if (const ddpeval_status status =
                config.allgather(config.context, mine.data(), all.data(), mine.size(), &written);
            status != DDPEVAL_OK) {
            throw callback_error("the allgather callback", status, written);
        }
    };
    return {.rank = config.rank, .size = config.world_size, .allgather = allgather};
}

/// `failure` is what was wrong with the options.
bootstrap::LaunchInfo find_launch(const ddpeval_comm_config &config, const bootstrap::RendezvousOptions &options,
                                  const std::optional<Error> &failure) {
    if (names_ranks(config)) {
        bootstrap::check_rank(config.rank, config.world_size, "rank", "world_size");
    }
    if (config.allgather != nullptr && has_address(config)) {
        bad_input("both allgather and address are set, but they are two ways to find the ranks; set one");
    }
    if (config.allgather != nullptr && config.world_size > 1) {
        return bootstrap::launch_from_allgather(callers_group(config), failure);
    }
    if (failure) {
        throw Error(*failure);
    }
    if (!names_ranks(config)) {
        return bootstrap::launch_from_environment(options);
    }
    if (config.world_size == 1) {
        return {};
    }
    if (!has_address(config)) {
        bad_input("world_size is ", config.world_size,
                  ", but neither address nor allgather is set; set one, or leave world_size 0 to ask the launcher");
    }
    return bootstrap::launch_from_address(config.rank, config.world_size, bounded(config.address, "address"));
}

/// The rendezvous asks `interrupted`, and the communicator the one in `options`.
std::unique_ptr<ddpeval_comm> connect_ranks(bootstrap::LaunchInfo launch, bootstrap::RendezvousOptions options,
                                            std::function<bool()> interrupted, Surroundings &found) {
    log(LogLevel::info, launch.rank, "libddpeval ", ddpeval_version(), " on ", host_name(), ": one of ",
        counted(launch.size, "rank"), ", started by ", launch.launcher);
    found.launcher = launch.launcher;

    auto comm = std::make_unique<ddpeval_comm>();
    comm->world_ranks = UsingWorldRanks::current();
    comm->options = options;
    const WaitPolicy wait_policy{.timeout = std::isinf(options.timeout) ? DDPEVAL_NO_TIMEOUT : options.timeout,
                                 .interrupted = std::exchange(options.interrupted, std::move(interrupted))};
    if (launch.size == 1) {
        found.roster = Roster(std::array{Roster::own_entry()}, 0);
        comm->communicator = std::make_shared<Communicator>(wait_policy);
        return comm;
    }
    ucx::Connection connection = ucx::connect(std::move(launch), options);
    found.roster = std::move(connection.roster);
    found.transports = std::move(connection.transports);
    comm->communicator.reset(
        new Communicator(std::move(connection.transport), std::move(connection.liveness), wait_policy), Owner());
    return comm;
}

bootstrap::RendezvousOptions group_options(const ddpeval_comm &parent, const ddpeval_comm_config *given) {
    const ddpeval_comm_config config = given != nullptr ? read_sized(given, "config") : ddpeval_comm_config{};
    if (names_ranks(config)) {
        bad_input("config sets rank, world_size, address or allgather, but color and key say who a group's ranks are; ",
                  "leave those fields zero");
    }
    return read_options(config, parent.options);
}

void split_comm(ddpeval_comm &parent, std::int64_t color, std::int64_t key, const ddpeval_comm_config *config,
                ddpeval_comm **group) {
    const Stopwatch stopwatch;
    Call call{.name = "ddpeval_comm_split"};
    bootstrap::RendezvousOptions options;
    try {
        required(group, "group");
        options = group_options(parent, config);
    } catch (...) {
        call.failure = current_error();
    }
    std::unique_ptr<ddpeval_comm> made;
    parent.communicator->run(call, [&](Operation &operation) {
        split_ranks(operation, color, key, [&](bootstrap::LaunchInfo launch, const std::function<void()> &check) {
            const auto interrupted = [&] {
                check();
                return false;
            };
            Surroundings found;
            made = connect_ranks(std::move(launch), options, interrupted, found);
        });
    });
    log(LogLevel::info, parent.communicator->rank(), call.name, " took ", stopwatch);
    *group = made.release();
}

bool is_usable_here(const ddpeval_comm *comm) {
    if (comm == nullptr) {
        return false;
    }
    const Owner *owner = std::get_deleter<Owner>(comm->communicator);
    return owner == nullptr || owner->is_this_process();
}

} // namespace

std::unique_ptr<ddpeval_comm> create_comm(const ddpeval_comm_config &config, Surroundings &found) {
    const UsingWorldRanks naming(nullptr); // A callback may be making it, inside a call on some group.
    const Stopwatch stopwatch;
    bootstrap::RendezvousOptions options;
    std::optional<Error> failure;
    try {
        options = read_options(config, options_in_environment(config));
    } catch (const Error &error) {
        failure = error;
    }
    auto comm = connect_ranks(find_launch(config, options, failure), options, options.interrupted, found);
    log(LogLevel::info, comm->communicator->rank(), "ddpeval_comm_create took ", stopwatch);
    return comm;
}

} // namespace ddpeval

using namespace ddpeval;

ddpeval_status ddpeval_set_device_allocator(const ddpeval_allocator *allocator, ddpeval_error *error) {
    return guarded(error, [&] {
        device::set_allocator(allocator != nullptr ? std::optional(read_sized(allocator, "allocator")) : std::nullopt);
    });
}

ddpeval_status ddpeval_comm_create(const ddpeval_comm_config *config, ddpeval_comm **comm, ddpeval_error *error) {
    reset_output(comm);
    return guarded(error, [&] {
        ddpeval_comm *&made = required(comm, "comm");
        Surroundings found;
        made = create_comm(config != nullptr ? read_sized(config, "config") : ddpeval_comm_config{}, found).release();
    });
}

ddpeval_status ddpeval_comm_split(ddpeval_comm *comm, int64_t color, int64_t key, const ddpeval_comm_config *config,
                                  ddpeval_comm **group, ddpeval_error *error) {
    reset_output(group);
    return guarded_on(comm, error, [&] { split_comm(required(comm, "comm"), color, key, config, group); });
}

int32_t ddpeval_comm_rank(const ddpeval_comm *comm) { return comm != nullptr ? comm->communicator->rank() : -1; }

int32_t ddpeval_comm_size(const ddpeval_comm *comm) { return comm != nullptr ? comm->communicator->size() : 0; }

void ddpeval_comm_cancel(ddpeval_comm *comm) {
    if (is_usable_here(comm)) {
        guarded_on(comm, nullptr, [&] { comm->communicator->cancel(); });
    }
}

void ddpeval_comm_destroy(ddpeval_comm *comm) {
    const std::unique_ptr<ddpeval_comm> owned(comm);
    if (is_usable_here(comm)) {
        guarded_on(comm, nullptr, [&] { comm->communicator->close(); });
    }
}
