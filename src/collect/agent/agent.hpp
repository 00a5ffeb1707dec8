// Records every process of one node, on a thread of its own. It needs no help from a process, so
// one that is blocked, stopped or dead is recorded like any other. Thread-safe.
#pragma once

#include "agent/anomaly_captures.hpp"
#include "agent/detail_budget.hpp"
#include "agent/network_sampler.hpp"
#include "agent/process_set.hpp"

namespace trainprof::agent {

struct Snapshot {
  std::vector<model::Process> processes;
  std::vector<model::Capture> captures;
  std::vector<std::string> notes;
  std::int64_t launch_ns = 0;
};

struct AgentOptions {
  std::uint64_t max_detail_bytes = 0;
  model::Variables environment;
  std::optional<int> expected_world_size;
  bool samples_network = false;
  std::optional<int> sample_rate;  // of stacks
  // Called on the disk writer's thread at the start, and when captures or notes have changed.
  std::function<void(const Snapshot&)> on_change;
  // These are called under the agent's lock, and must not wait.
  std::function<void()> end_job;
  TelemetryListener on_telemetry;
  std::function<void(std::vector<SharedWindow>)> on_windows;
};

class Agent {
 public:
  Agent(base::Fd listener, recording::RunStore& files, CaptureController& controller,
        AgentOptions options);
  ~Agent();
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  Snapshot snapshot();
  std::map<int, model::Activity> inspect();

  // Returns the capture's number. Throws Error if none can start now.
  model::StreamId start_capture(const StartRequest& request);
  void stop_capture();
  bool awaits_backend();
  void note_hang();
  void follow_other_nodes(const WindowNews& news);
  void republish();  // calls `on_change` soon

  // Ready when all events so far are on disk.
  std::future<void> flush();

  // Ends the recording. `reaped` has the exit statuses that trainprof learned as a parent.
  Snapshot finish(const std::map<pid_t, model::ExitStatus>& reaped);

 private:
  void work();
  // These need `mutex_`.
  std::uint64_t collect();
  void record_gpu_samples(nvml::SampleBatch batch);
  void on_telemetry(const model::Process& process, std::vector<model::StepPart> steps);
  void follow_anomalies();
  void keep_latest(AnomalyCaptures::Reason reason);
  void enforce_limits();
  void close_capture(model::ClosedBy closed_by);
  void report(std::string note);
  void publish();
  std::vector<model::Capture> captures() const;
  Snapshot describe() const;

  AgentOptions options_;
  std::int64_t launch_ns_;
  recording::DiskWriter writer_;
  std::optional<NetworkSampler> network_;

  std::mutex mutex_;
  CaptureController& controller_;
  DetailBudget budget_;
  CaptureFiles capture_files_;
  BlockStore store_;
  std::optional<AnomalyCaptures> anomalies_;
  ProbeListener listener_;
  sampler::Sampler sampler_;
  ProcessSet processes_;
  nvml::Sampler gpu_sampler_;
  std::vector<std::string> notes_;
  bool has_reported_disk_ = false;
  bool has_ended_job_ = false;
  bool has_finished_ = false;

  base::Wakeup finishing_;
  std::thread thread_;
};

}  // namespace trainprof::agent
