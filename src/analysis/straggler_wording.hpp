// What is said of stragglers, or of their absence.
#pragma once

#include "analysis/result.hpp"
#include "analysis/slow_ranks.hpp"

namespace trainprof::analysis {

Finding describe(const WhatIf& what_if, const SlowRanks& slow, double lost_share);

std::string explain_none(const WhatIf& what_if);

}  // namespace trainprof::analysis
