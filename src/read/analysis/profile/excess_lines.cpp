#include "analysis/profile/excess_lines.hpp"

#include <cmath>

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_finding_hotspots = 5;
constexpr std::uint32_t least_samples_of_line = 3;
constexpr double least_standard_errors = 2.5;
constexpr double least_share_of_excess = 0.1;
constexpr double least_idle_share = 0.15;

}  // namespace

bool ExcessLines::is_compared(JobPhase phase) const {
  // A collection that every step has is one that the script asks for, between the phases.
  if (is_of_gc_ && chosen_.baseline == Baseline::none) return phase == model::other;
  return (chosen_.phases & model::bit_of(static_cast<model::Phase>(phase))) != 0;
}

void ExcessLines::add(const ChosenSteps::Part& part, const StepSamples& samples,
                      const ComparedSamples& read, bool is_on_gpu) {
  // Without samples, its steps would only thin out the others'.
  if (read.stacks.size() == 1) return;
  Totals& side = sides_[static_cast<std::size_t>(part.side)];
  side.steps += samples.steps;
  side.gc_seconds += samples.gc_seconds;
  for (std::size_t phase = 0; phase < side.on_host.size(); ++phase) {
    side.on_host[phase] += samples.on_host[phase];
    side.on_gpu[phase] += samples.on_gpu[phase];
  }
  model::StackCopier copier(read.stacks, stacks_);
  RankTotals unused;
  RankTotals& rank = part.side == Side::faulty ? faulty_ranks_[part.rank] : unused;
  rank.steps += samples.steps;
  // In order, so that the stacks get the same numbers on any machine.
  for (const auto& [key, sum] : std::map(samples.sums.begin(), samples.sums.end())) {
    if (!is_compared(key.phase)) continue;
    const SampleKey own{copier.copy(key.stack), key.phase, key.role, key.state};
    side.sums[own].add(sum);
    side.sampled[key.phase] += sum.seconds;
    rank.sampled[line_of(own, stacks_, finder_)] += sum.seconds;
  }
  if (part.side != Side::faulty) return;
  is_on_gpu_ = is_on_gpu_ || is_on_gpu;
  for (const auto& [stack, own] : read.captured) {
    const Line line = line_of({copier.copy(stack)}, stacks_, finder_);
    CapturedSamples& total = captured_[{line.function, line.number}];
    total = {total.count + own.count, total.idle + own.idle};
  }
}

double ExcessLines::seconds_in(const Totals& side, bool is_all_work) const {
  double seconds = 0;
  for (const model::PhaseInfo& phase : model::phases) {
    if (is_all_work ? phase.value != model::comm_wait : is_compared(phase.value))
      seconds += side.per_step(side.on_host[phase.value]);
  }
  return seconds;
}

bool ExcessLines::stands_out(const Line& line, const Candidate& candidate) const {
  const auto& [faulty, usual] = sides_;
  double variance = 0;
  for (std::size_t side = 0; side < sides_.size(); ++side) {
    const StepSamples::Sum& sum = candidate.sampled[side];
    if (sum.count == 0) continue;
    const double share = sum.seconds / sides_[side].sampled[line.phase];
    variance += sum.squares * std::pow(sides_[side].scale(line.phase), 2) * (1 - share);
  }
  const double excess = candidate.excess();
  if (candidate.sampled[0].count < least_samples_of_line || excess <= 0 ||
      excess < least_standard_errors * std::sqrt(variance))
    return false;
  if (is_of_gc_) {
    // The collector otherwise stops whichever line happens to allocate.
    const double collecting = faulty.per_step(faulty.gc_seconds) - usual.per_step(usual.gc_seconds);
    return excess >= collecting / 2;
  }
  if (excess < least_share_of_excess * (seconds_in(faulty, false) - seconds_in(usual, false)))
    return false;
  if (chosen_.baseline == Baseline::none || is_on_gpu_) return true;
  // Where all work is slower alike, the longest line has most of the excess, and is not at fault.
  const double usual_work = seconds_in(usual, true);
  const double rest_excess = seconds_in(faulty, true) - usual_work - excess;
  return excess * (usual_work - candidate.seconds[1]) >= 2 * rest_excess * candidate.seconds[1];
}

std::optional<double> ExcessLines::gpu_idle_share(const Line& line) const {
  const auto seen = captured_.find({line.function, line.number});
  if (seen == captured_.end() || seen->second.count < least_samples_of_line) return std::nullopt;
  return static_cast<double>(seen->second.idle) / seen->second.count;
}

// A host that is ahead of its GPU waits in whichever line next launches or synchronises, and may
// spin or sleep as it does. The GPU is never idle meanwhile.
bool ExcessLines::may_wait_for_gpu(const Line& line, const Candidate& candidate) const {
  const std::optional<double> idle_share = gpu_idle_share(line);
  if (!is_on_gpu_ || line.role == model::ThreadRole::loader_worker ||
      idle_share >= least_idle_share)
    return false;
  const auto& [seconds, usual_seconds] = candidate.seconds;
  if (chosen_.baseline != Baseline::none && usual_seconds < seconds / 10) return false;
  const auto phase = static_cast<model::Phase>(line.phase);
  if (phase == model::data) return false;
  if (idle_share) return true;
  if (phase != model::other && phase != model::checkpoint && phase != model::compile) return true;
  // These launch little, so their time on the GPU is idle, and the host's beyond that is a wait.
  constexpr double tolerance = 0.25;
  const double idle = sides_[0].per_step(sides_[0].on_gpu[phase]);
  const double wait = sides_[0].per_step(sides_[0].on_host[phase]) - idle;
  return wait > tolerance * idle &&
         (seconds > (1 + tolerance) * idle || std::abs(seconds - wait) < tolerance * wait);
}

std::vector<StackChange> ExcessLines::stack_changes() const {
  std::map<std::pair<model::StackId, model::ThreadRole>, std::array<double, 2>> by_stack;
  for (std::size_t side = 0; side < sides_.size(); ++side) {
    for (const auto& [key, sum] : sides_[side].sums)
      by_stack[{key.stack, key.role}][side] += sum.seconds * sides_[side].scale(key.phase);
  }
  std::vector<StackChange> changes;
  changes.reserve(by_stack.size());
  for (const auto& [key, seconds] : by_stack)
    changes.push_back(
        {key.first, key.second, static_cast<float>(seconds[0]), static_cast<float>(seconds[1])});
  return changes;
}

FindingProfile ExcessLines::finish() {
  // With nothing to compare with, every line would look new.
  if (chosen_.baseline != Baseline::none && sides_[1].steps == 0) return {};
  std::map<Line, Candidate> candidates;
  for (std::size_t side = 0; side < sides_.size(); ++side) {
    for (const auto& [key, sum] : sides_[side].sums) {
      Candidate& candidate = candidates[line_of(key, stacks_, finder_)];
      const double seconds = sum.seconds * sides_[side].scale(key.phase);
      candidate.sampled[side].add(sum);
      candidate.seconds[side] += seconds;
      candidate.time.by_stack[{key.stack, key.state}] += side == 0 ? seconds : -seconds;
    }
  }
  FindingProfile profile{.baseline = chosen_.baseline, .stacks = stack_changes()};
  for (auto& [line, candidate] : candidates) {
    if (!stands_out(line, candidate) || may_wait_for_gpu(line, candidate)) continue;
    for (auto& [rank, totals] : faulty_ranks_) {
      const double own = totals.sampled[line] * sides_[0].scale(line.phase) * sides_[0].steps;
      candidate.time.by_rank[rank] = own - candidate.seconds[1] * totals.steps;
    }
    Hotspot hotspot = make_hotspot(line, candidate.time, stacks_, finder_);
    // What passes while the GPU is still at work is not lost.
    if (const auto idle_share = gpu_idle_share(line);
        chosen_.baseline == Baseline::none && idle_share >= least_idle_share)
      hotspot.seconds *= idle_share.value_or(1);
    double steps = 0;
    for (const int rank : hotspot.ranks) steps += faulty_ranks_[rank].steps;
    hotspot.seconds_per_step = hotspot.seconds * static_cast<double>(hotspot.ranks.size()) / steps;
    hotspot.seconds *= chosen_.steps_per_chosen;
    profile.hotspots.push_back(std::move(hotspot));
  }
  std::ranges::stable_sort(profile.hotspots, std::greater{}, &Hotspot::seconds);
  profile.hotspots.resize(std::min(profile.hotspots.size(), max_finding_hotspots));
  return profile;
}

}  // namespace trainprof::analysis
