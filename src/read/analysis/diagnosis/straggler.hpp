// The parts of the straggler rule. slow_ranks.cpp and slow_stage.cpp find the slow ranks,
// slow_phases.cpp splits what each loses by phase, slow_gpu.cpp decides why it is slow,
// straggler.cpp groups and costs them, and straggler_wording.cpp writes the findings.
#pragma once

#include "analysis/diagnosis/delays.hpp"
#include "analysis/diagnosis/stretches.hpp"
#include "analysis/result.hpp"

namespace trainprof::analysis {

// One fault of one rank, which may have others.
struct SlowRank {
  enum Basis : std::uint8_t { peers, own_past, other_stages };  // the baseline

  std::size_t rank_index = 0;
  Basis basis = peers;
  bool is_on_and_off = false;
  bool is_slight = false;        // within a host's noise, so it counts only as a slow GPU
  std::vector<Excess> excesses;  // of the steps in which it is slow; never empty
  model::Phase cause = model::other;
  double own_seconds = 0;  // a step, in that phase
  double usual_seconds = 0;
  // Another phase that has much of the excess, and how much a step.
  std::optional<std::pair<model::Phase, double>> second_cause;

  bool is_in_both_passes = false;     // they are slower by similar factors
  std::optional<double> token_ratio;  // its tokens over its peers'
  std::optional<double> input_ratio;  // that, or else the same of its inputs' sizes
  // Where it is not `phase`, the seconds above are of its GPU's compute or idle time.
  enum Fault : std::uint8_t { phase, slow_gpu, larger_inputs, more_compute, slow_host };
  Fault fault = phase;
  bool has_larger_inputs = false;  // and they explain the excess
};

using SlowRanks = std::vector<const SlowRank*>;  // with one fault, in the table's order

RankIndices indices_of(const SlowRanks& slow);

// The rows in which any of the ranks is slow.
Rows rows_of(const SlowRanks& slow, std::size_t all_rows);

// In synchronous training all ranks have the same step time, and the slow one is that which waits
// least. So a rank's work, its step less its waiting, is compared with that of its stage's others.
std::vector<SlowRank> slower_than_peers(const WhatIf& what_if, const RankIndices& group);

// A busy host can make the GPU's steps so uneven that a slow GPU does not stand out in them. Its
// kernels still do.
std::vector<SlowRank> slower_in_kernels(const AttemptResult& attempt, const WhatIf& what_if,
                                        const RankIndices& group);

// For a stage whose ranks are all equally slow, or that has only one rank.
std::vector<SlowRank> slow_as_a_stage(const WhatIf& what_if, std::size_t group);

// Returns a rank's excesses over its baseline.
using Comparison = std::function<std::vector<Excess>(std::size_t rank_index, Measure)>;

// Compares with the median of `peers` in the same step.
Comparison beside_peers(const WhatIf& what_if, RankIndices peers);

// The ranks that are slow in one measure, and what shows it.
struct Suspects {
  SlowRows rows;
  std::set<std::size_t> on_and_off;
  Comparison compare;
};
using SuspectSearch = std::function<Suspects(const StageTimes&, Measure)>;

// Searches each phase of the ranks, and then the work that those faults leave.
std::vector<SlowRank> find_slow_phases(const WhatIf& what_if, const RankIndices& ranks,
                                       const SuspectSearch& search);

// Finds the cause and the excess of a rank whose work is slow in `rows`.
std::optional<SlowRank> measure_slow_rank(const WhatIf& what_if, std::size_t rank_index,
                                          const Rows& rows, const Comparison& compare);

// How much work a rank has relative to `other`: what its compute kernels would take on that GPU,
// over what that GPU's own take. Kernels that `other` lacks count as measured. Unknown unless both
// were captured in the same steps.
std::optional<double> work_ratio(const RankResult& rank, const RankResult& other);

// A stage's ranks, if all their GPUs are slower than those of most other stages with the same kind
// of layers.
std::vector<SlowRank> slower_than_other_stages(const AttemptResult& attempt, const WhatIf& what_if,
                                               std::size_t group);

// Sets the fault of each of a stage's slow ranks. Kernels decide if they were captured in the slow
// steps, and otherwise the phases timed on the GPU. Ranks marked `is_slight` are removed unless
// their GPU is slow.
void find_faults(const AttemptResult& attempt, const WhatIf& what_if, std::vector<SlowRank>& slow);

// Whether most of a rank's compute kernels take longer than those of the same name on another, by
// enough to make up much of `excess_share` of that one's compute.
bool are_same_kernels_slower(const RankResult& rank, const RankResult& other, double excess_share);

Finding describe(const AttemptResult& attempt, const WhatIf& what_if, const SlowRanks& slow,
                 double lost_share);

// For ranks whose GPUs compute longer than their peers', where it is not known why.
std::string advice_on_more_compute(bool is_one);

// Says in the messages where fixing one fault gains its share only after a worse one is fixed.
void note_masked_faults(std::span<Finding> findings, std::span<const double> shares_alone);

// `kernels` has the captured steps, if they were searched because `what_if` could not be trusted.
StragglerSearch explain_no_straggler(const AttemptResult& attempt, const WhatIf& what_if,
                                     const WhatIf* kernels);

}  // namespace trainprof::analysis
