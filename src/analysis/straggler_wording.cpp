#include "analysis/straggler_wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/straggler.hpp"
#include "analysis/straggler_rule.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

using model::Phase;

// Of the other stages' work, and in seconds.
constexpr double min_stage_excess_share = 0.2;
constexpr double min_stage_excess = 0.001;

struct Wording {
  const char* where;
  std::string advice;
};

Wording wording_for(Phase cause, bool has_phases, bool is_one) {
  if (!has_phases)
    return {
        "overall",
        fmt::format(
            "Compare {} ranges with the others' in the JSON report, or mark phases with the API.",
            is_one ? "its" : "their")};
  switch (cause) {
    case Phase::data:
      return {"in data loading", fmt::format("Try more DataLoader workers, and check {} storage.",
                                             is_one ? "that host's" : "their hosts'")};
    case Phase::forward:
      return {"in the forward pass",
              fmt::format("Check for larger inputs on {}, and for a throttled or shared device.",
                          is_one ? "that rank" : "those ranks")};
    case Phase::backward:
      return {"in the backward pass",
              "Check for larger inputs, gradient hooks, and a throttled or shared device."};
    case Phase::optimizer:
      return {"in the optimizer", "Check for uneven shards of its state, and for a busy host."};
    default:
      return {"in other code, outside the training phases",
              fmt::format("Look for logging, metrics or saving that only {}.",
                          is_one ? "that rank does" : "those ranks do")};
  }
}

std::optional<double> usual_work(const Peers& group) {
  std::vector<double> seconds;
  for (const RankSteps* rank : group) {
    for (const StepTimes& step : rank->rows) {
      if (step.is_recorded()) seconds.push_back(step.work());
    }
  }
  return seconds.empty() ? std::nullopt : std::optional(median_of(std::move(seconds)));
}

// A sentence to add, if one stage stands out: the rule cannot see that.
std::string heavy_stage(const std::map<int, Peers>& groups) {
  std::vector<double> work;
  std::vector<const Peers*> stages;
  for (const auto& [number, group] : groups) {
    const auto seconds = usual_work(group);
    if (!seconds) continue;
    work.push_back(*seconds);
    stages.push_back(&group);
  }
  if (work.size() < 2) return "";
  const auto heaviest = std::ranges::max_element(work);
  const double own = *heaviest;
  std::vector<int> ranks;
  for (const RankSteps* rank : *stages[heaviest - work.begin()]) ranks.push_back(rank->rank);
  work.erase(heaviest);
  const double others = median_of(std::move(work));
  if (own - others < std::max(min_stage_excess_share * others, min_stage_excess)) return "";
  return fmt::format(" The stage of rank{} {} works longest: {} a step, against {}.",
                     ranks.size() == 1 ? "" : "s", base::format_ranks(ranks),
                     base::format_seconds(own), base::format_seconds(others));
}

}  // namespace

Finding describe(const std::vector<Straggler>& alike, const StepTable& table, double lost_share,
                 bool has_waits) {
  const Straggler& worst = *std::ranges::max_element(alike, {}, &Straggler::own_seconds);
  const bool is_one = alike.size() == 1;
  const Wording wording = wording_for(worst.cause, worst.steps->has_phases, is_one);
  Finding finding{.kind = "straggler",
                  .cause = std::string(model::phase_names[worst.cause]),
                  .lost_share = lost_share,
                  .advice = wording.advice};
  for (const Straggler& each : alike) finding.ranks.push_back(each.steps->rank);
  const std::size_t first_row = std::ranges::min(alike, {}, &Straggler::first_row).first_row;
  const std::size_t last_row = std::ranges::max(alike, {}, &Straggler::last_row).last_row;
  const StepSpan steps{table.sampling.step_at(first_row), table.sampling.step_at(last_row)};
  finding.steps = steps;

  const std::string& host = worst.steps->host;
  const bool is_throughout = (last_row - first_row + 1) * 10 >= table.sampling.rows * 9;
  finding.message = fmt::format(
      "{} slow {}{}: {}{} a step, against {} on the other {}{}. {} {:.0f}% of the job's time.",
      is_one ? fmt::format("Rank {}{} is", worst.steps->rank, host.empty() ? "" : " (" + host + ')')
             : fmt::format("Ranks {} are", base::format_ranks(finding.ranks)),
      wording.where,
      is_throughout ? "" : fmt::format(" from step {} to {}", steps.first, steps.last),
      is_one ? "" : "up to ", base::format_seconds(worst.own_seconds),
      base::format_seconds(worst.peer_seconds), worst.peer_count == 1 ? "rank" : "ranks",
      worst.peer_count + 1 == table.ranks.size() ? ""
      : is_one                                   ? " of its stage"
                                                 : " of the stage",
      has_waits ? fmt::format("The others wait for {}, which costs", is_one ? "it" : "them")
                : "That costs",
      100 * lost_share);
  return finding;
}

std::string explain_none(const StepTable& table, const std::map<int, Peers>& groups,
                         std::size_t steps_compared, bool has_waits) {
  if (table.ranks.size() < 2)
    return "No straggler: only one rank made steps, so there is none to compare.";
  if (groups.size() == table.ranks.size()) {
    return "No straggler can be named: ranks are compared within a pipeline stage, and no stage "
           "has two that made steps." +
           (has_waits ? heavy_stage(groups) : "");
  }
  if (steps_compared < min_steps_to_judge) {
    return fmt::format("{}: that takes {} after step 1, on two ranks.", too_few_steps,
                       min_steps_to_judge);
  }
  if (!has_waits) {
    return "No straggler was seen, but waiting was not measured, and ranks that wait for a slow "
           "one look just like it.";
  }
  if (groups.size() == 1) return "No straggler: no rank works steadily longer than the others.";
  return "No straggler: no rank works steadily longer than the others of its pipeline stage." +
         heavy_stage(groups);
}

}  // namespace trainprof::analysis
