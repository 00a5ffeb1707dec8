#include "sampler/node_sampler.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/helper_process.hpp"
#include "base/processes.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::size_t max_processes = 8192;
constexpr std::size_t max_stacks = 100'000;
constexpr std::uint64_t max_early_samples = 50'000;
// Most processes under a rank never become one, and a rank may have dozens.
constexpr std::uint64_t max_early_samples_of_child = 2000;
constexpr std::int64_t line_period_ns = 400 * base::ns_per_ms;
constexpr std::int64_t search_period_ns = 20 * base::ns_per_ms;
constexpr std::int64_t least_dormant_ns = 500 * base::ns_per_ms;

// Without a sample to take, for new processes and the host's readings.
std::int64_t idle_period_ns(std::int64_t age_ns) {
  return std::clamp(age_ns / 100, 20 * base::ns_per_ms, 250 * base::ns_per_ms);
}

}  // namespace

NodeSampler::NodeSampler(std::optional<int> rate)
    : samples_stacks_(rate != 0),
      began_ns_(base::monotonic_ns()),
      schedule_(rate, began_ns_, static_cast<std::uint32_t>(began_ns_)) {}

void NodeSampler::add_process(pid_t pid, pid_t parent) {
  if (members_.size() < max_processes && !members_.contains(pid))
    members_.emplace(pid, Member{JobProcess(pid, parent, stacks_)});
}

void NodeSampler::connect(Connection connection) {
  const auto stat = base::stat_process(connection.pid);
  if (stat) add_process(connection.pid, stat->parent);
  const auto found = members_.find(connection.pid);
  const auto samples = connection.samples.lock();
  if (found == members_.end() || !samples) return;
  Member& member = found->second;
  if (member.early_samples) samples->add(std::exchange(member.early_samples, {})->take());
  member.process.check_soon();
  next_search_ns_ = 0;
  member.rank.emplace();
  member.rank->connection = std::move(connection);
  member.rank->connected_ns = base::monotonic_ns();
}

void NodeSampler::follow_processes(std::int64_t now_ns) {
  static const pid_t self = ::getpid();
  for (const auto [pid, parent] : new_processes_.take(now_ns)) {
    if (members_.contains(parent) || (parent == self && !base::is_helper(pid)))
      add_process(pid, parent);
  }
  for (auto next = members_.begin(); next != members_.end();) {
    Member& member = next->second;
    if (member.rank && member.rank->connection.samples.expired()) member.rank.reset();
    const auto parent = members_.find(member.process.parent());
    const bool is_alive = member.process.check(
        now_ns, parent == members_.end() ? nullptr : parent->second.process.python());
    next = is_alive ? std::next(next) : members_.erase(next);
  }
}

// A loader worker may connect too, as by an NVTX range, and is its rank's all the same.
void NodeSampler::assign_children() {
  constexpr int max_depth = 32;
  for (auto& [pid, member] : members_) {
    member.children.clear();
    member.is_under_rank = false;
  }
  for (auto& [pid, member] : members_) {
    const bool is_worker = member.process.is_loader_worker();
    if (is_worker) member.early_samples.reset();
    auto above = members_.find(member.process.parent());
    for (int depth = 0; depth < max_depth && above != members_.end(); ++depth) {
      Member& ancestor = above->second;
      const bool is_rank = ancestor.rank && !ancestor.process.is_loader_worker();
      if (member.rank && !is_worker) {
        ancestor.is_launcher = !is_rank;
      } else if (is_rank) {
        ancestor.children.push_back({pid, is_worker});
        member.is_under_rank = true;
        break;
      }
      above = members_.find(ancestor.process.parent());
    }
  }
}

void NodeSampler::follow_rank(pid_t pid, Member& member, RankSamples& samples,
                              std::int64_t now_ns) {
  Rank& rank = *member.rank;
  const bool had_trained = !rank.state.trainers.empty();
  const bool was_leaving = rank.state.is_leaving;
  rank.connection.read_state(rank.state);
  for (const model::PhaseCorrection& correction : std::exchange(rank.state.corrections, {})) {
    // Most are too short to hold a sample.
    if (correction.begin_ns <= rank.sampled_ns.front() ||
        (correction.begin_ns <= rank.sampled_ns.back() &&
         rank.sampled_ns.back() <= correction.end_ns))
      samples.add(correction);
  }
  rank.pace.see(rank.state.step, now_ns);
  if (!had_trained && !rank.state.trainers.empty()) schedule_.note_training_began(now_ns);

  const ProcessSampler* python = member.process.python();
  if (rank.host.is_due(now_ns) || rank.state.is_leaving != was_leaving) {
    const pid_t trainer =
        python != nullptr && python->trainer_id() != 0 ? python->trainer_id() : pid;
    if (const auto reading =
            rank.host.read({pid, trainer, member.children, rank.state.step > 1}, now_ns))
      samples.add(*reading);
  }
  constexpr std::int64_t search_ns = 200 * base::ns_per_ms;
  if (now_ns < rank.connected_ns + search_ns || std::exchange(rank.has_checked_python, true))
    return;
  if (samples_stacks_ && python == nullptr && rank.state.python_minor != 0 &&
      !rank.state.is_leaving && samples.taken() == 0) {
    samples.set_note(fmt::format("Python stacks are not sampled, so findings have no lines: {}.",
                                 why_unreadable(pid, rank.state.python_minor)));
  }
}

void NodeSampler::sample(Member& member, RankSamples& samples, Schedule::Moment moment) {
  SampleRequest request{.now_ns = moment.time_ns,
                        .weight_ns = moment.weight_ns,
                        .dormant_ns = least_dormant_ns,
                        .is_rank = true};
  if (member.rank) {
    member.rank->connection.read_state(member.rank->state);
    member.rank->sampled_ns = {member.rank->sampled_ns.back(), moment.time_ns};
    request.trainers = member.rank->state.trainers;
    request.dormant_ns = std::max(least_dormant_ns, 2 * member.rank->pace.usual_step_ns());
  }
  moment_.clear();
  std::uint64_t torn = member.process.python()->sample(request, moment_);
  request.is_rank = false;
  request.trainers = {};
  for (const ChildProcess& each : member.children) {
    Member& child = members_.at(each.pid);
    if (child.process.python() != nullptr) torn += child.process.python()->sample(request, moment_);
  }
  for (model::StackSample& each : moment_) {
    each.time_ns = moment.time_ns;
    each.weight_ns = moment.weight_ns;
    if (member.rank) each.phase = member.rank->state.phase;
  }
  samples.add(stacks_, moment_, torn);
}

void NodeSampler::show_line(Rank& rank, RankSamples& samples, std::int64_t now_ns) {
  if (now_ns < rank.next_line_ns || moment_.empty()) return;
  const std::span<const std::size_t> holders = awaited_->find(moment_);
  if (holders.empty()) return;
  rank.next_line_ns = now_ns + line_period_ns;
  samples.set_present_line(stacks_.frame(lines_->find(moment_[holders.front()].stack)));
}

// Imports and generated code make new stacks without end.
void NodeSampler::limit_stacks() {
  if (stacks_.size() < max_stacks) return;
  stacks_ = {};
  awaited_.emplace(stacks_);
  lines_.emplace(stacks_);
  for (auto& [pid, member] : members_) {
    member.process.forget_stacks();
    if (member.early_samples) member.early_samples->forget_stacks();
    if (const auto samples = member.samples()) samples->forget_stacks();
  }
}

void NodeSampler::sample_all(std::int64_t now_ns) {
  // Reading that clock is a system call, and costs as much as a thread's state.
  const bool is_timed = ++moments_ % 8 == 0;
  const std::int64_t began_cpu_ns = is_timed ? base::thread_cpu_ns() : 0;
  const Schedule::Moment moment = schedule_.begin(now_ns);
  std::int64_t pythons = 0;
  bool is_step_slow = false;
  for (auto& [pid, member] : members_) {
    if (member.process.python() == nullptr || member.process.is_loader_worker()) continue;
    if (const auto samples = member.samples()) {
      sample(member, *samples, moment);
      show_line(*member.rank, *samples, now_ns);
      is_step_slow = is_step_slow || member.rank->pace.is_slow();
      ++pythons;
    } else if (!member.is_launcher) {
      if (!member.early_samples) member.early_samples = std::make_unique<RankSamples>();
      if (member.early_samples->taken() <
          (member.is_under_rank ? max_early_samples_of_child : max_early_samples))
        sample(member, *member.early_samples, moment);
      pythons += member.is_under_rank ? 0 : 1;
    }
  }
  limit_stacks();
  if (is_timed && pythons > 0)
    schedule_.note_cost((base::thread_cpu_ns() - began_cpu_ns) / pythons);
  next_sample_ns_ = schedule_.end(is_step_slow);
}

std::int64_t NodeSampler::work() {
  const std::int64_t now_ns = base::monotonic_ns();
  // Samples come first, so that they are taken at their time.
  if (samples_stacks_ && now_ns >= next_sample_ns_) sample_all(now_ns);
  if (now_ns >= next_search_ns_) {
    next_search_ns_ = now_ns + search_period_ns;
    follow_processes(now_ns);
    assign_children();
  }
  bool has_python = false;
  std::int64_t idle_ns = now_ns + idle_period_ns(now_ns - began_ns_);
  for (auto& [pid, member] : members_) {
    has_python = has_python || member.process.python() != nullptr;
    if (const auto samples = member.samples()) {
      follow_rank(pid, member, *samples, now_ns);
      idle_ns = std::min(idle_ns, member.rank->host.due_ns());
    }
  }
  constexpr std::int64_t longest_gap_ns = 300 * base::ns_per_ms;
  return samples_stacks_ && has_python && next_sample_ns_ <= now_ns + longest_gap_ns
             ? next_sample_ns_
             : idle_ns;
}

}  // namespace trainprof::sampler
