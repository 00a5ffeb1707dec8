// What the terminal summary says of GPU activity. Each is empty if it has no data.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::report {

// Where the GPUs' time goes, in a sentence or two.
std::string gpu_verdict(const analysis::Result& result);

// The same for a few ranks, as shares that add up to the whole.
std::string gpu_table(const analysis::AttemptResult& attempt);

std::string longest_kernels(const analysis::AttemptResult& attempt);
std::string longest_collectives(const analysis::AttemptResult& attempt);

}  // namespace trainprof::report
