#include "agent/process_set.hpp"

#include "base/clock.hpp"

namespace trainprof::agent {
namespace {

constexpr std::size_t max_seen_names = 200;
constexpr std::size_t max_last_activities = 1024;

const std::string* gpu_of(const model::Process& process) {
  const auto found = process.facts.find(model::gpu_uuid_fact);
  return found == process.facts.end() ? nullptr : &found->second;
}

}  // namespace

void ProcessSet::admit(NewProcess connected) {
  ProcessRecorder& recorder = recorders_.emplace_back(std::move(connected), next_number_++,
                                                      environment_, store_, controller_, sampler_);
  // Before its events: after a restart, old windows' step numbers mean other steps.
  recorder.read_header();
  find_ranks();
  recorder.drain();
  recorder.flush();
  may_have_new_ranks_ = true;
}

std::uint64_t ProcessSet::drain() {
  // Before draining: the order of deaths matters, and a drain after one misses nothing.
  const std::int64_t now_ns = base::monotonic_ns();
  for (ProcessRecorder& recorder : recorders_) {
    if (recorder.watch().has_ended()) recorder.mark_ended(now_ns, recorder.watch().exit_status());
  }
  std::uint64_t words = 0;
  recorders_.remove_if([&](ProcessRecorder& recorder) {
    const model::Process& process = recorder.process();
    const auto before = std::pair(process.identity, process.last_step > 0);
    // Read first, so that what the controller hears of has been drained.
    progress_[process.number] = recorder.progress();
    words += recorder.drain();
    may_have_new_ranks_ =
        may_have_new_ranks_ || before != std::pair(process.identity, process.last_step > 0);
    if (process.end_ns) retire(recorder);
    return process.is_final;
  });
  return words;
}

void ProcessSet::retire(ProcessRecorder& recorder) {
  recorder.add_names(seen_names_, max_seen_names);
  finished_.push_back(recorder.finish());
  // Kept for hang diagnosis: other ranks may be waiting for a call that this one never made.
  if (ActivitySnapshot last = recorder.snapshot(); !last.activity.channels.empty())
    last_activities_[recorder.process().number] = std::move(last.activity);
  if (last_activities_.size() > max_last_activities)
    last_activities_.erase(last_activities_.begin());
  roster_.add_ended(finished_.back());
  may_have_new_ranks_ = true;
}

void ProcessSet::flush() {
  for (ProcessRecorder& recorder : recorders_) recorder.flush();
}

void ProcessSet::take_samples() {
  for (ProcessRecorder& recorder : recorders_) recorder.take_samples();
}

void ProcessSet::send_selections() {
  for (ProcessRecorder& recorder : recorders_) recorder.send_selections();
}

void ProcessSet::finish() {
  for (ProcessRecorder& recorder : recorders_) retire(recorder);
  recorders_.clear();
}

void ProcessSet::find_ranks() {
  std::vector<const model::Process*> living;
  living.reserve(recorders_.size());
  for (const ProcessRecorder& recorder : recorders_) living.push_back(&recorder.process());
  if (roster_.update(living, base::monotonic_ns())) controller_.note_restart();
}

JobProgress ProcessSet::progress() {
  if (std::exchange(may_have_new_ranks_, false)) find_ranks();
  JobProgress job{.world_size = roster_.world_size()};
  for (const auto& [rank, number] : roster_.numbers_by_rank())
    job.ranks.emplace_back(progress_[number]).rank = rank;
  return job;
}

std::map<int, ActivitySnapshot> ProcessSet::snapshot_ranks() const {
  std::map<std::uint32_t, const ProcessRecorder*> living;
  for (const ProcessRecorder& recorder : recorders_) living[recorder.process().number] = &recorder;
  const std::vector<model::Process> processes = describe();
  const model::Roster roster = model::make_roster(processes, expected_world_size_);
  std::map<int, ActivitySnapshot> snapshots;
  for (const auto& [rank, process] : roster.attempts.back().ranks) {
    if (living.contains(process->number)) {
      snapshots[rank] = living[process->number]->snapshot();
    } else if (last_activities_.contains(process->number)) {
      snapshots[rank].activity = last_activities_.at(process->number);
    } else {
      snapshots[rank].activity.is_leaving = true;
    }
  }
  return snapshots;
}

nvml::GpuUsers ProcessSet::gpu_users() const {
  nvml::GpuUsers users;
  for (const ProcessRecorder& recorder : recorders_) {
    if (const auto* uuid = gpu_of(recorder.process())) users[recorder.process().number] = *uuid;
  }
  return users;
}

void ProcessSet::add_readings(const nvml::SampleBatch& batch) {
  if (batch.readings.empty()) return;
  for (ProcessRecorder& recorder : recorders_) {
    const std::string* uuid = gpu_of(recorder.process());
    const auto found = uuid ? batch.readings.find(*uuid) : batch.readings.end();
    if (found == batch.readings.end()) continue;
    for (const model::Reading& reading : found->second) recorder.add_reading(reading);
  }
}

void ProcessSet::add_poll_entries(std::vector<pollfd>& entries) const {
  // poll refuses more entries than `ulimit -n`.
  for (const auto& recorder : recorders_) {
    if (recorder.watch().fd() >= 0) entries.push_back({recorder.watch().fd(), POLLIN, 0});
  }
}

std::uint64_t ProcessSet::total_steps() const {
  std::uint64_t steps = 0;
  for (const model::Process& process : finished_) steps += process.last_step;
  for (const ProcessRecorder& recorder : recorders_) steps += recorder.process().last_step;
  return steps;
}

std::vector<model::Process> ProcessSet::describe() const {
  std::vector<model::Process> processes = finished_;
  for (const auto& recorder : recorders_) processes.push_back(recorder.describe());
  return processes;
}

}  // namespace trainprof::agent
