#include "analysis/gpu_across.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/collective_lanes.hpp"

namespace trainprof::analysis {
namespace {

// A lane without a group's name is tried against this many groups, which keeps the time linear.
constexpr std::size_t max_groups_tried = 256;

using Group = std::vector<Lane>;  // by rank

// What the members of a group have in common, as far as Megatron's name for it tells. Groups that
// all wait for one rank end together, so their times alone would not tell them apart.
std::string shared_place(const GroupLabel& label, const std::optional<model::Coordinates>& place) {
  constexpr std::array<std::string_view, 5> within_a_replica{
      "TENSOR_MODEL_PARALLEL_GROUP", "PIPELINE_MODEL_PARALLEL_GROUP", "MODEL_PARALLEL_GROUP",
      "EMBEDDING_GROUP", "POSITION_EMBEDDING_GROUP"};
  if (!place || !label.name.empty()) return "";
  if (label.description.starts_with("DATA_PARALLEL_GROUP"))
    return fmt::format("pp={} tp={}", place->pp, place->tp);
  return std::ranges::count(within_a_replica, label.description) > 0
             ? fmt::format("dp={} cp={}", place->dp, place->cp)
             : "";
}

std::vector<Group> find_groups(AttemptResult& attempt) {
  const bool with_whole_streams = std::ranges::any_of(attempt.ranks, [](const RankResult& rank) {
    return rank.gpu.detail && has_mixed_stream(*rank.gpu.detail);
  });
  std::map<std::array<std::string, 3>, std::vector<Group>> by_label;
  for (RankResult& rank : attempt.ranks) {
    if (!rank.gpu.detail) continue;
    for (Lane& lane : lanes_of(rank.rank, *rank.gpu.detail, with_whole_streams)) {
      const GroupLabel& label = lane.label();
      const bool is_named = !label.name.empty();
      std::vector<Group>& alike = by_label[{label.name, is_named ? "" : label.description,
                                            shared_place(label, rank.coordinates)}];
      auto tried = alike | std::views::reverse | std::views::take(max_groups_tried);
      const auto found = std::ranges::find_if(tried, [&](const Group& group) {
        return group.back().rank != lane.rank && (is_named || is_in_lockstep(group.front(), lane));
      });
      (found == tried.end() ? alike.emplace_back() : *found).push_back(std::move(lane));
    }
  }
  std::vector<Group> groups;
  for (auto& [label, alike] : by_label) std::ranges::move(alike, std::back_inserter(groups));
  std::erase_if(groups, [](const Group& group) { return group.size() < 2; });
  return groups;
}

void add_time(GpuDetail& detail, const CommKernel& kernel, const auto& add) {
  add(detail.comm);
  if (GpuStep* step = detail.find_step(kernel.step); step != nullptr && step->comm)
    add(*step->comm);
}

std::int64_t& time_of(CommTimes& times, const CommKernel& kernel) {
  return is_pairwise(kernel.kind) ? times.pairwise_ns : times.transfer_ns;
}

// Matching then takes the waiting out.
void sum_comm_times(GpuDetail& detail) {
  const bool is_cut = detail.comm_kernels.size() == GpuDetail::max_comm_kernels;
  std::uint64_t last_step = 0;
  for (const CommKernel& kernel : detail.comm_kernels) {
    if (kernel.step != CommKernel::unknown) last_step = std::max(last_step, kernel.step);
  }
  for (GpuStep& step : detail.steps) {
    if (!is_cut || step.number < last_step) step.comm = CommTimes{};
  }
  for (const CommKernel& kernel : detail.comm_kernels) {
    add_time(detail, kernel, [&](CommTimes& times) {
      time_of(times, kernel) += kernel.duration_ns;
      if (is_pairwise(kernel.kind)) return;
      ++times.collectives;
      times.longest_ns = std::max(times.longest_ns, kernel.duration_ns);
    });
  }
}

// Its time tells a link's speed: all members move the same amount, and latency is a small part.
bool measures_link(const CommKernel& kernel) {
  using enum model::CollectiveKind;
  constexpr std::uint64_t min_bytes = 1 << 20;
  return (kernel.kind == all_reduce || kernel.kind == all_gather ||
          kernel.kind == reduce_scatter) &&
         kernel.bytes != CommKernel::unknown && kernel.bytes >= min_bytes;
}

class GroupTotals {
 public:
  GroupTotals(const Group& group, bool has_every_rank) : group_(group), label_(group[0].label()) {
    if (!label_.size && !label_.name.empty() && has_every_rank) label_.size = group.size();
  }

  // One kernel of each member.
  void add(std::span<const CommKernel* const> kernels) {
    const CommKernel* told = nullptr;
    for (std::size_t member = 0; member < kernels.size(); ++member) {
      const Lane::Role role = group_[member].role_of(*kernels[member]);
      if (role == Lane::foreign) return;
      if (role == Lane::own && told == nullptr) told = kernels[member];
    }
    if (told == nullptr && std::ranges::any_of(group_, &Lane::has_foreign)) return;
    if (told == nullptr) told = kernels.front();

    const auto last = static_cast<std::size_t>(
        std::ranges::min_element(kernels, {}, &CommKernel::duration_ns) - kernels.begin());
    const std::int64_t transfer_ns = kernels[last]->duration_ns;
    std::int64_t wait_ns = 0;
    for (std::size_t member = 0; member < kernels.size(); ++member) {
      Lateness& lateness = group_[member].detail->lateness;
      ++lateness.matched;
      lateness.transfer_ns += transfer_ns;
      lateness.wait_ns += kernels[member]->duration_ns - transfer_ns;
      wait_ns += kernels[member]->duration_ns - transfer_ns;
      const CommKernel& kernel = *kernels[member];
      add_time(*group_[member].detail, kernel, [&](CommTimes& times) {
        // A kernel of unknown group can be matched in more than one.
        std::int64_t& ns = time_of(times, kernel);
        ns -= std::min(ns, kernel.duration_ns - transfer_ns);
      });
    }
    if (label_.size == group_.size() && measures_link(*told)) add_transfer(*told, transfer_ns);
    Lateness& of_last = group_[last].detail->lateness;
    of_last.times_last += wait_ns > 0 ? 1 : 0;
    const std::int64_t mean_wait_ns = wait_ns / (std::ssize(kernels) - 1);
    of_last.caused_wait_ns += mean_wait_ns;
    of_last.longest_caused_ns = std::max(of_last.longest_caused_ns, mean_wait_ns);

    OfKind& total = kinds_[told->kind];
    total.traffic.add(
        told->bytes == CommKernel::unknown ? std::nullopt : std::optional(told->bytes),
        transfer_ns);
    total.wait_ns += wait_ns;
    total.wait_ns_by_last[group_[last].rank] += wait_ns;
  }

  void finish(CollectivesAcross& into) {
    std::vector<int> ranks;
    for (const Lane& lane : group_) ranks.push_back(lane.rank);
    for (auto& [key, samples] : transfers_) {
      if (samples.size() > 1)
        into.transfers.push_back({key.first, key.second, label_, ranks, std::move(samples)});
    }
    for (const auto& [kind, total] : kinds_) {
      MatchedCollectives& matched = into.matched.emplace_back(MatchedCollectives{
          {kind, label_, total.traffic}, ranks, label_.name.empty(), total.wait_ns, std::nullopt});
      for (const auto& [rank, wait_ns] : total.wait_ns_by_last) {
        if (wait_ns > total.wait_ns / 2) matched.latest_rank = rank;
      }
    }
  }

 private:
  struct OfKind {
    Traffic traffic;
    std::int64_t wait_ns = 0;
    std::map<int, std::int64_t> wait_ns_by_last;
  };

  void add_transfer(const CommKernel& kernel, std::int64_t transfer_ns) {
    const bool is_in_step = kernel.step != CommKernel::unknown;
    if (!is_in_step && group_.front().detail->step_count > 0) return;
    std::vector<TransferSeries::Sample>& samples = transfers_[{kernel.kind, kernel.bytes}];
    if (samples.empty() || !is_in_step || samples.back().step != kernel.step)
      samples.push_back({kernel.step});
    ++samples.back().count;
    samples.back().total_ns += transfer_ns;
  }

  const Group& group_;
  GroupLabel label_;
  std::map<model::CollectiveKind, OfKind> kinds_;
  std::map<std::pair<model::CollectiveKind, std::uint64_t>, std::vector<TransferSeries::Sample>>
      transfers_;
};

// Only a collective that every member has counts: the one that lacks it may be the late one.
void match_group(const Group& group, bool has_every_rank, CollectivesAcross& into) {
  std::vector<std::vector<const CommKernel*>> by_member{group.front().kernels};
  for (const Lane& lane : std::span(group).subspan(1))
    by_member.push_back(pair_up(group.front(), lane));
  GroupTotals totals(group, has_every_rank);
  std::vector<const CommKernel*> kernels(group.size());
  for (std::size_t index = 0; index < by_member.front().size(); ++index) {
    for (std::size_t member = 0; member < group.size(); ++member)
      kernels[member] = by_member[member][index];
    if (std::ranges::count(kernels, nullptr) == 0) totals.add(kernels);
  }
  totals.finish(into);
}

}  // namespace

void compare_gpus(AttemptResult& attempt) {
  const bool has_every_rank = std::ranges::all_of(attempt.ranks, [&](const RankResult& rank) {
    return rank.gpu.times && rank.gpu.detail->world_size == std::ssize(attempt.ranks);
  });
  for (RankResult& rank : attempt.ranks) {
    if (rank.gpu.detail) sum_comm_times(*rank.gpu.detail);
  }
  CollectivesAcross across;
  for (const Group& group : find_groups(attempt)) match_group(group, has_every_rank, across);
  std::ranges::stable_sort(across.matched, std::greater{}, [](const MatchedCollectives& each) {
    return each.traffic.total_ns + each.wait_ns / std::ssize(each.ranks);
  });
  if (!across.matched.empty())
    attempt.gpu.collectives = std::make_shared<CollectivesAcross>(std::move(across));
  for (RankResult& rank : attempt.ranks) {
    if (rank.gpu.detail) rank.gpu.detail->comm_kernels = std::vector<CommKernel>();
  }
}

}  // namespace trainprof::analysis
