// Steps that take much longer than those around them: at intervals, as for checkpoints, or once.
#include "analysis/diagnosis/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/step_series.hpp"
#include "analysis/result.hpp"
#include "analysis/steps/comparable_steps.hpp"
#include "analysis/steps/stall_log.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

template <typename Key>
Key most_costly(const Stalls& stalls, Key LongStep::*field) {
  std::map<Key, double> seconds;
  for (const Stall* stall : stalls) seconds[stall->worst.*field] += stall->seconds();
  return std::ranges::max_element(seconds, {}, [](const auto& each) { return each.second; })->first;
}

// The ranks that were at fault in at least `share` of the stalls.
RankIndices at_fault(const StepTable& table, const Stalls& stalls, double share) {
  std::vector<std::int64_t> changes(table.ranks.size() + 1);
  for (const Stall* stall : stalls) {
    for (const auto& [first, end] : stall->runs_at_fault) {
      ++changes[first];
      --changes[end];
    }
  }
  RankIndices rank_indices;
  std::int64_t count = 0;
  for (std::size_t rank_index = 0; rank_index < table.ranks.size(); ++rank_index) {
    count += changes[rank_index];
    if (count > 0 && static_cast<double>(count) >= share * static_cast<double>(stalls.size()))
      rank_indices.push_back(rank_index);
  }
  return rank_indices;
}

// The phase, and the user's timer or range, in which most of their time passed.
model::Phase phase_of(const Stalls& stalls) { return most_costly(stalls, &LongStep::phase); }

// Only the longest spans are kept, so of very many stalls few may have a name.
std::optional<std::string> covering_range(Stalls stalls) {
  const std::size_t needed = std::min<std::size_t>((stalls.size() + 1) / 2, 100);
  std::erase_if(stalls, [](const Stall* stall) { return stall->worst.cover.empty(); });
  if (stalls.size() < needed) return std::nullopt;
  return most_costly(stalls, &LongStep::cover);
}

struct Recurrence {
  std::uint64_t period = 0;  // in steps
  bool is_exact = true;      // or else set by a clock, and so a few steps more or less
  Stalls stalls;
};

constexpr std::size_t min_stalls = 3;
constexpr double min_share_of_periods = 0.75;
constexpr double max_chance = 0.002;
constexpr std::size_t periods_tried = 4;

// A stall as long as one step is enough in a series of this length that has no gap from the job's
// start to its end.
constexpr std::size_t min_long_series = 4;
constexpr std::size_t min_clocked_stalls = 4;
constexpr double clock_tolerance = 0.15;

std::uint64_t step_of(const Stall* stall) { return stall->worst.number; }

bool is_obvious(const Stall* stall) {
  return !stall->worst.cover.empty() ||
         stall->seconds() >= min_stall_steps * stall->worst.usual_seconds;
}

std::vector<std::uint64_t> most_common(std::vector<std::uint64_t> values, std::size_t wanted) {
  std::ranges::sort(values);
  std::vector<std::pair<std::ptrdiff_t, std::uint64_t>> counted;
  for (auto first = values.begin(); first != values.end();) {
    const auto last = std::upper_bound(first, values.end(), *first);
    counted.emplace_back(first - last, *first);
    first = last;
  }
  std::ranges::sort(counted);
  values.clear();
  for (std::size_t index = 0; index < std::min(wanted, counted.size()); ++index)
    values.push_back(counted[index].second);
  return values;
}

// Random stalls fall between the periodic ones, so the gaps that skip one or two stalls count too.
std::vector<std::uint64_t> likely_periods(const Stalls& stalls) {
  std::vector<std::uint64_t> gaps;
  for (std::size_t skip = 1; skip <= 3; ++skip) {
    for (std::size_t index = skip; index < stalls.size(); ++index) {
      const std::uint64_t gap = step_of(stalls[index]) - step_of(stalls[index - skip]);
      if (gap > 1) gaps.push_back(gap);
    }
  }
  return most_common(std::move(gaps), periods_tried);
}

// The expected number of such series if `all` stalls fell on random steps. Any two stalls begin
// one.
double expected_by_chance(double hits, double turns, double all, double steps) {
  const double ways =
      std::lgamma(turns - 1) - std::lgamma(hits - 1) - std::lgamma(turns - hits + 1);
  return all * all / (2 * (turns - 1)) * std::exp(ways + (hits - 2) * std::log(all / steps));
}

std::optional<Recurrence> at_period(const Stalls& stalls, std::uint64_t period, StepSpan job) {
  std::vector<std::uint64_t> offsets;
  for (const Stall* stall : stalls) offsets.push_back(step_of(stall) % period);
  const std::uint64_t offset = most_common(std::move(offsets), 1).front();
  Recurrence found{period};
  std::ranges::copy_if(stalls, std::back_inserter(found.stalls),
                       [&](const Stall* stall) { return step_of(stall) % period == offset; });
  if (found.stalls.size() < min_stalls) return std::nullopt;

  const std::uint64_t first = step_of(found.stalls.front());
  const std::uint64_t last = step_of(found.stalls.back());
  const std::uint64_t turns = (last - first) / period + 1;
  const auto hits = static_cast<double>(found.stalls.size());
  if (hits < min_share_of_periods * static_cast<double>(turns)) return std::nullopt;
  const bool is_whole =
      found.stalls.size() == turns && first <= job.first + period && last + period >= job.last;
  const auto is_no_noise = [&](const Stall* stall) {
    return is_obvious(stall) ||
           (turns >= min_long_series && stall->seconds() >= stall->worst.usual_seconds);
  };
  if (is_whole && stalls.size() <= turns + 1 && std::ranges::all_of(found.stalls, is_no_noise))
    return found;
  const double chance =
      expected_by_chance(hits, static_cast<double>(turns), static_cast<double>(stalls.size()),
                         static_cast<double>(job.last - job.first + 1));
  return chance <= max_chance ? std::optional(std::move(found)) : std::nullopt;
}

std::vector<double> gaps_between(const Stalls& stalls) {
  std::vector<double> gaps;
  for (std::size_t index = 1; index < stalls.size(); ++index)
    gaps.push_back(static_cast<double>(step_of(stalls[index]) - step_of(stalls[index - 1])));
  return gaps;
}

double share_near(std::span<const double> gaps, double period, double tolerance) {
  const auto is_near = [&](double gap) { return std::abs(gap - period) <= tolerance * period; };
  return static_cast<double>(std::ranges::count_if(gaps, is_near)) /
         static_cast<double>(gaps.size());
}

// Finds stalls at regular times, such as a checkpoint every half hour.
std::optional<Recurrence> by_clock(const Stalls& stalls) {
  if (stalls.size() < min_clocked_stalls || !std::ranges::all_of(stalls, is_obvious))
    return std::nullopt;
  const std::vector<double> gaps = gaps_between(stalls);
  const double period = median_of(gaps);
  if (period * clock_tolerance < 1 || share_near(gaps, period, clock_tolerance) < 0.9)
    return std::nullopt;
  return Recurrence{static_cast<std::uint64_t>(period), false, stalls};
}

// The most costly periodic series that chance does not explain. `job` is the steps that were
// searched. Short stalls are often noise that hides the period of the long ones, so they are
// dropped bit by bit.
std::optional<Recurrence> find_recurrence(const Stalls& stalls, StepSpan job) {
  std::optional<Recurrence> best;
  double best_seconds = 0;
  const auto offer = [&](std::optional<Recurrence> found) {
    const double seconds = found ? total_seconds(found->stalls) : 0;
    if (seconds <= best_seconds) return;
    best = std::move(found);
    best_seconds = seconds;
  };
  for (Stalls left = stalls; left.size() >= min_stalls;) {
    for (const std::uint64_t period : likely_periods(left)) offer(at_period(left, period, job));
    if (!best) offer(by_clock(left));
    const double least = 1.5 * std::ranges::min(left, {}, &Stall::seconds)->seconds();
    std::erase_if(left, [&](const Stall* stall) { return stall->seconds() <= least; });
  }
  return best;
}

std::string advice_on(model::Phase phase, bool is_named) {
  if (phase == model::data) return "Look at how the loader opens or shuffles its files there.";
  return fmt::format("Do what the job does in those steps less often, or in the background.{}",
                     is_named ? "" : " A trainprof.timer around it would give it a name.");
}

// The message begins with `when`, and describes `told`, a subset of `all` the stalls.
Finding describe(const StepTable& table, const Stalls& all, const Stalls& told,
                 const RankIndices& rank_indices, const std::string& when, double lost_share) {
  const model::Phase phase = phase_of(told);
  const std::optional<std::string> cover = covering_range(told);
  const bool is_split = table.ranks[told.front()->worst_place].has_phases;
  const double seconds = total_seconds(told) / static_cast<double>(told.size());
  const double usual = told[told.size() / 2]->worst.usual_seconds;
  // Unless waiting is measured, the ranks that wait look like the one that stalls.
  const bool stand_out = rank_indices.size() < table.ranks.size() || rank_indices.size() == 1;
  const bool is_known =
      phase == model::data || is_side_phase(phase) ||
      (are_timed_alike(table) && (stand_out || (has_waits(table) && is_all_waiting_known(table))));
  const bool names_ranks = is_known && !rank_indices.empty() && table.ranks.size() > 1;
  return {.ranks = is_known ? ranks_at(table, rank_indices) : std::vector<int>(),
          .cause = phase,
          .lost_share = lost_share,
          .steps = StepSpan{all.front()->worst.number, all.back()->worst.number},
          .message = {fmt::format("{} {} longer than the usual {}{}{}.", when,
                                  base::format_seconds(seconds), base::format_seconds(usual),
                                  cover ? fmt::format(", in \"{}\"", base::shortened(*cover, 40))
                                  : is_split ? fmt::format(", {}", where_shortly(phase))
                                             : "",
                                  names_ranks
                                      ? " on " + BlamedRanks(table, rank_indices).name_in_sentence()
                                      : ""),
                      that_costs(lost_share)},
          .advice = advice_on(phase, cover.has_value()),
          .evidence = {{"count", evidence_value(all.size())},
                       {"stall_seconds", seconds},
                       {"total_seconds", total_seconds(all)},
                       {"usual_step_seconds", usual},
                       {"covered_by", evidence_value(cover)}},
          .marked_steps = marked(steps_of(all))};
}

Finding describe_periodic(const StepTable& table, const Recurrence& found,
                          const RankIndices& rank_indices, double lost_share) {
  const std::string when =
      fmt::format("{} {} steps, one takes", found.is_exact ? "Every" : "About every",
                  base::format_count(found.period));
  Finding finding = describe(table, found.stalls, found.stalls, rank_indices, when, lost_share);
  finding.kind = FindingKind::periodic_stall;
  finding.evidence.emplace(finding.evidence.begin(), "period_steps", evidence_value(found.period));
  return finding;
}

// The message describes the longest stall.
Finding describe_isolated(const StepTable& table, const Stalls& isolated, double lost_share) {
  const Stall* longest = std::ranges::max(isolated, {}, &Stall::seconds);
  const std::string when =
      isolated.size() == 1
          ? fmt::format("Step {} takes", longest->worst.number)
          : fmt::format("{} steps stall. The worst, step {}, takes",
                        base::format_count(isolated.size()), longest->worst.number);
  Finding finding =
      describe(table, isolated, {longest}, at_fault(table, {longest}, 1), when, lost_share);
  finding.kind = FindingKind::stall;
  finding.evidence.emplace_back("worst_step", evidence_value(longest->worst.number));
  if (longest->worst.phase != model::data && longest->worst.cover.empty()) {
    finding.advice =
        "See what the job's log has at that step. --capture-range=anomaly is the mode that keeps "
        "the "
        "timelines of such steps.";
  }
  return finding;
}

constexpr std::size_t max_recurrences = 4;
constexpr double max_share_of_short_phase = 0.1;

// A rank that is late this often is a straggler, and a loader with this many workers that cannot
// keep up delivers in bursts. Other rules report those.
constexpr std::uint64_t max_straggler_period = 4;
constexpr std::uint64_t max_loader_period = 16;

// Stalls in more than this share of the steps are the job's normal behaviour.
constexpr double max_isolated_rate = 0.1;

void erase_stalls(const Stalls& taken, Stalls& all) {
  const std::vector<std::uint64_t> steps = steps_of(taken);
  std::erase_if(all, [&](const Stall* each) {
    return std::ranges::binary_search(steps, each->worst.number);
  });
}

double set_aside(WhatIf& what_if, const Stalls& taken, Stalls& all) {
  erase_stalls(taken, all);
  return what_if.set_aside(steps_of(taken), total_seconds(taken));
}

bool is_for_another_rule(const AttemptResult& attempt, const StepTable& table,
                         const Recurrence& found, const RankIndices& rank_indices) {
  const model::Phase phase = phase_of(found.stalls);
  if (covering_range(found.stalls) && phase != model::data) return false;
  if (rank_indices.empty()) return phase != model::comm_wait;  // the ranks take turns
  if (rank_indices.size() * 2 > table.ranks.size())
    return phase == model::data && found.period <= max_loader_period &&
           2 * facts_of(attempt).loader.worker_startup_seconds.value_or(0) <
               total_seconds(found.stalls);
  return found.period <= max_straggler_period;
}

// Steps in which all ranks run both passes for longer train more, as when a GAN updates its
// generator.
bool is_more_training(const WhatIf& what_if, const Stalls& stalls, const RankIndices& at_fault) {
  if (at_fault.size() < what_if.table().ranks.size()) return false;
  Rows rows;
  for (const Stall* stall : stalls) {
    if (const auto row = what_if.judged_row(step_of(stall))) rows.push_back(*row);
  }
  const auto increase_of = [&](model::Phase phase) {
    const std::vector<Excess> all = excesses_over(what_if, series_of(what_if, 0, phase), 0);
    const std::vector<Excess> within = only_at(all, rows);
    if (within.empty()) return Increase{};
    return Increase{median_in(all), median_in(within) - median_in(all)};
  };
  return is_pass(phase_of(stalls)) && is_slower_like_passes(increase_of, phase_of(stalls));
}

void find_periodic(const AttemptResult& attempt, WhatIf& what_if, Stalls& stalls,
                   std::vector<Finding>& findings) {
  const StepTable& table = what_if.table();
  const StepSpan job{table.sampling.step_at(what_if.rows().front()),
                     table.sampling.step_at(what_if.rows().back() + 1) - 1};
  Stalls left = stalls;
  std::erase_if(left, [](const Stall* stall) { return stall->worst.is_gc; });
  for (std::size_t round = 0; round < max_recurrences; ++round) {
    const std::optional<Recurrence> found = find_recurrence(left, job);
    const double seconds = found ? total_seconds(found->stalls) : 0;
    if (!found || seconds < min_lost_share * what_if.job_seconds()) return;
    erase_stalls(found->stalls, left);
    const RankIndices rank_indices = at_fault(table, found->stalls, 0.6);
    if (is_for_another_rule(attempt, table, *found, rank_indices)) continue;
    if (is_more_training(what_if, found->stalls, rank_indices)) {
      erase_stalls(found->stalls, stalls);
      what_if.set_aside(steps_of(found->stalls), 0);
      continue;
    }
    findings.push_back(
        describe_periodic(table, *found, rank_indices, set_aside(what_if, found->stalls, stalls)));
  }
}

bool is_isolated(const Stall* stall) {
  const LongStep& step = stall->worst;
  return !step.is_gc && step.extra_seconds >= min_lone_stall_steps * step.usual_seconds &&
         step.extra_seconds >=
             (step.cover.empty() ? min_lone_stall_seconds : min_obvious_delay_seconds);
}

void find_isolated(WhatIf& what_if, Stalls& stalls, std::vector<Finding>& findings) {
  const StepTable& table = what_if.table();
  Stalls isolated;
  std::ranges::copy_if(stalls, std::back_inserter(isolated), is_isolated);
  const auto steps = static_cast<double>(what_if.rows().size() * table.sampling.stride);
  if (isolated.empty() ||
      static_cast<double>(isolated.size()) > std::max(2.0, max_isolated_rate * steps))
    return;
  const double share = set_aside(what_if, isolated, stalls);
  if (share >= min_lost_share) findings.push_back(describe_isolated(table, isolated, share));
}

// A busy machine strikes each phase as often as that is long.
bool are_in_one_short_phase(const WhatIf& what_if, const Stalls& stalls) {
  if (stalls.size() < min_stalls) return false;
  const model::Phase phase = phase_of(stalls);
  const std::size_t rank_index = stalls.front()->worst_place;
  const auto is_in_it = [&](const Stall* stall) { return stall->worst.phase == phase; };
  return phase != model::comm_wait && std::ranges::all_of(stalls, is_in_it) &&
         is_told_apart(what_if.table().ranks[rank_index], phase) &&
         healthy_level(series_of(what_if, rank_index, phase)) <
             max_share_of_short_phase * stalls.front()->worst.usual_seconds;
}

}  // namespace

Finding describe_known_stalls(const StepTable& table, const Stalls& stalls, double lost_share) {
  const std::vector<double> gaps = gaps_between(stalls);
  const double period = gaps.empty() ? 0 : lower_median_of(gaps);
  if (gaps.empty() || share_near(gaps, period, clock_tolerance) < min_share_of_periods)
    return describe_isolated(table, stalls, lost_share);
  const Recurrence found{static_cast<std::uint64_t>(period),
                         share_near(gaps, period, 0) >= min_share_of_periods, stalls};
  return describe_periodic(table, found, at_fault(table, stalls, 0.6), lost_share);
}

void set_profilers_aside(WhatIf& what_if, Stalls& stalls) {
  Stalls of_profilers;
  std::ranges::copy_if(stalls, std::back_inserter(of_profilers), [](const Stall* stall) {
    return stall->worst.is_of_profiler || stall->worst.is_excused;
  });
  set_aside(what_if, of_profilers, stalls);
}

std::vector<Finding> find_stalls(const AttemptResult& attempt, WhatIf& what_if, Stalls& stalls) {
  std::vector<Finding> findings;
  if (what_if.rows().size() < min_steps_to_judge) return findings;
  find_periodic(attempt, what_if, stalls, findings);
  find_isolated(what_if, stalls, findings);
  return findings;
}

std::optional<Finding> find_remaining_stalls(WhatIf& what_if, const Stalls& stalls) {
  if (what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  const auto stalls_from = [&](double seconds) {
    Stalls found;
    std::ranges::copy_if(stalls, std::back_inserter(found), [&](const Stall* stall) {
      return stall->seconds() >= std::max(seconds, min_stall_steps * stall->worst.usual_seconds);
    });
    return found;
  };
  const auto seconds_left = [&](const Stall* stall) {
    const std::optional<std::size_t> row = what_if.judged_row(stall->worst.number);
    return row ? what_if.seconds_left(*row) - stall->worst.usual_seconds : 0;
  };
  Stalls shorter = stalls_from(min_obvious_delay_seconds / 2);
  std::erase_if(shorter, [&](const Stall* stall) {
    return what_if.table().sampling.stride == 1 && seconds_left(stall) < stall->seconds() * 0.75;
  });
  const bool are_no_noise = are_in_one_short_phase(what_if, shorter);
  const Stalls plain = are_no_noise ? shorter : stalls_from(min_obvious_delay_seconds);
  // In a long job, the steps that have a row stand for the rest.
  Stalls left;
  double seconds = 0;
  for (const Stall* stall : plain) {
    const double extra = seconds_left(stall);
    if (extra < stall->seconds() / 2) continue;
    left.push_back(stall);
    seconds += std::min(extra, stall->seconds());
  }
  const std::uint64_t stride = what_if.table().sampling.stride;
  seconds *= static_cast<double>(stride);
  if (left.empty() || (stride > 1 && left.size() < min_steps_to_judge) ||
      seconds < (are_no_noise ? min_lost_share : min_share_of_stalls) * what_if.job_seconds())
    return std::nullopt;
  return describe_isolated(what_if.table(), stride > 1 ? plain : left,
                           what_if.set_aside(steps_of(left), seconds));
}

}  // namespace trainprof::analysis
