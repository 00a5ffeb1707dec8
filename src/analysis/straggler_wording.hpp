// What is said of stragglers, or of their absence.
#pragma once

#include "analysis/result.hpp"
#include "analysis/slow_ranks.hpp"

namespace trainprof::analysis {

Finding describe(const WhatIf& what_if, const SlowRanks& slow, double lost_share);

// Adds to the messages where one fault's share is gained only once the one before it is mended.
void say_what_hides(std::span<Finding> findings, std::span<const double> shares_alone);

std::string explain_none(const WhatIf& what_if);

}  // namespace trainprof::analysis
