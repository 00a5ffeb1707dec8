// The parts of the rules on CPU contention. contention.cpp measures it and finds what all ranks
// lose to it, contention_knob.cpp finds what takes a rank's cores, and host_causes.cpp explains
// other findings by it.
#pragma once

#include "analysis/diagnosis/rule_helpers.hpp"

namespace trainprof::analysis {

// A rank's mean step, in seconds.
struct HostStep {
  double step = 0;
  double work = 0;
  std::array<double, training_phases.size()> phases{};
  HostLoad load;
  // The time in which the thread that trains ran during that work, and waited for a core.
  double running = 0;
  double queued = 0;

  double in(model::Phase phase) const { return phases[Cell::slot_of(phase)]; }
  void add(const HostStep& more, double factor);
};

// Over the judged steps among `steps`. Nothing without readings of them.
std::optional<HostStep> host_step(const AttemptResult& attempt, const WhatIf& what_if,
                                  std::size_t rank_index, StepSpan steps);

bool uses_gpu(const AttemptResult& attempt, const RankSteps& rank);

// What to change.
enum class Knob : std::uint8_t { threads, workers, ranks, affinity, quota, neighbour };

struct Contention {
  std::optional<Knob> knob;
  bool is_in_communication = false;  // that is what its cores do, so there is no fault
  std::string reason;                // a sentence, or empty
  std::string advice;
  base::NamedValues evidence;

  // Makes it the cause of `finding`.
  void explain(Finding& finding) const;
};

// Why a rank waits for a core in those steps. `step` is its mean one there.
Contention find_contention(const AttemptResult& attempt, const RankResult& rank, StepSpan steps,
                           const HostStep& step);

}  // namespace trainprof::analysis
