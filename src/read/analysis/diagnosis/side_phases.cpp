// Evaluation, generation, checkpoints and compiling. Their time is measured, not inferred, so it
// needs no test against noise: its cost makes the finding, and its pattern the kind.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/stalls.hpp"
#include "analysis/diagnosis/stretches.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_guard_columns = 120;

// Where a phase occurs in the steps that it does not make long.
struct PhaseUse {
  Rows rows;
  std::vector<double> seconds_by_rank;
  double seconds = 0;  // of each step's longest
};

PhaseUse use_of(const WhatIf& what_if, model::Phase phase, std::span<const std::uint64_t> stalled) {
  const StepTable& table = what_if.table();
  PhaseUse use{.seconds_by_rank = std::vector<double>(table.ranks.size())};
  for (const std::size_t row : what_if.rows()) {
    if (std::ranges::binary_search(stalled, table.sampling.step_at(row))) continue;
    float longest = 0;
    for (std::size_t rank_index = 0; rank_index < table.ranks.size(); ++rank_index) {
      const float seconds = seconds_in(what_if, rank_index, row, phase);
      if (!(seconds > 0)) continue;
      use.seconds_by_rank[rank_index] += seconds;
      longest = std::max(longest, seconds);
    }
    if (longest > 0) use.rows.push_back(row);
    use.seconds += longest;
  }
  return use;
}

RankIndices main_users(const PhaseUse& use) {
  const double most = std::ranges::max(use.seconds_by_rank);
  RankIndices rank_indices;
  for (std::size_t rank_index = 0; rank_index < use.seconds_by_rank.size(); ++rank_index) {
    if (use.seconds_by_rank[rank_index] >= most / 2) rank_indices.push_back(rank_index);
  }
  return rank_indices;
}

Finding describe_overhead(const WhatIf& what_if, model::Phase phase, const PhaseUse& use,
                          double lost_share) {
  const StepTable& table = what_if.table();
  const RankIndices rank_indices = main_users(use);
  const auto count = static_cast<double>(use.rows.size());
  double step_seconds = 0;
  for (const std::size_t row : use.rows) step_seconds += what_if.step_seconds(row) / count;
  const bool has_gaps = use.rows.size() * 10 < what_if.rows().size() * 9;
  const std::size_t steps = use.rows.size() * table.sampling.stride;
  return {
      .kind = FindingKind::overhead,
      .ranks = ranks_at(table, rank_indices),
      .cause = phase,
      .lost_share = lost_share,
      .steps = span_of(table, use.rows),
      .message = {fmt::format("{} {} {} {} in a step of {}, on average{}.",
                              BlamedRanks(table, rank_indices).name(),
                              rank_indices.size() == 1 ? "spends" : "spend",
                              base::format_seconds(use.seconds / count), where_in(phase),
                              base::format_seconds(step_seconds),
                              has_gaps ? " over " + base::counted(steps, "step") : ""),
                  that_costs(lost_share)},
      .evidence = {{"phase_seconds", use.seconds / count},
                   {"step_seconds", step_seconds},
                   {"count", evidence_value(steps)}},
      .marked_steps = has_gaps ? marked(steps_at(table, use.rows)) : std::vector<std::uint64_t>()};
}

void add_recompilations(const model::TrainingFacts& facts, Finding& finding) {
  finding.kind = FindingKind::overhead;
  finding.evidence.emplace_back("recompilations", facts.recompilations
                                                      ? evidence_value(*facts.recompilations)
                                                      : base::Value());
  finding.evidence.emplace_back("failed_guard", evidence_value(facts.failed_guard));
  if (facts.recompilations.value_or(0) == 0) return;
  finding.message.add(fmt::format(
      "torch.compile made {}{}.", base::counted(facts.recompilations.value_or(0), "recompilation"),
      facts.failed_guard ? fmt::format(", after this guard failed: {}",
                                       base::shortened(*facts.failed_guard, max_guard_columns))
                         : ""));
}

// Ranks leave such a phase at different times, so the waiting that a step gains with it is its own.
bool waits_after_side_phase(const LongStep& step) {
  return step.rest_phase == model::comm_wait && step.rest_seconds > 0 &&
         step.rest_seconds < std::ranges::max(step.side_seconds);
}

// The long steps that have the phase, each as if that were all of its extra time.
std::vector<Stall> parts_in(const Stalls& stalls, std::size_t side) {
  std::vector<Stall> parts;
  for (const Stall* stall : stalls) {
    if (stall->worst.side_seconds[side] <= 0) continue;
    LongStep& part = parts.emplace_back(*stall).worst;
    if (part.phase != model::side_phases[side]) part.cover.clear();
    part.phase = model::side_phases[side];
    part.extra_seconds = part.side_seconds[side];
    if (waits_after_side_phase(part) && part.extra_seconds == std::ranges::max(part.side_seconds))
      part.extra_seconds += part.rest_seconds;
  }
  return parts;
}

// The log has every long step, where the table of a long job has only a sample. So the cost of
// those steps is taken from the log.
double remove_phase(WhatIf& what_if, model::Phase phase, const Stalls& own) {
  const StepTable& table = what_if.table();
  const std::vector<std::uint64_t> logged = steps_of(own);
  const auto without_it = [&](bool in_logged) {
    return [&, in_logged](std::size_t row, std::span<Cell> cells) {
      if (std::ranges::binary_search(logged, table.sampling.step_at(row)) != in_logged) return;
      for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index)
        cells[rank_index].take(phase, table.ranks[rank_index].rows[row].phases[phase]);
    };
  };
  what_if.remove(without_it(true), 0);
  const double of_log = what_if.claim(total_seconds(own) / what_if.job_seconds());
  return of_log + what_if.remove(without_it(false));
}

std::optional<Finding> find_side_phase(const AttemptResult& attempt, WhatIf& what_if,
                                       model::Phase phase, const std::vector<Stall>& parts) {
  const StepTable& table = what_if.table();
  Stalls own;
  for (const Stall& part : parts) own.push_back(&part);
  const PhaseUse use = use_of(what_if, phase, steps_of(own));
  const bool is_in_stalls =
      total_seconds(own) > use.seconds * static_cast<double>(table.sampling.stride);
  if (!is_in_stalls && use.rows.empty()) return std::nullopt;
  // A few ranks that do it in most steps are stragglers.
  if (!is_in_stalls && main_users(use).size() * 2 <= table.ranks.size() &&
      use.rows.size() * 2 > what_if.rows().size())
    return std::nullopt;

  const double lost_share = remove_phase(what_if, phase, own);
  // In a job that does not train, generating is the work.
  const bool is_work =
      phase == model::generate && std::ranges::count(what_if.phases(), model::backward) == 0;
  if (is_work || lost_share < min_lost_share ||
      lost_share * what_if.job_seconds() < min_obvious_delay_seconds)
    return std::nullopt;
  Finding finding = is_in_stalls ? describe_known_stalls(table, own, lost_share)
                                 : describe_overhead(what_if, phase, use, lost_share);
  const model::TrainingFacts facts = facts_of(attempt, finding.ranks);
  finding.advice = advice_on_side_phase(phase, facts, finding.ranks.size() == table.ranks.size());
  if (phase == model::compile) add_recompilations(facts, finding);
  return finding;
}

}  // namespace

std::vector<Finding> find_side_phases(const AttemptResult& attempt, WhatIf& what_if,
                                      const Stalls& stalls) {
  std::vector<Finding> findings;
  for (std::size_t side = 0; side < model::side_phases.size() && what_if.job_seconds() > 0;
       ++side) {
    const model::Phase phase = model::side_phases[side];
    const std::vector<Stall> parts = parts_in(stalls, side);
    if (parts.empty() && std::ranges::count(what_if.phases(), phase) == 0) continue;
    if (auto found = find_side_phase(attempt, what_if, phase, parts))
      findings.push_back(std::move(*found));
  }
  return findings;
}

Stalls without_side_phases(const Stalls& stalls, std::deque<Stall>& storage) {
  Stalls rest;
  for (const Stall* stall : stalls) {
    const LongStep& whole = stall->worst;
    if (std::ranges::max(whole.side_seconds) <= 0) {
      rest.push_back(stall);
    } else if (is_long(whole.rest_seconds, whole.usual_seconds) && !waits_after_side_phase(whole)) {
      Stall& part = storage.emplace_back(*stall);
      if (whole.phase != whole.rest_phase) part.worst.cover.clear();
      part.worst.phase = whole.rest_phase;
      part.worst.extra_seconds = whole.rest_seconds;
      if (part.is_waiting()) part.runs_at_fault.clear();
      rest.push_back(&part);
    }
  }
  return rest;
}

}  // namespace trainprof::analysis
