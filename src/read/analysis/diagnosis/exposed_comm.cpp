// Communication that is not overlapped with work, and so lengthens every step.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_share_on_gpu = usual_transfer_share + min_lost_share;
// It must be met in nearly every step.
constexpr double min_share_on_host = usual_transfer_share_on_cpu + min_lost_share;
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

// By row, an upper bound from the kernels on the shortest wait of any rank. A rank without
// communication kernels waits on the host, while its GPU is not computing.
std::map<std::size_t, double> waits_in_kernels(const WhatIf& what_if,
                                               std::span<const RankResult> ranks) {
  std::map<std::size_t, double> waits;
  for (const RankResult& rank : ranks) {
    for (const GpuStep* step : judged_steps(what_if, rank)) {
      const std::optional<std::size_t> row = what_if.judged_row(step->number);
      if (!row) continue;
      const GpuTimes& times = step->times;
      const double seconds =
          rank.gpu.times->comm_ns > 0
              ? base::to_seconds(times.exposed_comm_ns)
              : std::max(0.0, what_if.step_seconds(*row) - base::to_seconds(times.compute_ns));
      double& least = waits.try_emplace(*row, seconds).first->second;
      least = std::min(least, seconds);
    }
  }
  return waits;
}

// By how much the phases usually overstate the wait, compared with the kernels of the same steps.
double overstated_wait(const StepTable& table, const std::map<std::size_t, double>& in_kernels) {
  std::vector<double> excesses;
  for (const auto& [row, seconds] : in_kernels) {
    double least = INFINITY;
    for (const RankSteps& rank : table.ranks) {
      if (rank.rows[row].is_recorded())
        least = std::min<double>(least, rank.rows[row].phases[model::comm_wait]);
    }
    excesses.push_back(std::max(0.0, least - seconds));
  }
  return excesses.empty() ? 0 : median_of(std::move(excesses));
}

double median_step_seconds(const WhatIf& what_if, const std::map<std::size_t, double>& by_row) {
  std::vector<double> seconds;
  seconds.reserve(by_row.size());
  for (const auto& [row, wait] : by_row) seconds.push_back(what_if.step_seconds(row));
  return median_of(std::move(seconds));
}

constexpr std::uint64_t min_collectives_without_steps = 10;

// The least of any rank.
struct Exposed {
  std::int64_t transfer_ns = INT64_MAX;
  std::int64_t with_pairwise_ns = INT64_MAX;
  std::int64_t all_transfer_ns = INT64_MAX;  // hidden or not
};

bool communicates(const RankResult& rank) { return rank.gpu.times && rank.gpu.times->comm_ns > 0; }

// Whether the waiting for every rank of the job is known for most collectives.
bool is_waiting_known(const AttemptResult& attempt) {
  return std::ranges::all_of(attempt.ranks, [&](const RankResult& rank) {
    if (!communicates(rank)) return false;
    const GpuDetail& detail = *rank.gpu.detail;
    return detail.world_size.value_or(0) <= std::ssize(attempt.ranks) &&
           2 * detail.lateness.matched > detail.comm.collectives;
  });
}

std::map<std::uint64_t, Exposed> exposed_by_step(const AttemptResult& attempt,
                                                 const WhatIf& what_if) {
  std::map<std::uint64_t, Exposed> steps;
  for (const RankResult& rank : attempt.ranks) {
    if (!communicates(rank)) continue;
    for (const GpuStep* step : judged_steps(what_if, rank)) {
      if (!step->comm) continue;
      Exposed& least = steps[step->number];
      const std::int64_t exposed_ns = step->times.exposed_comm_ns;
      least.transfer_ns = std::min({least.transfer_ns, exposed_ns, step->comm->transfer_ns});
      least.all_transfer_ns =
          std::min({least.all_transfer_ns, step->times.comm_ns, step->comm->transfer_ns});
      least.with_pairwise_ns = std::min(
          {least.with_pairwise_ns, exposed_ns, step->comm->transfer_ns + step->comm->pairwise_ns});
    }
  }
  return steps;
}

// No overlap makes a step shorter than its transfers.
std::string limit_of_overlap(double seconds, double of_seconds, double transfer_seconds,
                             double lost_share) {
  const double reach = std::max(0.0, of_seconds - transfer_seconds) / seconds;
  if (reach > 0.9) return "";
  return fmt::format(" Transfers take {} in all, so more overlap would save less: {}.",
                     base::format_seconds(transfer_seconds), percent(reach * lost_share));
}

Finding describe(const AttemptResult& attempt, double seconds, double of_seconds,
                 double transfer_seconds, std::optional<StepSpan> steps, double lost_share) {
  const RankResult& rank = *std::ranges::find_if(attempt.ranks, communicates);
  const GpuTimes& times = *rank.gpu.times;
  const auto longest = std::ranges::find_if(rank.gpu.detail->collectives, [](const auto& each) {
    return !is_pairwise(each.kind) && each.kind != model::CollectiveKind::unknown;
  });
  const bool is_named = longest != rank.gpu.detail->collectives.end();
  const bool is_known = is_waiting_known(attempt);
  return {
      .kind = FindingKind::exposed_comm,
      .cause = model::comm_wait,
      .lost_share = lost_share,
      .steps = steps,
      .message = {fmt::format("Communication holds up compute for {} {}{}{}.",
                              base::format_seconds(seconds), steps ? "in a step of " : "of ",
                              base::format_seconds(of_seconds),
                              is_named ? fmt::format(", mainly {}", name_of(longest->kind)) : ""),
                  fmt::format(
                      "That costs {}{} of training time{}.{}", is_known ? "" : "up to ",
                      percent(lost_share), is_known ? "" : ": some may be waiting for a late rank",
                      is_known ? limit_of_overlap(seconds, of_seconds, transfer_seconds, lost_share)
                               : "")},
      .advice =
          fmt::format("{}{}", is_known ? "" : "Capture every rank to tell waiting from transfer. ",
                      advice_on_exposed_comm(facts_of(attempt))),
      .evidence = {{"wait_seconds", seconds},
                   {steps ? "step_seconds" : "span_seconds", of_seconds},
                   {"collective",
                    is_named ? base::Value(std::string(name_of(longest->kind))) : base::Value()},
                   {"overlap_share", evidence_value(times.overlap())},
                   {"waiting_known", is_known}}};
}

std::optional<Finding> find_without_steps(const AttemptResult& attempt, WhatIf& what_if) {
  std::optional<std::pair<double, double>> least;  // the share, and the span that it is of
  std::int64_t transfer_ns = INT64_MAX;
  for (const RankResult& rank : attempt.ranks) {
    if (!communicates(rank)) continue;
    const GpuDetail& detail = *rank.gpu.detail;
    transfer_ns = std::min({transfer_ns, rank.gpu.times->comm_ns, detail.comm.transfer_ns});
    if (detail.comm.collectives < min_collectives_without_steps) return std::nullopt;
    // The longest may only be waiting for another rank to start recording.
    const std::int64_t doubt_ns = detail.lateness.matched > 0 ? 0 : detail.comm.longest_ns;
    const double span = base::to_seconds(rank.gpu.times->span_ns());
    const std::pair own(
        base::to_seconds(std::min(rank.gpu.times->exposed_comm_ns, detail.comm.transfer_ns) -
                         doubt_ns - detail.slow_transfer_ns) /
            span,
        span);
    least = std::min(least.value_or(own), own);
  }
  if (!least) return std::nullopt;
  const auto [share, span] = *least;
  if (share < min_share_on_gpu || share * span < min_shared_seconds) return std::nullopt;
  return describe(attempt, share * span, span, base::to_seconds(transfer_ns), std::nullopt,
                  what_if.claim(share));
}

std::optional<Finding> find_in_steps(const AttemptResult& attempt, WhatIf& what_if,
                                     const std::map<std::uint64_t, Exposed>& steps) {
  const auto waits_up_to = [&](double limit) {
    ExposedWaits waits(what_if);
    for (const auto& [step, exposed] : steps)
      waits.add(step, std::min(limit, base::to_seconds(exposed.transfer_ns)));
    return waits;
  };
  const ExposedWaits all = waits_up_to(INFINITY);
  if (all.count() < min_captured_steps) return std::nullopt;
  const double seconds = all.usual_seconds();
  const double step = all.usual_step_seconds();
  if (seconds < std::max(min_shared_seconds, min_share_on_gpu * step)) return std::nullopt;
  // Where waiting is unknown, it is what most likely made some steps longer.
  const double lost_share =
      waits_up_to(is_waiting_known(attempt) ? INFINITY : seconds).remove(true);
  std::vector<double> transfers;
  transfers.reserve(steps.size());
  for (const auto& [number, exposed] : steps)
    transfers.push_back(base::to_seconds(exposed.all_transfer_ns));
  return describe(attempt, seconds, step, median_of(std::move(transfers)), all.steps(), lost_share);
}

}  // namespace

bool do_kernels_contradict_waits(const AttemptResult& attempt, const WhatIf& what_if) {
  const std::map<std::size_t, double> in_kernels = waits_in_kernels(what_if, attempt.ranks);
  return !in_kernels.empty() && overstated_wait(what_if.table(), in_kernels) >=
                                    min_share_on_gpu * median_step_seconds(what_if, in_kernels);
}

// One exchange a step would do, so the waiting for all the others is lost.
std::optional<Finding> find_extra_gradient_syncs(const AttemptResult& attempt, WhatIf& what_if) {
  const int syncs = facts_of(attempt).gradient_syncs.value_or(0);
  if (syncs < 2 || what_if.table().ranks.size() < 2 || what_if.rows().empty()) return std::nullopt;
  const auto extra_at = [&](std::size_t row) {
    return what_if.exposed_wait(row) * (syncs - 1) / syncs;
  };
  std::vector<double> waits;
  std::vector<double> steps;
  double seconds = 0;
  for (const std::size_t row : what_if.rows()) {
    waits.push_back(what_if.exposed_wait(row));
    steps.push_back(what_if.step_seconds(row));
    seconds += extra_at(row);
  }
  if (what_if.share_of_rows(seconds) < min_lost_share) return std::nullopt;
  const double lost_share = what_if.remove_exposed_wait(extra_at);
  const double wait = median_of(std::move(waits));
  const double step = median_of(std::move(steps));
  return Finding{
      .kind = FindingKind::exposed_comm,
      .cause = Cause::extra_gradient_sync,
      .lost_share = lost_share,
      .steps = span_of(what_if.table(), what_if.rows()),
      .message = {fmt::format("Gradients are exchanged {} times a step, where once would do: {} of "
                              "waiting in a step of {}.",
                              syncs, base::format_seconds(wait), base::format_seconds(step)),
                  that_costs(lost_share)},
      .advice =
          "For all micro-batches but the last, put the forward pass as well as the backward "
          "pass under model.no_sync().",
      .evidence = {
          {"gradient_syncs", std::int64_t{syncs}}, {"wait_seconds", wait}, {"step_seconds", step}}};
}

// From the phases: the waiting that even the slowest rank has, less the pipeline bubble.
std::optional<Finding> find_exposed_wait(const AttemptResult& attempt, WhatIf& what_if) {
  const std::span<const RankResult> ranks = attempt.ranks;
  const StepTable& table = what_if.table();
  if (table.ranks.size() < 2 || what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  const std::map<std::size_t, double> in_kernels = waits_in_kernels(what_if, ranks);
  const double overstated = overstated_wait(table, in_kernels);
  const bool is_contradicted = do_kernels_contradict_waits(attempt, what_if);
  const auto wait_at = [&, most = measured_wait(ranks)](std::size_t row) {
    const double wait = what_if.exposed_wait(row);
    if (const auto captured = in_kernels.find(row); captured != in_kernels.end())
      return std::min({most, wait, captured->second});
    return is_contradicted ? 0 : std::min(most, std::max(0.0, wait - overstated));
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
  if (!is_large || wait < min_shared_seconds) return std::nullopt;

  const double lost_share = what_if.remove_exposed_wait(wait_at);
  const bool is_pipeline = what_if.groups().size() > 1;
  return Finding{
      .kind = FindingKind::exposed_comm,
      .cause = model::comm_wait,
      .lost_share = lost_share,
      .steps = span_of(table, what_if.rows()),
      .message = {fmt::format("Even the slowest rank waits {} for communication in a step of {}{}.",
                              base::format_seconds(wait), base::format_seconds(step),
                              is_pipeline ? ", beside the pipeline's bubble" : ""),
                  that_costs(lost_share)},
      .advice = fmt::format(
          "{}{}", advice_on_exposed_comm(facts_of(attempt)),
          is_pipeline || table.ranks.front().stage ? "" : " If this is a pipeline, give --pp."),
      .evidence = {{"wait_seconds", wait}, {"step_seconds", step}}};
}

// From the kernels: transfer time that no compute overlaps, on every rank. Waiting for a late rank
// is subtracted wherever collectives were matched. Sends and receives are left out, since they
// include a pipeline's bubble.
std::optional<Finding> find_exposed_transfer(const AttemptResult& attempt, WhatIf& what_if) {
  if (has_no_steps(what_if)) return find_without_steps(attempt, what_if);
  const std::map<std::uint64_t, Exposed> steps = exposed_by_step(attempt, what_if);
  if (std::optional<Finding> found = find_in_steps(attempt, what_if, steps)) return found;

  // find_exposed_wait() runs next, and must not count as transfer what is known to be something
  // else.
  what_if.remove_exposed_wait([&](std::size_t row) {
    const auto found = steps.find(what_if.table().sampling.step_at(row));
    return found == steps.end()
               ? 0
               : what_if.exposed_wait(row) - base::to_seconds(found->second.with_pairwise_ns);
  });
  return std::nullopt;
}

}  // namespace trainprof::analysis
