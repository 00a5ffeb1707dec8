#include "sampler/host_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "sampler/host_shared_pages.hpp"
#include "sampler/host_text.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::int64_t min_reading_gap_ns = 50 * base::ns_per_ms;
constexpr std::int64_t max_reading_gap_ns = 15 * base::ns_per_second;
constexpr std::int64_t reading_gaps_in_age = 50;
// Readings, and apart from them the estimates of shared pages, take one part in so many of a core:
// 2% at first, and 0.04% after four minutes.
constexpr std::int64_t min_rest_ratio = 50;
constexpr std::int64_t max_rest_ratio = 2500;
constexpr std::int64_t age_for_each_rest_ratio_ns = 100 * base::ns_per_ms;

}  // namespace

std::optional<model::HostReading> HostMonitor::read(const RankProcesses& rank,
                                                    std::int64_t now_ns) {
  using enum model::HostGauge;
  if (!began_ns_ || (rank.has_stepped && !has_stepped_)) began_ns_ = sharing_due_ns_ = now_ns;
  has_stepped_ = has_stepped_ || rank.has_stepped;
  const std::int64_t gap_ns = std::clamp((now_ns - *began_ns_) / reading_gaps_in_age,
                                         min_reading_gap_ns, max_reading_gap_ns);
  due_ns_ = now_ns + gap_ns;
  // This comes before the counters, or pages that the rank frees in between would count twice.
  if (now_ns >= sharing_due_ns_) estimate_sharing(now_ns);

  const std::int64_t start_cpu_ns = base::thread_cpu_ns();
  const std::optional<ProcessCounters> own = ProcessCounters::read(rank.pid);
  if (!own) return std::nullopt;
  model::HostReading reading{.time_ns = now_ns - now_ns % base::ns_per_ms};
  reading[cpu_ms] = own->cpu_ms;
  reading[system_ms] = own->system_ms;
  reading[minor_faults] = own->minor_faults;
  reading[major_faults] = own->major_faults;
  reading[threads] = own->threads;
  if (own->anonymous_kib) reading[memory_kib] = *own->anonymous_kib + own->shared_memory_kib;
  reading[mapped_kib] = own->mapped_kib;
  reading[peak_resident_kib] = own->peak_resident_kib;
  threads_.read(rank.pid, rank.trainer, reading);
  cores_.read(rank.trainer, reading);
  reading[host_available_kib] = number_named(host_text("/proc/meminfo"), "MemAvailable:");
  read_cgroups(rank.pid, reading);
  follow_children(rank, *own);
  due_ns_ = std::max(due_ns_, now_ns + rest_after(base::thread_cpu_ns() - start_cpu_ns, now_ns));

  add_children(*own, reading);
  // A child that has ended is in no process's counters until it is waited for.
  for (const model::HostGauge total : {children_cpu_ms, read_kib, written_kib}) {
    if (reading[total])
      highest_[total] = reading[total] = std::max(reading[total], highest_[total]);
  }
  return reading;
}

std::int64_t HostMonitor::rest_after(std::int64_t cost_ns, std::int64_t now_ns) const {
  const std::int64_t age_ns = now_ns - began_ns_.value_or(now_ns);
  return cost_ns * std::clamp(age_ns / age_for_each_rest_ratio_ns, min_rest_ratio, max_rest_ratio);
}

void HostMonitor::read_cgroups(pid_t pid, model::HostReading& reading) {
  // A process may be moved, as by a launcher that starts it first.
  if (std::string text = host_text(fmt::format("/proc/{}/cgroup", pid)); text != membership_) {
    membership_ = std::move(text);
    cgroups_ = Cgroups(membership_, host_text("/proc/self/mountinfo"));
  }
  cgroups_.read(reading);
}

void HostMonitor::follow_children(const RankProcesses& rank, const ProcessCounters& own) {
  std::map<pid_t, Child> living;
  for (const auto& [pid, has_loader_stack] : rank.children) {
    const std::optional<ProcessCounters> now = ProcessCounters::read(pid);
    if (!now) continue;
    // Without stack samples, only its name tells.
    const bool is_loader_worker = has_loader_stack || now->is_named_as_worker;
    const auto known = children_.find(pid);
    const bool is_new =
        known == children_.end() || known->second.counters.start_ticks != now->start_ticks;
    Child& child = living[pid] = is_new ? Child() : known->second;
    // Until its pages are looked at, a fork is taken to have written to none.
    if (is_new) child.shared_kib = std::min(now->anonymous_kib, own.anonymous_kib).value_or(0);
    if (!now->is_fork) child.shared_kib = 0;
    if (!is_loader_worker) {
      helper_cpu_ms_ += std::max<std::int64_t>(0, now->cpu_ms - child.counters.cpu_ms);
    } else if (const auto times = SchedulerTimes::read(fmt::format("/proc/{}", pid))) {
      worker_queue_ns_ += times->since(std::exchange(child.times, *times)).queue_ns;
    }
    child.counters = *now;
    child.is_loader_worker = is_loader_worker;
  }
  children_ = std::move(living);
}

// Of one fork at a time, so that the sampler is never held up for long.
void HostMonitor::estimate_sharing(std::int64_t now_ns) {
  const auto next = std::ranges::min_element(children_, {}, [](const auto& each) {
    return std::pair(!each.second.counters.is_fork, each.second.estimated_ns);
  });
  if (next == children_.end() || !next->second.counters.is_fork) return;
  Child& child = next->second;
  const auto forks = std::ranges::count_if(children_, [&](const auto& each) {
    return each.second.counters.is_fork && each.second.counters.parent == child.counters.parent;
  });
  const std::int64_t start_cpu_ns = base::thread_cpu_ns();
  child.shared_kib =
      estimate_shared_kib(next->first, child.counters.parent, static_cast<int>(forks))
          .value_or(child.shared_kib);
  child.estimated_ns = now_ns;
  sharing_due_ns_ = now_ns + rest_after(base::thread_cpu_ns() - start_cpu_ns, now_ns);
}

void HostMonitor::add_children(const ProcessCounters& own, model::HostReading& reading) const {
  using enum model::HostGauge;
  ProcessCounters sum = own;
  std::int64_t worker_count = 0;
  std::int64_t worker_kib = 0;
  std::int64_t helper_kib = 0;
  for (const auto& [pid, child] : children_) {
    const ProcessCounters& its = child.counters;
    sum.reaped_cpu_ms += its.cpu_ms + its.reaped_cpu_ms;
    if (sum.read_bytes) *sum.read_bytes += its.read_bytes.value_or(0);
    if (sum.written_bytes) *sum.written_bytes += its.written_bytes.value_or(0);
    worker_count += child.is_loader_worker ? 1 : 0;
    // Shared memory is taken to be the same in all, so only the largest amount counts.
    const std::int64_t more_shared_kib =
        std::max<std::int64_t>(0, its.shared_memory_kib - sum.shared_memory_kib);
    sum.shared_memory_kib += more_shared_kib;
    (child.is_loader_worker ? worker_kib : helper_kib) +=
        std::max<std::int64_t>(0, its.anonymous_kib.value_or(0) - child.shared_kib) +
        more_shared_kib;
  }
  reading[children_cpu_ms] = sum.reaped_cpu_ms;
  reading[helper_cpu_ms] = helper_cpu_ms_;
  reading[workers] = worker_count;
  if (reading[queue_ms]) reading[worker_queue_ms] = worker_queue_ns_ / base::ns_per_ms;
  if (sum.read_bytes) reading[read_kib] = *sum.read_bytes / 1024;
  if (sum.written_bytes) reading[written_kib] = *sum.written_bytes / 1024;
  if (!own.anonymous_kib) return;
  reading[worker_memory_kib] = worker_kib;
  reading[helper_memory_kib] = helper_kib;
}

}  // namespace trainprof::sampler
