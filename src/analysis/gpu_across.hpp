// Compares the ranks' GPU activity.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

inline void compare_gpus(AttemptResult& /*attempt*/) {}

}  // namespace trainprof::analysis
