// What several rules share: limits, look-ups, and the phrases of their messages.
#pragma once

#include "analysis/diagnosis/noise.hpp"
#include "analysis/diagnosis/what_if.hpp"
#include "analysis/gpu/detail.hpp"
#include "analysis/result.hpp"

namespace trainprof::analysis {

inline constexpr std::size_t min_steps_to_judge = 5;
inline constexpr std::size_t max_marked_steps = 1000;

std::string percent(double share);              // "34%"
std::string_view where_in(model::Phase phase);  // "in data loading"

// As where_in(), for a clause that has commas of its own.
std::string_view where_shortly(model::Phase phase);

// Whether the rank's time in that phase is the phase's own. A host that runs ahead of its GPU has
// the GPU's time wherever it happens to wait for it.
bool is_told_apart(const RankSteps& rank, model::Phase phase);

bool has_waits(const StepTable& table);
bool is_on_gpu(const StepTable& table);

// "That costs 34% of training time."
std::string that_costs(double lost_share);

// The first and last step of `rows`, which must be sorted and not empty.
StepSpan span_of(const StepTable& table, std::span<const std::size_t> rows);
// " from step 41 to 60", or nothing if that is nearly all that was judged. At the edge of a
// capture: " from step 5 to at least 20".
std::string during_steps(const WhatIf& what_if, StepSpan steps);
// Cuts the list to max_marked_steps.
std::vector<std::uint64_t> marked(std::vector<std::uint64_t> steps);
std::vector<std::uint64_t> steps_at(const StepTable& table, std::span<const std::size_t> rows);

inline base::Value evidence_value(std::size_t count) { return static_cast<std::int64_t>(count); }
template <typename T>
base::Value evidence_value(const std::optional<T>& maybe) {
  return maybe ? base::Value(*maybe) : base::Value();
}

// Rank numbers, from indices into the table.
std::vector<int> ranks_at(const StepTable& table, const RankIndices& rank_indices);

// Names the ranks that a finding blames. They must be sorted, and not empty.
class BlamedRanks {
 public:
  BlamedRanks(const StepTable& table, const RankIndices& rank_indices);
  BlamedRanks(const AttemptResult& attempt, std::vector<int> ranks);

  // The host that has all of these ranks and no other, if there are several ranks and hosts.
  std::optional<std::string> whole_host() const;
  // "Rank 2 (node-a)", "Ranks 2-3", "All ranks"
  std::string name() const;
  // The same, without the capital.
  std::string name_in_sentence() const;
  // As name(), but "All ranks of node-a (0-7)" for a whole host.
  std::string name_by_host() const;

 private:
  void find_host(const auto& all, const auto& host_of);
  std::string host_suffix() const;

  std::vector<int> ranks_;
  bool are_all_ = false;  // and more than one
  std::string host_;      // of the first; empty if unknown
  bool fill_host_ = false;
};

inline constexpr std::size_t min_captured_steps = 2;

// As in a trace without step markers. Costs are then shares of the GPU's span.
inline bool has_no_steps(const WhatIf& what_if) { return what_if.table().ranks.empty(); }

// Null if there is none.
const RankResult* find_rank(const AttemptResult& attempt, int rank);
const ReadingHistory* history_of(const RankResult& rank);
// Of its GPU. A phase that is timed there holds its kernels too, and only captured steps show how
// many.
std::optional<double> idle_share_of(const AttemptResult& attempt, const RankSteps& steps);

// Null unless the finding has evidence of that key and type.
template <typename T>
const T* evidence_in(const Finding& finding, std::string_view key) {
  for (const auto& [name, value] : finding.evidence) {
    if (name == key) return std::get_if<T>(&value);
  }
  return nullptr;
}

// A rank's captured steps, except for warm-up and those that other findings have set aside.
std::vector<const GpuStep*> judged_steps(const WhatIf& what_if, const RankResult& rank);

// The seconds that captured steps lost in communication, collected step by step.
class ExposedWaits {
 public:
  explicit ExposedWaits(WhatIf& what_if) : what_if_(what_if) {}

  // Call it in step order. `seconds` is capped at the step's remaining wait. A step that is not
  // judged is ignored.
  void add(std::uint64_t step, double seconds);

  std::size_t count() const { return rows_.size(); }
  // These need at least one step.
  StepSpan steps() const;
  double usual_seconds() const { return median_of(seconds_); }
  double usual_step_seconds() const;
  double total_share() const;  // of the job's time, if no other step is like these

  // Returns the share of the job's time. If `is_lasting`, steps that were not captured are taken to
  // be like the usual one.
  double remove(bool is_lasting);

 private:
  WhatIf& what_if_;
  std::vector<std::size_t> rows_;
  std::vector<double> seconds_;
};

// Evidence that the ranks are pipeline stages, such as "hold different parameters". Empty if there
// is none, or the layout is known.
std::optional<std::string_view> sign_of_unknown_stages(const AttemptResult& attempt);

}  // namespace trainprof::analysis
