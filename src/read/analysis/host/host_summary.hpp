// Sums up one rank's host readings, in bounded memory.
#pragma once

#include <span>

#include "analysis/host/host_usage.hpp"
#include "model/process.hpp"
#include "model/steps.hpp"

namespace trainprof::analysis {

class HostSummary {
 public:
  // Readings come in order, and so do steps, but either may be far ahead of the other.
  void add(std::span<const model::HostReading> /*readings*/) {}
  void add(const model::Step& /*step*/) {}

  // Nothing without readings.
  std::optional<HostUsage> finish(const model::Process& /*process*/) const { return {}; }
};

}  // namespace trainprof::analysis
