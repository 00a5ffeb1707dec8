// What the scheduler says of one thread: whether it has run, and whether it runs now.
#pragma once

#include <sys/types.h>

#include "model/samples.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {

class ThreadWatch {
 public:
  ThreadWatch(pid_t pid, pid_t thread);

  // Since the call before. Also true if that cannot be told, as when the thread has ended.
  bool has_run(std::int64_t now_ns, bool was_running);

  struct State {
    model::ThreadState state = model::ThreadState::unknown;
    std::uint64_t futex = 0;  // that it is blocked on
    bool has_ended = false;
  };
  // After has_run(), for a sample that stands for `weight_ns`.
  State state(std::int64_t weight_ns);

 private:
  State scheduled_state(std::int64_t weight_ns, model::ThreadState if_uninterruptible);
  model::ThreadState running_or_queued(std::int64_t weight_ns);

  ProcFile schedstat_;
  ProcFile syscall_;
  ProcFile stat_;
  std::optional<std::array<std::uint64_t, 3>> counters_;  // time run, time queued, and turns
  std::int64_t read_ns_ = 0;
  std::int64_t unassigned_queue_ns_ = 0;
};

// The id in our namespace of the thread that the process knows as `own_id`.
std::optional<pid_t> find_thread(pid_t pid, pid_t own_id);

}  // namespace trainprof::sampler
