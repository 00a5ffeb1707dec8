// Summarises one rank's gauges.
#pragma once

#include "model/gpu_events.hpp"

namespace trainprof::analysis {

struct Readings {};

class ReadingSummary {
 public:
  void add(const model::Reading& /*reading*/) {}
  Readings finish() { return {}; }
};

}  // namespace trainprof::analysis
