// Decides whether one rank is a straggler, and when, from how far its work exceeds its peers'.
#pragma once

#include <optional>
#include <span>

namespace trainprof::analysis {

inline constexpr std::size_t min_steps_to_judge = 5;

struct Excess {
  std::size_t row;  // in the step table
  double seconds;
  double step_seconds;
};

// The part of `steps` in which the rank is slow, if there is one.
std::optional<std::span<const Excess>> slow_stretch(std::span<const Excess> steps);

}  // namespace trainprof::analysis
