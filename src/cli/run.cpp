#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "bootstrap/hmac.hpp"
#include "cli/commands.hpp"
#include "cli/descendants.hpp"
#include "net/socket.hpp"

namespace ddpeval::cli {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

/// After a rank fails: long enough for the others to learn of it from the library, and to say so.
constexpr seconds time_to_notice(5);
/// After a signal to end: before SIGKILL.
constexpr seconds time_to_end(10);
constexpr int most_ranks = 4096;

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::array passing_signals{SIGUSR1, SIGUSR2};

struct RunOptions {
    int ranks = 0;
    Arguments program;
};

RunOptions read_run_options(Arguments arguments) {
    RunOptions options;
    while (!arguments.empty() && arguments[0][0] == '-') {
        const std::string_view option = arguments[0];
        arguments = arguments.subspan(1);
        if (option == "--") {
            break;
        }
        if (!option.starts_with("-n")) {
            bad_input("run has no option ", in_quotes(option));
        }
        std::string_view count = option.substr(2);
        if (count.empty() && !arguments.empty()) {
            count = arguments[0];
            arguments = arguments.subspan(1);
        }
        options.ranks = 0;
        if (std::from_chars(count.begin(), count.end(), options.ranks).ptr != count.end() || options.ranks < 1 ||
            options.ranks > most_ranks) {
            bad_input("-n is ", in_quotes(count), ", but it must be a number of ranks from 1 to ", most_ranks);
        }
    }
    if (options.ranks == 0 || arguments.empty()) {
        bad_input(options.ranks == 0 ? "run needs -n, the number of ranks" : "run needs a program to start");
    }
    options.program = arguments;
    return options;
}

void set_variable(const char *name, const std::string &value) {
    if (setenv(name, value.c_str(), 1) != 0) {
        throw std::bad_alloc();
    }
}

/// Beside our own variables it sets PyTorch's, so that a program can pick its GPU and start a process group.
void describe_job(int ranks) {
    set_variable("DDPEVAL_RUN_JOB", bootstrap::hexadecimal(bootstrap::random_digest()));
    for (const char *name : {"DDPEVAL_RUN_SIZE", "WORLD_SIZE", "LOCAL_WORLD_SIZE"}) {
        set_variable(name, cat(ranks));
    }
    set_variable("MASTER_ADDR", "127.0.0.1");
    if (const Descriptor probe = listen_at(*literal_address("127.0.0.1"))) {
        set_variable("MASTER_PORT", cat(Address::near_end(probe).port()));
    }
}

/// Starts the ranks, and sees them and all that they start to their end.
class Job {
  public:
    Job() {
        sigemptyset(&awaited_);
        sigaddset(&awaited_, SIGCHLD);
        const auto await_unless_ignored = [this](int signal) { // As under nohup.
            struct sigaction action{};
            if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
                sigaddset(&awaited_, signal);
            }
        };
        std::for_each(ending_signals.begin(), ending_signals.end(), await_unless_ignored);
        std::for_each(passing_signals.begin(), passing_signals.end(), await_unless_ignored);
        static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
        sigset_t blocked = awaited_;
        sigaddset(&blocked, SIGPIPE); // A closed stderr must not end the supervision.
        sigprocmask(SIG_BLOCK, &blocked, &original_mask_);
        adopt_orphans();
    }
    Job(const Job &) = delete;
    Job &operator=(const Job &) = delete;
    ~Job() { kill_descendants(); }

    /// Returns errno if the program cannot be run, else 0.
    int start(int rank, Arguments program) {
        for (const char *name : {"DDPEVAL_RUN_RANK", "RANK", "LOCAL_RANK"}) {
            set_variable(name, cat(rank));
        }
        std::array<int, 2> report{};
        const pid_t launcher = getpid();
        const pid_t child = pipe2(report.data(), O_CLOEXEC) == 0 ? fork() : -1;
        if (child < 0) {
            fail_system("start a rank");
        }
        if (child == 0) {
            become_rank(rank, program, launcher);
            const int code = errno;
            _exit(write(report[1], &code, sizeof code) > 0 ? 127 : 126);
        }
        ranks_[child] = rank;
        close(report[1]);
        int code = 0;
        const bool failed = read(report[0], &code, sizeof code) > 0;
        close(report[0]);
        return failed ? code : 0;
    }

    /// The exit status of the first rank to fail, or zero.
    int wait() {
        for (reap(); !ranks_.empty(); reap()) {
            siginfo_t information{};
            const timespec tick{.tv_sec = 0, .tv_nsec = 200'000'000};
            const int signal = sigtimedwait(&awaited_, &information, deadline_ ? &tick : nullptr);
            if (signal == SIGUSR1 || signal == SIGUSR2) {
                signal_ranks(signal);
            } else if (signal > 0 && signal != SIGCHLD) {
                // The terminal sends Ctrl-C to the ranks itself. A second one would interrupt their clean-up.
                received_ = signal;
                end_ranks(information.si_code == SI_KERNEL && signal != SIGHUP ? 0 : signal);
            } else if (deadline_ && Clock::now() >= *deadline_) {
                complain(cat(ending_ ? "killing " : "ending ", counted(std::ssize(ranks_), "rank"), " still running"));
                end_ranks(SIGTERM);
            }
        }
        return status_;
    }

    /// The signal that asked this process to end, or zero.
    [[nodiscard]] int received() const { return received_; }

  private:
    /// Returns only if it fails.
    void become_rank(int rank, Arguments program, pid_t launcher) const {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != launcher) {
            _exit(1);
        }
        if (const int nothing = rank != 0 ? open("/dev/null", O_RDONLY) : -1; nothing > STDIN_FILENO) {
            dup2(nothing, STDIN_FILENO);
            close(nothing);
        }
        sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
        execvp(program[0], program.data());
    }

    void reap() {
        int status = 0;
        for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
            const auto entry = ranks_.extract(child);
            if (entry.empty() || status == 0 || status_ != 0) {
                continue;
            }
            status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            if (!ending_) {
                complain(cat("rank ", entry.mapped(),
                             WIFSIGNALED(status) ? cat(" was ended by signal ", WTERMSIG(status), " (",
                                                       strsignal(WTERMSIG(status)), ')')
                                                 : cat(" exited with status ", status_)));
                deadline_ = Clock::now() + time_to_notice;
            }
        }
    }

    void signal_ranks(int signal) const {
        for (const auto &[child, rank] : ranks_) {
            kill(child, signal);
        }
    }

    /// The second time, it kills them.
    void end_ranks(int signal) {
        signal_ranks(std::exchange(ending_, true) ? SIGKILL : signal);
        signal_ranks(SIGCONT);
        deadline_ = Clock::now() + time_to_end;
    }

    sigset_t awaited_{};
    sigset_t original_mask_{};
    std::map<pid_t, int> ranks_; ///< Those still running.
    std::optional<Clock::time_point> deadline_;
    bool ending_ = false;
    int status_ = 0;
    int received_ = 0;
};

/// A shell stops its script only if the command was itself ended by the signal.
void die_of(int signal) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
    static_cast<void>(raise(signal));
    sigprocmask(SIG_UNBLOCK, &one, nullptr);
}

} // namespace

int run(Arguments arguments) {
    const RunOptions options = read_run_options(arguments);
    describe_job(options.ranks);
    Job job;
    for (int rank = 0; rank < options.ranks; ++rank) {
        if (const int code = job.start(rank, options.program); code != 0) {
            complain(cat("cannot run ", in_quotes(options.program[0]), ": ", system_message(code)));
            return code == ENOENT ? 127 : 126;
        }
    }
    const int status = job.wait();
    if (status != 0 && job.received() != 0 && job.received() != SIGQUIT) {
        kill_descendants();
        die_of(job.received());
    }
    return status;
}

} // namespace ddpeval::cli
