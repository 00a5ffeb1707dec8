// What the report says of a job's nodes: which are missing, and how their clocks compare.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

// The last step of analysis.
inline void describe_nodes(const model::RecordedJob& /*run*/, Result& /*result*/) {}

}  // namespace trainprof::analysis
