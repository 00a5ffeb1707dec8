// Joins one process's step parts into steps, and summarises them.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

class StepSummary {
 public:
  // Parts from another source than `source` were overridden, and are passed over.
  StepSummary(model::StepSource source, StepSampling sampling,
              std::span<const model::Capture> captures);

  void add(const model::StepPart& part);
  void finish(RankResult& result, RankSteps& steps);

  // For each capture, the steps that ended within it.
  const std::vector<std::optional<StepSpan>>& captured_steps() const { return captured_steps_; }

 private:
  void close_step();

  model::StepSource source_;
  StepSampling sampling_;
  std::span<const model::Capture> captures_;

  std::optional<model::StepPart> open_;
  bool has_phases_ = false;
  Accumulator steps_;
  std::array<Accumulator, model::phase_names.size()> phases_;
  double tokens_ = 0;
  double token_seconds_ = 0;
  std::vector<StepTimes> rows_;
  std::vector<std::optional<StepSpan>> captured_steps_;
};

}  // namespace trainprof::analysis
