// One side of a diff: the time that each line of its code takes in a step, from the stack samples.
#pragma once

#include <span>

#include "analysis/result.hpp"

namespace trainprof::analysis {

// Times are seconds a step, as a mean over ranks.
struct SampledLine {
  // Its phase, none for another thread's; the function that it calls; and whether it is blocked.
  using Activity = std::tuple<std::optional<JobPhase>, std::string_view, bool>;
  using Place = std::tuple<model::Phase, model::ThreadRole, model::ThreadState>;

  std::uint32_t line = 0;
  // Where it is the innermost of the user's, without waiting for a core or the GIL.
  double own = 0;      // that threads spent in it, whether or not the rank waited for them
  double running = 0;  // within `own`
  std::map<Place, double> held;  // the rank's time
  // Wherever it is in a stack. The other side's line is recognised by these.
  std::map<Activity, double> activities;
  double inclusive = 0;
};

struct SampledCode {
  std::map<model::Function, std::map<std::uint32_t, SampledLine>> functions;
  std::array<double, model::phases.size()> phases{};  // the rank's sampled time
  double sample_seconds = 0;                          // that one sample adds to a time
};

// `chosen` is sorted; empty for all.
inline bool is_among(std::span<const int> chosen, int rank) {
  return chosen.empty() || std::ranges::binary_search(chosen, rank);
}

// Over those ranks; nothing if they have no samples in steps. It points into `result`.
std::optional<SampledCode> sampled_code_of(const Result& result, std::span<const int> ranks);

// The standard error of the difference between two sampled times, were they truly equal.
double sampling_error(double before, double after, const SampledCode& first,
                      const SampledCode& second);

}  // namespace trainprof::analysis
