// A rank that keeps the others waiting in collectives, though its steps do not show it.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// A late rank must cause this share of all waiting for late ranks.
constexpr double min_share_of_blame = 0.75;
constexpr std::uint64_t min_times_last = 3;

std::string format_ns(double ns) { return base::format_seconds(ns / base::ns_per_second); }

// What a rank's captured steps add up to. Ranks reach the collectives of start-up and warm-up at
// very different times, so those count only if there are too few other steps.
struct Captured {
  int rank = 0;
  GpuTimes times;
  Lateness lateness;
  double steps = 1;

  // Ranks begin to record at different times, so each one's longest delay proves nothing.
  std::int64_t blame_ns() const { return lateness.caused_wait_ns - lateness.longest_caused_ns; }
};

std::vector<Captured> captured_ranks(const AttemptResult& attempt, const WhatIf& what_if) {
  std::vector<Captured> all;
  for (const RankResult& rank : attempt.ranks) {
    if (!rank.gpu.times) continue;
    const GpuDetail& detail = *rank.gpu.detail;
    const std::vector<const GpuStep*> steps = judged_steps(what_if, rank);
    if (steps.size() < min_captured_steps || steps.size() == detail.step_count) {
      all.push_back({rank.rank, *rank.gpu.times, detail.lateness,
                     static_cast<double>(std::max<std::uint64_t>(1, detail.step_count))});
      continue;
    }
    Captured& sums =
        all.emplace_back(Captured{rank.rank, {}, {}, static_cast<double>(steps.size())});
    for (const GpuStep* step : steps) {
      sums.times += step->times;
      sums.lateness += step->lateness;
    }
  }
  return all;
}

// Nanoseconds a step above the median of its stage's other ranks.
std::optional<double> excess_ns(const AttemptResult& attempt, std::span<const Captured> all,
                                const Captured& own, std::int64_t GpuTimes::*field) {
  const auto per_step = [&](const Captured& each) {
    return static_cast<double>(each.times.*field) / each.steps;
  };
  std::vector<double> peers;
  for (const Captured& other : all) {
    if (other.rank != own.rank &&
        attempt.layout.stage(other.rank) == attempt.layout.stage(own.rank))
      peers.push_back(per_step(other));
  }
  if (peers.empty()) return std::nullopt;
  return per_step(own) - median_of(std::move(peers));
}

// Whether its work is mostly no longer than its peers', by half of that delay.
bool has_recovered(const WhatIf& what_if, int rank, double delay_ns) {
  const std::vector<RankSteps>& ranks = what_if.table().ranks;
  const auto found = std::ranges::find(ranks, rank, &RankSteps::rank);
  if (found == ranks.end() || !found->is_waiting_known) return false;
  const std::vector<Excess> work = beside_peers(what_if, what_if.groups()[found->peer_group])(
      static_cast<std::size_t>(found - ranks.begin()), std::nullopt);
  return !work.empty() && median_in(work) < delay_ns / base::ns_per_second / 2;
}

// Its lateness shows in its work or, where idle time counts as waiting, in every rank's wait.
double remove_lateness(WhatIf& what_if, int rank, double seconds_a_step, double share) {
  const std::vector<RankSteps>& ranks = what_if.table().ranks;
  const auto found = std::ranges::find(ranks, rank, &RankSteps::rank);
  if (found == ranks.end()) return what_if.claim(share);
  const auto rank_index = static_cast<std::size_t>(found - ranks.begin());
  RankIndices peers = what_if.groups()[found->peer_group];
  std::erase(peers, rank_index);
  std::vector<double> left(what_if.table().sampling.rows, seconds_a_step);
  double taken = what_if.remove([&](std::size_t row, std::span<Cell> cells) {
    const double excess = cells[rank_index].work - mean_work(peers, cells);
    if (!(excess > 0)) return;
    cells[rank_index].take(std::nullopt, static_cast<float>(std::min(excess, seconds_a_step)));
    left[row] -= excess;
  });
  taken += what_if.remove_exposed_wait([&](std::size_t row) { return left[row]; });
  return taken + what_if.claim(share - taken);
}

}  // namespace

std::optional<Finding> find_late_rank(const AttemptResult& attempt, WhatIf& what_if) {
  const std::vector<Captured> all = captured_ranks(attempt, what_if);
  const auto rank = std::ranges::max_element(all, {}, &Captured::blame_ns);
  if (rank == all.end() || rank->blame_ns() <= 0) return std::nullopt;
  const auto is_of_it_alone = [&](const Finding& finding) {
    return finding.steps && finding.ranks == std::vector{rank->rank};
  };
  if (std::ranges::any_of(attempt.findings, is_of_it_alone)) return std::nullopt;
  double all_blame_ns = 0;
  for (const Captured& each : all) all_blame_ns += static_cast<double>(each.blame_ns());
  const Lateness& lateness = rank->lateness;
  const auto blame_ns = static_cast<double>(rank->blame_ns());
  const auto span_ns = static_cast<double>(rank->times.span_ns());
  if (lateness.times_last < min_times_last || blame_ns < min_share_of_blame * all_blame_ns ||
      blame_ns < pass_noise * span_ns)
    return std::nullopt;

  // Waiting that compute hides costs nothing, and other stages have other work.
  const auto wait_ns = excess_ns(attempt, all, *rank, &GpuTimes::exposed_comm_ns);
  if (!wait_ns) return std::nullopt;
  const double steps = rank->steps;
  const auto caused_ns = static_cast<double>(lateness.caused_wait_ns);
  const double lost_ns = std::min(caused_ns, -*wait_ns * steps);
  if (lost_ns < min_lost_share * span_ns) return std::nullopt;

  const bool is_compute = excess_ns(attempt, all, *rank, &GpuTimes::compute_ns) > -*wait_ns / 2;
  // A host may be late for just a few steps. Steps timed on the GPU show whether that lasted.
  const bool are_steps_timed =
      what_if.rows().size() >= min_steps_to_judge &&
      std::ranges::all_of(what_if.table().ranks,
                          [](const RankSteps& each) { return each.clock == StepClock::gpu; });
  if (are_steps_timed && (!is_compute || has_recovered(what_if, rank->rank, lost_ns / steps)))
    return std::nullopt;
  const double lost_share = remove_lateness(
      what_if, rank->rank, lost_ns / steps / base::ns_per_second, lost_ns / span_ns);
  return Finding{
      .kind = FindingKind::straggler,
      .ranks = {rank->rank},
      .cause = is_compute ? Cause::gpu_compute : Cause::host,
      .lost_share = lost_share,
      .message = {fmt::format("{} is the last to reach {} of {}.",
                              BlamedRanks(attempt, {rank->rank}).name_by_host(),
                              base::format_count(lateness.times_last),
                              base::counted(lateness.matched, "collective")),
                  fmt::format("The others wait {} for it on average, while the transfer takes {}. "
                              "That costs {:.0f}% of the time.",
                              format_ns(caused_ns / static_cast<double>(lateness.times_last)),
                              format_ns(static_cast<double>(lateness.transfer_ns) /
                                        static_cast<double>(lateness.matched)),
                              100 * lost_share)},
      .advice = is_compute ? advice_on_more_compute(true)
                           : "Its GPU has no more to compute than the others'. Look at its host: "
                             "data loading, logging, or a busy CPU.",
      .evidence = {{"times_last", evidence_value(lateness.times_last)},
                   {"collectives", evidence_value(lateness.matched)},
                   {"caused_wait_seconds", caused_ns / base::ns_per_second}}};
}

}  // namespace trainprof::analysis
