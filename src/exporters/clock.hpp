// The export's one clock: the wall clock, counted from the earliest event of the chosen ranks.
#pragma once

#include <optional>
#include <set>

#include "model/job.hpp"

namespace trainprof::exporters {

// These saturate, since the times of a damaged file may be anything.
std::int64_t wall_ns(const model::Process& process, std::int64_t time_ns);
std::int64_t since_origin_ns(const model::Process& process, std::int64_t time_ns,
                             std::int64_t origin_wall_ns);

struct Survey {
  std::uint64_t events = 0;
  std::optional<std::int64_t> earliest_wall_ns;
  std::optional<std::uint64_t> first_step;
  std::optional<std::uint64_t> last_step;
  // Those with GPU events, whose steps were timed on the host alone.
  std::set<const model::Process*> with_untimed_gpu_work;

  // Replays the process once.
  void add(const model::RecordedJob& run, const model::Process& process);
};

}  // namespace trainprof::exporters
