// Chooses the samples that hold a finding's time, and those of healthy steps to compare them with.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

enum class Side : std::uint8_t { faulty, usual };

// Some of one rank's steps.
struct StepChoice {
  StepSpan span;
  std::optional<std::vector<std::uint64_t>> listed;  // within it, ascending
  bool is_inverted = false;                          // all but the listed ones

  bool has(std::uint64_t step) const {
    return span.first <= step && step <= span.last &&
           (!listed || std::ranges::binary_search(*listed, step) != is_inverted);
  }
};

struct ChosenSteps {
  struct Part {
    int rank = 0;
    Side side = Side::faulty;
    StepChoice steps;
  };

  model::PhaseSet phases = 0;
  Baseline baseline = Baseline::none;
  std::vector<Part> parts;
  double steps_per_chosen = 1;  // where the chosen steps are only some of the faulty ones
};

// Nothing for a finding that no line of the host's can cause.
std::optional<ChosenSteps> choose_steps(const Finding& finding, const AttemptResult& attempt);

}  // namespace trainprof::analysis
