// How long a pipeline with a known schedule takes for a step, if its micro-batches are alike.
#pragma once

#include "analysis/diagnosis/what_if.hpp"

namespace trainprof::analysis {

// `stages` has the work of each, in order.
float pipeline_seconds(std::span<const Cell> stages, Schedule schedule, float micro_batches);

}  // namespace trainprof::analysis
