// The GPU idles because the host launches too slowly.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_share_to_be_named = 0.1;
constexpr double min_events = 500;
constexpr double min_span_seconds = 0.05;

// A rank's usual step, or without steps all of its span. Times are seconds.
struct RankLaunches {
  int rank = 0;
  double idle = 0;  // between launches
  double span = 0;
  double events = 0;
  double busy = 0;
  double work = 0;  // that no faster host would shorten
  std::optional<StepSpan> steps;

  double share() const { return idle / span; }
};

RankLaunches launches_in(int rank, const GpuTimes& times, std::int64_t idle_ns) {
  return {.rank = rank,
          .idle = base::to_seconds(idle_ns),
          .span = base::to_seconds(times.span_ns()),
          .events = static_cast<double>(times.events),
          .busy = base::to_seconds(times.busy_ns),
          .work = base::to_seconds(times.busy_ns - times.exposed_comm_ns)};
}

std::optional<RankLaunches> usual_launches(const WhatIf& what_if, const RankResult& rank) {
  if (!rank.gpu.times || !rank.gpu.detail->launch_delay) return std::nullopt;
  RankLaunches pace = launches_in(rank.rank, *rank.gpu.times, rank.gpu.detail->launch_idle_ns);
  if (pace.events < min_events || pace.span < min_span_seconds) return std::nullopt;
  if (has_no_steps(what_if)) return pace;

  std::vector<const GpuStep*> steps = judged_steps(what_if, rank);
  if (steps.size() < min_captured_steps) return std::nullopt;
  const StepSpan span{steps.front()->number, steps.back()->number};
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle, {}, &GpuStep::launch_idle_ns);
  pace = launches_in(rank.rank, (*middle)->times, (*middle)->launch_idle_ns);
  pace.steps = span;
  // A loader may launch work too, and its time belongs to the search for slow input.
  const double data = rank.phases[model::data].value_or(Stats{}).median;
  pace.idle = std::clamp(pace.span - pace.busy - data, 0.0, pace.idle);
  return pace.span > 0 ? std::optional(pace) : std::nullopt;
}

// For each rank of the table. One that was not captured is taken to be like the least idle of its
// peers that were.
std::vector<const RankLaunches*> launches_by_index(const WhatIf& what_if,
                                                   const std::vector<RankLaunches>& paces) {
  std::vector<const RankLaunches*> by_index(what_if.table().ranks.size());
  for (const RankIndices& group : what_if.groups()) {
    const RankLaunches* least = nullptr;
    for (const std::size_t rank_index : group) {
      const int rank = what_if.table().ranks[rank_index].rank;
      const auto found = std::ranges::lower_bound(paces, rank, {}, &RankLaunches::rank);
      if (found == paces.end() || found->rank != rank) continue;
      by_index[rank_index] = &*found;
      if (least == nullptr || found->idle < least->idle) least = &*found;
    }
    for (const std::size_t rank_index : group) {
      if (by_index[rank_index] == nullptr) by_index[rank_index] = least;
    }
  }
  return by_index;
}

std::optional<double> remove_cost(WhatIf& what_if, const std::vector<RankLaunches>& paces) {
  if (has_no_steps(what_if)) {
    const double common = std::ranges::min(paces, {}, &RankLaunches::share).share();
    return common < min_lost_share ? std::nullopt : std::optional(what_if.claim(common));
  }
  // Capturing slows the host, so other steps may have less to gain: none goes below the GPU's work.
  const auto without_gaps = [by_index = launches_by_index(what_if, paces)](std::size_t /*row*/,
                                                                           std::span<Cell> cells) {
    for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
      const RankLaunches* pace = by_index[rank_index];
      Cell& cell = cells[rank_index];
      if (pace == nullptr || !cell.is_recorded()) continue;
      cell.take(std::nullopt,
                static_cast<float>(std::clamp(cell.work - pace->work, 0.0, pace->idle)));
    }
  };
  if (what_if.saving(without_gaps) < min_lost_share) return std::nullopt;
  return what_if.remove(without_gaps);
}

}  // namespace

std::optional<Finding> find_launch_bound(const AttemptResult& attempt, WhatIf& what_if) {
  std::vector<RankLaunches> paces;
  std::vector<int> ranks;
  for (const RankResult& rank : attempt.ranks) {
    const std::optional<RankLaunches> pace = usual_launches(what_if, rank);
    if (!pace) continue;
    paces.push_back(*pace);
    if (pace->share() >= min_share_to_be_named) ranks.push_back(rank.rank);
  }
  if (ranks.empty()) return std::nullopt;
  const RankLaunches worst = std::ranges::max(paces, {}, &RankLaunches::share);
  if (worst.share() < usual_launch_share + min_lost_share) return std::nullopt;
  const std::optional<double> lost_share = remove_cost(what_if, paces);
  if (!lost_share) return std::nullopt;

  const bool is_one = ranks.size() == 1;
  return Finding{
      .kind = FindingKind::launch_bound,
      .ranks = ranks,
      .cause = Cause::host,
      .lost_share = lost_share,
      .steps = worst.steps,
      .message = {fmt::format("{} launch{} too slowly to keep the GPU busy: it idles {}{} {} {}, "
                              "between {} of {} on average.",
                              BlamedRanks(attempt, ranks).name_by_host(), is_one ? "es" : "",
                              is_one ? "" : "up to ", base::format_seconds(worst.idle),
                              worst.steps ? "in a step of" : "of", base::format_seconds(worst.span),
                              base::counted(static_cast<std::uint64_t>(worst.events), "kernel"),
                              base::format_seconds(worst.busy / worst.events)),
                  fmt::format("That costs {} of training time.", percent(*lost_share))},
      .advice = advice_on_launches(facts_of(attempt)) +
                " Tracing slows the host too, so compare with the step time without it.",
      .evidence = {{"launch_idle_seconds", worst.idle},
                   {"other_idle_seconds", worst.span - worst.busy - worst.idle},
                   {"span_seconds", worst.span},
                   {"events", static_cast<std::int64_t>(worst.events)},
                   {"event_seconds", worst.busy / worst.events},
                   {"launch_delay_seconds",
                    find_rank(attempt, worst.rank)->gpu.detail->launch_delay->median}}};
}

}  // namespace trainprof::analysis
