// From a recorded job to its result. Does no I/O of its own.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

Result analyse(const model::RecordedJob& run, const StepObserver& observer = {});

}  // namespace trainprof::analysis
