// Host memory that keeps growing, in a rank, its loader workers or its other children.
#include <fmt/format.h>

#include "analysis/diagnosis/growth.hpp"
#include "analysis/diagnosis/rules.hpp"

namespace trainprof::analysis {
namespace {

// Stricter than on a GPU, where live tensors are counted: caches fill, and malloc's heap
// fragments, by 100 MiB in a small job, before it shrinks again.
constexpr GrowthTest host_growth{.min_samples = 20,
                                 .min_bytes = 128 * bytes_per_mib,
                                 .min_share_of_held = 0.02,
                                 .min_late_pace = 0.5,
                                 .min_over_scatter = 10};
// glibc 2.36 does not reuse freed tensors of up to 32 MiB until it has made about 130 of them.
constexpr std::uint64_t max_steps_of_heap_warmup = 200;
constexpr double max_heap_block_bytes = 32 * bytes_per_mib;
constexpr double max_seconds_left = 30 * 24 * 3600;

struct HolderWording {
  std::string_view name;  // as a hotspot's `process`
  std::string_view subject;
  std::string_view advice;
};

constexpr std::array<HolderWording, memory_holder_count> holder_wordings{{
    {"rank", "",
     "Look for what is kept across steps, such as a list of outputs or of losses without "
     "detach(), a metric that is never reset, or a cache without a bound."},
    {"loader_worker", "The loader workers of ",
     "Look for a cache or list in the dataset that grows. Forked workers also copy each Python "
     "object that they read, so keep a large index in a NumPy or Arrow array."},
    {"subprocess", "The child processes of ",
     "Look at the processes that it starts, such as a logger or a pool, and whether they end."},
}};

struct HostLeak {
  const RankResult* rank;
  std::size_t holder;
  Growth growth;
};

std::optional<std::int64_t> limiting_cgroup(const HostLeak& leak) {
  return leak.rank->host->room.value_or(MemoryRoom{}).cgroup_id;
}

// All leaks under one limit use it up together, so each has its part of the room.
TimeLeft time_left_for(const HostLeak& leak, std::span<const HostLeak> all) {
  const std::optional<MemoryRoom>& room = leak.rank->host->room;
  const std::optional<double> own_rate = leak.growth.per_second();
  if (!room || !own_rate) return {leak.growth, std::nullopt};
  double rate = 0;
  for (const HostLeak& other : all) {
    if (other.rank->hostname == leak.rank->hostname &&
        (!room->cgroup_id || limiting_cgroup(other) == room->cgroup_id))
      rate += other.growth.per_second().value_or(0);
  }
  return {leak.growth, room->bytes * *own_rate / rate};
}

// Nothing if none of the holder's leaks would use up its memory in any job's time.
std::optional<Finding> describe_host_leaks(const AttemptResult& attempt, std::size_t holder,
                                           std::span<const HostLeak> all) {
  std::vector<int> ranks;
  const HostLeak* worst = nullptr;
  std::pair worst_order(0.0, 0.0);
  for (const HostLeak& leak : all) {
    if (leak.holder != holder) continue;
    const double seconds = time_left_for(leak, all).seconds.value_or(max_seconds_left);
    if (seconds > max_seconds_left) continue;
    ranks.push_back(leak.rank->rank);
    const std::pair order(seconds, -leak.growth.bytes());
    if (worst == nullptr || order < worst_order)
      std::tie(worst, worst_order) = std::pair(&leak, order);
  }
  if (worst == nullptr) return std::nullopt;

  const HolderWording& wording = holder_wordings[holder];
  const BlamedRanks blamed(attempt, ranks);
  const bool is_own = wording.subject.empty();
  const std::optional<MemoryRoom>& room = worst->rank->host->room;
  const TimeLeft left = time_left_for(*worst, all);
  Message message = {
      fmt::format("{}{} hold{} ever more host memory: {}{}.", wording.subject,
                  is_own ? blamed.name_by_host() : blamed.name_in_sentence(),
                  is_own && ranks.size() == 1 ? "s" : "",
                  ranks.size() == 1 ? "" : fmt::format("on rank {}, ", worst->rank->rank),
                  worst->growth.describe())};
  if (left.seconds) {
    message.add(fmt::format("At {} the {} left {} run out {}.",
                            all.size() == 1 ? "that rate" : "the rate of all that grows there,",
                            bytes_in_words(room->bytes),
                            room->cgroup_id ? "under its cgroup's limit" : "on its host",
                            left.describe()));
  }
  const bool may_level_off =
      worst->growth.steps.value_or(StepSpan{}).last < max_steps_of_heap_warmup &&
      worst->growth.per_step() <= max_heap_block_bytes;
  if (may_level_off) {
    message.add(
        "In so few steps it may also be malloc's heap, which levels off. A longer run "
        "would tell, or one with MALLOC_MMAP_THRESHOLD_=131072.");
  }
  return Finding{.kind = FindingKind::host_memory_growth,
                 .ranks = ranks,
                 .steps = worst->growth.steps,
                 .message = std::move(message),
                 .advice = std::string(wording.advice),
                 .evidence = {{"process", std::string(wording.name)},
                              {"bytes_per_step", evidence_value(worst->growth.per_step())},
                              {"bytes_per_second", evidence_value(worst->growth.per_second())},
                              {"held_bytes", worst->growth.latest.bytes},
                              {"left_bytes", room ? base::Value(room->bytes) : base::Value()},
                              {"limit", room ? base::Value(room->cgroup_id ? "cgroup" : "host")
                                             : base::Value()},
                              {"steps_left", evidence_value(left.steps)},
                              {"left_seconds", evidence_value(left.seconds)},
                              {"may_level_off", may_level_off}}};
}

}  // namespace

std::vector<Finding> find_host_memory_growth(const AttemptResult& attempt) {
  std::vector<HostLeak> leaks;
  for (const RankResult& rank : attempt.ranks) {
    for (std::size_t holder = 0; rank.host && holder < memory_holder_count; ++holder) {
      if (const auto growth = growth_in(rank.host->memory[holder], host_growth))
        leaks.push_back({&rank, holder, *growth});
    }
  }
  std::vector<Finding> findings;
  for (std::size_t holder = 0; holder < memory_holder_count; ++holder) {
    if (auto finding = describe_host_leaks(attempt, holder, leaks))
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace trainprof::analysis
