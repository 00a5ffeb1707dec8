#include "analysis/profile/lines.hpp"

#include <algorithm>
#include <ranges>

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_hotspots_of_phase = 8;
constexpr double least_share_of_longest_rank = 0.25;
constexpr double least_share_of_callee = 0.6;

// Sets its ranks, and their mean.
void set_ranks(Hotspot& hotspot, const std::map<int, double>& by_rank) {
  double most = 0;
  for (const auto& [rank, seconds] : by_rank) most = std::max(most, seconds);
  for (const auto& [rank, seconds] : by_rank) {
    if (seconds < least_share_of_longest_rank * most) continue;
    hotspot.ranks.push_back(rank);
    hotspot.seconds += (seconds - hotspot.seconds) / static_cast<double>(hotspot.ranks.size());
  }
}

std::optional<model::Frame> main_callee(const LineTime& time, const model::StackTable& stacks,
                                        model::LineFinder& finder) {
  struct Callee {
    model::StackId stack = model::empty_stack;
    double seconds = 0;
    std::size_t depth = SIZE_MAX;
    const void* counted_in = nullptr;  // so that recursion counts once
  };
  std::map<std::pair<model::FunctionId, std::uint32_t>, Callee> callees;
  double total = 0;
  std::vector<model::StackId> path;
  for (const auto& [key, seconds] : time.by_stack) {
    total += seconds;
    path.clear();
    for (auto id = key.first, line = finder.find(id); id != line; id = stacks.node(id).parent)
      path.push_back(id);
    for (std::size_t depth = 0; const model::StackId id : std::views::reverse(path)) {
      Callee& callee = callees[{stacks.node(id).function, stacks.node(id).line}];
      if (std::exchange(callee.counted_in, &key) != &key) callee.seconds += seconds;
      callee.stack = id;
      callee.depth = std::min(callee.depth, depth++);
    }
  }
  const Callee* deepest = nullptr;
  for (const auto& [place, callee] : callees) {
    if (callee.seconds >= least_share_of_callee * total &&
        (deepest == nullptr || callee.depth > deepest->depth))
      deepest = &callee;
  }
  return deepest == nullptr ? std::nullopt : std::optional(stacks.frame(deepest->stack));
}

}  // namespace

Line line_of(const SampleKey& key, const model::StackTable& stacks, model::LineFinder& finder) {
  const model::StackTable::Node& node = stacks.node(finder.find(key.stack));
  return {node.function, node.line, key.phase, key.role};
}

Hotspot make_hotspot(const Line& line, const LineTime& time, const model::StackTable& stacks,
                     model::LineFinder& finder) {
  std::array<double, model::thread_states.size()> by_state{};
  for (const auto& [key, seconds] : time.by_stack)
    by_state[static_cast<std::size_t>(key.second)] += seconds;
  Hotspot hotspot{.phase = line.phase,
                  .place = stacks.frame(finder.find(time.by_stack.begin()->first.first)),
                  .calls = main_callee(time, stacks, finder),
                  .role = line.role,
                  .state = static_cast<model::ThreadState>(std::ranges::max_element(by_state) -
                                                           by_state.begin())};
  set_ranks(hotspot, time.by_rank);
  return hotspot;
}

std::vector<Hotspot> find_job_hotspots(const Profile& profile) {
  model::LineFinder finder(profile.stacks);
  const auto for_each_entry = [&](const auto& visit) {
    for (const RankProfile& rank : profile.ranks) {
      for (const ProfileEntry& entry : rank.entries) {
        if (entry.seconds > 0) visit(line_of(entry.key, profile.stacks, finder), rank.rank, entry);
      }
    }
  };
  std::map<Line, LineTime> times;
  for_each_entry([&](const Line& line, int rank, const ProfileEntry& entry) {
    times[line].by_rank[rank] += entry.seconds;
  });
  std::vector<std::pair<double, Line>> longest;
  for (const auto& [line, time] : times) {
    Hotspot outline;
    set_ranks(outline, time.by_rank);
    longest.emplace_back(outline.seconds, line);
  }
  std::ranges::stable_sort(longest, std::greater{}, &std::pair<double, Line>::first);
  std::array<std::size_t, job_phase_count> counts{};
  std::erase_if(longest, [&](const auto& each) {
    return ++counts[each.second.phase] > max_hotspots_of_phase && times.erase(each.second) > 0;
  });
  for_each_entry([&](const Line& line, int /*rank*/, const ProfileEntry& entry) {
    if (const auto kept = times.find(line); kept != times.end())
      kept->second.by_stack[{entry.key.stack, entry.key.state}] += entry.seconds;
  });

  std::vector<Hotspot> hotspots;
  for (const auto& [seconds, line] : longest) {
    Hotspot& hotspot =
        hotspots.emplace_back(make_hotspot(line, times[line], profile.stacks, finder));
    const auto rank =
        std::ranges::lower_bound(profile.ranks, hotspot.ranks.front(), {}, &RankProfile::rank);
    if (line.phase < startup_phase && rank->steps > 0)
      hotspot.seconds_per_step = hotspot.seconds / static_cast<double>(rank->steps);
  }
  return hotspots;
}

}  // namespace trainprof::analysis
