#include "analysis/diagnosis/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "analysis/math/statistics.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_share_of_steps = 0.8;  // in which the excess is positive
constexpr std::size_t min_steps_for_t_test = 8;

// A host's noise lasts for many steps, so no number of steps makes it significant. There, a small
// excess must also be this many times the noise of one step.
constexpr double host_sharpness = 2;

// An excess of this share of a step needs only a few standard errors, and so only a few steps. With
// fewer than `enough_steps`, noise often reaches it, and it grows.
constexpr double large_share = 0.10;
constexpr double enough_steps = 50;
constexpr double min_standard_errors = 3.5;

// Every rank's worst stretch looks bad by chance.
constexpr double stretch_strictness = 2;

// The chance of so high a mean if the true excess is 0: Student's t-test, with outliers clamped.
double chance_of_mean(std::span<const Excess> steps, double median, double scatter) {
  Accumulator values;
  for (const Excess& step : steps)
    values.add(std::clamp<double>(step.seconds, median - 4 * scatter, median + 4 * scatter));
  const Stats stats = values.stats().value_or(Stats{});
  if (stats.mean <= 0 || stats.std_dev <= 0) return stats.mean > 0 ? 0 : 1;
  const auto count = static_cast<double>(steps.size());
  const double t = stats.mean / stats.std_dev * std::sqrt(count);
  // The normal deviate with about the same tail.
  const double z = std::sqrt((count - 1.5) * std::log1p(t * t / (count - 1)));
  return std::erfc(z / std::numbers::sqrt2) / 2;
}

}  // namespace

std::vector<double> values_of(std::span<const Excess> steps, float Excess::*field) {
  std::vector<double> values;
  values.reserve(steps.size());
  for (const Excess& step : steps) values.push_back(step.*field);
  return values;
}

double median_in(std::span<const Excess> steps, float Excess::*field) {
  return median_of(values_of(steps, field));
}

double sum_of(std::span<const Excess> steps, float Excess::*field) {
  double sum = 0;
  for (const Excess& step : steps) sum += step.*field;
  return sum;
}

double noise_in(std::span<const Excess> steps, float Excess::*field) {
  std::vector<double> changes;
  changes.reserve(steps.size());
  for (std::size_t index = 1; index < steps.size(); ++index)
    changes.push_back(steps[index].*field - steps[index - 1].*field);
  return changes.empty() ? INFINITY : scatter_of(std::move(changes)) / std::numbers::sqrt2;
}

bool is_clear_of_noise(std::span<const Excess> steps, std::span<const Excess> all,
                       NoiseModel noise) {
  const auto count = static_cast<double>(steps.size());
  const auto behind = std::ranges::count_if(steps, [](auto& step) { return step.seconds > 0; });
  if (static_cast<double>(behind) < min_share_of_steps * count) return false;
  const double median = median_in(steps);
  const double step = median_in(steps, &Excess::step_seconds);
  if (median <= std::max(min_excess_seconds, min_lost_share * step)) return false;

  const bool is_stretch = steps.size() < all.size();
  const double strictness = is_stretch ? stretch_strictness : 1;
  const double jitter = noise_in(all);
  if (median > strictness * large_share * std::sqrt(std::max(1.0, enough_steps / count)) * step &&
      median * std::sqrt(count) >= (min_standard_errors + strictness) * jitter)
    return true;

  if (steps.size() < min_steps_for_t_test) return false;
  const double scatter = scatter_of(values_of(steps));
  if (!noise.is_on_gpu && median < strictness * host_sharpness * std::max(jitter, scatter))
    return false;
  // A stretch could have begun at any step.
  const auto tests = static_cast<double>(noise.ranks * (is_stretch ? all.size() : 1));
  return chance_of_mean(steps, median, scatter) * tests < max_false_alarm_chance;
}

double log_binomial(double all, double chosen) {
  return std::lgamma(all + 1) - std::lgamma(chosen + 1) - std::lgamma(all - chosen + 1);
}

// Each term of the tail is at most `ratio` times the one before, so a geometric series bounds it.
double log_chance_of(double hits, double tries, double rate) {
  if (hits <= rate * tries) return 0;
  const double ratio = (tries - hits) / (hits + 1) * rate / (1 - rate);
  return std::min(0.0, log_binomial(tries, hits) + hits * std::log(rate) +
                           (tries - hits) * std::log1p(-rate) - std::log1p(-ratio));
}

}  // namespace trainprof::analysis
