#include "sampler/host_threads.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/clock.hpp"
#include "sampler/host_text.hpp"
#include "sampler/proc_file.hpp"

namespace trainprof::sampler {
namespace {

constexpr std::int64_t busy_parts = 8;  // a thread is busy with one such part of the busiest's time

// A pool's threads have the name of the thread that started them. These have their own.
bool is_service_thread(const std::string& folder) {
  const std::string name = host_text(folder + "/comm");
  return std::ranges::any_of(
      std::array{"pt_gloo", "gloo", "pt_nccl", "NCCL", "cuda", "pt_autograd", "pt_data_pin"},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::optional<SchedulerTimes> SchedulerTimes::read(const std::string& folder) {
  const std::string text = host_text(folder + "/schedstat");
  std::string_view words = text;
  const SchedulerTimes times{static_cast<std::int64_t>(take_number(words)),
                             static_cast<std::int64_t>(take_number(words))};
  const std::uint64_t turns = take_number(words);
  return turns > 0 ? std::optional(times) : std::nullopt;
}

SchedulerTimes SchedulerTimes::since(const SchedulerTimes& earlier) const {
  if (cpu_ns < earlier.cpu_ns || queue_ns < earlier.queue_ns) return *this;
  return {cpu_ns - earlier.cpu_ns, queue_ns - earlier.queue_ns};
}

void ThreadTimes::read(pid_t pid, pid_t trainer, model::HostReading& reading) {
  using enum model::HostGauge;
  const auto folder_of = [pid](pid_t id) { return fmt::format("/proc/{}/task/{}", pid, id); };
  std::map<pid_t, SchedulerTimes> living;
  std::vector<std::pair<std::int64_t, pid_t>> cpu_ns;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", pid), error), end;
       entry != end; entry.increment(error)) {
    const auto id =
        static_cast<pid_t>(leading_number(entry->path().filename().native()).value_or(0));
    const std::optional<SchedulerTimes> times = SchedulerTimes::read(entry->path());
    if (!times) continue;
    const SchedulerTimes more = times->since(by_thread_[id]);
    living[id] = *times;
    queue_ns_ += more.queue_ns;
    if (more.cpu_ns > 0) cpu_ns.emplace_back(more.cpu_ns, id);
    if (id == trainer)
      trainer_ = {trainer_.cpu_ns + more.cpu_ns, trainer_.queue_ns + more.queue_ns};
  }
  if (living.empty()) return;
  // A listing can pass over a thread while another ends, and it must not then count as new.
  for (const auto& [id, times] : by_thread_) {
    if (!living.contains(id) && std::filesystem::exists(folder_of(id), error)) living[id] = times;
  }
  by_thread_ = std::move(living);

  reading[queue_ms] = queue_ns_ / base::ns_per_ms;
  reading[trainer_cpu_ms] = trainer_.cpu_ns / base::ns_per_ms;
  reading[trainer_queue_ms] = trainer_.queue_ns / base::ns_per_ms;
  const std::int64_t most_ns = cpu_ns.empty() ? 0 : std::ranges::max(cpu_ns).first;
  reading[compute_threads] = std::ranges::count_if(cpu_ns, [&](const auto& thread) {
    return thread.first * busy_parts >= most_ns &&
           (thread.second == trainer || !is_service_thread(folder_of(thread.second)));
  });
}

}  // namespace trainprof::sampler
