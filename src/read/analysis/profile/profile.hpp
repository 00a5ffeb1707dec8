// The sampled stacks of a job, added up, and the lines that they point to.
#pragma once

#include "model/samples.hpp"

namespace trainprof::analysis {

// A model::Phase within a step; or the time until the first step has ended, or after the last.
using JobPhase = std::uint8_t;
inline constexpr JobPhase startup_phase = model::phases.size();
inline constexpr JobPhase shutdown_phase = startup_phase + 1;
inline constexpr std::size_t job_phase_count = shutdown_phase + 1;

constexpr std::string_view job_phase_name(JobPhase phase) {
  return phase == startup_phase    ? "startup"
         : phase == shutdown_phase ? "shutdown"
                                   : model::phase_names[phase];
}

// What samples have in common that are added up.
struct SampleKey {
  model::StackId stack = model::empty_stack;
  JobPhase phase = model::other;
  model::ThreadRole role = model::ThreadRole::rank;
  model::ThreadState state = model::ThreadState::unknown;

  auto operator<=>(const SampleKey&) const = default;
};

struct ProfileEntry {
  SampleKey key;
  std::uint32_t count = 0;
  float thread_seconds = 0;  // that threads spent so, whether or not the rank waited for them
  // The rank's time. While it waits for a loader worker, a thread or the GIL, that goes to those
  // who are working. So a rank's entries add up to its sampled time.
  float seconds = 0;
};

struct RankProfile {
  int rank = 0;
  std::vector<ProfileEntry> entries;  // in order of their keys
  std::uint64_t steps = 0;            // that the entries of steps are of
  double squares = 0;                 // the sum of `seconds` times the weight, over those samples
  std::uint64_t samples = 0;
  std::uint64_t torn = 0;  // dropped as they were read
  std::uint64_t lost = 0;  // with a damaged or unwritten block
};

struct Hotspot {
  JobPhase phase = model::other;
  model::Frame place;                 // the innermost of the user's own, or else of a package
  std::optional<model::Frame> calls;  // the innermost below it that has most of its time
  model::ThreadRole role = model::ThreadRole::rank;
  model::ThreadState state = model::ThreadState::unknown;  // that has most of its time
  double seconds = 0;                                      // as a mean over `ranks`
  std::optional<double> seconds_per_step;                  // in the steps that it is of
  std::vector<int> ranks;
};

// A stack's time in a step of a finding, and in one of those that it was compared with.
struct StackChange {
  model::StackId stack = model::empty_stack;
  model::ThreadRole role = model::ThreadRole::rank;
  float seconds = 0;
  float usual_seconds = 0;
};

enum class Baseline : std::uint8_t { none, peers, other_steps };

// The lines behind a finding.
struct FindingProfile {
  std::vector<Hotspot> hotspots;  // longest first; their seconds are the excess
  Baseline baseline = Baseline::none;
  std::vector<StackChange> stacks;  // of its phases
};

// Of all attempts that were analysed.
struct Profile {
  model::StackTable stacks;        // of the entries, and of the findings
  std::vector<RankProfile> ranks;  // those that have samples, in order
  std::vector<Hotspot> hotspots;   // longest first
};

}  // namespace trainprof::analysis
