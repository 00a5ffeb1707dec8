// What /proc says about processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace trainprof::base {

struct ProcessStat {
  pid_t pid;
  pid_t parent;
  pid_t group;
  bool is_stopped;
  bool has_ended;   // and is not yet reaped
  int wait_status;  // once it has ended
  bool is_thread;   // other than its process's first
};

std::optional<ProcessStat> stat_process(pid_t pid);

// How long ago it was created, to within a clock tick.
std::optional<double> process_age_seconds(pid_t pid);

// The processes under this one that have not ended, but for `spared` and those under it.
std::vector<ProcessStat> living_descendants(pid_t spared = 0);

std::string host_name();

}  // namespace trainprof::base
