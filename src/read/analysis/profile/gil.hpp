// Says where a rank is slow because another thread holds the GIL.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

// After the findings have their lines. The wait is spread over all phases, so where every rank has
// much of it, it is a finding of its own, in place of those on its parts.
void explain_by_gil(AttemptResult& attempt, const Profile& profile);

}  // namespace trainprof::analysis
