// Decides which lines explain a change of the step time.
#include <cmath>

#include "analysis/diff/compare.hpp"
#include "analysis/diff/line_matching.hpp"
#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

constexpr double least_errors = 3;  // standard errors of sampling
// A line is named if it changed by this much of the step, of the step's change, and of itself.
constexpr double least_of_step = 0.02;
constexpr double least_of_change = 0.05;
constexpr double least_of_line = 0.15;
// Of a measured change and the sampled one, and of two hosts' speeds.
constexpr double most_ratio_of_sizes = 2;
constexpr std::size_t max_changed_lines = 20;

// Which of a phase's samples can explain its change.
enum class Evidence : std::uint8_t { none, all, no_device_waits };
using PhaseEvidence = std::array<Evidence, model::phases.size()>;

// A host that waits for its device spins, sleeps or blocks, in any line that launches or
// synchronises.
bool counts(const SampledLine::Place& place, const PhaseEvidence& phases) {
  const auto [phase, role, state] = place;
  if (phases[phase] != Evidence::no_device_waits) return phases[phase] == Evidence::all;
  return role == model::ThreadRole::loader_worker || state == model::ThreadState::waiting_for_disk;
}

bool is_timed_on_gpu(const Result& result) {
  return std::ranges::any_of(result.main.ranks, &RankResult::steps_timed_on_gpu);
}

// The seconds a step of the kernels that compute; unknown unless some were recorded in steps.
std::optional<double> kernel_seconds(const Result& result, const std::vector<int>& ranks) {
  double seconds = 0;
  double steps = 0;
  for (const RankResult& rank : result.main.ranks) {
    if (steps_on_gpu(rank) == 0 || !is_among(ranks, rank.rank)) continue;
    steps += static_cast<double>(steps_on_gpu(rank));
    for (const KernelTotal& kernel : rank.gpu.kernels)
      seconds += kernel.is_comm ? 0 : base::to_seconds(kernel.total_ns);
  }
  return steps > 0 ? std::optional(seconds / steps) : std::nullopt;
}

// What a line adds to the rank's time, in the phases that count.
double held_seconds(const LineRef& line, const PhaseEvidence& phases) {
  double seconds = 0;
  if (!line) return seconds;
  for (const auto& [place, each] : line.time->held) seconds += counts(place, phases) ? each : 0;
  return seconds;
}

class LineJudge {
 public:
  LineJudge(const Diff& diff, const SampledCode& before, const SampledCode& after)
      : before_(before),
        after_(after),
        step_seconds_(std::min(*diff.before.mean, *diff.after.mean)),
        least_seconds_(std::max(least_of_step * step_seconds_,
                                least_of_change * std::abs(*diff.after.mean - *diff.before.mean))),
        pairs_(match_lines(before, after, step_seconds_)) {
    for (const LinePair& pair : pairs_) {
      if (!pair.before || !pair.after) continue;
      running_before_ += pair.before.time->running;
      running_after_ += pair.after.time->running;
    }
  }

  // Samples also cover steps that are not compared, and on a GPU the host runs ahead of the phases
  // that are timed. So a phase's lines count only if its samples changed as its measured time did.
  bool agrees(model::Phase phase, double measured) const {
    if (std::abs(measured) < least_seconds_) return false;
    const double before = before_.phases[phase];
    const double after = after_.phases[phase];
    const double ratio = (after - before) / measured;
    const double noise = 2 * sampling_error(before, after, before_, after_) / std::abs(measured);
    return ratio > 0 && ratio + noise >= 1 / most_ratio_of_sizes &&
           ratio - noise <= most_ratio_of_sizes;
  }

  std::vector<LineShift> changed_lines(const PhaseEvidence& phases) const {
    std::vector<LineShift> lines;
    for (const LinePair& pair : pairs_) {
      const double before = held_seconds(pair.before, phases);
      const double after = held_seconds(pair.after, phases);
      if (std::abs(after - before) >= least_seconds_ && has_changed(pair, after > before))
        lines.push_back(describe(pair, phases, before, after));
    }
    std::ranges::stable_sort(lines, std::greater{},
                             [](const LineShift& each) { return std::abs(each.change()); });
    lines.resize(std::min(lines.size(), max_changed_lines));
    return lines;
  }

 private:
  // What a line would have gained had it slowed as the other running lines did, on a slower host.
  struct Drift {
    double seconds = 0;
    double error = 0;
  };

  // By its own time: a rank that waits longer for its loader waits longer for each line there.
  bool has_changed(const LinePair& pair, bool is_slower) const {
    const double before = pair.before ? pair.before.time->own : 0;
    const double after = pair.after ? pair.after.time->own : 0;
    const auto is_beyond = [&](const Drift& drift) {
      const double usual = before + drift.seconds;
      const double error = std::hypot(sampling_error(usual, after, before_, after_), drift.error);
      return (is_slower ? after - usual : usual - after) >=
             std::max(least_errors * error, least_of_line * std::max(usual, after));
    };
    return is_beyond({}) && is_beyond(host_drift(pair));
  }

  Drift host_drift(const LinePair& pair) const {
    if (!pair.before || !pair.after) return {};
    const double running = pair.before.time->running;
    const double others_before = running_before_ - running;
    const double others_after = running_after_ - pair.after.time->running;
    if (std::min(others_before, others_after) < 0.1 * step_seconds_) return {};
    const double ratio =
        std::clamp(others_after / others_before, 1 / most_ratio_of_sizes, most_ratio_of_sizes);
    const double error = sampling_error(others_before, others_after, before_, after_);
    return {(ratio - 1) * running, error / others_before * running};
  }

  static LineShift describe(const LinePair& pair, const PhaseEvidence& phases, double before,
                            double after) {
    std::map<SampledLine::Place, double> gains =
        (after > before ? pair.after : pair.before).time->held;
    if (const LineRef& shorter = after > before ? pair.before : pair.after) {
      for (const auto& [place, seconds] : shorter.time->held) gains[place] -= seconds;
    }
    std::erase_if(gains, [&](const auto& each) { return !counts(each.first, phases); });
    const auto [phase, role, state] =
        std::ranges::max_element(gains, {}, [](const auto& each) { return each.second; })->first;
    const auto frame_of = [](const LineRef& line) -> std::optional<model::Frame> {
      if (!line) return std::nullopt;
      const auto number = static_cast<int>(line.time->line);
      return model::Frame{line.function->file, number == 0 ? std::nullopt : std::optional(number),
                          line.function->name};
    };
    return {frame_of(pair.before), frame_of(pair.after), phase, role, state, before, after};
  }

  const SampledCode& before_;
  const SampledCode& after_;
  double step_seconds_;
  double least_seconds_;
  std::vector<LinePair> pairs_;
  double running_before_ = 0;  // in the lines that both sides have
  double running_after_ = 0;
};

}  // namespace

std::optional<std::vector<LineShift>> find_changed_lines(const Diff& diff, const Result& first,
                                                         const Result& second,
                                                         const StepSums& sums_before,
                                                         const StepSums& sums_after) {
  const std::optional<SampledCode> before = sampled_code_of(first, diff.named_ranks);
  const std::optional<SampledCode> after = sampled_code_of(second, diff.named_ranks);
  if (!before || !after) return std::nullopt;
  if (diff.verdict != Diff::slower && diff.verdict != Diff::faster) return std::vector<LineShift>{};

  const auto kernels_before = kernel_seconds(first, diff.named_ranks);
  const auto kernels_after = kernel_seconds(second, diff.named_ranks);
  const auto may_be_of_device = [&](model::Phase phase, double measured) {
    if (phase == model::data) return false;
    if (has_unknown_waiting(first) || has_unknown_waiting(second)) return true;
    if (kernels_before && kernels_after)
      return (*kernels_after - *kernels_before) / measured >= 0.5;
    return phase != model::other && (is_timed_on_gpu(first) || is_timed_on_gpu(second));
  };
  const LineJudge judge(diff, *before, *after);
  PhaseEvidence phases{};
  for (const model::Phase phase : model::working_phases) {
    const double measured =
        sums_after.phases[phase] / sums_after.steps - sums_before.phases[phase] / sums_before.steps;
    if (judge.agrees(phase, measured))
      phases[phase] = may_be_of_device(phase, measured) ? Evidence::no_device_waits : Evidence::all;
  }
  return judge.changed_lines(phases);
}

}  // namespace trainprof::analysis
