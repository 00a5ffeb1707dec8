// Finds where a series of times rises above its own past, at once or bit by bit.
#pragma once

#include "analysis/diagnosis/stretches.hpp"

namespace trainprof::analysis {

inline constexpr std::size_t min_steps_before = 3;
inline constexpr std::size_t past_blocks = 20;  // into which a long series is cut

struct Rise {
  Rows before;
  std::vector<Excess> excesses;  // of the slow steps, without their noise
  bool is_gradual = false;
  bool is_on_and_off = false;
};

std::optional<Rise> find_rise(std::span<const Excess> steps, NoiseModel noise);

std::vector<Excess> excess_over_level(std::span<const Excess> steps, double seconds);

}  // namespace trainprof::analysis
