#include "analysis/steps/comparable_steps.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"
#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

auto timing_of(const RankSteps& rank) { return std::pair(rank.is_waiting_known, rank.clock); }

// Without the ranks that were left out, a group could be empty.
void renumber_groups(StepTable& table) {
  std::map<int, int> groups;
  for (RankSteps& rank : table.ranks)
    rank.peer_group = groups.try_emplace(rank.peer_group, groups.size()).first->second;
}

// The last run of consecutive steps that can be judged, or else the longest.
StepSpan latest_run(const std::set<std::uint64_t>& steps) {
  std::vector<StepSpan> runs;
  for (const std::uint64_t step : steps) {
    // A stall that was set aside does not end a run.
    if (runs.empty() || step > runs.back().last + min_steps_to_judge) runs.push_back({step, step});
    runs.back().last = step;
  }
  return *std::ranges::max_element(runs.rbegin(), runs.rend(), {}, [](const StepSpan& run) {
    return std::min<std::uint64_t>(run.last - run.first + 1, min_steps_to_judge);
  });
}

StepTimes times_of(const GpuStep& step, const StepTimes& timed, bool has_launches) {
  const auto seconds = [](std::int64_t ns) { return static_cast<float>(base::to_seconds(ns)); };
  StepTimes times{.phases = {}, .tokens = timed.tokens};
  const float idle = seconds(step.times.idle_ns);
  times.phases[model::data] = timed.is_recorded() ? std::min(idle, timed.phases[model::data]) : 0;
  times.phases[model::comm_wait] = seconds(step.times.exposed_comm_ns);
  times.phases[model::other] = seconds(step.times.busy_ns - step.times.exposed_comm_ns);
  // Without launches, nothing says whether an idle GPU waited for its own host.
  times.phases[has_launches ? model::other : model::comm_wait] += idle - times.phases[model::data];
  return times;
}

// All but data loading, and the phases that the captured steps show to be too short for the
// communication that was not timed.
std::vector<model::Phase> phases_that_may_wait(const WhatIf& whole, const StepTable& table,
                                               const AttemptResult& attempt) {
  // The least of any rank's medians. The untimed communication is in the place of waiting.
  std::array<double, model::phase_names.size()> least{};
  least.fill(INFINITY);
  for (const RankSteps& steps : table.ranks) {
    const RankResult* rank = find_rank(attempt, steps.rank);
    if (rank == nullptr) continue;
    std::array<std::vector<double>, model::phase_names.size()> seconds;
    for (const GpuStep* step : judged_steps(whole, *rank)) {
      const std::optional<std::size_t> row = whole.judged_row(step->number);
      if (!row || !steps.rows[*row].is_recorded()) continue;
      const auto& phases = steps.rows[*row].phases;
      for (const model::Phase phase : working_phases) seconds[phase].push_back(phases[phase]);
      seconds[model::comm_wait].push_back(base::to_seconds(step->times.exposed_comm_ns) -
                                          phases[model::comm_wait]);
    }
    if (seconds[model::comm_wait].size() < min_captured_steps) continue;
    for (std::size_t phase = 0; phase < least.size(); ++phase)
      least[phase] = std::min(least[phase], median_of(std::move(seconds[phase])));
  }
  std::vector<model::Phase> phases;
  for (const model::Phase phase : working_phases) {
    if (phase != model::data && 2 * least[phase] >= least[model::comm_wait])
      phases.push_back(phase);
  }
  return phases;
}

}  // namespace

bool are_timed_alike(const StepTable& table) {
  return std::ranges::adjacent_find(table.ranks, std::not_equal_to{}, timing_of) ==
         table.ranks.end();
}

bool is_all_waiting_known(const StepTable& table) {
  return std::ranges::all_of(table.ranks, &RankSteps::is_waiting_known);
}

StepTable ranks_timed_alike(const WhatIf& whole) {
  StepTable table = whole.table();
  std::map<std::pair<bool, StepClock>, std::size_t> counts;
  for (const RankSteps& rank : table.ranks) ++counts[timing_of(rank)];
  const auto most = std::ranges::max_element(counts.rbegin(), counts.rend(), {},
                                             [](const auto& each) { return each.second; });
  std::erase_if(table.ranks, [&](const RankSteps& rank) { return timing_of(rank) != most->first; });
  renumber_groups(table);
  for (std::size_t row = 0; row < table.sampling.rows; ++row) {
    if (std::ranges::binary_search(whole.rows(), row)) continue;
    for (RankSteps& rank : table.ranks) rank.rows[row] = {};
  }
  return table;
}

StepTable steps_without_unseen_waiting(const WhatIf& whole, const AttemptResult& attempt) {
  if (whole.groups().size() != 1 || is_all_waiting_known(whole.table())) return {StepSampling(0)};
  StepTable table = ranks_timed_alike(whole);
  if (timing_of(table.ranks.front()) != std::pair(false, StepClock::gpu)) return {StepSampling(0)};
  const std::vector<model::Phase> phases = phases_that_may_wait(whole, table, attempt);
  for (const std::size_t row : whole.rows()) {
    const auto doubtful_seconds = [&](const RankSteps& rank) {
      float seconds = rank.rows[row].is_recorded() ? 0 : INFINITY;
      for (const model::Phase phase : phases) seconds += rank.rows[row].phases[phase];
      return seconds;
    };
    const StepTimes quickest =
        std::ranges::min_element(table.ranks, {}, doubtful_seconds)->rows[row];
    for (RankSteps& rank : table.ranks) {
      StepTimes& step = rank.rows[row];
      if (!step.is_recorded()) continue;
      for (const model::Phase phase : phases) {
        step.phases[model::comm_wait] += step.phases[phase] - quickest.phases[phase];
        step.phases[phase] = quickest.phases[phase];
      }
      rank.has_waited = true;
    }
  }
  return table;
}

StepTable steps_from_kernels(const WhatIf& whole, const AttemptResult& attempt) {
  const StepTable& timed = whole.table();
  std::vector<std::pair<const RankSteps*, const RankResult*>> captured;
  std::set<std::uint64_t> numbers;
  for (const RankSteps& steps : timed.ranks) {
    const RankResult* rank = find_rank(attempt, steps.rank);
    if (rank == nullptr || !rank->gpu.times || rank->gpu.times->comm_ns == 0) continue;
    captured.emplace_back(&steps, rank);
    for (const GpuStep* step : judged_steps(whole, *rank)) numbers.insert(step->number);
  }
  if (numbers.empty()) return {StepSampling(0)};

  const StepSpan run = latest_run(numbers);
  StepTable table{StepSampling(run.last, run.first, captured.size()),
                  {},
                  timed.stages,
                  timed.micro_batches,
                  timed.schedule};
  for (const auto& [steps, rank] : captured) {
    std::vector<StepTimes> rows(table.sampling.rows);
    for (const GpuStep* step : judged_steps(whole, *rank)) {
      const std::optional<std::size_t> row = table.sampling.row_of(step->number);
      const std::optional<std::size_t> timed_row = timed.sampling.row_of(step->number);
      if (!row) continue;
      rows[*row] = times_of(*step, timed_row ? steps->rows[*timed_row] : StepTimes{},
                            rank->gpu.detail->launch_delay.has_value());
    }
    table.ranks.push_back({.rank = steps->rank,
                           .host = steps->host,
                           .has_waited = true,
                           .rows = std::move(rows),
                           .has_phases = steps->has_phases,
                           .peer_group = steps->peer_group,
                           .replica = steps->replica,
                           .stage = steps->stage,
                           .is_on_gpu = true,
                           .clock = StepClock::kernels});
  }
  renumber_groups(table);
  return table;
}

}  // namespace trainprof::analysis
