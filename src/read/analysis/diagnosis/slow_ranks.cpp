// Finds the ranks that are slower than their peers: by their steps, or by their compute kernels,
// which have none of the host's noise.
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

// A rank that is slow in this share of the steps is slow throughout.
constexpr double throughout_share = 0.8;

// The ranks that take no longer than the fastest eighth does, to within half the floor. So nearly
// any number of ranks can be found slow, and one odd rank among many is not the standard.
RankIndices faster_ranks(const WhatIf& what_if, const StageTimes& times) {
  const Series fast = fast_times(times);
  StageTimes levels;
  for (const auto& [rank_index, series] : times) {
    Series over(series.size());
    std::ranges::transform(series, fast, over.begin(), std::minus{});
    const std::vector<double> known = known_values(over);
    const double sum = std::reduce(known.begin(), known.end());
    levels[rank_index] = {static_cast<float>(sum / static_cast<double>(known.size()))};
  }
  double seconds = 0;
  for (const std::size_t row : what_if.rows()) seconds += what_if.step_seconds(row);
  const double most = fast_times(levels).front() +
                      min_lost_share / 2 * seconds / static_cast<double>(what_if.rows().size());
  RankIndices faster;
  for (const auto& [rank_index, level] : levels) {
    if (level.front() <= most) faster.push_back(rank_index);
  }
  return faster;
}

// Whether the excesses could add up to a loss that is worth reporting, with another rank's.
bool may_be_costly(std::span<const Excess> steps) {
  double seconds = 0;
  for (const Excess& step : steps) seconds += std::max(0.0F, step.seconds);
  return seconds >= min_lost_share / 2 * sum_of(steps, &Excess::step_seconds);
}

RankIndices all_but(const StageTimes& times, const SlowRows& slow) {
  RankIndices rest;
  for (const auto& [rank_index, series] : times) {
    if (!slow.contains(rank_index)) rest.push_back(rank_index);
  }
  return rest;
}

using ExcessByRank = std::map<std::size_t, std::vector<Excess>>;  // by rank index

// Compares each rank with the healthy ones, and the only healthy one with all the others.
ExcessByRank steadily_slow_beside(const WhatIf& what_if, const StageTimes& times,
                                  const RankIndices& healthy) {
  const RankIndices all = all_but(times, {});
  const PeerMedians medians(what_if, times, healthy.empty() ? all : healthy);
  ExcessByRank slow;
  for (const auto& [rank_index, series] : times) {
    const std::vector<Excess> steps =
        healthy == RankIndices{rank_index}
            ? PeerMedians(what_if, times, all).excesses(rank_index, series)
            : medians.excesses(rank_index, series);
    const Rows rows =
        may_be_costly(steps) ? slow_rows(steps, noise_of(what_if, rank_index)) : Rows();
    if (!rows.empty()) slow[rank_index] = only_at(steps, rows);
  }
  return slow;
}

SlowRows rows_by_rank(const ExcessByRank& slow) {
  SlowRows rows;
  for (const auto& [rank_index, steps] : slow) rows[rank_index] = rows_in(steps);
  return rows;
}

ExcessByRank steadily_slow(const WhatIf& what_if, const StageTimes& times) {
  const RankIndices faster = faster_ranks(what_if, times);
  const ExcessByRank slow = steadily_slow_beside(what_if, times, faster);
  // Some ranks were the faster ones by chance, so the verdict is by all that are not slow.
  const RankIndices rest = all_but(times, rows_by_rank(slow));
  return slow.empty() || rest == faster ? slow : steadily_slow_beside(what_if, times, rest);
}

// Whether the slow steps hold nearly all of `count` delays, and little else.
bool are_the_delays(std::span<const Excess> steps, std::size_t count) {
  const auto high = std::ranges::count_if(
      steps, [half = median_in(steps) / 2](const Excess& step) { return step.seconds > half; });
  return static_cast<double>(high) >=
         throughout_share * static_cast<double>(std::max(count, steps.size()));
}

// Of delays that strike any rank and phase, one phase's can fall on a few ranks by chance.
bool do_all_have_such_delays(const WhatIf& what_if, const RankIndices& ranks, const Delays& some) {
  const auto all = find_own_delays(what_if, times_of(what_if, ranks, std::nullopt), std::nullopt);
  return all && !all->are_of_some_ranks && std::abs(all->seconds - some.seconds) < some.seconds / 4;
}

// Whether each rank has all its delays in one stretch.
bool is_one_stretch_each(const WhatIf& what_if, const SlowRows& delays) {
  return !delays.empty() && std::ranges::all_of(delays, [&](const auto& each) {
    const Rows& rows = each.second;
    const auto span = std::ranges::upper_bound(what_if.rows(), rows.back()) -
                      std::ranges::lower_bound(what_if.rows(), rows.front());
    return rows.size() >= min_stretch_steps &&
           static_cast<double>(rows.size()) >= throughout_share * static_cast<double>(span);
  });
}

// Delays that come and go make stretches by chance, so those are believed only where the delays
// agree, or are much shorter.
Suspects suspects_among_peers(const WhatIf& what_if, const StageTimes& times, Measure measure) {
  ExcessByRank steady = steadily_slow(what_if, times);
  StageTimes unsteady = times;
  std::erase_if(unsteady, [&](const auto& each) {
    const auto slow = steady.find(each.first);
    return slow != steady.end() && are_the_delays(slow->second, known_values(each.second).size());
  });
  Suspects suspects;
  Delays delays = find_own_delays(what_if, unsteady, measure).value_or(Delays());
  if (measure && delays.are_of_some_ranks && !delays.are_ranks_certain)
    delays.are_of_some_ranks = !do_all_have_such_delays(what_if, all_but(unsteady, {}), delays);
  if (delays.rows.size() == times.size() && is_one_stretch_each(what_if, delays.rows))
    return {.rows = std::move(delays.rows), .compare = beside_peers(what_if, all_but(times, {}))};
  for (const auto& [rank_index, rows] : delays.rows) {
    if (const auto slow = steady.find(rank_index); slow != steady.end()) {
      if (delays.are_of_some_ranks ? are_the_delays(slow->second, rows.size())
                                   : median_in(slow->second) > 2 * delays.seconds)
        continue;
      steady.erase(slow);
    }
    if (!delays.are_of_some_ranks) continue;
    suspects.rows[rank_index] = rows;
    suspects.on_and_off.insert(rank_index);
  }
  suspects.rows.merge(rows_by_rank(steady));
  // If every rank has the fault at times, it is the job's, and a later rule reports it.
  if (suspects.rows.size() == times.size()) return {};
  suspects.compare = beside_peers(what_if, all_but(times, suspects.rows));
  return suspects;
}

// Seconds of compute, by row.
std::map<std::size_t, double> compute_of(const AttemptResult& attempt, const WhatIf& what_if,
                                         std::size_t rank_index) {
  std::map<std::size_t, double> seconds;
  const RankResult* rank = find_rank(attempt, what_if.table().ranks[rank_index].rank);
  if (rank == nullptr || !rank->gpu.times) return seconds;
  for (const GpuStep& step : rank->gpu.detail->steps) {
    if (const std::optional<std::size_t> row = what_if.judged_row(step.number))
      seconds[*row] = base::to_seconds(step.times.compute_ns);
  }
  return seconds;
}

// The usual excess of its compute, if that is slow in nearly all captured steps.
std::optional<float> steady_excess(const WhatIf& what_if, const std::map<std::size_t, double>& own,
                                   const std::map<std::size_t, double>& usual) {
  if (own.size() < min_steps_to_judge) return std::nullopt;
  std::vector<Excess> excesses;
  std::vector<double> shares;
  for (const auto& [row, seconds] : own) {
    excesses.push_back({static_cast<std::uint32_t>(row),
                        static_cast<float>(seconds - usual.at(row)),
                        static_cast<float>(what_if.step_seconds(row))});
    shares.push_back(usual.at(row) > 0 ? seconds / usual.at(row) - 1 : 0);
  }
  const Rows rows = slow_rows(excesses, {what_if.table().ranks.size(), true});
  if (rows.size() * 10 < excesses.size() * 9 || median_of(std::move(shares)) < pass_noise)
    return std::nullopt;
  return static_cast<float>(median_in(excesses));
}

}  // namespace

Comparison beside_peers(const WhatIf& what_if, RankIndices peers) {
  return [&what_if, peers = std::move(peers), medians = std::map<Measure, PeerMedians>()](
             std::size_t rank_index, Measure measure) mutable {
    if (!medians.contains(measure))
      medians.try_emplace(measure, what_if, times_of(what_if, peers, measure), peers);
    return medians.at(measure).excesses(rank_index, series_of(what_if, rank_index, measure));
  };
}

std::vector<SlowRank> slower_than_peers(const WhatIf& what_if, const RankIndices& group) {
  if (group.size() < 2) return {};
  std::vector<SlowRank> found =
      find_slow_phases(what_if, group, std::bind_front(suspects_among_peers, std::cref(what_if)));
  // A phase that is timed on the GPU has the host's noise too, unless the GPU itself is slow.
  for (SlowRank& slow : found) {
    const NoiseModel noise = noise_of(what_if, slow.rank_index);
    slow.is_slight = noise.is_on_gpu && !slow.is_on_and_off &&
                     !is_clear_of_noise(slow.excesses, slow.excesses, {noise.ranks});
  }
  return found;
}

std::vector<SlowRank> slower_in_kernels(const AttemptResult& attempt, const WhatIf& what_if,
                                        const RankIndices& group) {
  if (group.size() < 2 || what_if.table().ranks[group.front()].clock == StepClock::host) return {};
  std::map<std::size_t, std::vector<double>> by_row;
  for (const std::size_t rank_index : group) {
    for (const auto& [row, seconds] : compute_of(attempt, what_if, rank_index))
      by_row[row].push_back(seconds);
  }
  std::map<std::size_t, double> usual;
  for (auto& [row, seconds] : by_row) usual[row] = lower_median_of(std::move(seconds));

  std::vector<SlowRank> found;
  const Comparison compare = beside_peers(what_if, group);
  for (const std::size_t rank_index : group) {
    const auto excess = steady_excess(what_if, compute_of(attempt, what_if, rank_index), usual);
    if (!excess) continue;
    auto slow = measure_slow_rank(what_if, rank_index, what_if.rows(), compare);
    // Otherwise it has recovered since the capture, or the host sets its pace.
    if (!slow || median_in(compare(rank_index, std::nullopt)) < *excess / 2) continue;
    for (Excess& step : slow->excesses) step.seconds = *excess;
    slow->is_slight = true;
    found.push_back(std::move(*slow));
  }
  return found;
}

}  // namespace trainprof::analysis
