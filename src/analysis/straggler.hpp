// In synchronous training all ranks have the same step time, and the straggler is the one that
// waits least. So a rank's work, its step less its waiting, is compared with its peers' median.
// Its peers are the ranks of its pipeline stage, since stages may differ in their work.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

// How `none_found` begins where more steps would settle it.
inline constexpr std::string_view too_few_steps = "No straggler can be named from so few steps";

struct StragglerSearch {
  std::vector<Finding> findings;          // one for each cause
  std::optional<std::string> none_found;  // the sentence to give instead
};

StragglerSearch find_stragglers(const StepTable& table);

}  // namespace trainprof::analysis
