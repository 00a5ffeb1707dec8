// Decides why a rank is slow: its GPU, one phase, its host, or larger inputs.
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "analysis/mfu/model_facts.hpp"
#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_peers = 8;  // whose kernels are looked at
// Attention grows faster than the tokens do.
constexpr double min_share_by_tokens = 1.0 / 3;
constexpr double min_share_of_slower_kernels = 0.75;
constexpr double min_slower_kinds = 3;
constexpr std::uint64_t min_utilization_samples = 20;
constexpr double min_utilization_gap = 0.03;

using Peers = std::vector<const RankResult*>;

// The rank that counts the tokens of the one at `rank_index`: in a pipeline, often only the first
// stage.
const RankSteps& token_counter(const StepTable& table, std::size_t rank_index, std::size_t row) {
  const RankSteps& own = table.ranks[rank_index];
  if (!own.stage || own.rows[row].tokens > 0) return own;
  const auto found = std::ranges::find_if(table.ranks, [&](const RankSteps& rank) {
    return rank.replica == own.replica && rank.rows[row].tokens > 0;
  });
  return found == table.ranks.end() ? own : *found;
}

// Tokens a step against its stage's other ranks, where they are known.
std::optional<double> token_ratio(const WhatIf& what_if, const SlowRank& slow) {
  const StepTable& table = what_if.table();
  double own = 0;
  double others = 0;
  double count = 0;
  for (const std::size_t rank_index : what_if.groups()[table.ranks[slow.rank_index].peer_group]) {
    const RankSteps& counter = token_counter(table, rank_index, slow.excesses.front().row);
    for (const Excess& step : slow.excesses) {
      const StepTimes& times = counter.rows[step.row];
      if (rank_index == slow.rank_index) own += times.tokens;
      if (rank_index == slow.rank_index || !times.is_recorded()) continue;
      others += times.tokens;
      ++count;
    }
  }
  if (own <= 0 || others <= 0) return std::nullopt;
  return own / static_cast<double>(slow.excesses.size()) / (others / count);
}

// The rank's input size over its peers'. Sizes are means over nearly the whole run, so for a
// shorter stretch they are evidence only if all are equal.
std::optional<double> size_ratio(const WhatIf& what_if, const SlowRank& slow,
                                 const RankResult& rank, const Peers& peers) {
  const std::optional<double> own = input_elements(rank.facts);
  std::vector<double> others;
  for (const RankResult* peer : peers) {
    if (const auto size = input_elements(peer->facts)) others.push_back(*size);
  }
  if (!own || others.empty()) return std::nullopt;
  const double ratio = *own / median_of(std::move(others));
  const bool is_throughout = slow.excesses.size() * 5 >= what_if.rows().size() * 4;
  const bool is_seen = std::size_t{slow.excesses.front().row} * 5 < what_if.rows().back() * 4;
  return is_throughout || (ratio == 1 && is_seen) ? std::optional(ratio) : std::nullopt;
}

// Medians of a step.
struct OwnAndUsual {
  double own = 0;
  double usual = 0;

  double excess() const { return own - usual; }
};

OwnAndUsual work_of(const WhatIf& what_if, const SlowRank& slow) {
  std::vector<double> own;
  own.reserve(slow.excesses.size());
  for (const Excess& step : slow.excesses)
    own.push_back(what_if.cells(step.row)[slow.rank_index].work);
  const double median = median_of(std::move(own));
  return {median, median - median_in(slow.excesses)};
}

// Over the slow steps that were captured on it and on a peer.
std::optional<OwnAndUsual> captured(const WhatIf& what_if, const SlowRank& slow,
                                    const RankResult& rank, const Peers& peers,
                                    std::int64_t GpuTimes::*field) {
  if (!rank.gpu.times || slow.basis != SlowRank::peers) return std::nullopt;
  std::vector<double> own;
  std::vector<double> usual;
  for (const Excess& each : slow.excesses) {
    const std::uint64_t number = what_if.table().sampling.step_at(each.row);
    const GpuStep* step = rank.gpu.detail->find_step(number);
    if (step == nullptr) continue;
    std::vector<double> theirs;
    for (const RankResult* peer : peers) {
      if (const GpuStep* same = peer->gpu.times ? peer->gpu.detail->find_step(number) : nullptr)
        theirs.push_back(base::to_seconds(same->times.*field));
    }
    if (theirs.empty()) continue;
    own.push_back(base::to_seconds(step->times.*field));
    usual.push_back(median_of(std::move(theirs)));
  }
  if (own.size() < min_captured_steps) return std::nullopt;
  return OwnAndUsual{median_of(std::move(own)), median_of(std::move(usual))};
}

// Of a rank's compute kernels, those that take longer than on a peer.
struct SlowerKernels {
  bool have_most_time = false;
  bool are_most_kinds = false;  // the small ones too, and there are several
};

SlowerKernels compare_kernels(const RankResult& rank, const Peers& peers, OwnAndUsual compute) {
  const auto peer = std::ranges::find_if(peers, [](auto* each) { return !!each->gpu.times; });
  const auto mean_ns = [](const KernelTotal& kernel) {
    return static_cast<double>(kernel.total_ns) / static_cast<double>(kernel.count);
  };
  std::map<std::string_view, double> usual_ns;
  for (const KernelTotal& kernel : (*peer)->gpu.kernels) usual_ns[kernel.name] = mean_ns(kernel);
  const double factor = 1 + compute.excess() / compute.usual / 2;
  double all_ns = 0;
  double slower_ns = 0;
  double kinds = 0;
  double slower_kinds = 0;
  for (const KernelTotal& kernel : rank.gpu.kernels) {
    if (kernel.is_comm) continue;
    all_ns += static_cast<double>(kernel.total_ns);
    ++kinds;
    const auto usual = usual_ns.find(kernel.name);
    if (usual == usual_ns.end() || mean_ns(kernel) < factor * usual->second) continue;
    slower_ns += static_cast<double>(kernel.total_ns);
    ++slower_kinds;
  }
  return {slower_ns >= min_share_of_slower_kernels * all_ns,
          slower_kinds >= std::max(min_slower_kinds, min_share_of_slower_kernels * kinds)};
}

// A phase that is timed on the GPU also lasts longer if the host launches too slowly. NVML then
// sees that GPU idle, while those that wait for it are busy in their collectives.
bool is_less_utilized(const WhatIf& what_if, const SlowRank& slow, const RankResult& rank,
                      const Peers& peers) {
  const auto is_sampled = [](const RankResult& each) {
    const std::optional<Stats>& stats = each.readings[model::Gauge::utilization];
    return stats && stats->count >= min_utilization_samples;
  };
  std::vector<double> usual;
  for (const RankResult* peer : peers) {
    if (is_sampled(*peer)) usual.push_back(peer->readings[model::Gauge::utilization]->mean);
  }
  if (!is_sampled(rank) || usual.empty()) return false;
  const double share = sum_of(slow.excesses) / what_if.job_seconds() *
                       static_cast<double>(what_if.table().sampling.stride);
  return median_of(std::move(usual)) - rank.readings[model::Gauge::utilization]->mean >=
         std::max(min_utilization_gap, share / 2);
}

// Whether more launches, as of more micro-batches, make up half of the excess.
bool has_more_kernels(const RankResult& rank, const Peers& peers, OwnAndUsual compute) {
  return work_ratio(rank, *peers.front()) >= 1 + compute.excess() / compute.usual / 2;
}

void compare_inputs(const WhatIf& what_if, const RankResult& rank, const Peers& peers,
                    SlowRank& slow) {
  const OwnAndUsual work = work_of(what_if, slow);
  slow.token_ratio = token_ratio(what_if, slow);
  slow.input_ratio = slow.token_ratio ? slow.token_ratio : size_ratio(what_if, slow, rank, peers);
  slow.has_larger_inputs = slow.input_ratio > 1 + min_share_by_tokens * work.excess() / work.usual;
}

void find_fault(const WhatIf& what_if, const RankResult& rank, const Peers& peers, SlowRank& slow) {
  const auto blame = [&](SlowRank::Fault fault, OwnAndUsual seconds) {
    slow.fault = fault;
    slow.own_seconds = seconds.own;
    slow.usual_seconds = seconds.usual;
    slow.second_cause.reset();
  };
  const OwnAndUsual work = work_of(what_if, slow);
  const auto of_gpu = slow.has_larger_inputs ? SlowRank::larger_inputs : SlowRank::slow_gpu;
  if (slow.cause == model::data) return;

  const StepClock clock = what_if.table().ranks[slow.rank_index].clock;
  const bool is_in_timed_passes = clock == StepClock::gpu && slow.is_in_both_passes;
  const auto compute = captured(what_if, slow, rank, peers, &GpuTimes::compute_ns);
  if (!compute) {
    if (is_in_timed_passes && !is_less_utilized(what_if, slow, rank, peers)) blame(of_gpu, work);
    return;
  }
  if (2 * compute->excess() > work.excess()) {
    // One kernel may run in several phases, so phases timed on the GPU are better evidence. Phases
    // timed on the host are not: the GPU's time lands wherever the host happened to wait for it.
    const bool has_timed_passes =
        clock == StepClock::gpu && has_passes(what_if.table().ranks[slow.rank_index]);
    const SlowerKernels slower = compare_kernels(rank, peers, *compute);
    const bool is_all_slower = is_in_timed_passes || (slower.have_most_time &&
                                                      (slower.are_most_kinds || !has_timed_passes));
    if (is_all_slower && (slow.has_larger_inputs || !has_more_kernels(rank, peers, *compute)))
      return blame(of_gpu, *compute);
    if (is_all_slower || slow.cause == model::other) blame(SlowRank::more_compute, *compute);
    return;
  }
  const OwnAndUsual idle = *captured(what_if, slow, rank, peers, &GpuTimes::idle_ns);
  if ((is_in_timed_passes || clock == StepClock::kernels) && 2 * idle.excess() > work.excess())
    blame(SlowRank::slow_host, idle);
}

}  // namespace

bool are_same_kernels_slower(const RankResult& rank, const RankResult& other, double excess_share) {
  if (!rank.gpu.times || !other.gpu.times) return false;
  const SlowerKernels slower = compare_kernels(rank, {&other}, {1 + excess_share, 1});
  return slower.have_most_time && slower.are_most_kinds;
}

void find_faults(const AttemptResult& attempt, const WhatIf& what_if, std::vector<SlowRank>& slow) {
  if (slow.empty()) return;
  const StepTable& table = what_if.table();
  Peers peers;
  for (const std::size_t rank_index :
       what_if.groups()[table.ranks[slow.front().rank_index].peer_group]) {
    const RankResult* rank = find_rank(attempt, table.ranks[rank_index].rank);
    if (rank != nullptr && std::ranges::count(slow, rank_index, &SlowRank::rank_index) == 0)
      peers.push_back(rank);
  }
  std::ranges::stable_partition(peers, [](auto* peer) { return peer->gpu.times.has_value(); });
  peers.resize(std::min(peers.size(), max_peers));
  static const RankResult unknown;
  const bool are_replicas = !sign_of_unknown_stages(attempt);
  for (SlowRank& each : slow) {
    const RankResult* found = find_rank(attempt, table.ranks[each.rank_index].rank);
    const RankResult& rank = found != nullptr ? *found : unknown;
    if (are_replicas) compare_inputs(what_if, rank, peers, each);
    // Its kernels show the sum of its faults, and so tell nothing about one phase's.
    if (each.is_in_both_passes ||
        std::ranges::count(slow, each.rank_index, &SlowRank::rank_index) == 1)
      find_fault(what_if, rank, peers, each);
  }
  std::erase_if(slow, [](const SlowRank& each) {
    return each.is_slight && each.fault != SlowRank::slow_gpu;
  });
}

}  // namespace trainprof::analysis
