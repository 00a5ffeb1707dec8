// The times of one phase, step by step, and the baselines that they are compared with.
#pragma once

#include <map>

#include "analysis/diagnosis/noise.hpp"
#include "analysis/diagnosis/what_if.hpp"

namespace trainprof::analysis {

using Rows = std::vector<std::size_t>;             // in order
using Series = std::vector<float>;                 // for each judged row; NaN where it is unknown
using StageTimes = std::map<std::size_t, Series>;  // by rank index

// What is left of a phase once the faults found so far are removed; NaN if it was not recorded.
float seconds_in(const WhatIf& what_if, std::size_t rank_index, std::size_t row, Measure measure);
Series series_of(const WhatIf& what_if, std::size_t rank_index, Measure measure);
StageTimes times_of(const WhatIf& what_if, const RankIndices& ranks, Measure measure);

// False if even the longest time of each step is so near the shortest of all that no loss can be in
// it. That is quick to tell, and so it is for most phases.
bool may_hold_loss(const WhatIf& what_if, const RankIndices& ranks, Measure measure);

// In each step, the time that has this share of the ranks below it.
Series quantile_by_step(const StageTimes& times, double share);
// The time of the fastest eighth, which is healthy however many of the others are slow.
inline Series fast_times(const StageTimes& times) { return quantile_by_step(times, 1.0 / 8); }

std::vector<double> known_values(const Series& series);
// The time in the faster steps, which is healthy though most steps are slow. 0 if none is known.
double healthy_level(const Series& series);

std::vector<Excess> excesses_over(const WhatIf& what_if, const Series& series, double level);
Rows rows_in(std::span<const Excess> steps);
std::vector<Excess> only_at(std::span<const Excess> steps, const Rows& rows);
std::vector<Excess> except_at(std::span<const Excess> steps, const Rows& rows);

// 0 if it has no such row.
float seconds_at(std::span<const Excess> steps, std::size_t row);

struct Increase {
  double usual = 0;  // seconds a step
  double excess = 0;

  double share() const { return usual > 0 ? excess / usual : 0; }
};

// Whether both passes have grown by similar factors, and the phase by no larger one. That is one
// fault, and not one for each phase.
bool is_slower_like_passes(const std::function<Increase(model::Phase)>& increase_of,
                           model::Phase phase);

// The median of some ranks in each step, as the baseline for one rank.
class PeerMedians {
 public:
  PeerMedians(const WhatIf& what_if, const StageTimes& times, RankIndices peers);

  // A rank's excess over the median of the other peers, in each step that it and one of them
  // recorded.
  std::vector<Excess> excesses(std::size_t rank_index, const Series& own) const;

 private:
  // The values around the middle, from which the median with any one left out can be read.
  struct MedianWindow {
    std::uint32_t count = 0;
    float below = 0;
    float at = 0;  // the upper median
    float above = 0;

    explicit MedianWindow(std::vector<float>& values);
    float median() const { return count % 2 == 1 ? at : (below + at) / 2; }
    float median_without(float own) const;
  };

  const WhatIf& what_if_;
  RankIndices peers_;
  std::vector<MedianWindow> middles_;  // by judged row
};

}  // namespace trainprof::analysis
