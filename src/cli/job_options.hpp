// The layout and model options of `report` and `export`, which override what a job recorded.
#pragma once

#include "cli/arguments.hpp"
#include "model/job.hpp"

namespace trainprof::cli {

// Throws Error if they do not fit the job.
void apply_job_options(const Invocation& call, model::RecordedJob& run);

}  // namespace trainprof::cli
