// Decides which processes are the job's ranks. Launchers, shells and data loaders inherit a rank's
// variables, and a restarted job uses the same rank numbers again.
#pragma once

#include <span>

#include "model/job.hpp"

namespace trainprof::model {

// One life of the job's ranks. It points into the processes that it was made from.
struct Attempt {
  int restart = 0;
  int world_size = 0;
  std::map<int, const Process*> ranks;

  std::vector<int> missing_ranks() const;
  std::uint64_t last_step() const;  // of any rank
};

struct Roster {
  std::vector<Attempt> attempts;  // in order; never empty
  std::vector<const Process*> others;

  // The last attempt that made steps, or else the last.
  const Attempt& main_attempt() const { return attempts[main_index()]; }
  std::size_t main_index() const;
};

Roster make_roster(std::span<const Process> processes, std::optional<int> expected_world_size);

inline Roster make_roster(const RecordedJob& run) {
  return make_roster(run.processes, run.job.expected_world_size);
}

}  // namespace trainprof::model
