// Finds the steps in which an excess is steady: all of them, some stretches, or a trend.
#pragma once

#include "analysis/diagnosis/step_series.hpp"

namespace trainprof::analysis {

inline constexpr std::size_t min_stretch_steps = 10;

NoiseModel noise_of(const WhatIf& what_if, std::size_t rank_index);

// The rows of the stretches in which it is steadily slow, which may be all or none.
Rows slow_rows(std::span<const Excess> steps, NoiseModel noise = {});

// A rise along one line through all steps.
struct Trend {
  std::vector<Excess> line;  // from 0 on
  double distance = 0;       // the steps' mean one, from that line
  bool is_clear = false;     // whether it rises far beyond that
};
// Nothing if the steps are few, or do not rise.
std::optional<Trend> trend_of(std::span<const Excess> steps);

// " It grows with each step.", if so.
std::string_view note_on_growth(std::span<const Excess> steps);

}  // namespace trainprof::analysis
