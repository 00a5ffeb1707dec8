// Splits what a slow rank loses into a fault for each phase, and one for its work as a whole.
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/straggler.hpp"

namespace trainprof::analysis {
namespace {

// A phase with this much of the excess is the whole fault, and the rest is noise.
constexpr double dominant_share = 0.75;
constexpr double min_second_share = 0.2;

// The mean of the middle four fifths, which has less noise than the median.
double trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  const auto cut = std::ssize(values) / 10;
  return std::reduce(values.begin() + cut, values.end() - cut) /
         static_cast<double>(std::ssize(values) - 2 * cut);
}

// A rank in the steps in which it is slow.
struct SlowSteps {
  const WhatIf& what_if;
  std::size_t rank_index;
  const Rows& rows;
  const Comparison& compare;

  std::vector<Excess> in(Measure measure) const {
    return only_at(compare(rank_index, measure), rows);
  }

  Increase operator()(model::Phase phase) const {
    const std::vector<Excess> steps = in(phase);
    if (steps.empty()) return {};
    std::vector<double> usual;
    usual.reserve(steps.size());
    for (const Excess& step : steps)
      usual.push_back(seconds_in(what_if, rank_index, step.row, phase) - step.seconds);
    return {trimmed_mean(std::move(usual)), trimmed_mean(values_of(steps))};
  }

  // Needs at least one step.
  SlowRank with_cause(model::Phase phase) const {
    SlowRank slow{.rank_index = rank_index, .excesses = in(phase), .cause = phase};
    std::vector<double> own;
    std::vector<double> usual;
    for (const Excess& step : slow.excesses) {
      own.push_back(seconds_in(what_if, rank_index, step.row, phase));
      usual.push_back(own.back() - step.seconds);
    }
    slow.own_seconds = median_of(std::move(own));
    slow.usual_seconds = std::max(0.0, median_of(std::move(usual)));
    return slow;
  }
};

// Time may only have moved between phases, as when some of the waiting is not measured. A peer may
// have a fault of its own, so it is enough that the work is longer than in the other steps.
bool lengthens_work(const SlowSteps& steps, double seconds) {
  const std::vector<Excess> work = steps.compare(steps.rank_index, std::nullopt);
  const std::vector<Excess> rest = except_at(work, steps.rows);
  const double before = rest.size() < min_steps_to_judge ? 0 : std::min(0.0, median_in(rest));
  return median_in(only_at(work, steps.rows)) - before >= seconds / 2;
}

std::optional<SlowRank> measure_phase(const SlowSteps& steps, model::Phase phase) {
  SlowRank slow = steps.with_cause(phase);
  const double seconds = median_in(slow.excesses);
  return seconds > 0 && lengthens_work(steps, seconds) ? std::optional(std::move(slow))
                                                       : std::nullopt;
}

// A difference that is steady can still be one that healthy ranks have.
bool is_usual_difference(const WhatIf& what_if, const SlowRank& slow) {
  const RankSteps& rank = what_if.table().ranks[slow.rank_index];
  const bool is_overall = slow.is_in_both_passes || !has_passes(rank);
  if (!is_pass(slow.cause) && !is_overall) return false;
  // A core's speed also changes from step to step, so an even excess throughout is something else.
  const bool is_even = slow.excesses.size() * 10 >= what_if.rows().size() * 9 &&
                       median_in(slow.excesses) > min_ratio * scatter_of(values_of(slow.excesses));
  const bool is_cpu_speed =
      is_overall && rank.clock == StepClock::host && !rank.is_on_gpu && rank.has_phases;
  const double allowed = !is_cpu_speed ? pass_noise
                         : is_even     ? cpu_speed_noise / 2
                                       : cpu_speed_noise;
  return slow.own_seconds - slow.usual_seconds < allowed * slow.usual_seconds;
}

// Takes the faults that were found out of a comparison.
Comparison without_faults(const Comparison& compare, const std::vector<SlowRank>& faults) {
  return [&](std::size_t rank_index, Measure measure) {
    std::vector<Excess> steps = compare(rank_index, measure);
    for (const SlowRank& fault : faults) {
      if (fault.rank_index != rank_index || measure.value_or(fault.cause) != fault.cause) continue;
      for (Excess& step : steps) step.seconds -= seconds_at(fault.excesses, step.row);
    }
    return steps;
  };
}

}  // namespace

std::optional<SlowRank> measure_slow_rank(const WhatIf& what_if, std::size_t rank_index,
                                          const Rows& rows, const Comparison& compare) {
  const SlowSteps steps{what_if, rank_index, rows, compare};
  std::vector<Excess> work = steps.in(std::nullopt);
  if (work.empty()) return std::nullopt;
  std::vector<std::pair<model::Phase, double>> by_phase;
  for (const model::Phase phase : what_if.phases())
    by_phase.emplace_back(phase, median_in(steps.in(phase)));
  std::ranges::stable_sort(by_phase, std::greater{}, [](const auto& each) { return each.second; });
  const auto [cause, most] = by_phase.front();
  const double whole = median_in(work);

  SlowRank slow = steps.with_cause(cause);
  slow.is_in_both_passes =
      is_slower_like_passes(steps, model::forward) &&
      2 * (steps(model::forward).excess + steps(model::backward).excess) >= whole;
  if (slow.is_in_both_passes || most < dominant_share * whole || most * dominant_share > whole)
    slow.excesses = std::move(work);
  if (by_phase.size() > 1 && most < dominant_share * whole &&
      by_phase[1].second >= min_second_share * whole)
    slow.second_cause = by_phase[1];
  return slow;
}

std::vector<SlowRank> find_slow_phases(const WhatIf& what_if, const RankIndices& ranks,
                                       const SuspectSearch& search) {
  const RankSteps& first = what_if.table().ranks[ranks.front()];
  std::vector<SlowRank> found;
  std::vector<SlowRank> in_passes;
  const auto keep = [&](std::optional<SlowRank> slow, const Suspects& suspects,
                        std::vector<SlowRank>& kept) {
    if (!slow || is_usual_difference(what_if, *slow)) return;
    slow->is_on_and_off = suspects.on_and_off.contains(slow->rank_index);
    kept.push_back(std::move(*slow));
  };
  for (const model::Phase phase : what_if.phases()) {
    if (!is_told_apart(first, phase) || !may_hold_loss(what_if, ranks, phase)) continue;
    const Suspects suspects = search(times_of(what_if, ranks, phase), phase);
    for (const auto& [rank_index, rows] : suspects.rows) {
      const SlowSteps steps{what_if, rank_index, rows, suspects.compare};
      if (steps.in(phase).empty()) continue;
      if (!is_slower_like_passes(steps, phase)) {
        keep(measure_phase(steps, phase), suspects, found);
      } else if (is_pass(phase) && first.clock == StepClock::gpu) {
        keep(measure_slow_rank(what_if, rank_index, rows, suspects.compare), suspects, in_passes);
      }
    }
  }

  StageTimes work = times_of(what_if, ranks, std::nullopt);
  for (const SlowRank& fault : found) {
    Series& own = work[fault.rank_index];
    for (std::size_t index = 0; index < own.size(); ++index)
      own[index] -= seconds_at(fault.excesses, what_if.rows()[index]);
  }
  const Suspects suspects = search(work, std::nullopt);
  const Comparison compare = without_faults(suspects.compare, found);
  std::vector<SlowRank> overall;
  for (const auto& [rank_index, rows] : suspects.rows)
    keep(measure_slow_rank(what_if, rank_index, rows, compare), suspects, overall);
  std::ranges::move(overall, std::back_inserter(found));
  // Another rank's delays in another phase can hide in the work what the passes show.
  for (SlowRank& slow : in_passes) {
    if (slow.is_on_and_off &&
        std::ranges::count(found, slow.rank_index, &SlowRank::rank_index) == 0)
      found.push_back(std::move(slow));
  }
  return found;
}

}  // namespace trainprof::analysis
