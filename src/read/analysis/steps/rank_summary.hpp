// Reads one rank's events, and summarises them as its part of the result.
#pragma once

#include "analysis/profile/profile_builder.hpp"
#include "analysis/result.hpp"
#include "analysis/steps/long_steps.hpp"
#include "analysis/time/step_totals.hpp"

namespace trainprof::analysis {

struct RankSummary {
  RankResult result;
  RankSteps steps;
  std::vector<CapturedSteps> captured_steps;  // for each of the job's captures
  std::vector<std::string> notes;
  std::vector<LongStep> long_steps;
  StepTotals totals;
  ProcessProfile profile;
};

// Ranks may be summarised side by side: both observers are called through base::in_order, so
// `observer` must outlive the task.
RankSummary summarise_rank(const model::RecordedJob& run, const model::Process& process, int rank,
                           StepSampling sampling, const StepObserver& observer = {},
                           const CommKernelObserver& on_comm_kernel = {});

}  // namespace trainprof::analysis
