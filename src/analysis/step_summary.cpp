#include "analysis/step_summary.hpp"

#include "base/clock.hpp"

namespace trainprof::analysis {

StepSummary::StepSummary(model::StepSource source, StepSampling sampling,
                         CapturedStepFinder& captured)
    : source_(source), sampling_(sampling), captured_(captured), rows_(sampling.rows) {}

void StepSummary::add(const model::StepPart& part) {
  if (part.source != source_ || part.is_on_device) return;
  has_phases_ = has_phases_ || part.has_phases;
  if (!open_ || open_->number != part.number) {
    close_step();
    open_ =
        model::StepPart{.number = part.number, .begin_ns = part.begin_ns, .end_ns = part.begin_ns};
  }
  open_->end_ns = std::max(open_->end_ns, part.end_ns);
  open_->tokens += part.tokens;
  // Steps that are ended by one thread after another can claim more time than passed.
  std::int64_t left_ns = open_->end_ns - open_->begin_ns;
  for (std::size_t phase = 0; phase < part.phase_ns.size(); ++phase) {
    open_->phase_ns[phase] = std::min(open_->phase_ns[phase] + part.phase_ns[phase], left_ns);
    left_ns -= open_->phase_ns[phase];
  }
}

void StepSummary::close_step() {
  if (!open_) return;
  const model::StepPart step = *open_;
  open_.reset();

  std::int64_t other_ns = step.end_ns - step.begin_ns;
  const double seconds = base::to_seconds(other_ns);
  steps_.add(seconds);
  StepTimes times;
  for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
    const std::int64_t ns = phase == model::other ? other_ns : step.phase_ns[phase];
    other_ns -= ns;
    phases_[phase].add(base::to_seconds(ns));
    times.phases[phase] = static_cast<float>(base::to_seconds(ns));
  }

  if (step.number >= StepSampling::first_step) {
    const std::uint64_t index = step.number - StepSampling::first_step;
    if (index % sampling_.stride == 0 && index / sampling_.stride < rows_.size()) {
      rows_[index / sampling_.stride] = times;
    }
    tokens_ += static_cast<double>(step.tokens);
    token_seconds_ += seconds;
  }
  captured_.add(step);
}

void StepSummary::finish(RankResult& result, RankSteps& steps) {
  close_step();
  result.steps = steps_.stats(result.total_time);
  for (std::size_t phase = 0; phase < phases_.size(); ++phase) {
    // Without hooks or phase calls, the split is unknown rather than zero.
    if (has_phases_ || phase == model::other)
      result.phases[phase] = phases_[phase].stats(result.total_time);
  }
  if (tokens_ > 0 && token_seconds_ > 0) result.tokens_per_second = tokens_ / token_seconds_;
  steps.has_waited = result.phases[model::comm_wait].value_or(Stats{}).total > 0;
  steps.has_phases = has_phases_;
  steps.rows = std::move(rows_);
}

}  // namespace trainprof::analysis
