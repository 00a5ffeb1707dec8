// Finds the steps in which an excess is steady: all of them, or some stretches.
#pragma once

#include "analysis/diagnosis/step_series.hpp"

namespace trainprof::analysis {

NoiseModel noise_of(const WhatIf& what_if, std::size_t rank_index);

// The rows of the stretches in which it is steadily slow, which may be all or none.
Rows slow_rows(std::span<const Excess> steps, NoiseModel noise = {});

}  // namespace trainprof::analysis
