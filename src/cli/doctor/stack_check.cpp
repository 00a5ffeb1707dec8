// Whether this process may read the memory of its children, from which stacks are read.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"

namespace trainprof::doctor {
namespace {

// Both return 0 or an errno. A forked child has `word` at the same address.
int read_by_call(pid_t pid, int& word) {
  int copy = 0;
  const iovec local{&copy, sizeof copy};
  const iovec remote{&word, sizeof word};
  return ::process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0 ? errno : 0;
}

int read_by_file(pid_t pid, const int& word) {
  const base::Fd file(::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
  int copy = 0;
  const auto address = static_cast<off_t>(reinterpret_cast<std::uintptr_t>(&word));
  return !file || ::pread(file.get(), &copy, sizeof copy, address) < 0 ? errno : 0;
}

std::string how_to_allow(std::optional<std::int64_t> ptrace_scope) {
  if (ptrace_scope == 2) {
    return "kernel.yama.ptrace_scope is 2. Have root run `sysctl kernel.yama.ptrace_scope=1`, or "
           "give trainprof CAP_SYS_PTRACE.";
  }
  if (ptrace_scope == 3) {
    return "kernel.yama.ptrace_scope is 3, which only a reboot undoes. Have root set it to 1 in "
           "/etc/sysctl.d.";
  }
  return container_ptrace_advice;
}

}  // namespace

Check judge_memory_access(const MemoryAccess& access) {
  Check check;
  if (access.ptrace_scope) check.facts["ptrace_scope"] = std::to_string(*access.ptrace_scope);
  if (access.call_error == 0 && access.file_error == 0) {
    check.summary = "the job's Python stacks can be read";
    return check;
  }
  check.status = Status::warning;
  check.advice = how_to_allow(access.ptrace_scope);
  if (access.file_error == 0) {
    check.summary = fmt::format("sampling stacks costs more here: process_vm_readv: {}",
                                base::describe_errno(access.call_error));
  } else {
    check.summary = fmt::format("{} will have no Python stacks: /proc/PID/mem: {}",
                                access.call_error == 0 ? "hangs" : "hotspots and hangs",
                                base::describe_errno(access.file_error));
  }
  return check;
}

Check check_stacks() {
  const pid_t child = ::fork();
  if (child < 0) throw base::Error("cannot start a process: {}", base::describe_errno());
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) ::pause();
  }
  int word = 0;
  const MemoryAccess access{
      read_by_call(child, word), read_by_file(child, word),
      base::parse_whole_number(
          base::read_file("/proc/sys/kernel/yama/ptrace_scope", 1).value_or(""))};
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return judge_memory_access(access);
}

}  // namespace trainprof::doctor
