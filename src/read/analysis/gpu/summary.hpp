// Summarises one process's GPU activity: joins events to their launches, then sweeps them by time.
#pragma once

#include "analysis/gpu/steps.hpp"

namespace trainprof::analysis {

// Also fills in the GPU times of `steps`, and adds to `notes` what had to be left out.
GpuResult summarise_gpu(GpuRecords& records, GpuSteps& steps, std::vector<std::string>& notes);

// Whether a process's waiting is taken from its kernels: its steps were timed on the host, and it
// communicates on the GPU. Ranks that communicate on the host also wait there.
bool waits_in_kernels(const GpuResult& gpu, const StepSpool& steps);
// Of a rank that waits in kernels. Without launches, its idle GPU may be waiting for other ranks or
// for its own host, so it is not blamed for that time, unless the job has no other rank. If that
// makes it late, matched collectives will show it.
bool is_idle_waiting(const GpuResult& gpu, const model::Process& process);

// The steps whose waiting the report takes from kernels, with the phases that it gives them, by
// their beginnings.
std::vector<model::Step> steps_with_kernel_waits(const model::RecordedJob& run,
                                                 const model::Process& process);

}  // namespace trainprof::analysis
