// Which CPUs a thread may use, and how idle those and the host's others are.
#pragma once

#include <sys/types.h>

#include <map>

#include "model/host_readings.hpp"

namespace trainprof::sampler {

class CoreTimes {
 public:
  // Sets the gauges from `cpus` to `other_cpus_idle_ms`. The totals start at the first call, and
  // follow the thread's affinity as that changes.
  void read(pid_t thread, model::HostReading& reading);

 private:
  struct Ticks {
    std::int64_t idle = 0;
    std::int64_t stolen = 0;
  };

  std::map<std::size_t, Ticks> by_cpu_;
  Ticks own_;
  std::int64_t others_idle_ = 0;
};

std::int64_t ticks_to_ms(std::int64_t ticks);

}  // namespace trainprof::sampler
