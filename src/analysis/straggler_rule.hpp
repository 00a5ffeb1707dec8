// Decides whether a rank is slow, and when, from how far it exceeds what it is held against.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace trainprof::analysis {

struct Excess {
  std::uint32_t row;  // in the step table
  float seconds;
  float step_seconds;
};

using Rows = std::vector<std::size_t>;  // in order

// The rows of the stretches in which it is steadily slow, which may be all or none.
// `strictness` multiplies the excess that it takes, unless that stands clear of all noise.
Rows slow_rows(std::span<const Excess> steps, double strictness = 1);

// The rows in which it is far out of its usual range.
Rows spiking_rows(std::span<const Excess> steps);

std::vector<Excess> only_at(std::span<const Excess> steps, const Rows& rows);

// Of at least one step.
double median_in(std::span<const Excess> steps, float Excess::*field = &Excess::seconds);
double sum_of(std::span<const Excess> steps, float Excess::*field = &Excess::seconds);

}  // namespace trainprof::analysis
