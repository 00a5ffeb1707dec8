// What a rank, with the processes under it, took of its host.
#pragma once

#include <optional>
#include <vector>

namespace trainprof::analysis {

// Rates are means since the point before.
struct HostPoint {
  double seconds = 0;  // since the rank's process connected
  std::optional<double> memory_bytes;
  std::optional<double> cores;         // of CPU time
  std::optional<double> queued_cores;  // of time on the run queue
};

struct HostUsage {
  std::vector<HostPoint> history;  // in order, and at most a few hundred
};

}  // namespace trainprof::analysis
