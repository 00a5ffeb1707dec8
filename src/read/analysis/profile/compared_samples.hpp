// Reads a rank again, for the samples of the steps that findings compare.
#pragma once

#include "analysis/profile/chosen_steps.hpp"
#include "analysis/profile/profile_builder.hpp"
#include "analysis/time/step_totals.hpp"

namespace trainprof::analysis {

// Of some steps of one rank.
struct StepSamples {
  struct Sum {
    std::uint32_t count = 0;
    double seconds = 0;
    double squares = 0;

    void add(const Sum& more) {
      *this = {count + more.count, seconds + more.seconds, squares + more.squares};
    }
  };

  std::unordered_map<SampleKey, Sum, SampleKeyHash> sums;  // in all phases
  double steps = 0;
  PhaseSeconds on_host{};
  PhaseSeconds on_gpu{};  // of the steps that were timed there
  double gc_seconds = 0;
};

// How often a stack was sampled while kernels were captured, and how often the GPU was then idle.
struct CapturedSamples {
  std::uint32_t count = 0;
  std::uint32_t idle = 0;
};

struct ComparedSamples {
  model::StackTable stacks;
  std::vector<StepSamples> chosen;  // for each choice
  std::map<model::StackId, CapturedSamples> captured;
};

ComparedSamples read_compared_samples(const model::RecordedJob& run, const model::Process& process,
                                      std::span<const StepChoice* const> choices);

}  // namespace trainprof::analysis
