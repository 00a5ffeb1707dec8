// From a recorded job to its result. Does no I/O of its own.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

Result analyse(const model::RecordedJob& run);

}  // namespace trainprof::analysis
