// Compares two analysed jobs. diff_jobs() is the entry point, and the rest are its parts.
#pragma once

#include "analysis/diff/diff.hpp"
#include "analysis/diff/steps.hpp"

namespace trainprof::analysis {

struct DiffInput {
  std::string path;
  const Result& result;
  StepLog& steps;  // that observed the analysis
};

// `limit` is --fail-slower, as a fraction.
Diff diff_jobs(const DiffInput& before, const DiffInput& after, std::optional<double> limit);

inline constexpr std::size_t min_steps_for_interval = 5;
// This many slow steps in a row are a change of speed, and not stalls.
inline constexpr std::size_t min_steps_at_a_pace = 8;

// Of at least one stretch.
double mean_seconds(std::span<const Stretch> stretches);

// Nothing if either side is empty, or took no time.
std::optional<Change> estimate_change(std::span<const Stretch> before,
                                      std::span<const Stretch> after);

// Why --fail-slower fails whatever the step times are, as clauses such as "AFTER hung". `diff` must
// have its limit and its change.
std::vector<std::string> find_gate_failures(const Diff& diff, const Result& before,
                                            const Result& after);

bool has_gpu_activity(const Result& result);
bool has_unknown_waiting(const Result& result);
// Those that have recorded kernels.
std::uint64_t steps_on_gpu(const RankResult& rank);

// `diff` must have its verdict and its named ranks. The sums are over those, or else over all.
std::optional<std::vector<LineShift>> find_changed_lines(const Diff& diff, const Result& first,
                                                         const Result& second,
                                                         const StepSums& sums_before,
                                                         const StepSums& sums_after);

Message describe_change(const Diff& diff);

// Large changes that the verdict on steps cannot show, as of the start-up; empty if there are none.
std::string describe_time_outside_steps(const Diff& diff);

// What else differs between the two, and what was left out of each.
std::vector<std::string> describe_mismatches(const Diff& diff, const Result& before,
                                             const Result& after);

}  // namespace trainprof::analysis
