// The change in mean step time, and how sure it is. Neighbouring steps resemble each other, so a
// series holds less evidence than as many independent values would.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/diff/compare.hpp"
#include "analysis/math/statistics.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t min_batches = min_steps_for_interval;
constexpr std::size_t max_batches = 10;
constexpr std::size_t steps_for_a_batch = 8;
constexpr double max_correlation = 0.95;
constexpr double pace_sharpness = 8;
// Of an evaluation's or a checkpoint's time, where there are too few to measure it: unequal ones
// may be of different kinds.
constexpr double most_event_scatter = 0.2;

// Two runs of one job differ in ways that neither shows within itself, such as memory layout.
constexpr double least_margin = 0.01;

// Student's t at 97.5%, from min_batches - 1 degrees of freedom up to 2 * (max_batches - 1).
constexpr std::array t_quantiles{2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201,
                                 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101};

// The variance of a mean, relative to its square.
struct Uncertainty {
  double variance = 0;
  double freedom = 0;
};

double count_steps(std::span<const Stretch> stretches) {
  double steps = 0;
  for (const Stretch& each : stretches) steps += each.steps;
  return steps;
}

// Takes out of `stretches` the evaluations, checkpoints and the like that only some of them have,
// and returns the seconds of each. The job means them to be there, so they are no noise.
std::vector<double> take_side_events(std::vector<Stretch>& stretches) {
  std::vector<double> seconds;
  seconds.reserve(stretches.size());
  for (const Stretch& each : stretches) seconds.push_back(each.side_seconds);
  const double usual = lower_median_of(std::move(seconds));
  std::vector<double> events;
  for (Stretch& each : stretches) {
    if (each.side_seconds <= 2 * usual) continue;
    events.push_back((each.side_seconds - usual) * each.steps);
    each.seconds -= each.side_seconds - usual;
  }
  return events;
}

// Of their sum. What remains unsure is how long each takes, and whether one more would have come in
// a run of the other's length.
double variance_of_events(const std::vector<double>& events, bool is_count_unsure) {
  if (events.empty()) return 0;
  const auto count = static_cast<double>(events.size());
  const double mean = std::reduce(events.begin(), events.end()) / count;
  const double squares = std::inner_product(events.begin(), events.end(), events.begin(), 0.0);
  double variance = std::pow(most_event_scatter, 2) * squares;
  if (events.size() > 1) {
    const double seen = std::max(squares - count * mean * mean, 0.0) * count / (count - 1);
    variance = events.size() < min_batches ? std::min(variance, seen) : seen;
  }
  return variance + (is_count_unsure ? mean * mean / 12 : 0);
}

// Each stretch's weighted deviation from their mean, as a share of `unit`. They add up to 0.
std::vector<double> deviations_from_mean(std::span<const Stretch> stretches, double unit) {
  const double mean = mean_seconds(stretches);
  const double steps = count_steps(stretches);
  std::vector<double> deviations;
  deviations.reserve(stretches.size());
  for (const Stretch& each : stretches)
    deviations.push_back((each.seconds - mean) / unit * each.steps / steps);
  return deviations;
}

// The consecutive steps whose mean differs most from that of the rest, as [first, last).
std::pair<std::size_t, std::size_t> most_different_run(const std::vector<double>& deviations) {
  std::pair<std::size_t, std::size_t> best;
  double best_score = 0;
  for (std::size_t first = 0; first < deviations.size(); ++first) {
    double sum = 0;
    for (std::size_t last = first + 1; last <= deviations.size(); ++last) {
      sum += deviations[last - 1];
      const std::size_t inside = last - first;
      const std::size_t outside = deviations.size() - inside;
      if (std::min(inside, outside) < min_steps_at_a_pace) continue;
      const double score = sum * sum / static_cast<double>(inside * outside);
      if (score > best_score) std::tie(best, best_score) = std::pair(std::pair(first, last), score);
    }
  }
  return best;
}

// A sharp change of speed for part of a run comes from the job, so it is not counted as noise. A
// busy host would make the steps uneven too.
void remove_change_of_pace(std::vector<double>& deviations) {
  const auto [first, last] = most_different_run(deviations);
  if (first == last) return;
  const auto side_of = [first = first, last = last](std::size_t index) {
    return index >= first && index < last ? 1U : 0U;
  };
  std::array<std::vector<double>, 2> sides;
  for (std::size_t index = 0; index < deviations.size(); ++index)
    sides[side_of(index)].push_back(deviations[index]);
  const std::array levels{median_of(sides[0]), median_of(sides[1])};
  const double scatter = std::max(scatter_of(sides[0]), scatter_of(sides[1]));
  if (std::abs(levels[1] - levels[0]) < pace_sharpness * scatter) return;
  for (std::size_t index = 0; index < deviations.size(); ++index)
    deviations[index] -= levels[side_of(index)];
  const double mean =
      std::reduce(deviations.begin(), deviations.end()) / static_cast<double>(deviations.size());
  for (double& pull : deviations) pull -= mean;
}

// The means of a few long batches are nearly independent, whatever goes on within them.
double variance_by_batches(const std::vector<double>& deviations, std::size_t batches) {
  std::vector<double> sums(batches);
  for (std::size_t index = 0; index < deviations.size(); ++index)
    sums[index * batches / deviations.size()] += deviations[index];
  const auto count = static_cast<double>(batches);
  return std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0) * count / (count - 1);
}

// In a short series the batches are short too. This takes it as autoregressive instead, with
// Kendall's correction of the correlation's bias.
double variance_by_correlation(const std::vector<double>& deviations) {
  const auto count = static_cast<double>(deviations.size());
  const double squares =
      std::inner_product(deviations.begin(), deviations.end(), deviations.begin(), 0.0);
  if (squares == 0) return 0;
  const double seen =
      std::inner_product(deviations.begin() + 1, deviations.end(), deviations.begin(), 0.0) /
      squares;
  const double correlation = std::min(seen + (1 + 3 * seen) / count, max_correlation);
  return squares * count / (count - 1) * (1 + correlation) / (1 - correlation);
}

Uncertainty uncertainty_of(std::span<const Stretch> stretches, std::span<const Stretch> others) {
  const double mean = mean_seconds(stretches);
  const double steps = count_steps(stretches);
  std::vector<Stretch> plain(stretches.begin(), stretches.end());
  std::vector<Stretch> other_plain(others.begin(), others.end());
  const bool is_count_unsure =
      !take_side_events(other_plain).empty() && std::abs(count_steps(others) - steps) > 0.1 * steps;
  const double of_events =
      variance_of_events(take_side_events(plain), is_count_unsure) / std::pow(mean * steps, 2);
  std::vector<double> deviations = deviations_from_mean(plain, mean);
  remove_change_of_pace(deviations);
  const std::size_t batches =
      std::clamp(deviations.size() / steps_for_a_batch, min_batches, max_batches);
  return {std::max(variance_by_batches(deviations, batches), variance_by_correlation(deviations)) +
              of_events,
          static_cast<double>(batches - 1)};
}

// The margin of Welch's interval, for the logarithm of the ratio.
double margin_of(const Uncertainty& first, const Uncertainty& second) {
  const double variance = first.variance + second.variance;
  if (variance < 1e-18) return least_margin;
  const double freedom = 1 / (std::pow(first.variance / variance, 2) / first.freedom +
                              std::pow(second.variance / variance, 2) / second.freedom);
  const auto row = static_cast<std::size_t>(std::max(freedom - double{min_batches - 1}, 0.0));
  const double quantile = t_quantiles[std::min(row, t_quantiles.size() - 1)];
  return std::hypot(quantile * std::sqrt(variance), least_margin);
}

}  // namespace

double mean_seconds(std::span<const Stretch> stretches) {
  double seconds = 0;
  for (const Stretch& each : stretches) seconds += each.seconds * each.steps;
  return seconds / count_steps(stretches);
}

std::optional<Change> estimate_change(std::span<const Stretch> before,
                                      std::span<const Stretch> after) {
  if (before.empty() || after.empty()) return std::nullopt;
  const double ratio = mean_seconds(after) / mean_seconds(before);
  if (!std::isnormal(ratio)) return std::nullopt;
  Change change{.share = ratio - 1};
  if (std::min(before.size(), after.size()) < min_steps_for_interval) return change;
  const double factor =
      std::exp(margin_of(uncertainty_of(before, after), uncertainty_of(after, before)));
  change.interval = {ratio / factor - 1, ratio * factor - 1};
  return change;
}

}  // namespace trainprof::analysis
