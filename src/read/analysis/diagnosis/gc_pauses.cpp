// Python's garbage collector. Each rank runs it when its own count of objects says so, and every
// pause of any rank holds up all.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// Any process has a full collection or two after its start.
constexpr std::size_t min_pauses_of_a_rank = 3;
constexpr std::size_t min_paused_steps = 12;
constexpr double min_share_of_stragglers = 0.75;

struct Pauses {
  std::vector<std::uint64_t> steps;
  std::vector<double> seconds;      // by rank index
  std::vector<std::size_t> counts;  // by rank index
  double longest = 0;

  void add(std::size_t rank_index, double length, std::size_t times) {
    seconds[rank_index] += length * static_cast<double>(times);
    counts[rank_index] += times;
    longest = std::max(longest, length);
  }
};

// Rare pauses of a long job are counted from its stalls, since the table has only a sample.
struct LoggedPauses {
  std::vector<std::uint64_t> steps;
  double seconds = 0;

  bool has(std::uint64_t step) const { return std::ranges::binary_search(steps, step); }
};

LoggedPauses take_from_log(const Stalls& stalls, Pauses& pauses) {
  LoggedPauses logged;
  for (const Stall* stall : stalls) {
    if (!stall->worst.is_gc) continue;
    logged.steps.push_back(stall->worst.number);
    logged.seconds += stall->seconds();
    for (const auto& [first, end] : stall->runs_at_fault) {
      for (std::size_t rank_index = first; rank_index < end; ++rank_index)
        pauses.add(rank_index, stall->seconds(), 1);
    }
  }
  pauses.steps = logged.steps;
  return logged;
}

void take_from_rows(const WhatIf& what_if, const LoggedPauses& logged, Pauses& pauses) {
  const StepTable& table = what_if.table();
  std::vector<bool> is_paused(table.sampling.rows);
  for (std::size_t rank_index = 0; rank_index < table.ranks.size(); ++rank_index) {
    for (const std::size_t row : what_if.rows()) {
      const float gc = table.ranks[rank_index].rows[row].gc;
      if (gc < min_excess_seconds || gc < min_lost_share * what_if.step_seconds(row) ||
          logged.has(table.sampling.step_at(row)))
        continue;
      pauses.add(rank_index, gc, table.sampling.stride);
      is_paused[row] = true;
    }
  }
  for (const std::size_t row : what_if.rows()) {
    if (is_paused[row]) pauses.steps.push_back(table.sampling.step_at(row));
  }
  std::ranges::sort(pauses.steps);
}

// A GPU keeps working through a pause while it has work queued. So a pause counts only as far as
// the rank worked longer than it and its stage usually do.
std::vector<float> least_work(const WhatIf& what_if) {
  const StepTable& table = what_if.table();
  std::vector<float> least(table.ranks.size());
  if (!is_on_gpu(table)) return least;
  for (const RankIndices& group : what_if.groups()) {
    std::vector<double> of_ranks;
    for (const std::size_t rank_index : group) {
      std::vector<double> work;
      for (const std::size_t row : what_if.rows()) {
        const StepTimes& step = table.ranks[rank_index].rows[row];
        if (step.is_recorded()) work.push_back(step.work() - step.gc);
      }
      if (!work.empty())
        least[rank_index] = static_cast<float>(of_ranks.emplace_back(median_of(work)));
    }
    const auto usual = static_cast<float>(of_ranks.empty() ? 0 : std::ranges::max(of_ranks));
    for (const std::size_t rank_index : group)
      least[rank_index] = std::max(least[rank_index], usual);
  }
  return least;
}

// A stage's median phases in the steps without a pause, if there are any.
std::optional<Cell> usual_without_pause(const WhatIf& what_if, const RankIndices& group) {
  Cell usual;
  for (const model::Phase phase : training_phases) {
    std::vector<double> seconds;
    for (const std::size_t rank_index : group) {
      for (const std::size_t row : what_if.rows()) {
        const StepTimes& step = what_if.table().ranks[rank_index].rows[row];
        if (step.is_recorded() && step.gc < min_excess_seconds)
          seconds.push_back(step.phases[phase]);
      }
    }
    if (seconds.empty()) return std::nullopt;
    usual.in(phase) = static_cast<float>(median_of(std::move(seconds)));
  }
  return usual;
}

// It is not recorded. It is the phase that has grown by about as much, or else the loop's own code.
model::Phase phase_of_pause(const Cell& cell, float pause, const std::optional<Cell>& usual) {
  if (!usual && 2 * cell.in(model::other) > pause) return model::other;
  return std::ranges::min(training_phases, {}, [&](model::Phase phase) {
    return std::abs(cell.in(phase) - (usual ? usual->in(phase) : 0) - pause);
  });
}

// The ranks that have nearly all pauses, unless that is all of them.
RankIndices stragglers_among(const Pauses& pauses) {
  const double most = std::ranges::max(pauses.seconds);
  RankIndices rank_indices;
  double theirs = 0;
  for (std::size_t rank_index = 0; rank_index < pauses.seconds.size(); ++rank_index) {
    if (pauses.seconds[rank_index] < most / 3 || pauses.counts[rank_index] < min_pauses_of_a_rank)
      continue;
    rank_indices.push_back(rank_index);
    theirs += pauses.seconds[rank_index];
  }
  const double all = std::accumulate(pauses.seconds.begin(), pauses.seconds.end(), 0.0);
  const auto some = static_cast<double>(rank_indices.size());
  const double others = static_cast<double>(pauses.seconds.size()) - some;
  const bool stand_out = others > 0 && theirs * others >= min_ratio * (all - theirs) * some;
  return stand_out && theirs >= min_share_of_stragglers * all ? rank_indices : RankIndices();
}

Finding describe(const AttemptResult& attempt, const StepTable& table, const Pauses& pauses,
                 double lost_share) {
  RankIndices rank_indices = stragglers_among(pauses);
  const bool is_straggler = !rank_indices.empty();
  for (std::size_t rank_index = 0; !is_straggler && rank_index < table.ranks.size(); ++rank_index) {
    if (pauses.counts[rank_index] > 0) rank_indices.push_back(rank_index);
  }
  std::size_t count = 0;
  double seconds = 0;
  for (const std::size_t rank_index : rank_indices) {
    count += pauses.counts[rank_index];
    seconds += pauses.seconds[rank_index];
  }
  const double mean = seconds / static_cast<double>(count);
  const bool is_one = rank_indices.size() == 1;
  return {
      .kind = is_straggler ? FindingKind::straggler : FindingKind::gc_pause,
      .ranks = ranks_at(table, rank_indices),
      .cause = Cause::gc,
      .lost_share = lost_share,
      .steps = StepSpan{pauses.steps.front(), pauses.steps.back()},
      .message = {fmt::format("{} {} for Python's garbage collector: {}, of {} on average.",
                              BlamedRanks(table, rank_indices).name(), is_one ? "stops" : "stop",
                              base::counted(count, "pause"), base::format_seconds(mean)),
                  fmt::format("{} {} of training time.",
                              has_waits(table) && table.ranks.size() > 1
                                  ? "The others wait, which costs"
                                  : "That costs",
                              percent(lost_share))},
      .advice =
          fmt::format("{}{}", is_straggler ? "Look for objects that pile up only there. " : "",
                      advice_on_gc(facts_of(attempt, ranks_at(table, rank_indices)))),
      .evidence = {{"count", evidence_value(count)},
                   {"pause_seconds", mean},
                   {"longest_pause_seconds", pauses.longest},
                   {"host", evidence_value(BlamedRanks(table, rank_indices).whole_host())}},
      .marked_steps = marked(pauses.steps)};
}

}  // namespace

std::optional<Finding> find_gc_pauses(const AttemptResult& attempt, WhatIf& what_if,
                                      const Stalls& stalls) {
  const StepTable& table = what_if.table();
  if (what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  Pauses pauses{.seconds = std::vector<double>(table.ranks.size()),
                .counts = std::vector<std::size_t>(table.ranks.size())};
  const LoggedPauses logged =
      table.sampling.stride > 1 ? take_from_log(stalls, pauses) : LoggedPauses();
  take_from_rows(what_if, logged, pauses);
  if (std::ranges::max(pauses.counts) < min_pauses_of_a_rank &&
      pauses.steps.size() < min_paused_steps)
    return std::nullopt;

  const std::vector<float> least = least_work(what_if);
  std::vector<std::optional<Cell>> unpaused;
  for (const RankIndices& group : what_if.groups())
    unpaused.push_back(usual_without_pause(what_if, group));
  const auto without_gc = [&](std::size_t row, std::span<Cell> cells) {
    if (logged.has(table.sampling.step_at(row))) return;
    for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
      Cell& cell = cells[rank_index];
      const float gc = table.ranks[rank_index].rows[row].gc;
      if (gc <= 0 || !(cell.work > least[rank_index])) continue;
      cell.take(phase_of_pause(cell, gc, unpaused[table.ranks[rank_index].peer_group]),
                std::min(gc, cell.work - least[rank_index]));
    }
  };
  if (what_if.saving(without_gc) + logged.seconds / what_if.job_seconds() < min_lost_share)
    return std::nullopt;
  const double of_rows = what_if.remove(without_gc);
  return describe(attempt, table, pauses,
                  of_rows + what_if.set_aside(logged.steps, logged.seconds));
}

}  // namespace trainprof::analysis
