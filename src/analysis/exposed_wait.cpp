// Communication that no work hides: the waiting that even the slowest rank has, less the bubble.
#include <fmt/format.h>

#include "analysis/finding_parts.hpp"
#include "analysis/step_findings.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_wait_seconds = 0.002;
constexpr double min_share_on_gpu = 0.15;
// Without a GPU the cores that compute also communicate, and a rank that is merely not scheduled
// looks like a slow network. So it takes more, and in nearly every step.
constexpr double min_share_on_host = 0.6;
constexpr double steady_wait_quantile = 0.1;

// In the table an idle GPU may count as waiting; only the ranks' own phases say that it was for
// communication.
double measured_wait(std::span<const RankResult> ranks) {
  double least = INFINITY;
  for (const RankResult& rank : ranks) {
    if (rank.gpu.times && rank.phases[model::comm_wait])
      least = std::min(least, rank.phases[model::comm_wait]->mean);
  }
  return least;
}

}  // namespace

std::optional<Finding> find_exposed_wait(WhatIf& what_if, std::span<const RankResult> ranks) {
  const StepTable& table = what_if.table();
  if (table.ranks.size() < 2 || what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  const auto wait_at = [&, most = measured_wait(ranks)](std::size_t row) {
    return std::min(most, what_if.exposed_wait(row));
  };
  std::vector<double> waits;
  std::vector<double> steps;
  for (const std::size_t row : what_if.rows()) {
    waits.push_back(wait_at(row));
    steps.push_back(what_if.step_seconds(row));
  }
  const double wait = median_of(waits);
  const double step = median_of(std::move(steps));
  const bool is_large = is_on_gpu(table) ? wait >= min_share_on_gpu * step
                                         : quantile_of(std::move(waits), steady_wait_quantile) >=
                                               min_share_on_host * step;
  if (!is_large || wait < min_wait_seconds) return std::nullopt;

  const double lost_share = what_if.remove_exposed_wait(wait_at);
  const bool is_pipeline = what_if.groups().size() > 1;
  return Finding{
      .kind = "exposed_comm",
      .cause = name_of_phase(model::comm_wait),
      .lost_share = lost_share,
      .steps = span_of(table, what_if.rows()),
      .message =
          fmt::format("Even the slowest rank waits {} for communication in a step of {}{}. "
                      "Hiding that behind compute would save {} of the job's time.",
                      base::format_seconds(wait), base::format_seconds(step),
                      is_pipeline ? ", beside the pipeline's bubble" : "", percent(lost_share)),
      .advice = fmt::format(
          "{}{}", advice_on_exposed_comm,
          is_pipeline || table.ranks.front().stage ? "" : " If this is a pipeline, give --pp."),
      .evidence = {{"wait_seconds", wait}, {"step_seconds", step}}};
}

}  // namespace trainprof::analysis
