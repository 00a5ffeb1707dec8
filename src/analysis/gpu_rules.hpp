// The rules for findings from GPU activity and readings, and what they share. They use lengths of
// time alone, never the distance between two ranks' clocks.
#pragma once

#include "analysis/gpu_detail.hpp"
#include "analysis/result.hpp"
#include "analysis/what_if.hpp"

namespace trainprof::analysis {

// Becomes the cause of the stragglers in `attempt` that it explains, and is a finding for the rest.
std::optional<Finding> find_throttling(AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_launch_bound(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_slow_link(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_exposed_transfer(const AttemptResult& attempt, WhatIf& what_if);
std::optional<Finding> find_memory_growth(const AttemptResult& attempt);

inline constexpr std::size_t min_captured_steps = 2;

// As in a trace without step markers. Costs are then shares of the GPU's span.
inline bool has_no_steps(const WhatIf& what_if) { return what_if.table().ranks.empty(); }

// Null if there is none.
const RankResult* find_rank(const AttemptResult& attempt, int rank);
const ReadingHistory* history_of(const RankResult& rank);

// Null unless the finding has such a figure.
template <typename T>
const T* evidence_in(const Finding& finding, std::string_view key) {
  for (const auto& [name, value] : finding.evidence) {
    if (name == key) return std::get_if<T>(&value);
  }
  return nullptr;
}

// "Rank 2 (node-a)", "Ranks 2-3", "All ranks of node-a (0-7)", "All ranks"
std::string name_ranks(const AttemptResult& attempt, const std::vector<int>& ranks);
// The host that has all of these ranks and no other, if there are several ranks and hosts.
std::optional<std::string> whole_host(const AttemptResult& attempt, const std::vector<int>& ranks);

// A rank's captured steps, but for warm-up and those that other findings have set aside.
std::vector<const GpuStep*> judged_steps(const WhatIf& what_if, const RankResult& rank);

// Seconds that captured steps lost in communication, by their rows.
class LostWaits {
 public:
  explicit LostWaits(WhatIf& what_if) : what_if_(what_if) {}

  // In order. It is cut to the waiting that is left, and ignored if the step is not judged.
  void add(std::uint64_t step, double seconds);

  std::size_t count() const { return rows_.size(); }
  // These need at least one step.
  StepSpan steps() const;
  double usual_seconds() const { return median_of(seconds_); }
  double usual_step_seconds() const;
  double total_share() const;  // of the job's time, if no other step is like these

  // Returns the share of the job's time. If `is_lasting`, steps that were not captured are taken to
  // be like the usual one.
  double remove(const AttemptResult& attempt, bool is_lasting);

 private:
  WhatIf& what_if_;
  std::vector<std::size_t> rows_;
  std::vector<double> seconds_;
};

}  // namespace trainprof::analysis
