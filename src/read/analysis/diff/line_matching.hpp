// Finds each line of BEFORE in AFTER, though the code was edited and moved in between. No source
// text is stored, so lines are known by their file and function, their order, and what they do.
#pragma once

#include "analysis/diff/sampled_code.hpp"

namespace trainprof::analysis {

struct LineRef {
  const model::Function* function = nullptr;
  const SampledLine* time = nullptr;

  explicit operator bool() const { return time != nullptr; }
};

// One side is empty for a line that only the other has.
struct LinePair {
  LineRef before;
  LineRef after;
};

// Has each line that has time of its own, once. `step_seconds` says what is a long time.
std::vector<LinePair> match_lines(const SampledCode& before, const SampledCode& after,
                                  double step_seconds);

}  // namespace trainprof::analysis
