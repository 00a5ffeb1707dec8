#include "model/capture.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace trainprof::model {

bool Capture::has_rank(int rank) const {
  return !ranks || std::ranges::binary_search(*ranks, rank);
}

SavedCapture share_of(const Capture& capture, int rank, const Process& process) {
  if (!capture.is_native()) {
    const auto saved = capture.saved.find(rank);
    if (saved == capture.saved.end()) return {};
    // nsys loses what a process had not yet written when a signal ended it.
    const bool was_cut = capture.backend == "nsys" && process.exit.signal && process.end_ns &&
                         process.end_ns <= capture.end_ns.value_or(*process.end_ns);
    return {saved->second.events, saved->second.is_complete && !was_cut};
  }
  const Tally tally = process.tally(capture.id);
  // It ended before the window began, or before it closed on the others.
  const bool is_closed_by_step = capture.closed_by == "steps" || capture.closed_by == "rank";
  const bool has_failed_inside = capture.closed_by == "exit" && process.exit.is_failure();
  const bool fell_short =
      process.end_ns && (process.last_step + 1 < capture.first_step.value_or(0) ||
                         ((is_closed_by_step || has_failed_inside) &&
                          process.last_step < capture.last_step.value_or(0)));
  return {tally.stored, tally.lost() == 0 && !process.has_uncounted_loss && !fell_short};
}

bool RankChoice::contains(int rank, std::optional<int> world_size) const {
  const auto holds_rank = [&](const auto& interval) {
    return interval.first <= rank && rank <= interval.second;
  };
  if (is_all() || std::ranges::any_of(listed, holds_rank)) return true;
  if (!stages) return false;
  // Without a world size the stages are unknown, and too much is better than too little.
  const int stride = stage_stride.value_or(std::max(1, world_size.value_or(0) / *stages));
  return (!stage_stride && !world_size) || (rank % stride == 0 && rank / stride < *stages);
}

std::optional<std::string> RankChoice::misfit(int world_size) const {
  for (const auto& [first, last] : listed) {
    if (last < world_size) continue;
    return fmt::format("rank {} is beyond the world size: the job has {}, numbered from 0",
                       std::max(first, world_size), base::counted(world_size, "rank"));
  }
  const std::int64_t multiple = std::int64_t{stages.value_or(1)} * stage_stride.value_or(1);
  if (world_size % multiple == 0) return std::nullopt;
  return fmt::format("the job's {} cannot form {} pipeline stages: that takes a multiple of {}",
                     base::counted(world_size, "rank"), stages.value_or(1), multiple);
}

}  // namespace trainprof::model
