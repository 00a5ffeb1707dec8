// What the kernel says of a rank, the processes under it, its cgroup and its host.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace trainprof::model {

// Stored by number (docs/reference/host.md), so only ever appended to. Each is a whole number from
// 0 to 2^60. Times, faults and I/O are totals, which never fall. A queue is the kernel's run queue.
enum class HostGauge : std::uint8_t {
  cpu_ms,     // of the rank's own process, since it began
  system_ms,  // within that
  queue_ms,   // of all its threads
  trainer_cpu_ms,
  trainer_queue_ms,
  children_cpu_ms,  // of all processes under it
  helper_cpu_ms,    // within that, of those that were seen and are no loader workers
  worker_queue_ms,
  minor_faults,  // of the rank's own process
  major_faults,
  read_kib,  // from storage, with the processes under it
  written_kib,

  threads,
  compute_threads,  // that were busy since the last reading, apart from those for communication
  workers,

  memory_kib,  // anonymous and shared, of the rank's own process
  mapped_kib,  // its resident pages of files, which the kernel can take back
  peak_resident_kib,
  worker_memory_kib,  // beyond what they share with the rank and each other
  helper_memory_kib,

  cpus,        // that the thread that trains may use
  cpu_set_id,  // equal for ranks that have the same ones
  cpus_idle_ms,
  cpus_stolen_ms,      // by a hypervisor
  other_cpus_idle_ms,  // of the rest of the host
  host_available_kib,

  quota_millicores,  // of the cgroup, or ancestor, with the least
  throttled_ms,
  memory_limit_kib,  // of the cgroup, or ancestor, with the least room left
  memory_used_kib,   // there, less the page cache
  memory_cgroup_id,  // equal for ranks under the same limit
  oom_kills,         // in the rank's cgroup, since that was made
};
inline constexpr std::size_t host_gauge_count = static_cast<std::size_t>(HostGauge::oom_kills) + 1;

struct HostReading {
  std::int64_t time_ns = 0;
  std::array<std::optional<std::int64_t>, host_gauge_count> values;

  auto& operator[](HostGauge gauge) { return values[static_cast<std::size_t>(gauge)]; }
  const auto& operator[](HostGauge gauge) const { return values[static_cast<std::size_t>(gauge)]; }
  bool operator==(const HostReading&) const = default;
};

}  // namespace trainprof::model
