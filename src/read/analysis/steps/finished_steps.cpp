#include "analysis/steps/finished_steps.hpp"

#include "model/forwarding_sink.hpp"

namespace trainprof::analysis {
namespace {

// More than the host can be ahead of the GPU, plus the steps of one block.
constexpr std::size_t max_pending_steps = 32768;

struct FinishingSink final : model::ForwardingSink {
  FinishingSink(model::EventSink& next, StepFinisher& finisher)
      : ForwardingSink(next), steps(finisher) {}

  void on_step(const model::StepPart& part) override {
    ForwardingSink::on_step(part);
    steps.add(part);
  }

  StepFinisher& steps;
};

}  // namespace

void StepFinisher::add(const model::StepPart& part) {
  assembler_.add(part, std::bind_front(&StepFinisher::add_step, this));
}

void StepFinisher::add_step(const model::Step& step) {
  if (!step.is_on_device) {
    if (pending_.size() == max_pending_steps) release_oldest();
    return pending_.push_back({step});
  }
  // The GPU's times come in order, so earlier steps will get none.
  while (!pending_.empty() && pending_.front().host.number < step.number) release_oldest();
  if (pending_.empty()) return;
  FinishedStep& oldest = pending_.front();
  if (oldest.host.number == step.number && oldest.host.part_count == step.part_count)
    oldest.gpu = {step.duration_ns, step.phase_ns};
}

void StepFinisher::release_oldest() {
  visit_(pending_.front());
  pending_.pop_front();
}

void StepFinisher::finish() {
  assembler_.finish(std::bind_front(&StepFinisher::add_step, this));
  while (!pending_.empty()) release_oldest();
}

void replay_steps(const model::RecordedJob& run, const model::Process& process,
                  model::EventSink& sink, FinishedStepVisitor visit) {
  StepFinisher steps(process.step_source, std::move(visit));
  FinishingSink finishing(sink, steps);
  run.replay(process, finishing);
  steps.finish();
}

}  // namespace trainprof::analysis
