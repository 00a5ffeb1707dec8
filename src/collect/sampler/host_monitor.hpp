// Reads from /proc and the cgroup what one rank takes of its host. It runs on the sampler's thread.
#pragma once

#include <sys/types.h>

#include <map>
#include <span>

#include "model/host_readings.hpp"
#include "sampler/host_cgroup.hpp"
#include "sampler/host_cores.hpp"
#include "sampler/host_process.hpp"
#include "sampler/host_threads.hpp"

namespace trainprof::sampler {

struct ChildProcess {
  pid_t pid = 0;
  bool is_loader_worker = false;
};

struct RankProcesses {
  pid_t pid = 0;
  pid_t trainer = 0;                       // the id of the thread that trains; `pid` if unknown
  std::span<const ChildProcess> children;  // all that are under it, short of other ranks
  bool has_stepped = false;
};

// Readings are frequent when a process starts, and again from its first step, so that a short job
// has enough. Then they slow down. Where they are dear, as with hundreds of threads, they are
// rarer.
class HostMonitor {
 public:
  // Asked whenever the sampler wakes, which is at least every 250 ms.
  bool is_due(std::int64_t now_ns) const { return now_ns >= due_ns_; }
  std::int64_t due_ns() const { return due_ns_; }

  // Also called, due or not, when the rank begins to shut down. Nothing if it has ended.
  std::optional<model::HostReading> read(const RankProcesses& rank, std::int64_t now_ns);

 private:
  struct Child {
    ProcessCounters counters;
    bool is_loader_worker = false;
    SchedulerTimes times;         // of its first thread
    std::int64_t shared_kib = 0;  // of its anonymous memory, what is counted in another's
    std::int64_t estimated_ns = 0;
  };

  void follow_children(const RankProcesses& rank, const ProcessCounters& own);
  void estimate_sharing(std::int64_t now_ns);
  void add_children(const ProcessCounters& own, model::HostReading& reading) const;
  void read_cgroups(pid_t pid, model::HostReading& reading);
  // How long to leave off work that took so much CPU time.
  std::int64_t rest_after(std::int64_t cost_ns, std::int64_t now_ns) const;

  std::optional<std::int64_t> began_ns_;  // the first reading, or the first after a step
  bool has_stepped_ = false;
  std::int64_t due_ns_ = 0;
  std::int64_t sharing_due_ns_ = 0;

  ThreadTimes threads_;
  CoreTimes cores_;
  std::map<pid_t, Child> children_;
  std::int64_t helper_cpu_ms_ = 0;
  std::int64_t worker_queue_ns_ = 0;
  std::string membership_;
  Cgroups cgroups_;
  model::HostReading highest_;  // of the totals that are summed over processes
};

}  // namespace trainprof::sampler
