// Adds up the time of stacks by line: that of the frame which model::LineFinder chooses.
#pragma once

#include <map>
#include <span>

#include "analysis/profile/profile.hpp"
#include "model/line_finder.hpp"

namespace trainprof::analysis {

struct Line {
  model::FunctionId function = 0;
  std::uint32_t number = 0;
  JobPhase phase = model::other;
  model::ThreadRole role = model::ThreadRole::rank;

  auto operator<=>(const Line&) const = default;
};

// The stack must not be empty.
Line line_of(const SampleKey& key, const model::StackTable& stacks, model::LineFinder& finder);

// One line's time. What it is compared with is added as negative time.
struct LineTime {
  std::map<std::pair<model::StackId, model::ThreadState>, double> by_stack;
  std::map<int, double> by_rank;
};

// Its ranks are those with a good part of the time of the one that has most.
Hotspot make_hotspot(const Line& line, const LineTime& time, const model::StackTable& stacks,
                     model::LineFinder& finder);

// The longest lines of each phase, longest first.
std::vector<Hotspot> find_job_hotspots(const Profile& profile);

}  // namespace trainprof::analysis
