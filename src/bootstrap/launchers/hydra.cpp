// Hydra, the mpiexec of MPICH and Intel MPI, and the other launchers that serve PMI-1.
#include <mutex>
#include <sstream>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "bootstrap/hmac.hpp"
#include "bootstrap/launchers/candidate.hpp"
#include "bootstrap/launchers/pmi.hpp"
#include "bootstrap/launchers/slurm.hpp"
#include "bootstrap/root_address.hpp"
#include "liveness/isolation.hpp"

namespace ddpeval::bootstrap {
namespace {

/// What the launcher was asked for.
struct Answer {
    std::int64_t size = 0;
    std::string job{};
    std::vector<std::string> hosts{}; ///< Rank 0's addresses. Empty if there is one node.
};

/// A rank can ask only once, so later communicators get the same answer or the same failure.
Answer ask_once(const std::function<Answer()> &ask) {
    static std::mutex mutex;
    static std::string asked_with;
    static Answer answer;
    static std::optional<Error> failure;
    const std::lock_guard lock(mutex);
    if (std::string settings = values_of({"PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_PORT", "PMI_ID"});
        settings != asked_with) {
        asked_with = std::move(settings);
        failure.reset();
        try {
            answer = ask();
        } catch (...) {
            failure = current_error();
        }
    }
    if (failure) {
        throw Error(*failure);
    }
    return answer;
}

bool all_are_local(std::int64_t size) {
    const std::optional<std::int64_t> local_size = number_variable("MPI_LOCALNRANKS");
    return local_size ? local_size == size : number_variable("FLUX_JOB_NNODES") == 1;
}

/// Rank 0 sends a random name for the job, and its addresses.
Answer hear_from_rank_0(PmiSession &session, int rank, std::int64_t size) {
    std::vector<std::string> own;
    if (rank == 0) {
        own.push_back(hexadecimal(random_digest()));
        for (const Address &address : all_are_local(size) ? std::vector<Address>() : own_root_addresses()) {
            own.push_back(address.host());
        }
    }
    std::istringstream heard(session.broadcast(join(own, ",")));
    session.release();
    Answer answer{.size = size};
    std::getline(heard, answer.job, ',');
    for (std::string host; std::getline(heard, host, ',');) {
        answer.hosts.push_back(host);
    }
    return answer;
}

void follow(const Answer &answer, LaunchInfo &launch) {
    launch.job = cat("pmi ", answer.job);
    if (!answer.hosts.empty()) {
        meet_across_nodes(launch, [&] { return answer.hosts; });
    }
}

/// It speaks PMI only where there is no other way, which leaves the session to MPI and to later programs.
LaunchInfo locate_by_socket(const Candidate &hydra, const RendezvousOptions &options) {
    if (!hydra.has_peers() && hydra.size() == 1) {
        return {.launcher = hydra.name};
    }
    LaunchInfo launch = hydra.ranks();
    if (number_variable("MPI_LOCALNRANKS") == 1 && meet_in_daemons_step(launch, hydra.rank_name)) {
        return launch;
    }
    needed("PMI_FD", hydra.size_name);
    const auto ask = [&]() -> Answer {
        if (const pid_t server = pmi_server_process(); server != 0 && all_are_local(launch.size)) {
            return {.size = launch.size,
                    .job = cat("process ", server, " in ", Isolation::of_this_process().pid_namespace)};
        }
        PmiSession session(false, launch.rank, options);
        return hear_from_rank_0(session, launch.rank, launch.size);
    };
    follow(ask_once(ask), launch);
    return launch;
}

/// With -pmi-port, no variable has the size.
LaunchInfo locate_by_port(const Candidate &hydra, const RendezvousOptions &options) {
    const std::int64_t given = *number_variable(hydra.rank_name);
    check_rank(given, limits::ranks, hydra.rank_name, "the most ranks");
    const auto rank = static_cast<int>(given);
    const Answer answer = ask_once([&] {
        PmiSession session(true, rank, options);
        check_rank(rank, session.size(), hydra.rank_name, "the launcher's number of ranks");
        return hear_from_rank_0(session, rank, session.size());
    });
    LaunchInfo launch{
        .launcher = hydra.name, .rank = rank, .size = static_cast<int>(answer.size), .is_root = rank == 0};
    follow(answer, launch);
    return launch;
}

} // namespace

void find_hydra(std::vector<Candidate> &found) {
    // srun --mpi=pmi2 sets PMI's variables too, but neither of these.
    const bool is_hydra = variable("MPI_LOCALNRANKS").has_value();
    const bool is_flux = variable("FLUX_JOB_ID").has_value();
    const char *name = is_hydra ? "mpiexec" : is_flux ? "flux run" : "a PMI launcher";
    Candidate by_socket{.name = name,
                        .rank_name = "PMI_RANK",
                        .size_name = "PMI_SIZE",
                        .is_genuine = (is_hydra || is_flux) && variable("PMI_FD"),
                        .more_names = {"PMI_FD"},
                        .locate = locate_by_socket};
    // PALS sets rank and size with no socket.
    if (by_socket.is_set() && (variable("PMI_FD") || !variable("PALS_RANKID"))) {
        found.push_back(std::move(by_socket));
    }
    Candidate by_port{.name = name,
                      .rank_name = "PMI_ID",
                      .is_genuine = variable("PMI_PORT").has_value(),
                      .more_names = {"PMI_PORT"},
                      .locate = locate_by_port,
                      .known_to_have_peers = true};
    if (by_port.is_set()) {
        found.push_back(std::move(by_port));
    }
}

} // namespace ddpeval::bootstrap
