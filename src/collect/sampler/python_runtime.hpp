// Finds CPython in another process, by the symbols that it exports. So it needs no help from the
// process, and works from its first import on.
#pragma once

#include "sampler/python_layout.hpp"
#include "sampler/remote_memory.hpp"

namespace trainprof::sampler {

struct PythonRuntime {
  const PythonLayout* layout = nullptr;
  Range state;  // _PyRuntime
  Address code_type = 0;

  // False once the process runs another program.
  bool is_in(RemoteMemory& memory) const;
  // Where the main interpreter points to its newest thread; 0 while there is no interpreter.
  Address thread_list(RemoteMemory& memory) const;
};

// Nothing if the process has none, none whose layout we know, or may not be read.
std::optional<PythonRuntime> find_python(RemoteMemory& memory);

// Completes "Python stacks cannot be read: ", for a process of that version.
std::string why_unreadable(pid_t pid, std::uint32_t minor);

}  // namespace trainprof::sampler
