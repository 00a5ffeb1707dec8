#include "analysis/diagnosis/rises.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/math/densest_run.hpp"

namespace trainprof::analysis {
namespace {

using Steps = std::span<const Excess>;

// The steps before were chosen for being fast, so the rise must be far beyond their median's error.
constexpr double min_errors_of_rise = 6;

std::size_t block_size(Steps steps) {
  return std::max(min_steps_to_judge, steps.size() / past_blocks);
}

// The steps before the first that is slower than the job has been.
Steps steps_before_rise(Steps steps, NoiseModel noise) {
  const std::size_t block = block_size(steps);
  std::vector<Excess> over_best(steps.begin(), steps.end());
  double best = INFINITY;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (index % block == 0 && index + block <= steps.size())
      best = std::min(best, median_in(steps.subspan(index, block)));
    over_best[index].seconds -= static_cast<float>(best);
  }
  const std::vector<Excess> slow = only_at(over_best, slow_rows(over_best, noise));
  if (slow.empty()) return {};
  // A stretch that fills most of the job is given as all of it.
  const auto is_high = [half = median_in(slow) / 2](auto& step) { return step.seconds >= half; };
  const Steps run =
      slow.size() < steps.size() ? Steps(slow) : densest_run(Steps(slow), is_high).items;
  const std::uint32_t first = run.front().row;
  return {steps.begin(), std::ranges::lower_bound(steps, first, {}, &Excess::row)};
}

// A running median, so that a few long steps add nothing.
std::vector<Excess> smoothed(Steps steps) {
  std::vector<Excess> smooth(steps.begin(), steps.end());
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const std::size_t first = index - std::min<std::size_t>(index, 2);
    const Steps near = steps.subspan(first, std::min(index + 3, steps.size()) - first);
    smooth[index].seconds = std::max(0.0F, static_cast<float>(median_in(near)));
  }
  return smooth;
}

std::optional<Rise> find_step_up(Steps steps, NoiseModel noise) {
  Steps before = steps_before_rise(steps, noise);
  if (before.size() < min_steps_before) return std::nullopt;
  const auto error_of = [jitter = noise_in(steps)](Steps part) {
    return 1.25 * jitter / std::sqrt(static_cast<double>(part.size()));
  };
  // A gradual rise has begun before it stands out.
  const Steps start = before.first(std::min(block_size(steps), before.size()));
  if (median_in(before) - median_in(start) > 2 * error_of(start)) before = start;

  const std::vector<Excess> later =
      excess_over_level(steps.subspan(before.size()), median_in(before));
  const std::vector<Excess> slow = only_at(later, slow_rows(later, noise));
  if (slow.empty() || median_in(slow) < min_errors_of_rise * error_of(before)) return std::nullopt;
  const std::size_t third = (later.size() + 2) / 3;
  const auto level = [&](std::size_t first) {
    return median_in(Steps(later).subspan(first, third));
  };
  const double middle = level((later.size() - third) / 2);
  const double last = level(later.size() - third);
  const bool is_gradual = middle > 1.3 * level(0) && last > 1.3 * middle && middle > last / 4;
  if (!is_gradual) return Rise{rows_in(before), smoothed(slow), false};
  // Half of the steps before were already slower than the first.
  const double slope = (last - level(0)) / static_cast<double>(later.size() - third);
  const double least = median_in(before) - slope * static_cast<double>(start.size()) / 2;
  return Rise{
      rows_in(before),
      smoothed(excess_over_level(steps, before.size() == start.size() ? least : median_in(before))),
      true};
}

// The mean distance of the steps from one level before the rise, and another in it.
double distance_from_levels(Steps steps, const Rise& rise) {
  const Rows slow = rows_in(rise.excesses);
  double sum = 0;
  for (const std::vector<Excess>& part : {only_at(steps, slow), except_at(steps, slow)}) {
    const double level = part.empty() ? 0 : median_in(part);
    for (const Excess& step : part) sum += std::abs(step.seconds - level);
  }
  return sum / static_cast<double>(steps.size());
}

}  // namespace

std::vector<Excess> excess_over_level(Steps steps, double seconds) {
  std::vector<Excess> excesses(steps.begin(), steps.end());
  for (Excess& step : excesses) step.seconds -= static_cast<float>(seconds);
  return excesses;
}

// Noise can make a rise along one line look as if it began at some step.
std::optional<Rise> find_rise(Steps steps, NoiseModel noise) {
  std::optional<Rise> rise = find_step_up(steps, noise);
  std::optional<Trend> trend = trend_of(steps);
  if (!trend || !(trend->is_clear || (rise && !rise->is_gradual &&
                                      trend->distance < distance_from_levels(steps, *rise))))
    return rise;
  const Steps start = steps.first(std::max(min_steps_to_judge, steps.size() / 9));
  return Rise{rows_in(start), std::move(trend->line), true};
}

}  // namespace trainprof::analysis
