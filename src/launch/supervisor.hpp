// Runs a job to its end: starts it, passes each signal on once, and reaps it.
//
// A job that fails, or is told to end, leaves no process behind: each gets one SIGTERM and, after a
// grace period, SIGKILL. What a successful job leaves running is taken to be meant.
#pragma once

#include <atomic>
#include <set>

#include "launch/spawn.hpp"
#include "launch/witness.hpp"

namespace trainprof::launch {

struct Outcome {
  int exit_code = 0;
  std::map<pid_t, int> wait_statuses;  // of the commands, and of the orphans reaped after them
  struct Failure {
    std::size_t command;
    int wait_status;
  };
  std::optional<Failure> first_failure;
  std::optional<std::int64_t> interrupted_ns;  // when the job was told from outside to end
  std::optional<std::int64_t> ending_ns;       // when we began to end what was left
  bool died_of_control_c = false;
  std::size_t left_running = 0;
};

class Supervisor {
 public:
  // The child `spared`, and all under it, are no part of the job.
  // Throws ExecError, after ending the commands that had started.
  Supervisor(const std::vector<Command>& commands, const SignalGate& signals, pid_t spared = 0);

  Outcome wait();

  // In this process, ever.
  static bool has_started_a_job();

  // Any thread may call.
  void request_end() const { end_requested_.set(); }
  bool is_ending_on_request() const;

 private:
  void receive(int signal);
  bool reap();
  void begin_ending();
  void end_what_is_left();
  bool was_just_interrupted() const;

  const SignalGate& signals_;
  pid_t spared_;
  Witness witness_;
  base::Wakeup end_requested_;
  std::map<pid_t, std::size_t> running_;  // to the command's index
  std::set<pid_t> told_to_end_;
  std::optional<std::int64_t> kill_at_ns_;
  bool has_seen_control_c_ = false;
  std::atomic<std::int64_t> told_to_end_ns_ = 0;
  Outcome outcome_;
};

}  // namespace trainprof::launch
