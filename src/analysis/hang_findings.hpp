// The hangs that were seen while the job ran, as findings.
#pragma once

#include "analysis/result.hpp"
#include "model/roster.hpp"

namespace trainprof::analysis {

inline std::vector<Finding> find_hangs(const model::Job& /*job*/,
                                       const model::Attempt& /*attempt*/) {
  return {};
}

}  // namespace trainprof::analysis
