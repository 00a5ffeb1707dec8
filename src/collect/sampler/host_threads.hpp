// The time that a process's threads ran, and waited for a core.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "model/host_readings.hpp"

namespace trainprof::sampler {

struct SchedulerTimes {
  std::int64_t cpu_ns = 0;
  std::int64_t queue_ns = 0;

  // Nothing if the kernel does not count them. `folder` is a thread's, under /proc.
  static std::optional<SchedulerTimes> read(const std::string& folder);
  // All of these, if the id has gone to a new thread.
  SchedulerTimes since(const SchedulerTimes& earlier) const;
};

// The kernel forgets a thread's time on the queue when it ends. This keeps what it last saw.
class ThreadTimes {
 public:
  // Sets `queue_ms`, the trainer's times and `compute_threads`.
  void read(pid_t pid, pid_t trainer, model::HostReading& reading);

 private:
  std::map<pid_t, SchedulerTimes> by_thread_;
  SchedulerTimes trainer_;
  std::int64_t queue_ns_ = 0;
};

}  // namespace trainprof::sampler
