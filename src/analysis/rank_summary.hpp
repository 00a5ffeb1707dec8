// Streams one rank's events into its part of the result.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

struct RankSummary {
  RankResult result;
  RankSteps steps;
  std::vector<CapturedSteps> captured_steps;  // for each of the job's captures
  std::vector<std::string> notes;
};

RankSummary summarise_rank(const model::RecordedJob& run, const model::Process& process, int rank,
                           StepSampling sampling, const StepObserver& observer = {});

}  // namespace trainprof::analysis
