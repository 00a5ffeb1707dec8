// The rules that make findings; diagnosis.cpp calls them in order. Each judges the time that is
// left in the WhatIf, and removes from it the loss that it reports.
#pragma once

#include <deque>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/result.hpp"
#include "analysis/steps/stall_log.hpp"

namespace trainprof::analysis {

// These two remove from `stalls` those that they have explained.
void set_profilers_aside(WhatIf& what_if, Stalls& stalls);
std::vector<Finding> find_stalls(const AttemptResult& attempt, WhatIf& what_if, Stalls& stalls);

std::vector<Finding> find_side_phases(const AttemptResult& attempt, WhatIf& what_if,
                                      const Stalls& stalls);
// The steps that are still long without those phases. `storage` owns the ones that have changed.
Stalls without_side_phases(const Stalls& stalls, std::deque<Stall>& storage);

std::optional<Finding> find_gc_pauses(const AttemptResult& attempt, WhatIf& what_if,
                                      const Stalls& stalls);
std::vector<Finding> find_stragglers(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_input_bound(const AttemptResult& attempt, WhatIf& what_if);
std::vector<Finding> find_moving_stragglers(const AttemptResult& attempt, WhatIf& what_if);
std::vector<Finding> find_slowdowns(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_overhead(const AttemptResult& attempt, WhatIf& what_if);
// Long steps that are too short or too many for find_stalls, and that no rule since has explained.
std::optional<Finding> find_remaining_stalls(WhatIf& what_if, const Stalls& stalls);
std::optional<Finding> find_stage_imbalance(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_extra_gradient_syncs(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_exposed_wait(const AttemptResult& attempt, WhatIf& what_if);
// The waiting for slower ranks that is left after all other rules.
std::optional<Finding> find_unexplained(WhatIf& what_if);

// After the costs are known: says in each finding which fact of the loop explains it.
void name_known_causes(AttemptResult& attempt);

// These three use the host's readings. The first takes over the findings that are its symptoms.
std::optional<Finding> find_cpu_contention(AttemptResult& attempt, WhatIf& what_if);
std::vector<Finding> find_host_memory_growth(const AttemptResult& attempt);
// Makes contention the cause of the stragglers and slowdowns that it explains, or notes page
// faults.
void name_host_causes(AttemptResult& attempt, const WhatIf& what_if);

// The rules below use GPU activity and readings. They compare durations only, never times on two
// ranks' clocks.

// Whether the phases of captured steps overstate the waiting by so much that they are no evidence
// in the other steps either.
bool do_kernels_contradict_waits(const AttemptResult& attempt, const WhatIf& what_if);

// A rank that keeps the others waiting in collectives, though its steps do not show it.
std::optional<Finding> find_late_rank(const AttemptResult& attempt, WhatIf& what_if);

// Becomes the cause of the stragglers in `attempt` that it explains, and is a finding for the rest.
std::optional<Finding> find_throttling(AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_launch_bound(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_slow_link(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_exposed_transfer(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_memory_growth(const AttemptResult& attempt);
// After all rules: says in their findings how a GPU's readings differ from the others'.
void add_gpu_symptoms(AttemptResult& attempt);

// If the ranks may be pipeline stages, says so in each finding that this would explain as well.
void qualify_for_unknown_stages(AttemptResult& attempt, std::size_t steps_judged);

}  // namespace trainprof::analysis
