// Sums up one rank's host readings, in bounded memory.
#pragma once

#include <span>

#include "analysis/host/host_usage.hpp"
#include "analysis/steps/step_ends.hpp"
#include "model/host_readings.hpp"
#include "model/process.hpp"

namespace trainprof::analysis {

class HostSummary {
 public:
  // Readings come in order, and so do steps, but either may be far ahead of the other.
  void add(std::span<const model::HostReading> readings);
  void add(const model::Step& step) { step_ends_.add(step); }

  // Nothing without readings.
  std::optional<HostUsage> finish(const model::Process& process) const;

 private:
  // Stands for a run of readings.
  struct Point {
    std::int64_t time_ns = 0;  // of the last, as are the next four
    HostLoad totals;
    std::optional<std::int64_t> cpus;
    std::optional<std::int64_t> cpu_set_id;
    std::optional<MemoryRoom> room;
    std::optional<double> resident_bytes;                                // the most
    std::array<std::optional<MemorySample>, memory_holder_count> least;  // which a leak raises
  };
  struct Join {
    Point operator()(const Point& earlier, Point later) const;
  };

  void add(const model::HostReading& reading);
  Point point_of(const model::HostReading& reading) const;
  void add_steps(HostUsage& usage) const;

  StepEnds step_ends_;
  Thinned<Point, 1024, Join> points_;
  model::HostReading first_;    // of each gauge
  model::HostReading highest_;  // likewise
  model::HostReading latest_;   // whole
  std::optional<double> peak_bytes_;
};

}  // namespace trainprof::analysis
