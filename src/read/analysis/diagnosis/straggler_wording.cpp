// The messages and advice about stragglers, and the explanation when none is found.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "analysis/diagnosis/stretches.hpp"
#include "analysis/diagnosis/what_if.hpp"
#include "analysis/result.hpp"
#include "analysis/steps/comparable_steps.hpp"
#include "analysis/steps/unknown_waiting.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

using model::Phase;

std::string advice_on(Phase cause, const model::TrainingFacts& facts, bool has_phases, bool is_one,
                      bool are_inputs_known) {
  if (!has_phases) {
    return fmt::format(
        "Compare {} ranges with the others' in the JSON report, or mark phases with the API.",
        is_one ? "its" : "their");
  }
  if (is_side_phase(cause)) return advice_on_side_phase(cause, facts, false);
  switch (cause) {
    case Phase::data:
      return fmt::format("{}, and check {} storage.", advice_on_workers(facts),
                         is_one ? "that host's" : "their hosts'");
    case Phase::forward:
      if (are_inputs_known)
        return "The inputs do not explain it. Check for forward hooks, and for code in the model "
               "that only some ranks run.";
      return fmt::format("Check for larger inputs on {}, and for a throttled or shared device.",
                         is_one ? "that rank" : "those ranks");
    case Phase::backward:
      if (are_inputs_known)
        return "The inputs do not explain it. Check for gradient hooks, and for recomputation that "
               "only some ranks do.";
      return "Check for larger inputs, gradient hooks, and a throttled or shared device.";
    case Phase::optimizer:
      return "Check for uneven shards of its state, and for a busy host.";
    default:
      return fmt::format("Look for logging or metrics that only {}.",
                         is_one ? "that rank does" : "those ranks do");
  }
}

std::string advice_on_host(Phase cause) {
  return fmt::format("Check that host for {}, or run without it.",
                     cause == Phase::data ? "slow storage and too few cores for its loaders"
                                          : "other processes, throttling and bad CPU binding");
}

std::string describe_baseline(const WhatIf& what_if, const SlowRank& worst, std::size_t count) {
  if (worst.basis == SlowRank::own_past) return "in the other steps";
  if (worst.basis == SlowRank::other_stages) {
    return worst.fault == SlowRank::slow_gpu ? "at the speed of the other stages' kernels"
                                             : "on the other stages";
  }
  const RankIndices& group = what_if.groups()[what_if.table().ranks[worst.rank_index].peer_group];
  return fmt::format("on the other {}{}", group.size() == 2 ? "rank" : "ranks",
                     what_if.groups().size() == 1 ? ""
                     : count == 1                 ? " of its stage"
                                                  : " of the stage");
}

std::string steps_named(const WhatIf& what_if) {
  const StepSpan steps = span_of(what_if.table(), what_if.rows());
  return fmt::format("steps {} to {}", steps.first, steps.last);
}

Cause cause_of(const SlowRank& slow) {
  if (slow.fault == SlowRank::phase) return slow.cause;
  if (slow.fault == SlowRank::larger_inputs)
    return slow.token_ratio ? Cause::tokens : Cause::inputs;
  return slow.fault == SlowRank::slow_host ? Cause::host : Cause::gpu_compute;
}

std::string_view where_slow(const SlowRank& slow, const RankSteps& rank) {
  if (slow.fault == SlowRank::slow_host) return "in launching GPU work";
  if (slow.fault == SlowRank::larger_inputs) return "because of larger inputs";
  if (slow.fault != SlowRank::phase) return "in GPU compute";
  return has_passes(rank) || slow.cause == model::data ? where_in(slow.cause) : "overall";
}

std::string advice_on_inputs(const SlowRank& slow, bool is_one) {
  const bool is_enough =
      *slow.input_ratio - 1 >= 0.75 * (slow.own_seconds / slow.usual_seconds - 1);
  return fmt::format(
      "{} {:.3g} times the others' {}. Share the batches out by {}, not by samples.{}",
      is_one ? "It has" : "They have up to", *slow.input_ratio,
      slow.token_ratio ? "tokens" : "input", slow.token_ratio ? "tokens" : "size",
      is_enough || slow.fault != SlowRank::larger_inputs
          ? ""
          : " That may not be all of it: check for a slow GPU too.");
}

// Names other causes that lengthen every kernel, and were not ruled out.
std::string_view other_gpu_causes(const AttemptResult& attempt, const SlowRank& slow) {
  if (slow.fault != SlowRank::slow_gpu || slow.basis != SlowRank::peers ||
      sign_of_unknown_stages(attempt))
    return "";
  if (!slow.input_ratio)
    return " The run has no input sizes for those steps, so it cannot tell a slow GPU from larger "
           "inputs.";
  const auto& topology = attempt.layout.topology;
  return topology && topology->main_module().layout.ep > 1
             ? " More tokens routed to its experts would look the same."
             : "";
}

std::string advice_on_fault(const AttemptResult& attempt, const SlowRank& slow,
                            const RankSteps& rank, bool is_one, bool is_host) {
  if (slow.fault == SlowRank::larger_inputs ||
      (slow.input_ratio > 1.1
           ? slow.fault != SlowRank::slow_gpu && (slow.token_ratio || slow.has_larger_inputs)
           : slow.has_larger_inputs && slow.is_in_both_passes))
    return advice_on_inputs(slow, is_one);
  if (slow.fault == SlowRank::slow_gpu) {
    return fmt::format(
        "Check {0} clocks, temperature and power limit with nvidia-smi -q, and for another process "
        "on {1}; or run without {1}.",
        is_one ? "that GPU's" : "those GPUs'", is_one ? "it" : "them");
  }
  if (is_host) return advice_on_host(slow.cause);
  if (slow.fault == SlowRank::more_compute) return advice_on_more_compute(is_one);
  if (slow.fault == SlowRank::phase && slow.is_in_both_passes && slow.input_ratio)
    return "Both passes are slower, and the inputs do not explain it. Check for a throttled or "
           "shared device.";
  if (slow.fault == SlowRank::slow_host)
    return "The kernels take no longer than the others'. Look at the host: logging, a busy CPU, or "
           "bad CPU binding.";
  return advice_on(slow.cause, facts_of(attempt, {&rank.rank, 1}),
                   has_passes(rank) || slow.cause == model::data, is_one,
                   slow.input_ratio.has_value());
}

// Says what a finding is based on, unless that is every rank's waiting in every step.
std::string caveat_on(const AttemptResult& attempt, const WhatIf& what_if) {
  const StepTable& table = what_if.table();
  if (table.ranks.front().clock == StepClock::kernels)
    return fmt::format(" This is from the kernels of {}.", steps_named(what_if));
  const std::optional<std::string> why = why_waiting_is_unknown(attempt);
  return why ? fmt::format(" Another rank may be behind it: {}.", *why) : "";
}

std::size_t steps_compared(const WhatIf& what_if) {
  const auto has_two = [&](std::size_t row) {
    return std::ranges::count_if(what_if.cells(row), &Cell::is_recorded) >= 2;
  };
  return static_cast<std::size_t>(std::ranges::count_if(what_if.rows(), has_two));
}

}  // namespace

std::string advice_on_more_compute(bool is_one) {
  return fmt::format(
      "Compare {} kernels with the others'. Check for larger inputs on {}, and for a throttled or "
      "shared GPU.",
      is_one ? "its" : "their", is_one ? "that rank" : "those ranks");
}

Finding describe(const AttemptResult& attempt, const WhatIf& what_if, const SlowRanks& slow,
                 double lost_share) {
  const StepTable& table = what_if.table();
  const SlowRank& worst = *std::ranges::max(
      slow, {}, [](const SlowRank* each) { return each->own_seconds - each->usual_seconds; });
  const RankIndices rank_indices = indices_of(slow);
  const bool is_one = rank_indices.size() == 1;
  const RankSteps& rank = table.ranks[worst.rank_index];
  const BlamedRanks blamed(table, rank_indices);
  const std::optional<std::string> host = blamed.whole_host();
  const Rows rows = rows_of(slow, table.sampling.rows);
  const StepSpan steps = span_of(table, rows);
  const auto judged = std::ranges::upper_bound(what_if.rows(), rows.back()) -
                      std::ranges::lower_bound(what_if.rows(), rows.front());
  const bool has_gaps = static_cast<double>(rows.size()) < 0.9 * static_cast<double>(judged);
  const std::size_t count = rows.size() * table.sampling.stride;

  const auto& second = worst.second_cause;

  constexpr std::array basis_names{"peers", "own_past", "other_stages"};
  Finding finding{
      .kind = FindingKind::straggler,
      .ranks = ranks_at(table, rank_indices),
      .cause = cause_of(worst),
      .lost_share = lost_share,
      .steps = steps,
      .advice = advice_on_fault(attempt, worst, rank, is_one, host.has_value()),
      .evidence = {{"own_seconds", worst.own_seconds},
                   {"usual_seconds", worst.usual_seconds},
                   {"step_seconds", median_in(worst.excesses, &Excess::step_seconds)},
                   {"slow_steps", evidence_value(count)},
                   {"compared_with", basis_names[worst.basis]},
                   {"host", evidence_value(host)},
                   {"token_ratio", evidence_value(worst.token_ratio)},
                   {"input_ratio", evidence_value(worst.input_ratio)}},
      .marked_steps = has_gaps ? marked(steps_at(table, rows)) : std::vector<std::uint64_t>()};
  finding.message = {
      fmt::format(
          "{} {} slow {}{}{}: {}{}{} a step (median), against {} {}{}.{}", blamed.name_by_host(),
          is_one ? "is" : "are", where_slow(worst, rank),
          has_gaps ? " in " + base::counted(count, "step") : "", during_steps(what_if, steps),
          worst.fault == SlowRank::slow_host ? "the GPU is idle for " : "", is_one ? "" : "up to ",
          base::format_seconds(worst.own_seconds), base::format_seconds(worst.usual_seconds),
          describe_baseline(what_if, worst, rank_indices.size()),
          second ? fmt::format(", and {} more {}", base::format_seconds(second->second),
                               where_in(second->first))
                 : "",
          note_on_growth(worst.excesses)),
      fmt::format("{} {} of training time.{}{}",
                  has_waits(table)
                      ? fmt::format("The others wait for {}, which costs", is_one ? "it" : "them")
                      : "That costs",
                  percent(lost_share), caveat_on(attempt, what_if),
                  other_gpu_causes(attempt, worst))};
  if (second)
    finding.evidence.emplace_back("second_cause", std::string(model::phase_names[second->first]));
  return finding;
}

void note_masked_faults(std::span<Finding> findings, std::span<const double> shares_alone) {
  for (std::size_t index = 1; index < findings.size(); ++index) {
    Finding& hidden = findings[index];
    Finding& worse = findings[index - 1];
    if (hidden.lost_share.value_or(0) - shares_alone[index] < min_lost_share) continue;
    hidden.message.add(fmt::format("That needs {} fixed too; this alone saves {}.",
                                   base::ranks_named(worse.ranks), percent(shares_alone[index])));
    worse.message.add(fmt::format("It hides {}, so fix both.", base::ranks_named(hidden.ranks)));
  }
}

StragglerSearch explain_no_straggler(const AttemptResult& attempt, const WhatIf& what_if,
                                     const WhatIf* kernels) {
  using enum SearchOutcome;
  const StepTable& table = what_if.table();
  if (table.ranks.size() < 2)
    return {too_few_ranks,
            Message{"No straggler: only one rank made steps, so there is none to compare."}};
  if (steps_compared(what_if) < min_steps_to_judge) {
    return {too_few_steps, Message{fmt::format("No straggler can be named from so few steps: that "
                                               "takes {} after step 1, on two ranks.",
                                               min_steps_to_judge)}};
  }
  const bool have_kernels_told =
      kernels != nullptr && steps_compared(*kernels) >= min_steps_to_judge;
  const bool are_all_in_kernels =
      have_kernels_told && kernels->table().ranks.size() == table.ranks.size();
  std::optional<std::string> why = why_waiting_is_unknown(attempt);
  if (!why && !are_timed_alike(table) && !are_all_in_kernels)
    why = "some ranks were timed on their GPU and some on the host, which cannot be compared";
  if (why) {
    return {waiting_unknown,
            Message{fmt::format("Whether a rank is slow is unknown: {}.", *why),
                    have_kernels_told
                        ? fmt::format("The kernels of {} show none{}.", steps_named(*kernels),
                                      are_all_in_kernels ? "" : " among the ranks captured")
                        : fmt::format("Kernels would tell: capture {} steps on every rank.",
                                      min_steps_to_judge + 1)}};
  }
  if (what_if.groups().size() == table.ranks.size()) {
    return {too_few_ranks, Message{"No straggler can be named: ranks are compared within a "
                                   "pipeline stage, and no stage has two that made steps.",
                                   "No stage became slower than it was."}};
  }
  if (!has_waits(table)) {
    return {waiting_unknown, Message{"Whether a rank is slow is unknown: waiting was not measured, "
                                     "and ranks that wait for a slow one look just like it."}};
  }
  if (has_kind(attempt.findings, FindingKind::moving_straggler)) return {none};
  return {none,
          Message{fmt::format("No straggler: no rank works steadily longer than the others{}.",
                              what_if.groups().size() == 1 ? "" : " of its pipeline stage")}};
}

}  // namespace trainprof::analysis
