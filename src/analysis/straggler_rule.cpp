#include "analysis/straggler_rule.hpp"

#include "analysis/finding_parts.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_excess_seconds = 0.001;
constexpr double min_excess_share = 0.10;
constexpr double min_share_of_steps = 0.8;

// Below this many steps, noise alone often reaches `min_excess_share`.
constexpr double enough_steps = 50;

// An excess that is this many times its own scatter is no noise, even in few steps.
constexpr double sharpness = 4;
constexpr std::size_t min_sharp_steps = 8;

// The worst stretch of any rank looks bad by chance, so a stretch must clear a higher bar.
constexpr std::size_t min_stretch_steps = 10;
constexpr double stretch_strictness = 2;
constexpr double min_stretch_cost_share = 0.02;
constexpr int max_stretch_depth = 4;  // of searching on both sides of one that was found

constexpr double min_spike_share = 0.15;
constexpr double spike_sharpness = 6;

// The standard deviation, if the steps were normal; outliers do not move it.
double scatter_of(std::span<const Excess> steps, double median) {
  std::vector<double> distances;
  distances.reserve(steps.size());
  for (const Excess& step : steps) distances.push_back(std::abs(step.seconds - median));
  return 1.4826 * median_of(std::move(distances));
}

bool is_over(const Excess& step, double share) {
  return step.seconds > std::max(min_excess_seconds, share * step.step_seconds);
}

bool is_slow(std::span<const Excess> steps, double strictness) {
  const auto count = static_cast<double>(steps.size());
  std::size_t behind = 0;
  std::size_t far_behind = 0;
  for (const Excess& step : steps) {
    behind += step.seconds > 0 ? 1 : 0;
    far_behind += is_over(step, min_excess_share) ? 1 : 0;
  }
  if (static_cast<double>(behind) < min_share_of_steps * count || far_behind * 2 < steps.size())
    return false;
  const double median = median_in(steps);
  const double share =
      strictness * min_excess_share * std::sqrt(std::max(1.0, enough_steps / count));
  return median > share * median_in(steps, &Excess::step_seconds) ||
         (steps.size() >= min_sharp_steps && median > sharpness * scatter_of(steps, median));
}

// The run of steps in which the slow ones most outnumber the others.
std::span<const Excess> worst_run(std::span<const Excess> steps, const auto& is_slow_step) {
  std::span<const Excess> best;
  std::int64_t best_score = 0;
  std::int64_t score = 0;
  for (std::size_t first = 0, last = 0; last < steps.size(); ++last) {
    if (score <= 0) {
      score = 0;
      first = last;
    }
    score += is_slow_step(steps[last]) ? 1 : -1;
    if (score > best_score) {
      best_score = score;
      best = steps.subspan(first, last - first + 1);
    }
  }
  return best;
}

// Noisy steps can cling to a stretch's ends; they fall away against half its own excess.
std::span<const Excess> worst_stretch(std::span<const Excess> steps) {
  const std::span<const Excess> rough =
      worst_run(steps, [](const Excess& step) { return is_over(step, 0.75 * min_excess_share); });
  if (rough.size() < min_sharp_steps) return {};
  const double half = median_in(rough) / 2;
  return worst_run(steps, [&](const Excess& step) { return step.seconds > half; });
}

void add_stretches(std::span<const Excess> steps, int depth, std::vector<Excess>& found) {
  const std::span<const Excess> worst = worst_stretch(steps);
  if (worst.size() < min_stretch_steps || !is_slow(worst, stretch_strictness)) return;
  if (depth < max_stretch_depth) add_stretches({steps.begin(), worst.begin()}, depth + 1, found);
  found.insert(found.end(), worst.begin(), worst.end());
  if (depth < max_stretch_depth) add_stretches({worst.end(), steps.end()}, depth + 1, found);
}

Rows rows_of(std::span<const Excess> steps) {
  Rows rows;
  rows.reserve(steps.size());
  for (const Excess& step : steps) rows.push_back(step.row);
  return rows;
}

}  // namespace

Rows slow_rows(std::span<const Excess> steps) {
  if (steps.size() < min_steps_to_judge) return {};
  std::vector<Excess> stretches;
  add_stretches(steps, 0, stretches);
  const bool is_slow_throughout = is_slow(steps, 1);
  if (is_slow_throughout && stretches.size() * 10 >= steps.size() * 9) return rows_of(steps);
  if (!stretches.empty() &&
      sum_of(stretches) >= min_stretch_cost_share * sum_of(steps, &Excess::step_seconds)) {
    // A rank may be slow all along, and slower still for a while.
    std::vector<Excess> rest;
    std::ranges::set_difference(steps, stretches, std::back_inserter(rest), {}, &Excess::row,
                                &Excess::row);
    if (!is_slow_throughout || rest.size() < min_steps_to_judge || !is_slow(rest, 1))
      return rows_of(stretches);
  }
  return is_slow_throughout ? rows_of(steps) : Rows();
}

Rows spiking_rows(std::span<const Excess> steps) {
  std::vector<Excess> spikes;
  std::vector<Excess> rest;
  const auto is_large = [](const Excess& step) { return is_over(step, min_spike_share); };
  if (std::ranges::none_of(steps, is_large)) return {};
  std::ranges::partition_copy(steps, std::back_inserter(spikes), std::back_inserter(rest),
                              is_large);
  if (!rest.empty()) {
    const double limit = spike_sharpness * scatter_of(rest, median_in(rest));
    std::erase_if(spikes, [&](const Excess& step) { return step.seconds < limit; });
  }
  return rows_of(spikes);
}

std::vector<Excess> only_at(std::span<const Excess> steps, const Rows& rows) {
  std::vector<Excess> found;
  auto row = rows.begin();
  for (const Excess& step : steps) {
    while (row != rows.end() && *row < step.row) ++row;
    if (row != rows.end() && *row == step.row) found.push_back(step);
  }
  return found;
}

double median_in(std::span<const Excess> steps, float Excess::*field) {
  std::vector<double> values;
  values.reserve(steps.size());
  for (const Excess& step : steps) values.push_back(step.*field);
  return median_of(std::move(values));
}

double sum_of(std::span<const Excess> steps, float Excess::*field) {
  double sum = 0;
  for (const Excess& step : steps) sum += step.*field;
  return sum;
}

}  // namespace trainprof::analysis
