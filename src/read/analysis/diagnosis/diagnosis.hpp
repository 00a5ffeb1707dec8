// Finds what slows a job down, by applying the rules of docs/findings.md in their order.
#pragma once

#include "analysis/result.hpp"
#include "analysis/steps/stall_log.hpp"
#include "analysis/steps/step_table.hpp"

namespace trainprof::analysis {

// Adds findings after those that the attempt has, the most costly first, and sets
// `straggler_search`.
void diagnose(const StepTable& table, Stalls stalls, AttemptResult& attempt);

// Start-up, and what follows the last step. That is no training time, so they have only
// `lost_seconds`.
std::vector<Finding> diagnose_outside_steps(const Result& result);

}  // namespace trainprof::analysis
