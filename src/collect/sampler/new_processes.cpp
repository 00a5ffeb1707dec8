#include "sampler/new_processes.hpp"

#include <array>

#include "base/clock.hpp"
#include "base/processes.hpp"

namespace trainprof::sampler {
namespace {

constexpr pid_t max_ids_tried = 256;
// Listing takes this share of the time at most.
constexpr std::int64_t listing_pause_ratio = 2000;

}  // namespace

std::vector<FoundProcess> NewProcesses::take(std::int64_t now_ns) {
  std::array<char, 128> buffer;
  std::string_view text = load_.read(buffer);
  text.remove_prefix(text.rfind(' ') + 1);
  const auto last_pid = static_cast<pid_t>(take_number(text));
  const pid_t before = std::exchange(last_pid_, last_pid);
  // Some sandboxes always say 0.
  const bool is_known = before > 0 && last_pid >= before && last_pid - before <= max_ids_tried;
  has_missed_some_ = has_missed_some_ || !is_known;

  std::vector<FoundProcess> found;
  const auto look_at = [&](pid_t pid) {
    const auto stat = base::stat_process(pid);
    if (stat && !stat->is_thread && !stat->has_ended) found.push_back({pid, stat->parent});
    return stat.has_value();
  };
  for (const pid_t pid : std::exchange(absent_, {})) look_at(pid);
  for (pid_t pid = before + 1; is_known && pid <= last_pid; ++pid) {
    if (!look_at(pid)) absent_.push_back(pid);
  }
  if (has_missed_some_ && now_ns >= next_listing_ns_) {
    has_missed_some_ = false;
    const std::int64_t began_ns = base::thread_cpu_ns();
    for (const base::ProcessStat& each : base::living_descendants())
      found.push_back({each.pid, each.parent});
    next_listing_ns_ = now_ns + listing_pause_ratio * (base::thread_cpu_ns() - began_ns);
  }
  return found;
}

}  // namespace trainprof::sampler
