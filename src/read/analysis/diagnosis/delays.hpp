// Finds delays that come and go. Noise strikes every rank alike, each phase as often as it is long,
// and is rarer the longer it is. Delays are a fault if they break these rules by more than chance.
#pragma once

#include "analysis/diagnosis/step_series.hpp"

namespace trainprof::analysis {

using SlowRows = std::map<std::size_t, Rows>;  // by rank index

struct Delays {
  SlowRows rows;
  double seconds = 0;              // the median one
  double usual_seconds = 0;        // by which a step without one is over the baseline
  bool are_of_some_ranks = false;  // or else any rank may have one
  bool are_of_one_size = false;
  bool are_ranks_certain = false;  // the ranks' counts alone are beyond chance
};

// Delays of single ranks, over the fastest ranks of the same step. `times` are in `measure`.
std::optional<Delays> find_own_delays(const WhatIf& what_if, const StageTimes& times,
                                      Measure measure);

// Delays that the ranks share, over their faster steps. All ranks have the same rows.
std::optional<Delays> find_shared_delays(const WhatIf& what_if, const StageTimes& times,
                                         Measure measure);

}  // namespace trainprof::analysis
