#include "sampler/host_process.hpp"

#include <fmt/format.h>

#include <array>

#include "sampler/host_cores.hpp"
#include "sampler/host_text.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {

std::optional<ProcessCounters> ProcessCounters::read(pid_t pid) {
  constexpr std::int64_t exiting_flag = 0x4;
  constexpr std::int64_t fork_without_exec_flag = 0x40;
  const std::string folder = fmt::format("/proc/{}/", pid);
  // This comes first, so that a process which is giving up its memory is seen to be exiting.
  const std::string status = host_text(folder + "status");
  const std::string stat = host_text(folder + "stat");
  // The program's name, in parentheses, may hold anything.
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  std::string_view words = std::string_view(stat).substr(name_end + 2);
  const bool is_zombie = words.starts_with('Z') || words.starts_with('X');
  std::array<std::int64_t, 23> field{};  // as numbered in proc(5)
  for (std::int64_t& each : std::span(field).subspan(3))
    each = static_cast<std::int64_t>(take_number(words));
  // The first thread may end while others still run.
  if ((is_zombie || (field[9] & exiting_flag) != 0) && field[20] <= 1) return std::nullopt;

  const std::string io = host_text(folder + "io");
  ProcessCounters counters{.parent = static_cast<pid_t>(field[4]),
                           .is_fork = (field[9] & fork_without_exec_flag) != 0,
                           .is_named_as_worker = stat.find("(pt_data_worker)") != std::string::npos,
                           .start_ticks = field[22],
                           .threads = field[20],
                           .cpu_ms = ticks_to_ms(field[14] + field[15]),
                           .system_ms = ticks_to_ms(field[15]),
                           .reaped_cpu_ms = ticks_to_ms(field[16] + field[17]),
                           .anonymous_kib = number_named(status, "RssAnon:"),
                           .shared_memory_kib = number_named(status, "RssShmem:").value_or(0),
                           .mapped_kib = number_named(status, "RssFile:"),
                           .peak_resident_kib = number_named(status, "VmHWM:"),
                           .read_bytes = number_named(io, "read_bytes:"),
                           .written_bytes = number_named(io, "write_bytes:")};
  // Some sandboxes count no faults, and give only the sum of the memory.
  if (field[10] > 0) {
    counters.minor_faults = field[10];
    counters.major_faults = field[12];
  }
  if (!counters.anonymous_kib) counters.anonymous_kib = number_named(status, "VmRSS:");
  if (counters.anonymous_kib)
    *counters.anonymous_kib += number_named(status, "VmSwap:").value_or(0);
  return counters;
}

}  // namespace trainprof::sampler
