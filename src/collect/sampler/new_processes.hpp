// Finds the processes that have been created on this host, without listing all of /proc: the kernel
// gives out ids in order, and says which was the last.
#pragma once

#include <sys/types.h>

#include <vector>

#include "sampler/proc_file.hpp"

namespace trainprof::sampler {

struct FoundProcess {
  pid_t pid = 0;
  pid_t parent = 0;
};

class NewProcesses {
 public:
  // Those since the call before, parents first. Where that cannot be told, it gives all of this
  // process's descendants now and then.
  std::vector<FoundProcess> take(std::int64_t now_ns);

 private:
  ProcFile load_{"/proc/loadavg"};
  pid_t last_pid_ = 0;
  std::vector<pid_t> absent_;  // an id is given out a moment before it shows in /proc
  bool has_missed_some_ = true;
  std::int64_t next_listing_ns_ = 0;
};

}  // namespace trainprof::sampler
