// What is said of stragglers, or of their absence.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

using Peers = std::vector<const RankSteps*>;

struct Straggler {
  const RankSteps* steps;
  std::size_t first_row;
  std::size_t last_row;
  model::Phase cause = model::other;
  double own_seconds = 0;  // a step, in that phase
  double peer_seconds = 0;
  std::size_t peer_count = 0;

  bool is_slow_at(std::size_t row) const { return row >= first_row && row <= last_row; }
};

// `alike` have the same cause.
Finding describe(const std::vector<Straggler>& alike, const StepTable& table, double lost_share,
                 bool has_waits);

std::string explain_none(const StepTable& table, const std::map<int, Peers>& groups,
                         std::size_t steps_compared, bool has_waits);

}  // namespace trainprof::analysis
