// The waiting for slower ranks that is left once every fault with a name is removed.
#include "analysis/diagnosis/rules.hpp"

namespace trainprof::analysis {

std::optional<Finding> find_unexplained(WhatIf& what_if) {
  const StepTable& table = what_if.table();
  if (what_if.rows().size() < min_steps_to_judge || !has_waits(table)) return std::nullopt;
  const WhatIf::Change change = [&](std::size_t /*row*/, std::span<Cell> cells) {
    for (const RankIndices& group : what_if.groups()) even_out(group, cells);
  };
  const double share = what_if.saving(change) - what_if.overlap_share();
  if (share < min_lost_share + (is_on_gpu(table) ? jitter_loss : cpu_speed_noise))
    return std::nullopt;
  const double lost_share = what_if.remove(change, share);
  return Finding{
      .kind = FindingKind::unexplained,
      .lost_share = lost_share,
      .steps = span_of(table, what_if.rows()),
      .message = {"Ranks wait for each other, and no rank or phase stands out as the cause.",
                  that_costs(lost_share)},
      .advice = is_on_gpu(table) ? "Capture a few steps on every rank, and compare their timelines."
                                 : "Ranks that share their cores look like this. Check for other "
                                   "processes, and for more threads than cores."};
}

}  // namespace trainprof::analysis
