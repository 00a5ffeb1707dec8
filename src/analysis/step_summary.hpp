// Joins one process's step parts into steps, and summarises them.
#pragma once

#include "analysis/captured_steps.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

class StepSummary {
 public:
  // Parts from another source than `source` were overridden, and are passed over.
  StepSummary(model::StepSource source, StepSampling sampling, CapturedStepFinder& captured);

  void add(const model::StepPart& part);
  void finish(RankResult& result, RankSteps& steps);

 private:
  void close_step();

  model::StepSource source_;
  StepSampling sampling_;
  CapturedStepFinder& captured_;

  std::optional<model::StepPart> open_;
  bool has_phases_ = false;
  Accumulator steps_;
  std::array<Accumulator, model::phase_names.size()> phases_;
  double tokens_ = 0;
  double token_seconds_ = 0;
  std::vector<StepTimes> rows_;
};

}  // namespace trainprof::analysis
