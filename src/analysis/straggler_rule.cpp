#include "analysis/straggler_rule.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/statistics.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_excess_seconds = 0.001;
constexpr double min_excess_share = 0.10;
constexpr double min_share_of_steps = 0.8;

// Below this many steps, noise alone often reaches `min_excess_share`.
constexpr double enough_steps = 50;

// The worst stretch of any rank looks bad by chance, so a stretch must clear a higher bar.
constexpr std::size_t min_stretch_steps = 10;
constexpr double stretch_strictness = 2;
constexpr double min_stretch_cost_share = 0.02;

double median_in(std::span<const Excess> steps, double Excess::*field) {
  std::vector<double> values;
  for (const Excess& step : steps) values.push_back(step.*field);
  return median_of(std::move(values));
}

bool is_slow(std::span<const Excess> steps, double strictness) {
  const auto count = static_cast<double>(steps.size());
  const auto behind =
      std::ranges::count_if(steps, [](const Excess& step) { return step.seconds > 0; });
  const double share =
      strictness * min_excess_share * std::sqrt(std::max(1.0, enough_steps / count));
  return static_cast<double>(behind) >= min_share_of_steps * count &&
         median_in(steps, &Excess::seconds) >
             std::max(min_excess_seconds, share * median_in(steps, &Excess::step_seconds));
}

// The run of steps in which the slow ones most outnumber the others.
std::span<const Excess> worst_stretch(std::span<const Excess> steps, double least_seconds) {
  std::span<const Excess> best;
  std::int64_t best_score = 0;
  std::int64_t score = 0;
  for (std::size_t first = 0, last = 0; last < steps.size(); ++last) {
    if (score <= 0) {
      score = 0;
      first = last;
    }
    score +=
        steps[last].seconds > std::max(least_seconds, min_excess_share * steps[last].step_seconds)
            ? 1
            : -1;
    if (score > best_score) {
      best_score = score;
      best = steps.subspan(first, last - first + 1);
    }
  }
  return best;
}

double sum_of(std::span<const Excess> steps, double Excess::*field) {
  double sum = 0;
  for (const Excess& step : steps) sum += step.*field;
  return sum;
}

}  // namespace

std::optional<std::span<const Excess>> slow_stretch(std::span<const Excess> steps) {
  if (steps.size() < min_steps_to_judge) return std::nullopt;
  // Noisy steps can cling to a stretch's ends; they fall away against half its own excess.
  std::span<const Excess> worst = worst_stretch(steps, 0);
  if (!worst.empty()) worst = worst_stretch(worst, median_in(worst, &Excess::seconds) / 2);
  const bool is_slow_throughout = is_slow(steps, 1);
  if (is_slow_throughout && worst.size() * 10 >= steps.size() * 9) return steps;
  if (worst.size() >= min_stretch_steps && is_slow(worst, stretch_strictness) &&
      sum_of(worst, &Excess::seconds) >=
          min_stretch_cost_share * sum_of(steps, &Excess::step_seconds)) {
    return worst;
  }
  return is_slow_throughout ? std::optional(steps) : std::nullopt;
}

}  // namespace trainprof::analysis
