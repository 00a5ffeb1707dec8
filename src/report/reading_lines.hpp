// What the terminal summary says of the GPUs' memory and health.
#pragma once

#include <string>
#include "analysis/result.hpp"

namespace trainprof::report {

inline std::string reading_lines(const analysis::AttemptResult& /*attempt*/) { return ""; }

}  // namespace trainprof::report
