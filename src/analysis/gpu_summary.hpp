// Summarises one process's GPU activity: joins events to their launches, then sweeps them by time.
#pragma once

#include "analysis/gpu_records.hpp"
#include "analysis/rank_summary.hpp"

namespace trainprof::analysis {

// Adds to a summary that already has the process's steps.
void summarise_gpu(GpuRecords& records, const model::Process& process, StepSampling sampling,
                   RankSummary& summary);

}  // namespace trainprof::analysis
