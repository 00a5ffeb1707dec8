// All processes that have connected: those being recorded, and those that have ended.
#pragma once

#include <list>

#include "agent/live_roster.hpp"
#include "agent/process_recorder.hpp"
#include "nvml/sampler.hpp"

namespace trainprof::agent {

class ProcessSet {
 public:
  ProcessSet(BlockStore& store, CaptureController& controller, sampler::Sampler& sampler,
             model::Variables environment, std::optional<int> expected_world_size)
      : store_(store),
        controller_(controller),
        sampler_(sampler),
        environment_(std::move(environment)),
        expected_world_size_(expected_world_size),
        roster_(expected_world_size) {}

  // Throws Error if the process cannot be recorded.
  void admit(NewProcess connected);

  // Notes which processes have ended, and drains all. Returns the number of words.
  std::uint64_t drain();
  void flush();
  void take_samples();
  void send_selections();
  void finish();

  // The progress of the ranks. Also tells the controller if they have restarted.
  JobProgress progress();

  // The sum over all processes, running or ended. It grows while any of them makes steps.
  std::uint64_t total_steps() const;

  // The ranks of the latest attempt.
  std::map<int, ActivitySnapshot> snapshot_ranks() const;

  // The GPUs of the processes that are still running.
  nvml::GpuUsers gpu_users() const;
  void add_readings(const nvml::SampleBatch& batch);

  void add_poll_entries(std::vector<pollfd>& entries) const;
  std::vector<model::Process> describe() const;
  const std::set<std::string>& seen_names() const { return seen_names_; }

 private:
  void retire(ProcessRecorder& recorder);
  void find_ranks();

  BlockStore& store_;
  CaptureController& controller_;
  sampler::Sampler& sampler_;
  model::Variables environment_;
  std::optional<int> expected_world_size_;

  std::uint32_t next_number_ = 0;
  std::list<ProcessRecorder> recorders_;
  std::vector<model::Process> finished_;
  std::map<std::uint32_t, RankProgress> progress_;            // by process number
  std::map<std::uint32_t, model::Activity> last_activities_;  // likewise, of ended ranks
  std::set<std::string> seen_names_;

  bool may_have_new_ranks_ = false;
  LiveRoster roster_;
};

}  // namespace trainprof::agent
