// Reads a CPython process's stacks from its memory. Nothing is sent to the process and nothing runs
// in it, so it may hold the GIL, be blocked or be stopped, and it notices nothing.
#pragma once

#include <sys/types.h>

#include "model/activity.hpp"

namespace trainprof::agent {

struct PythonProcess {
  pid_t pid = 0;
  std::uint32_t minor = 0;              // of its version; 0 if it is no Python
  std::vector<std::uint64_t> trainers;  // the pthread_t of each thread that has trained
};

// Sets the stacks of `activity`, or why there are none. It can block while the process is stuck in
// the kernel.
void read_python_stacks(const PythonProcess& process, model::Activity& activity);

}  // namespace trainprof::agent
