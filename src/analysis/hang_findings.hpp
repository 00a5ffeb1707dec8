// The hangs that were seen while the job ran, as findings.
#pragma once

#include "analysis/result.hpp"
#include "model/roster.hpp"

namespace trainprof::analysis {

std::vector<Finding> find_hangs(const model::Job& job, const model::Attempt& attempt);

// Null if the attempt did not hang. Of several nodes' accounts, the first.
const model::Hang* hang_of(const model::Job& job, const model::Attempt& attempt);

// `seconds` as a share of the time from the attempt's first start to its last end.
std::optional<double> share_of_attempt(const model::Attempt& attempt, double seconds);

}  // namespace trainprof::analysis
