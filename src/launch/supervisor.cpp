#include "launch/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>

#include "base/clock.hpp"
#include "base/processes.hpp"

namespace trainprof::launch {
namespace {

constexpr std::int64_t grace_ns = 10 * base::ns_per_second;
// A job that was signalled may be saving a checkpoint; torchrun waits as long.
constexpr std::int64_t grace_after_signal_ns = 30 * base::ns_per_second;
// A process stuck in a driver outlives SIGKILL.
constexpr std::int64_t wait_after_kill_ns = 5 * base::ns_per_second;
// Helpers such as Python's resource tracker end a moment after their parent.
constexpr std::int64_t wait_for_helpers_ns = 300 * base::ns_per_ms;
// Adopting a grandchild raises no signal, so while the job is being ended we look for them.
constexpr int ending_poll_ms = 50;

bool has_spawned = false;

bool asks_to_end(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

// As under nohup; the job has inherited that.
bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

bool is_in_shell_foreground() {
  const base::Fd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return ::getsid(0) != ::getpid() && ::tcgetpgrp(terminal.get()) == ::getpgrp();
}

}  // namespace

Supervisor::Supervisor(const std::vector<Command>& commands, const SignalGate& signals,
                       pid_t spared)
    : signals_(signals), spared_(spared) {
  // torchrun's workers have sessions of their own, and outlive it when it is killed.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  try {
    for (std::size_t index = 0; index < commands.size(); ++index) {
      running_[spawn(commands[index], signals)] = index;
      has_spawned = true;
    }
  } catch (...) {
    begin_ending();
    wait();
    throw;
  }
}

bool Supervisor::has_started_a_job() { return has_spawned; }

Outcome Supervisor::wait() {
  bool has_request = false;
  std::optional<std::int64_t> give_up_at_ns;
  for (;;) {
    reap();
    if (running_.empty()) {
      if (was_just_interrupted()) begin_ending();
      witness_.dismiss();
      outcome_.left_running = reap() ? base::living_descendants(spared_).size() : 0;
      if (!give_up_at_ns) give_up_at_ns = base::monotonic_ns() + wait_for_helpers_ns;
      if (kill_at_ns_) give_up_at_ns = *kill_at_ns_ + wait_after_kill_ns;
      if (outcome_.left_running == 0 || base::monotonic_ns() > give_up_at_ns) {
        reap();  // one may have ended while we counted
        return outcome_;
      }
    }
    if (kill_at_ns_) end_what_is_left();

    std::array<pollfd, 2> entries{
        {{signals_.fd(), POLLIN, 0}, {has_request ? -1 : end_requested_.fd(), POLLIN, 0}}};
    ::poll(entries.data(), entries.size(), kill_at_ns_ || give_up_at_ns ? ending_poll_ms : -1);
    while (const auto signal = signals_.take()) receive(*signal);
    if (entries[1].revents != 0) {
      has_request = true;
      begin_ending();
      told_to_end_ns_ = base::monotonic_ns();
      if (!was_just_interrupted()) outcome_.interrupted_ns = base::monotonic_ns();
    }
  }
}

void Supervisor::receive(int signal) {
  if (signal == SIGCHLD) return;
  const std::int64_t received_ns = base::monotonic_ns();
  const bool went_to_group = witness_.has_received(signal);
  // `timeout` signals its child and then the group; a job without us would see that as one.
  if (went_to_group) take_signal(signal, 0);
  for (const auto& [pid, command] : running_) {
    if (!went_to_group || ::getpgid(pid) != ::getpgrp()) ::kill(pid, signal);
  }
  if (signal == SIGTSTP) submit_to(SIGTSTP);
  if (!asks_to_end(signal) || is_ignored(signal)) return;
  if (signal == SIGINT && went_to_group && is_in_shell_foreground()) has_seen_control_c_ = true;

  if (running_.empty()) kill_at_ns_ = received_ns;  // only leftovers remain, and the user insists
  told_to_end_ns_ = received_ns;
  if (!was_just_interrupted()) outcome_.interrupted_ns = received_ns;
  for (const auto& [pid, command] : running_) told_to_end_.insert(pid);
  if (went_to_group && signal == SIGTERM) {
    for (const base::ProcessStat& process : base::living_descendants(spared_)) {
      if (process.group == ::getpgrp()) told_to_end_.insert(process.pid);
    }
  }
}

// Returns whether any child is left.
bool Supervisor::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    witness_.forget(pid);
    if (pid == spared_) spared_ = 0;
    const auto command = running_.extract(pid);
    if (command || kill_at_ns_) outcome_.wait_statuses[pid] = status;
    if (!command || status == 0 || outcome_.first_failure) continue;
    outcome_.first_failure = {command.mapped(), status};
    outcome_.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    outcome_.died_of_control_c =
        has_seen_control_c_ && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
    // It outlived the signal that it was sent, and died of something else.
    if (!kill_at_ns_ && WIFSIGNALED(status) && !asks_to_end(WTERMSIG(status)))
      outcome_.interrupted_ns.reset();
    begin_ending();
  }
  return pid == 0;
}

bool Supervisor::is_ending_on_request() const {
  return told_to_end_ns_ != 0 && base::monotonic_ns() - told_to_end_ns_ < grace_after_signal_ns;
}

bool Supervisor::was_just_interrupted() const {
  return outcome_.interrupted_ns &&
         base::monotonic_ns() - *outcome_.interrupted_ns < grace_after_signal_ns;
}

void Supervisor::begin_ending() {
  if (kill_at_ns_) return;
  // A signal that the job outlived long ago did not tell it to end.
  if (!was_just_interrupted()) {
    told_to_end_.clear();
    outcome_.interrupted_ns.reset();
  }
  outcome_.ending_ns = base::monotonic_ns();
  kill_at_ns_ = base::monotonic_ns() + (was_just_interrupted() ? grace_after_signal_ns : grace_ns);
}

// SIGTERM goes to our own children alone, since launchers pass it on; the rest become our children
// as their parents die.
void Supervisor::end_what_is_left() {
  const bool is_overdue = base::monotonic_ns() >= kill_at_ns_;
  for (const base::ProcessStat& process : base::living_descendants(spared_)) {
    if (process.pid == witness_.pid()) continue;
    if (is_overdue) {
      ::kill(process.pid, SIGKILL);
    } else if (process.parent == ::getpid() && told_to_end_.insert(process.pid).second) {
      ::kill(process.pid, SIGTERM);
    }
    if (process.is_stopped) ::kill(process.pid, SIGCONT);
  }
}

}  // namespace trainprof::launch
