// Finds the lines that hold the time by which a finding's steps exceed the usual ones.
#pragma once

#include "analysis/profile/compared_samples.hpp"
#include "analysis/profile/lines.hpp"

namespace trainprof::analysis {

class ExcessLines {
 public:
  ExcessLines(const Finding& finding, const ChosenSteps& steps, model::StackTable& stacks)
      : is_of_gc_(finding.cause == Cause::gc), chosen_(steps), stacks_(stacks), finder_(stacks) {}

  // `samples` are those of `part`, and among `read`.
  void add(const ChosenSteps::Part& part, const StepSamples& samples, const ComparedSamples& read,
           bool is_on_gpu);
  FindingProfile finish();

 private:
  // Totals over the steps of all ranks of one side.
  struct Totals {
    double steps = 0;
    PhaseSeconds on_host{};
    PhaseSeconds on_gpu{};
    PhaseSeconds sampled{};
    double gc_seconds = 0;
    std::map<SampleKey, StepSamples::Sum> sums;

    double per_step(double seconds) const { return steps > 0 ? seconds / steps : 0; }
    // Samples only share out a phase's time, which was measured. Gives seconds a step.
    double scale(JobPhase phase) const {
      return sampled[phase] > 0 ? per_step(on_host[phase] / sampled[phase]) : 0;
    }
  };
  struct RankTotals {
    double steps = 0;
    std::map<Line, double> sampled;
  };
  // Seconds a step, by side.
  struct Candidate {
    std::array<double, 2> seconds{};
    std::array<StepSamples::Sum, 2> sampled{};
    LineTime time;

    double excess() const { return seconds[0] - seconds[1]; }
  };

  bool is_compared(JobPhase phase) const;
  double seconds_in(const Totals& side, bool is_all_work) const;
  bool stands_out(const Line& line, const Candidate& candidate) const;
  std::optional<double> gpu_idle_share(const Line& line) const;
  bool may_wait_for_gpu(const Line& line, const Candidate& candidate) const;
  std::vector<StackChange> stack_changes() const;

  bool is_of_gc_;
  const ChosenSteps& chosen_;
  model::StackTable& stacks_;
  model::LineFinder finder_;
  std::array<Totals, 2> sides_;
  std::map<int, RankTotals> faulty_ranks_;
  bool is_on_gpu_ = false;
  std::map<std::pair<model::FunctionId, std::uint32_t>, CapturedSamples> captured_;
};

}  // namespace trainprof::analysis
