#include "analysis/diff/sampled_code.hpp"

#include <cmath>
#include <set>

#include "model/line_finder.hpp"

namespace trainprof::analysis {
namespace {

struct SampledTime {
  double thread_seconds = 0;
  double seconds = 0;
};

// A comprehension or a lambda has a frame of its own, on the line that uses it.
model::StackId whole_line(const model::StackTable& stacks, model::StackId frame) {
  while (frame != model::empty_stack) {
    const model::StackTable::Node& node = stacks.node(frame);
    if (node.parent == model::empty_stack) break;
    const model::StackTable::Node& caller = stacks.node(node.parent);
    const model::Function& function = stacks.function(node.function);
    if (!function.name.ends_with('>') || caller.line != node.line ||
        stacks.function(caller.function).file != function.file)
      break;
    frame = node.parent;
  }
  return frame;
}

void add_stack_time(const model::StackTable& stacks, model::StackId users_frame,
                    const SampleKey& key, const SampledTime& time, SampledCode& times) {
  using enum model::ThreadState;
  const auto phase = static_cast<model::Phase>(key.phase);
  const bool is_of_rank = key.role == model::ThreadRole::rank;
  const bool is_held_up = key.state == waiting_for_cpu || key.state == waiting_for_gil;
  if (is_held_up || (is_of_rank && phase == model::comm_wait)) return;
  const bool is_running = key.state == running || key.state == unknown;
  std::string_view callee;
  for (model::StackId id = key.stack; id != model::empty_stack; id = stacks.node(id).parent) {
    const model::StackTable::Node& node = stacks.node(id);
    const model::Function& function = stacks.function(node.function);
    // A node's number is higher than its callers'.
    if (id <= users_frame) {
      SampledLine& line = times.functions[function][node.line];
      line.line = node.line;
      line.activities[{is_of_rank ? std::optional(key.phase) : std::nullopt, callee,
                       !is_running}] += time.thread_seconds;
      line.inclusive += time.thread_seconds;
      if (id == users_frame) {
        line.own += time.thread_seconds;
        line.running += is_running ? time.thread_seconds : 0;
        line.held[{phase, key.role, key.state}] += time.seconds;
      }
    }
    callee = function.name;
  }
}

// A host's ranks are sampled at the same moments, and so tell little more than one of them does.
double ranks_per_host(const Result& result, std::span<const int> ranks) {
  std::multiset<std::optional<std::string>> hosts;
  for (const RankResult& rank : result.main.ranks) {
    if (rank.is_recorded() && is_among(ranks, rank.rank)) hosts.insert(rank.hostname);
  }
  return hosts.empty() ? 1 : static_cast<double>(hosts.count(*hosts.begin()));
}

}  // namespace

std::optional<SampledCode> sampled_code_of(const Result& result, std::span<const int> ranks) {
  const Profile& profile = result.profile;
  std::map<SampleKey, SampledTime> sums;
  double steps = 0;
  double seconds = 0;
  double squares = 0;
  for (const RankProfile& rank : profile.ranks) {
    if (rank.steps == 0 || !is_among(ranks, rank.rank)) continue;
    steps += static_cast<double>(rank.steps);
    squares += rank.squares;
    for (const ProfileEntry& entry : rank.entries) {
      if (entry.key.phase >= startup_phase) continue;
      SampledTime& sum = sums[entry.key];
      sum.thread_seconds += entry.thread_seconds;
      sum.seconds += entry.seconds;
      seconds += entry.seconds;
    }
  }
  if (seconds <= 0) return std::nullopt;
  SampledCode times{.sample_seconds = squares / seconds / steps * ranks_per_host(result, ranks)};
  model::LineFinder finder(profile.stacks);
  for (const auto& [key, sum] : sums) {
    const SampledTime time{sum.thread_seconds / steps, sum.seconds / steps};
    times.phases[key.phase] += time.seconds;
    add_stack_time(profile.stacks, whole_line(profile.stacks, finder.find(key.stack)), key, time,
                   times);
  }
  return times;
}

// The number of samples in a line is taken for a Poisson count, which errs on the safe side.
double sampling_error(double before, double after, const SampledCode& first,
                      const SampledCode& second) {
  return std::sqrt(before * second.sample_seconds + after * first.sample_seconds);
}

}  // namespace trainprof::analysis
