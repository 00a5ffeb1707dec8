// The program's commands. Each returns the exit status, or throws Error.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "base/screen.hpp"
#include "commands/arguments.hpp"

namespace trainprof::commands {

int run(config::Settings settings);
int demo(config::Settings settings);
int report(const Invocation& call);
int diff(const Invocation& call);
int export_file(const Invocation& call);
int mfu(const Invocation& call);
int topology(const Invocation& call);
int doctor(const Invocation& call);

int start(const Invocation& call);
int stop(const Invocation& call);
int status(const Invocation& call);
int top(const Invocation& call);
int sessions(const Invocation& call);

inline base::View view_of(const Invocation& call) {
  return {base::Colours(STDOUT_FILENO), call.full};
}

// Parses, dispatches, and turns an Error into a message and an exit status.
int run_program(const std::vector<std::string>& words);

// When trainprof is run outside srun or mpirun, it inserts itself before that launcher and before
// each task. If `words`, the whole command line, is such a call, this execs the launcher or the
// task, or records the task and returns its exit status. Otherwise it returns nothing.
std::optional<int> run_as_wrapper(const std::vector<std::string>& words);

}  // namespace trainprof::commands
