// What GPU activity adds to the search for a straggler: the cause of one whose phases do not tell
// it, and a rank that keeps the others waiting where the steps are too few to show that.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/blamed_ranks.hpp"
#include "analysis/finding_parts.hpp"
#include "analysis/gpu_rules.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// A late rank must cost this much of the time, and be behind this much of all waiting for one.
constexpr double min_gpu_loss = 0.05;
constexpr double min_share_of_blame = 0.75;
constexpr std::uint64_t min_times_last = 3;

std::string compute_advice(bool is_one) {
  return fmt::format(
      "Compare {} kernels with the others'. Check for larger inputs on {}, and for a throttled or "
      "shared GPU.",
      is_one ? "its" : "their", is_one ? "that rank" : "those ranks");
}

std::string format_ns(double ns) { return base::format_seconds(ns / base::ns_per_second); }

struct GpuComparison {
  double own = 0;
  double peers = 0;  // the median of the stage's ranks that are not at fault
};

std::optional<GpuComparison> compare(const AttemptResult& attempt, const RankResult& rank,
                                     std::span<const int> at_fault, std::int64_t GpuTimes::*field) {
  const auto per_step = [&](const RankResult& each) {
    return static_cast<double>(*each.gpu.times.*field) /
           static_cast<double>(std::max<std::uint64_t>(1, each.gpu.detail->step_count));
  };
  std::vector<double> peers;
  for (const RankResult& other : attempt.ranks) {
    if (other.gpu.times && !std::ranges::binary_search(at_fault, other.rank) &&
        attempt.layout.stage(other.rank) == attempt.layout.stage(rank.rank))
      peers.push_back(per_step(other));
  }
  if (!rank.gpu.times || peers.empty()) return std::nullopt;
  return GpuComparison{per_step(rank), median_of(std::move(peers))};
}

// Its compute, if longer compute is most of why its peers wait longer than it does.
std::optional<GpuComparison> longer_compute(const AttemptResult& attempt, const RankResult& rank,
                                            std::span<const int> at_fault) {
  const auto compute = compare(attempt, rank, at_fault, &GpuTimes::compute_ns);
  const auto wait = compare(attempt, rank, at_fault, &GpuTimes::exposed_comm_ns);
  if (!compute || wait->peers <= wait->own) return std::nullopt;
  return compute->own - compute->peers > (wait->peers - wait->own) / 2 ? compute : std::nullopt;
}

void explain(const AttemptResult& attempt, const WhatIf& what_if, Finding& finding) {
  const auto* basis = evidence_in<std::string>(finding, "compared_with");
  if (basis == nullptr || *basis != "peers") return;
  const RankResult* worst = nullptr;
  GpuComparison most;
  for (const RankResult& rank : attempt.ranks) {
    if (!std::ranges::binary_search(finding.ranks, rank.rank)) continue;
    const std::optional<GpuComparison> compute = longer_compute(attempt, rank, finding.ranks);
    if (!compute) return;
    if (compute->own > most.own) std::tie(worst, most) = std::pair(&rank, *compute);
  }
  if (worst == nullptr) return;
  const bool is_one = finding.ranks.size() == 1;
  finding.cause = "gpu_compute";
  finding.message = fmt::format(
      "{} {} slow in GPU compute{}: {}{} a step, against {} on {} peers. The others wait for {}, "
      "which costs {:.0f}% of the job's time.",
      BlamedRanks(attempt, finding.ranks).name_by_host(), is_one ? "is" : "are",
      finding.steps ? during(what_if, *finding.steps) : "", is_one ? "" : "up to ",
      format_ns(most.own), format_ns(most.peers), is_one ? "its" : "their", is_one ? "it" : "them",
      100 * finding.lost_share.value_or(0));
  finding.advice = compute_advice(is_one);
}

// Ranks begin to record at different times, so each one's longest delay proves nothing.
std::int64_t blame_of(const RankResult& rank) {
  if (!rank.gpu.times) return 0;
  return rank.gpu.detail->lateness.caused_wait_ns - rank.gpu.detail->lateness.longest_caused_ns;
}

// Its lateness is in its work or, where idle time counts as waiting, in the wait of all.
double take_lateness(WhatIf& what_if, int rank, double seconds_a_step, double share) {
  const std::vector<RankSteps>& ranks = what_if.table().ranks;
  const auto found = std::ranges::find(ranks, rank, &RankSteps::rank);
  if (found == ranks.end()) return what_if.claim(share);
  const auto place = static_cast<std::size_t>(found - ranks.begin());
  Places peers = what_if.groups()[found->peer_group];
  std::erase(peers, place);
  std::vector<double> left(what_if.table().sampling.rows, seconds_a_step);
  double taken = what_if.remove([&](std::size_t row, std::span<Cell> cells) {
    const double excess = cells[place].work - mean_work(peers, cells);
    if (!(excess > 0)) return;
    cells[place].work -= static_cast<float>(std::min(excess, seconds_a_step));
    left[row] -= excess;
  });
  taken += what_if.remove_exposed_wait([&](std::size_t row) { return left[row]; });
  return taken + what_if.claim(share - taken);
}

}  // namespace

void explain_by_gpu_compute(AttemptResult& attempt, const WhatIf& what_if) {
  for (Finding& finding : attempt.findings) {
    if (finding.kind == "straggler" && finding.cause == model::phase_names[model::other])
      explain(attempt, what_if, finding);
  }
}

std::optional<Finding> find_late_rank(const AttemptResult& attempt, WhatIf& what_if) {
  const auto rank = std::ranges::max_element(attempt.ranks, {}, blame_of);
  if (rank == attempt.ranks.end() || blame_of(*rank) <= 0) return std::nullopt;
  const auto is_of_it_alone = [&](const Finding& finding) {
    return finding.steps && finding.lost_share >= min_gpu_loss &&
           finding.ranks == std::vector{rank->rank};
  };
  if (std::ranges::any_of(attempt.findings, is_of_it_alone)) return std::nullopt;
  double all_blame_ns = 0;
  for (const RankResult& each : attempt.ranks) all_blame_ns += static_cast<double>(blame_of(each));
  const Lateness& lateness = rank->gpu.detail->lateness;
  const auto blame_ns = static_cast<double>(blame_of(*rank));
  const auto span_ns = static_cast<double>(rank->gpu.times->span_ns());
  if (lateness.times_last < min_times_last || blame_ns < min_share_of_blame * all_blame_ns ||
      blame_ns < min_gpu_loss * span_ns)
    return std::nullopt;

  // Waiting that compute hides costs nothing, and other stages have other work.
  const std::array at_fault{rank->rank};
  const auto wait = compare(attempt, *rank, at_fault, &GpuTimes::exposed_comm_ns);
  if (!wait) return std::nullopt;
  const auto steps = static_cast<double>(std::max<std::uint64_t>(1, rank->gpu.detail->step_count));
  const auto caused_ns = static_cast<double>(lateness.caused_wait_ns);
  const double lost_ns = std::min(caused_ns, (wait->peers - wait->own) * steps);
  if (lost_ns < min_gpu_loss * span_ns) return std::nullopt;

  const bool is_compute = longer_compute(attempt, *rank, at_fault).has_value();
  const double lost_share =
      take_lateness(what_if, rank->rank, lost_ns / steps / base::ns_per_second, lost_ns / span_ns);
  return Finding{
      .kind = "straggler",
      .ranks = {rank->rank},
      .cause = is_compute ? "gpu_compute" : "host",
      .lost_share = lost_share,
      .message = fmt::format(
          "{} is the last to reach {} of {}. The others wait {} for it on average, while the "
          "transfer takes {}. That costs {:.0f}% of the time.",
          BlamedRanks(attempt, {rank->rank}).name_by_host(),
          base::format_count(lateness.times_last), base::counted(lateness.matched, "collective"),
          format_ns(caused_ns / static_cast<double>(lateness.times_last)),
          format_ns(static_cast<double>(lateness.transfer_ns) /
                    static_cast<double>(lateness.matched)),
          100 * lost_share),
      .advice = is_compute ? compute_advice(true)
                           : "Its GPU has no more to compute than the others'. Look at its host: "
                             "data loading, logging, or a busy CPU.",
      .evidence = {{"times_last", figure(lateness.times_last)},
                   {"collectives", figure(lateness.matched)},
                   {"caused_wait_seconds", caused_ns / base::ns_per_second}}};
}

}  // namespace trainprof::analysis
