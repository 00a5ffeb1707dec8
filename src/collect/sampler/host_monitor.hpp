// Reads from /proc and the cgroup what one rank takes of its host. It runs on the sampler's thread.
#pragma once

#include <sys/types.h>

#include <span>

#include "model/host_readings.hpp"

namespace trainprof::sampler {

struct ChildProcess {
  pid_t pid = 0;
  bool is_loader_worker = false;
};

struct RankProcesses {
  pid_t pid = 0;
  pid_t trainer = 0;                       // the id of the thread that trains; `pid` if unknown
  std::span<const ChildProcess> children;  // all that are under it, short of other ranks
};

class HostMonitor {
 public:
  // Asked whenever the sampler wakes, which is at least every 250 ms.
  bool is_due(std::int64_t /*now_ns*/) const { return false; }

  // Also called, due or not, when the rank begins to shut down. Nothing if it has ended.
  std::optional<model::HostReading> read(const RankProcesses& /*rank*/, std::int64_t /*now_ns*/) {
    return {};
  }
};

}  // namespace trainprof::sampler
