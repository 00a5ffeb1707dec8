// Groups the slow ranks into findings, and works out what each costs.
#include "analysis/diagnosis/straggler.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"

namespace trainprof::analysis {
namespace {

// Beyond this many, ranks with the same cause are one finding whenever they were slow.
constexpr std::size_t max_findings = 8;

bool overlap_in_time(const SlowRank& one, const SlowRank& other) {
  const auto [first, last] = std::pair(one.excesses.front().row, one.excesses.back().row);
  const auto [begin, end] = std::pair(other.excesses.front().row, other.excesses.back().row);
  const double common = static_cast<double>(std::min(last, end)) - std::max(first, begin) + 1;
  return 2 * common >= std::max(last, end) - std::min(first, begin) + 1;
}

bool have_one_fault(const SlowRank& one, const SlowRank& other) {
  return one.fault == other.fault && (one.fault != SlowRank::phase || one.cause == other.cause);
}

bool are_alike_in_size(const SlowRank& one, const SlowRank& other) {
  const auto [less, more] = std::minmax({median_in(one.excesses), median_in(other.excesses)});
  return more < min_ratio * less;
}

// A host whose ranks are all slow at once is one fault, in whichever phases it shows.
std::vector<SlowRanks> group_by_fault(const StepTable& table, const std::vector<SlowRank>& all) {
  std::map<std::string, SlowRanks> by_host;
  for (const SlowRank& rank : all) by_host[table.ranks[rank.rank_index].host].push_back(&rank);
  std::vector<SlowRanks> hosts;
  std::set<const SlowRank*> taken;
  for (const auto& [host, slow] : by_host) {
    const auto is_with_first = [first = slow.front()](const SlowRank* rank) {
      return overlap_in_time(*first, *rank) && are_alike_in_size(*first, *rank);
    };
    if (hosts.size() == max_findings || !BlamedRanks(table, indices_of(slow)).whole_host() ||
        !std::ranges::all_of(slow, is_with_first))
      continue;
    hosts.push_back(slow);
    taken.insert(slow.begin(), slow.end());
  }
  std::vector<SlowRanks> faults;
  for (const SlowRank& rank : all) {
    if (taken.contains(&rank)) continue;
    const auto same = std::ranges::find_if(faults, [&](const SlowRanks& fault) {
      return have_one_fault(*fault.front(), rank) &&
             (faults.size() >= max_findings ||
              (overlap_in_time(*fault.front(), rank) && are_alike_in_size(*fault.front(), rank)));
    });
    (same == faults.end() ? faults.emplace_back() : *same).push_back(&rank);
  }
  faults.insert(faults.end(), hosts.begin(), hosts.end());
  return faults;
}

WhatIf::Change without(const SlowRanks& slow) {
  return [&slow](std::size_t row, std::span<Cell> cells) {
    for (const SlowRank* rank : slow) {
      const auto step = std::ranges::lower_bound(rank->excesses, row, {}, &Excess::row);
      if (step == rank->excesses.end() || step->row != row) continue;
      Cell& cell = cells[rank->rank_index];
      if (rank->is_in_both_passes) {
        cell.take(std::nullopt, step->seconds);
        continue;
      }
      const auto [second, in_second] = rank->second_cause.value_or(std::pair(rank->cause, 0.0));
      cell.take(second, static_cast<float>(in_second));
      cell.take(rank->cause, step->seconds - static_cast<float>(in_second));
    }
  };
}

// A later stage has idle time between steps, in which part of a delay outside the passes can hide.
// Only steps without the fault show how much.
double max_lost_share(const WhatIf& what_if, const SlowRanks& slow) {
  const SlowRank& rank = *slow.front();
  if (what_if.groups().size() < 2 || rank.cause == model::forward ||
      rank.cause == model::backward || rank.fault != SlowRank::phase)
    return 1;
  const Rows rows = rows_of(slow, what_if.table().sampling.rows);
  std::vector<double> with;
  std::vector<double> rest;
  for (const std::size_t row : what_if.rows())
    (std::ranges::binary_search(rows, row) ? with : rest).push_back(what_if.seconds_left(row));
  if (rest.size() < min_steps_to_judge) return 1;
  const auto steps = static_cast<double>(with.size() * what_if.table().sampling.stride);
  return std::max(0.0, median_of(with) - median_of(rest)) * steps / what_if.job_seconds();
}

// Where waits are sampled, the split of a step into work and waiting is noisy. Once the slow rank's
// excess is removed, the busiest of many healthy ranks would then seem to delay the job. The slow
// rank sets the step time, so any variation in its work that the step time lacks is such noise.
// This removes it.
double remove_timing_noise(WhatIf& what_if, const SlowRank& slow, std::vector<Excess> own_work,
                           double at_most) {
  const StepTable& table = what_if.table();
  if (table.ranks[slow.rank_index].clock != StepClock::gpu || slow.is_on_and_off ||
      own_work.size() < min_steps_to_judge)
    return 0;
  const auto noise = static_cast<float>(noise_in(own_work));
  const auto real = static_cast<float>(noise_in(own_work, &Excess::step_seconds));
  if (2 * real >= noise) return 0;
  std::vector<float> levels(table.ranks.size(), NAN);
  for (std::size_t rank_index = 0; rank_index < levels.size(); ++rank_index) {
    std::vector<double> work;
    for (const Excess& step : own_work) {
      const Cell& cell = what_if.cells(step.row)[rank_index];
      if (cell.is_recorded()) work.push_back(cell.work);
    }
    if (!work.empty()) levels[rank_index] = static_cast<float>(median_of(std::move(work)));
  }
  const auto without_noise = [&](std::size_t row, std::span<Cell> cells) {
    if (!std::ranges::binary_search(own_work, row, {}, &Excess::row)) return;
    for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
      const float deviation = cells[rank_index].work - levels[rank_index];
      if (std::abs(deviation) < 4 * noise)
        cells[rank_index].take(std::nullopt, deviation * (1 - real / noise));
    }
  };
  return what_if.remove(without_noise, at_most);
}

// Under 1F1B a stage runs one micro-batch for each later stage while it would wait for them anyway,
// so that part of a slow GPU's excess costs nothing. A pipeline whose schedule is unknown is taken
// to run 1F1B or a variant, as nearly all do.
double share_hidden_in_bubble(const WhatIf& what_if, const SlowRank& slow) {
  const StepTable& table = what_if.table();
  const std::optional<int> stage = table.ranks[slow.rank_index].stage;
  if (slow.fault != SlowRank::slow_gpu || !stage) return 0;
  std::vector<double> rates;
  rates.reserve(slow.excesses.size());
  for (const Excess& step : slow.excesses) rates.push_back(what_if.bubble_rate(step.row));
  const double share = std::min(1.0, (table.stages - 1 - *stage) * median_of(std::move(rates)));
  // No more hides than the stage's usual wait.
  return share * std::min(1.0, slow.usual_seconds / (slow.own_seconds - slow.usual_seconds));
}

// A slow GPU arrives last at each collective, so its communication kernels are all transfer, and
// compute that overlaps them costs nothing. This does not hold in a pipeline, where they include
// the bubble.
double share_hidden_behind_transfer(const AttemptResult& attempt, const WhatIf& what_if,
                                    const SlowRank& slow) {
  const RankResult* rank = find_rank(attempt, what_if.table().ranks[slow.rank_index].rank);
  if (slow.fault != SlowRank::slow_gpu || rank == nullptr || what_if.groups().size() > 1) return 0;
  GpuTimes times;
  for (const GpuStep* step : judged_steps(what_if, *rank)) {
    const std::optional<std::size_t> row = what_if.judged_row(step->number);
    if (row && std::ranges::binary_search(slow.excesses, *row, {}, &Excess::row))
      times += step->times;
  }
  if (times.compute_ns == 0) return 0;
  return std::min(
      1.0, static_cast<double>(times.hidden_compute_ns) / static_cast<double>(times.compute_ns));
}

double remove_fault(const AttemptResult& attempt, WhatIf& what_if, const SlowRanks& slow) {
  const SlowRank& first = *slow.front();
  std::vector<Excess> own_work = first.excesses;
  for (Excess& step : own_work) step.seconds = what_if.cells(step.row)[first.rank_index].work;
  double most = max_lost_share(what_if, slow);
  if (const double hidden = share_hidden_behind_transfer(attempt, what_if, first); hidden > 0)
    most = std::min(most, (1 - hidden) * what_if.saving(without(slow)));
  double share = what_if.remove(without(slow), most);
  share += remove_timing_noise(what_if, first, std::move(own_work), most - share);
  // The ranks are in order, so the last is of the latest stage.
  return share * (1 - share_hidden_in_bubble(what_if, *slow.back()));
}

double worst_excess(const SlowRanks& slow) {
  double worst = 0;
  for (const SlowRank* rank : slow) worst = std::max(worst, sum_of(rank->excesses));
  return worst;
}

// Ranks that have one fault in turn may each lose less than the floor.
void join_small_faults(const WhatIf& what_if, std::vector<SlowRanks>& faults) {
  const auto is_small = [&](const SlowRanks& slow) {
    return what_if.share_of_rows(worst_excess(slow)) < 2 * min_lost_share;
  };
  for (auto fault = faults.begin(); fault != faults.end();) {
    const auto same = std::find_if(faults.begin(), fault, [&](const SlowRanks& other) {
      return have_one_fault(*other.front(), *fault->front()) && is_small(other);
    });
    if (same == fault || !is_small(*fault)) {
      ++fault;
      continue;
    }
    same->insert(same->end(), fault->begin(), fault->end());
    std::ranges::stable_sort(*same, {}, &SlowRank::rank_index);
    fault = faults.erase(fault);
  }
}

// Faults hide each other. This is what each would cost once all others are fixed.
std::vector<double> shares_if_last(const WhatIf& what_if, const std::vector<SlowRanks>& faults) {
  const auto saving_but = [&](const SlowRanks* kept) {
    SlowRanks fixed;
    for (const SlowRanks& slow : faults) {
      if (&slow != kept) fixed.insert(fixed.end(), slow.begin(), slow.end());
    }
    return what_if.saving(without(fixed));
  };
  const double all = faults.empty() ? 0 : saving_but(nullptr);
  std::vector<double> shares;
  shares.reserve(faults.size());
  for (const SlowRanks& slow : faults) shares.push_back(all - saving_but(&slow));
  return shares;
}

}  // namespace

RankIndices indices_of(const SlowRanks& slow) {
  RankIndices rank_indices;
  for (const SlowRank* rank : slow) rank_indices.push_back(rank->rank_index);
  rank_indices.erase(std::ranges::unique(rank_indices).begin(), rank_indices.end());
  return rank_indices;
}

Rows rows_of(const SlowRanks& slow, std::size_t all_rows) {
  std::vector<bool> is_slow(all_rows);
  for (const SlowRank* rank : slow) {
    for (const Excess& step : rank->excesses) is_slow[step.row] = true;
  }
  Rows rows;
  for (std::size_t row = 0; row < all_rows; ++row) {
    if (is_slow[row]) rows.push_back(row);
  }
  return rows;
}

std::vector<Finding> find_stragglers(const AttemptResult& attempt, WhatIf& what_if) {
  if (what_if.rows().size() < min_steps_to_judge) return {};
  std::vector<SlowRank> all;
  for (std::size_t group = 0; group < what_if.groups().size(); ++group) {
    std::vector<SlowRank> found = slower_than_peers(what_if, what_if.groups()[group]);
    std::ranges::move(slow_as_a_stage(what_if, group), std::back_inserter(found));
    find_faults(attempt, what_if, found);
    if (found.empty()) {
      found = slower_in_kernels(attempt, what_if, what_if.groups()[group]);
      find_faults(attempt, what_if, found);
    }
    if (found.empty()) found = slower_than_other_stages(attempt, what_if, group);
    std::ranges::move(found, std::back_inserter(all));
  }
  std::ranges::stable_sort(all, {}, &SlowRank::rank_index);
  std::vector<SlowRanks> faults = group_by_fault(what_if.table(), all);
  join_small_faults(what_if, faults);
  // The worst fault masks the others, so it is removed first.
  std::ranges::stable_sort(faults, std::greater{}, worst_excess);
  const std::vector<double> if_last = shares_if_last(what_if, faults);
  std::vector<double> if_first(faults.size());
  for (std::size_t index = 1; index < faults.size(); ++index)
    if_first[index] = what_if.saving(without(faults[index]));
  std::vector<Finding> findings;
  std::vector<double> shares_alone;
  for (std::size_t index = 0; index < faults.size(); ++index) {
    const double lost_share = remove_fault(attempt, what_if, faults[index]);
    if (std::max(lost_share, if_last[index]) < min_lost_share) continue;
    findings.push_back(describe(attempt, what_if, faults[index], lost_share));
    shares_alone.push_back(if_first[index]);
  }
  note_masked_faults(findings, shares_alone);
  return findings;
}

}  // namespace trainprof::analysis
