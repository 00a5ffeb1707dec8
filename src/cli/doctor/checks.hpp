// The checks, and how each is run in a process of its own. A check may therefore load libraries and
// change variables, and a broken driver or file system cannot hang or crash doctor.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>

#include "doctor/doctor.hpp"
#include "launch/spawn.hpp"

namespace trainprof::doctor {

// Has the fact "gpus" if CUDA can use any.
Check check_driver();
Check check_nvml(bool has_gpu);
// `loaded` is the libcupti that PyTorch loads, or empty.
Check check_cupti(const Check& driver, const std::string& loaded);
Check check_other_tools();

// Records a few steps in `scratch`. Has the fact "cupti" if PyTorch loads one.
Check check_python(const std::filesystem::path& scratch);

inline constexpr const char* container_ptrace_advice =
    "Allow ptrace in the sandbox's seccomp or AppArmor profile. In Docker, add `--cap-add "
    "SYS_PTRACE`; in Kubernetes, add SYS_PTRACE to the container's capabilities.";

// What came of reading a child's memory. An error is an errno, or 0.
struct MemoryAccess {
  int call_error = 0;  // of process_vm_readv
  int file_error = 0;  // of /proc/PID/mem
  std::optional<std::int64_t> ptrace_scope;
};
Check judge_memory_access(const MemoryAccess& access);
Check check_stacks();

Check check_installation();
Check check_nsys();
Check check_space();
Check check_runtime_folder();

// If `check` crashes, throws or passes the limit, the result is a failure with `advice`. The caller
// must have one thread.
Check run_isolated(const std::function<Check()>& check, std::chrono::seconds limit,
                   const std::string& advice);

struct Output {
  bool has_succeeded = false;
  std::string text;  // standard output and error

  std::string last_line() const;
};

// For use inside a check, whose limit covers it. The first word is the program's path.
Output run_command(const std::vector<std::string>& words);

}  // namespace trainprof::doctor
