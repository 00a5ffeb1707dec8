// What the kernel counts for one process. None of it takes the process's mmap lock.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace trainprof::sampler {

struct ProcessCounters {
  // Nothing if it has ended.
  static std::optional<ProcessCounters> read(pid_t pid);

  pid_t parent = 0;
  bool is_fork = false;             // it has called no exec, so it may share pages with its parent
  bool is_named_as_worker = false;  // by PyTorch
  std::int64_t start_ticks = 0;
  std::int64_t threads = 0;
  std::int64_t cpu_ms = 0;
  std::int64_t system_ms = 0;
  std::int64_t reaped_cpu_ms = 0;  // of the children that it has waited for
  std::optional<std::int64_t> minor_faults;
  std::optional<std::int64_t> major_faults;

  std::optional<std::int64_t> anonymous_kib;  // resident or swapped
  std::int64_t shared_memory_kib = 0;
  std::optional<std::int64_t> mapped_kib;
  std::optional<std::int64_t> peak_resident_kib;

  // With those of the children that it has waited for.
  std::optional<std::int64_t> read_bytes;
  std::optional<std::int64_t> written_bytes;
};

}  // namespace trainprof::sampler
