#include "analysis/diagnosis/stretches.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/math/densest_run.hpp"

namespace trainprof::analysis {
namespace {

constexpr int max_stretch_depth = 4;  // of searching on both sides of one that was found
// Two parts of a series differ if their means are this many standard errors apart.
constexpr double min_errors_apart = 5.5;
// A jump from one level to another is about 4 times its distance from a line.
constexpr double min_distances_of_trend = 6;

// Noise passes the floor in many steps, so the run is sought again with half of its own excess as
// the threshold, until that trims no more from its ends.
std::span<const Excess> worst_stretch(std::span<const Excess> steps) {
  std::span<const Excess> run =
      densest_run(steps, [](const Excess& step) {
        return step.seconds > std::max(min_excess_seconds, min_lost_share * step.step_seconds);
      }).items;
  for (int pass = 0; pass < 2 && run.size() >= min_steps_to_judge; ++pass) {
    const double half = median_in(run) / 2;
    run = densest_run(steps, [&](const Excess& step) { return step.seconds > half; }).items;
  }
  return run;
}

// The most by which the baseline is behind over any run of steps.
double longest_lead(std::span<const Excess> steps) {
  double longest = 0;
  double lead = 0;
  for (const Excess& step : steps) {
    lead = std::max(0.0, lead - step.seconds);
    longest = std::max(longest, lead);
  }
  return longest;
}

void add_stretches(std::span<const Excess> steps, std::span<const Excess> all, NoiseModel noise,
                   int depth, std::vector<Excess>& found) {
  const std::span<const Excess> worst = worst_stretch(steps);
  if (worst.size() < min_stretch_steps || !is_clear_of_noise(worst, all, noise)) return;
  // Noise that lasts makes stretches too, but as long ones the other way round.
  if (sum_of(worst) < 2 * longest_lead(all)) return;
  if (depth < max_stretch_depth)
    add_stretches({steps.begin(), worst.begin()}, all, noise, depth + 1, found);
  found.insert(found.end(), worst.begin(), worst.end());
  if (depth < max_stretch_depth)
    add_stretches({worst.end(), steps.end()}, all, noise, depth + 1, found);
}

// Whether the steps outside the stretches are slow as well, or noise alone could have made them so
// much lower.
bool is_rest_slow(std::span<const Excess> stretches, std::span<const Excess> all,
                  NoiseModel noise) {
  std::vector<Excess> rest;
  std::ranges::set_difference(all, stretches, std::back_inserter(rest), {}, &Excess::row,
                              &Excess::row);
  const auto count = static_cast<double>(rest.size());
  return rest.size() * 10 <= all.size() ||
         (median_in(stretches) - sum_of(rest) / count) * std::sqrt(count) <
             min_errors_apart * noise_in(all) ||
         (rest.size() >= min_steps_to_judge && is_clear_of_noise(rest, rest, noise));
}

}  // namespace

NoiseModel noise_of(const WhatIf& what_if, std::size_t rank_index) {
  const StepTable& table = what_if.table();
  return {table.ranks.size(), table.ranks[rank_index].clock != StepClock::host};
}

Rows slow_rows(std::span<const Excess> steps, NoiseModel noise) {
  if (steps.size() < min_steps_to_judge) return {};
  std::vector<Excess> stretches;
  add_stretches(steps, steps, noise, 0, stretches);
  const bool is_throughout = is_clear_of_noise(steps, steps, noise) &&
                             (stretches.empty() || is_rest_slow(stretches, steps, noise));
  return rows_in(is_throughout ? steps : stretches);
}

std::optional<Trend> trend_of(std::span<const Excess> steps) {
  const std::size_t third = steps.size() / 3;
  if (third < min_steps_to_judge) return std::nullopt;
  const double first = median_in(steps.first(third));
  const double rise = median_in(steps.last(third)) - first;
  if (rise <= 0) return std::nullopt;
  const double slope = rise / static_cast<double>(steps.size() - third);
  const double start = first - slope * static_cast<double>(third) / 2;
  Trend trend{{steps.begin(), steps.end()}};
  std::vector<double> distances;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    trend.line[index].seconds = static_cast<float>(slope * static_cast<double>(index));
    distances.push_back(std::abs(steps[index].seconds - start - trend.line[index].seconds));
    trend.distance += distances.back() / static_cast<double>(steps.size());
  }
  trend.is_clear = rise > min_distances_of_trend * quantile_of(std::move(distances), 0.75);
  return trend;
}

std::string_view note_on_growth(std::span<const Excess> steps) {
  const std::optional<Trend> trend = trend_of(steps);
  return trend && trend->is_clear && trend->line.back().seconds > median_in(steps) / 2
             ? " It grows with each step."
             : "";
}

}  // namespace trainprof::analysis
