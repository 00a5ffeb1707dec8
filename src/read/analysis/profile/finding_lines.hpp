// Gives each finding the lines that hold its time.
#pragma once

#include "analysis/result.hpp"
#include "model/roster.hpp"

namespace trainprof::analysis {

// For the findings on an attempt's steps. It reads the ranks that they compare again.
void find_lines_in_steps(const model::RecordedJob& run, const model::Attempt& attempt,
                         AttemptResult& result, Profile& profile);

// For a finding on the time before the first step or after the last, from the job's hotspots.
void find_lines_outside_steps(const Profile& profile, Finding& finding);

}  // namespace trainprof::analysis
