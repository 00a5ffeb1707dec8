// Records every process of one node, on a thread of its own. Nothing here needs a process's help,
// so one that is blocked, stopped or dead is recorded like any other. Any thread may call.
#pragma once

#include <chrono>
#include <list>

#include "agent/process_recorder.hpp"
#include "model/job.hpp"

namespace trainprof::agent {

struct Snapshot {
  std::vector<model::Process> processes;
  std::vector<model::Capture> captures;
  std::vector<std::string> notes;
};

struct AgentOptions {
  std::uint64_t max_detail_bytes = 0;
  model::Variables environment;
  std::int64_t launch_ns = 0;
  // Called on the disk's thread at the start, and when captures or notes have changed.
  std::function<void(const Snapshot&)> on_change;
};

class Agent {
 public:
  // Capture 1 is open from the launch.
  Agent(base::Fd listener, const recording::RunFolder& folder, AgentOptions options);
  ~Agent();
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  Snapshot snapshot();

  // Closes the capture, if one is open. The result is ready when all events so far are on disk.
  std::future<void> stop_capture();

  // Ends the recording. `reaped` has the exit statuses that trainprof learned as a parent.
  Snapshot finish(const std::map<pid_t, model::ExitStatus>& reaped);

 private:
  void work();
  // These need `mutex_`.
  std::uint64_t collect();
  void admit(Arrival arrival);
  void enforce_limits();
  void close_capture(std::string closed_by);
  void report(std::string note);
  void publish();
  Snapshot describe() const;

  AgentOptions options_;
  recording::DiskWriter writer_;

  std::mutex mutex_;
  BlockStore store_;
  Arrivals arrivals_;
  std::list<ProcessRecorder> recorders_;
  std::vector<model::Process> finished_;
  std::vector<model::Capture> captures_;
  std::vector<std::string> notes_;
  std::uint32_t arrival_count_ = 0;
  bool has_reported_disk_ = false;

  base::Wakeup finishing_;
  std::thread thread_;
};

}  // namespace trainprof::agent
