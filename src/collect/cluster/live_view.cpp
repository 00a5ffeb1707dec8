#include "cluster/live_view.hpp"

#include <algorithm>
#include <tuple>

#include "base/clock.hpp"
#include "model/merge.hpp"
#include "model/roster.hpp"
#include "model/steps.hpp"

namespace trainprof::cluster {
namespace {

// A job can start data loaders without end.
constexpr std::size_t max_exited_helpers = 1024;
// An optimizer in the backward pass makes a part for each parameter.
constexpr std::size_t max_parts_per_step = 16;
constexpr std::size_t max_parts = max_parts_per_step * LiveView::recent_steps;
// The parts that are kept of all ranks together, for the verdict on a run that is too large to be
// read when it ends.
constexpr std::size_t max_total_parts = 1 << 16;

// What the choice of ranks depends on.
auto roster_key(const model::Process& process) {
  return std::tuple(process.identity, process.last_step > 0, process.end_ns.has_value());
}

bool awaits_first_update(const model::Process& process) {
  return process.step_source == model::StepSource::batch &&
         model::find_fact(process.facts, "optimizer.first_update_due") == "1";
}

void trim(std::deque<model::StepPart>& steps, std::uint64_t last_step, std::size_t share) {
  const auto is_surplus = [&] {
    return steps.size() > share &&
           (steps.size() > max_parts || steps.front().number + LiveView::recent_steps <= last_step);
  };
  std::uint64_t dropped = 0;  // a step goes whole
  while (!steps.empty() && (steps.front().number == dropped || is_surplus())) {
    dropped = steps.front().number;
    steps.pop_front();
  }
}

std::vector<model::StepPart> latest_parts(const std::deque<model::StepPart>& steps,
                                          const model::Process& process, std::uint64_t count) {
  const auto is_recent = [&](const model::StepPart& part) {
    return part.number + count > process.last_step;
  };
  const std::size_t parts = std::min(steps.size(), max_parts_per_step * count);
  std::vector<model::StepPart> found;
  std::copy_if(steps.end() - static_cast<std::ptrdiff_t>(parts), steps.end(),
               std::back_inserter(found), is_recent);
  return found;
}

std::vector<std::int64_t> durations_of(std::span<const model::StepPart> steps,
                                       model::StepSource source) {
  std::vector<std::int64_t> durations;
  const auto add = [&](const model::Step& step) {
    if (!step.is_on_device) durations.push_back(step.duration_ns);
  };
  model::StepAssembler assembler(source);
  for (const model::StepPart& part : steps) assembler.add(part, add);
  assembler.finish(add);
  return durations;
}

}  // namespace

void LiveView::set_job(NodeId node, model::Job job) {
  const std::lock_guard lock(mutex_);
  nodes_[node].job = std::move(job);
}

void LiveView::set_reachable(NodeId node, bool is_reachable) {
  const std::lock_guard lock(mutex_);
  nodes_[node].is_reachable = is_reachable;
}

void LiveView::add(NodeId id, const ProcessProgress& news) {
  const std::int64_t now_ns = base::monotonic_ns();
  const model::Process& process = news.process;
  const std::lock_guard lock(mutex_);
  Node& node = nodes_[id];
  const auto [entry, is_new] = node.processes.try_emplace(process.number);
  LiveProcess& live = entry->second;
  const model::Process& before = live.process;
  if (is_new || roster_key(before) != roster_key(process)) ranks_.reset();
  if (is_new || before.last_step != process.last_step) live.stepped_ns = now_ns;
  if (is_new || before.last_event_ns != process.last_event_ns) live.active_ns = now_ns;
  if (process.is_final && !before.is_final && process.last_step == 0 && !process.exit.is_failure())
    node.exited_helpers.push_back(process.number);
  if (before.last_step == 0 && process.last_step > 0) ++stepping_processes_;
  live.process = process;
  for (const model::StepPart& part : news.steps) {
    if (part.source == process.step_source) live.sums.add(part, process.start_ns);
  }
  live.steps.insert(live.steps.end(), news.steps.begin(), news.steps.end());
  trim(live.steps, process.last_step,
       max_total_parts / std::max<std::size_t>(1, stepping_processes_));

  if (node.exited_helpers.size() <= max_exited_helpers) return;
  node.processes.erase(node.exited_helpers.front());
  node.exited_helpers.pop_front();
  ranks_.reset();
}

std::vector<model::RecordedJob> LiveView::parts(std::uint64_t latest_steps) const {
  std::vector<model::RecordedJob> parts;
  for (const auto& [id, node] : nodes_) {
    if (node.job.nodes.empty()) continue;
    model::RecordedJob& part = parts.emplace_back(model::RecordedJob{node.job, true});
    auto steps = std::make_shared<std::map<std::uint32_t, std::vector<model::StepPart>>>();
    for (const auto& [number, live] : node.processes) {
      model::Process& process = part.processes.emplace_back(live.process);
      for (auto& [stream, tally] : process.tallies) tally.stored = tally.accepted;
      if (live.sums.first.parts > 0) process.step_sums = live.sums;
      if (latest_steps > 0) (*steps)[number] = latest_parts(live.steps, process, latest_steps);
    }
    part.replay = [steps](const model::Process& process, model::EventSink& sink) {
      const auto found = steps->find(process.number);
      if (found == steps->end()) return;
      for (const model::StepPart& step : found->second) sink.on_step(step);
    };
  }
  if (parts.empty()) parts.push_back({.is_live = true});
  return parts;
}

const std::map<int, LiveView::RankEntry>& LiveView::ranks() const {
  if (ranks_) return *ranks_;
  std::map<std::tuple<std::string_view, int, std::uint32_t>, RankEntry> by_process;
  for (const auto& [id, node] : nodes_) {
    for (const auto& [number, live] : node.processes)
      by_process[{live.process.host, live.process.pid, number}] = {&node, &live};
  }
  const model::RecordedJob job = model::merge_nodes(parts(0));
  const model::Roster roster = model::make_roster(job.processes, job.job.expected_world_size);
  std::map<int, RankEntry>& ranks = ranks_.emplace();
  for (const auto& [rank, process] : roster.attempts.back().ranks)
    ranks[rank] = by_process.at({process->host, process->pid, process->number});
  return ranks;
}

std::vector<RankPace> LiveView::pace() const {
  const std::lock_guard lock(mutex_);
  std::vector<RankPace> paces;
  for (const auto& [rank, entry] : ranks()) {
    const auto [node, live] = entry;
    const model::Process& process = live->process;
    paces.push_back({.rank = rank,
                     .has_ended = process.end_ns.has_value(),
                     .is_reachable = node->is_reachable,
                     .last_step = process.last_step,
                     .stepped_ns = live->stepped_ns,
                     .active_ns = live->active_ns,
                     .step_ns = durations_of(latest_parts(live->steps, process, recent_steps),
                                             process.step_source),
                     .awaits_first_update = awaits_first_update(process)});
  }
  return paces;
}

std::uint64_t LiveView::steps_kept() const {
  const std::lock_guard lock(mutex_);
  std::uint64_t least = max_total_parts;
  for (const auto& [rank, entry] : ranks()) {
    const LiveProcess& live = *entry.second;
    if (!live.steps.empty() && live.steps.front().number > 1)
      least = std::min(least, live.process.last_step + 1 - live.steps.front().number);
  }
  return std::max<std::uint64_t>(least, recent_steps);
}

model::RecordedJob LiveView::recent(std::uint64_t steps) const {
  std::unique_lock lock(mutex_);
  std::vector<model::RecordedJob> all = parts(steps);
  lock.unlock();
  return model::merge_nodes(std::move(all));
}

std::map<int, model::Process> LiveView::ranks_on(NodeId node) const {
  const std::lock_guard lock(mutex_);
  std::map<int, model::Process> on_node;
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return on_node;
  for (const auto& [rank, entry] : ranks()) {
    if (entry.first == &found->second) on_node[rank] = entry.second->process;
  }
  return on_node;
}

model::Facts LiveView::facts_of(NodeId node, std::uint32_t process) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || !found->second.processes.contains(process)) return {};
  return found->second.processes.at(process).process.facts;
}

}  // namespace trainprof::cluster
