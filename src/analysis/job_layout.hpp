// The layout of a recorded job: `job_layout(run).coordinates(rank)` is that rank's place, if known.
#pragma once

#include "model/found_layout.hpp"
#include "model/job.hpp"
#include "model/roster.hpp"

namespace trainprof::analysis {

// It points into the attempt's processes.
model::FactsByRank facts_by_rank(const model::Attempt& attempt);

model::FoundLayout job_layout(const model::Job& job, const model::Attempt& attempt);

// Of the main attempt.
model::FoundLayout job_layout(const model::RecordedJob& run);

}  // namespace trainprof::analysis
