#include "sampler/host_cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "sampler/host_text.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {

std::int64_t ticks_to_ms(std::int64_t ticks) { return ticks * 1000 / ::sysconf(_SC_CLK_TCK); }

void CoreTimes::read(pid_t thread, model::HostReading& reading) {
  using enum model::HostGauge;
  std::array<cpu_set_t, 8> allowed{};  // for the 8,192 CPUs that a kernel can have
  if (::sched_getaffinity(thread, sizeof(allowed), allowed.data()) != 0) return;
  reading[cpus] = CPU_COUNT_S(sizeof(allowed), allowed.data());
  reading[cpu_set_id] = id_of({reinterpret_cast<const char*>(allowed.data()), sizeof(allowed)});

  const std::string text = host_text("/proc/stat");
  std::string_view lines = text;
  take_until(lines, '\n');  // the sum
  std::int64_t found = 0;
  while (lines.starts_with("cpu")) {
    std::string_view line = take_until(lines, '\n').substr(3);
    const std::size_t cpu = take_number(line);
    // user, nice, system, idle, iowait, irq, softirq, steal
    std::array<std::int64_t, 8> times{};
    for (std::int64_t& time : times) time = static_cast<std::int64_t>(take_number(line));
    const Ticks now{times[3] + times[4], times[7]};
    if (now.idle + times[0] == 0) continue;  // a sandbox that counts nothing
    Ticks& last = by_cpu_.try_emplace(cpu, now).first->second;
    const Ticks more{std::max<std::int64_t>(0, now.idle - last.idle),
                     std::max<std::int64_t>(0, now.stolen - last.stolen)};
    last = {last.idle + more.idle, last.stolen + more.stolen};
    if (CPU_ISSET_S(cpu, sizeof(allowed), allowed.data())) {
      own_ = {own_.idle + more.idle, own_.stolen + more.stolen};
      ++found;
    } else {
      others_idle_ += more.idle;
    }
  }
  if (found != reading[cpus]) return;  // as where a container's CPUs are numbered anew
  reading[cpus_idle_ms] = ticks_to_ms(own_.idle);
  reading[cpus_stolen_ms] = ticks_to_ms(own_.stolen);
  reading[other_cpus_idle_ms] = ticks_to_ms(others_idle_);
}

}  // namespace trainprof::sampler
