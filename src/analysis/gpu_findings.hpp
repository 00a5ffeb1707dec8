// The findings from GPU activity and readings. To the search for a straggler they add the cause of
// one whose phases do not tell it, and a rank that keeps the others waiting where the steps are too
// few to show that.
#pragma once

#include "analysis/result.hpp"
#include "analysis/what_if.hpp"

namespace trainprof::analysis {

// After compare_gpus and the search for stragglers.
void add_gpu_findings(AttemptResult& attempt, WhatIf& what_if);

}  // namespace trainprof::analysis
