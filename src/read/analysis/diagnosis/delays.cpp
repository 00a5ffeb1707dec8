#include "analysis/diagnosis/delays.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t min_delays_of_a_rank = 3;
// A window of sizes, and the largest share that noise has in it of its values from half that size
// on.
struct SizeWindow {
  int sizes;
  double max_share;
};
constexpr std::array size_windows{SizeWindow{2, 0.25}, SizeWindow{5, 0.5}};
// A host's noise lands in the short phases more often than their length explains.
constexpr double min_share_of_noise = 0.25;
// Once delays are known to be a fault, less evidence is needed to say whose they are.
constexpr double max_chance_of_few_others = 1e-3;
constexpr double max_chance_of_no_others = 0.02;

// Counts values by size. Size 0 is the floor for a delay, and each is 2^(1/4) times the one before.
class SizeCounts {
 public:
  static constexpr int per_doubling = 4;
  static constexpr int sizes = 8 * per_doubling;

  SizeCounts(const Series& values, double floor) {
    for (const float seconds : values) {
      if (!(2 * seconds > floor)) continue;
      const auto slot = static_cast<std::size_t>(per_doubling * std::log2(2 * seconds / floor));
      ++from_[std::min(slot, from_.size() - 1)];
    }
    std::partial_sum(from_.rbegin(), from_.rend(), from_.rbegin());
  }

  double from(int size) const { return from_[size + per_doubling]; }

 private:
  std::array<double, sizes + 2 * per_doubling + 1> from_{};
};

using CountsByRank = std::map<std::size_t, SizeCounts>;

CountsByRank count_sizes(const StageTimes& delays, double floor) {
  CountsByRank counts;
  for (const auto& [rank_index, series] : delays) counts.try_emplace(rank_index, series, floor);
  return counts;
}

// The evidence that delays from some size on are a fault. Each is the logarithm of a chance.
struct Signs {
  int size = 0;
  RankIndices ranks;  // empty unless only some have them
  double of_ranks = 0;
  double of_size = 0;
  double of_phase = 0;

  double all() const { return of_ranks + of_size + of_phase; }
};

// The ranks with most delays, as many of them as is least likely by chance.
void weigh_ranks(const CountsByRank& by_rank, Signs& signs) {
  std::vector<std::pair<double, std::size_t>> counts;
  double all = 0;
  for (const auto& [rank_index, sizes] : by_rank)
    all += counts.emplace_back(sizes.from(signs.size), rank_index).first;
  std::ranges::sort(counts, std::greater{});
  const auto ranks = static_cast<double>(counts.size());
  std::size_t most_delayed = 0;
  double theirs = 0;
  for (std::size_t count = 1; count < counts.size(); ++count) {
    const double fewest = counts[count - 1].first;
    if (fewest < min_delays_of_a_rank) break;
    const auto some = static_cast<double>(count);
    theirs += fewest;
    const double chance = log_chance_of(theirs, all, some / ranks) + log_binomial(ranks, some);
    const double allowed = theirs < all ? max_chance_of_few_others
                           : count > 1  ? max_chance_of_no_others
                                        : 1;
    if (chance >= std::min(signs.of_ranks, std::log(allowed)) ||
        fewest < min_ratio * (all - theirs) / (ranks - some))
      continue;
    signs.of_ranks = chance;
    most_delayed = count;
  }
  for (const auto& [count, rank_index] : std::span(counts).first(most_delayed))
    signs.ranks.push_back(rank_index);
  std::ranges::sort(signs.ranks);
}

// The delays from that size on, of the ranks that the signs point to.
double total(const CountsByRank& by_rank, const Signs& signs, int size) {
  double sum = 0;
  for (const auto& [rank_index, sizes] : by_rank) {
    if (signs.ranks.empty() || std::ranges::binary_search(signs.ranks, rank_index))
      sum += sizes.from(size);
  }
  return sum;
}

double chance_if_strong(double hits, double others, double rate) {
  return hits * (1 - rate) >= min_ratio * others * rate ? log_chance_of(hits, hits + others, rate)
                                                        : 0;
}

// `in_passes` are the delays that the passes have meanwhile; empty unless the phase is a short one.
Signs strongest_signs(const StageTimes& delays, const StageTimes& in_passes, double floor) {
  const CountsByRank counts = count_sizes(delays, floor);
  const CountsByRank rivals = count_sizes(in_passes, floor);
  Signs best;
  for (int size = 0; size < SizeCounts::sizes; ++size) {
    Signs signs{size};
    if (total(counts, signs, size) < min_steps_to_judge) break;
    weigh_ranks(counts, signs);
    const double hits = total(counts, signs, size);
    const double from_half = total(counts, signs, size - SizeCounts::per_doubling);
    for (const SizeWindow& window : size_windows) {
      const double alike = hits - total(counts, signs, size + window.sizes);
      if (2 * alike <= from_half) continue;
      signs.of_size =
          std::min(signs.of_size, chance_if_strong(alike, from_half - alike, window.max_share));
    }
    if (!rivals.empty())
      signs.of_phase = chance_if_strong(hits, total(rivals, signs, size), min_share_of_noise);
    if (signs.all() < best.all()) best = std::move(signs);
  }
  return best;
}

double usual_step_seconds(const WhatIf& what_if) {
  Series steps;
  for (const std::size_t row : what_if.rows())
    steps.push_back(static_cast<float>(what_if.step_seconds(row)));
  return healthy_level(steps);
}

std::vector<double> values_within(const StageTimes& delays, double least, double most) {
  std::vector<double> values;
  for (const auto& [rank_index, series] : delays) {
    std::ranges::copy_if(series, std::back_inserter(values),
                         [&](float seconds) { return seconds > least && seconds <= most; });
  }
  return values;
}

// The same ranks' times in both passes, if those are so long that they must get most of the noise.
StageTimes passes_if_longer(const WhatIf& what_if, const StageTimes& times, Measure measure) {
  if (!measure || is_pass(measure)) return {};
  StageTimes passes;
  for (const auto& [rank_index, series] : times) {
    Series& own = passes[rank_index];
    for (const std::size_t row : what_if.rows()) {
      const Cell& cell = what_if.cells(row)[rank_index];
      own.push_back(cell.is_recorded() ? cell.passes() : NAN);
    }
  }
  const double own = healthy_level(fast_times(times));
  return own < min_share_of_noise * (own + healthy_level(fast_times(passes))) ? passes
                                                                              : StageTimes();
}

// `delays_in` turns times into what they have over their baseline.
std::optional<Delays> find_delays(const WhatIf& what_if, const StageTimes& times, Measure measure,
                                  const auto& delays_in) {
  const double step_seconds = usual_step_seconds(what_if);
  const double floor = std::max(min_excess_seconds, min_lost_share * step_seconds);
  StageTimes delays = delays_in(times);
  const std::vector<double> large = values_within(delays, floor, INFINITY);
  if (std::reduce(large.begin(), large.end()) <
      floor / 2 * static_cast<double>(what_if.rows().size()))
    return std::nullopt;

  const StageTimes passes = passes_if_longer(what_if, times, measure);
  const Signs signs = strongest_signs(delays, passes.empty() ? passes : delays_in(passes), floor);
  if (signs.all() == 0) return std::nullopt;
  StageTimes others;
  if (!signs.ranks.empty()) {
    std::swap(delays, others);
    for (const std::size_t rank_index : signs.ranks) delays.insert(others.extract(rank_index));
  }
  const double least =
      floor * std::exp2(static_cast<double>(signs.size) / SizeCounts::per_doubling);
  Delays found{.seconds = median_of(values_within(delays, 0.99 * least, INFINITY)),
               .are_of_some_ranks = !signs.ranks.empty(),
               .are_of_one_size = signs.of_size < 0,
               .are_ranks_certain = signs.of_ranks < std::log(max_chance_of_delays)};
  const bool are_obvious = found.seconds >= std::max(min_obvious_delay_seconds, step_seconds);
  const double allowed = are_obvious ? max_chance_of_obvious_delays : max_chance_of_delays;
  if (signs.all() > std::log(allowed)) return std::nullopt;

  // They must be far outside the range of the other steps.
  std::vector<double> noise = others.empty() ? values_within(delays, 0, found.seconds / 2)
                                             : values_within(others, 0, INFINITY);
  if (noise.size() >= min_steps_to_judge &&
      min_ratio * quantile_of(std::move(noise), 0.7) > found.seconds)
    return std::nullopt;
  if (!found.are_of_one_size &&
      found.seconds < min_ratio * noise_in(excesses_over(what_if, fast_times(times), 0)))
    return std::nullopt;
  if (std::vector<double> rest = values_within(delays, -HUGE_VAL, found.seconds / 2); !rest.empty())
    found.usual_seconds = median_of(std::move(rest));
  for (const auto& [rank_index, series] : delays) {
    for (std::size_t index = 0; index < series.size(); ++index) {
      if (series[index] > std::min(found.seconds / 2, found.are_of_one_size ? INFINITY : least))
        found.rows[rank_index].push_back(what_if.rows()[index]);
    }
  }
  return found;
}

}  // namespace

std::optional<Delays> find_own_delays(const WhatIf& what_if, const StageTimes& times,
                                      Measure measure) {
  if (times.size() < 2) return std::nullopt;
  return find_delays(what_if, times, measure, [](StageTimes own) {
    const Series fast = fast_times(own);
    for (auto& [rank_index, series] : own)
      std::ranges::transform(series, fast, series.begin(), std::minus{});
    return own;
  });
}

std::optional<Delays> find_shared_delays(const WhatIf& what_if, const StageTimes& times,
                                         Measure measure) {
  if (times.empty()) return std::nullopt;
  std::optional<Delays> found = find_delays(what_if, times, measure, [](const StageTimes& own) {
    Series shared = fast_times(own);
    const auto level = static_cast<float>(healthy_level(shared));
    for (float& seconds : shared) seconds -= level;
    return StageTimes{{own.begin()->first, std::move(shared)}};
  });
  for (const auto& [rank_index, series] : times) {
    if (found) found->rows[rank_index] = found->rows.begin()->second;
  }
  return found;
}

}  // namespace trainprof::analysis
