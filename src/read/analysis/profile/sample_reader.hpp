// Gives each of a process's stack samples its step, and follows a waiting rank to the ones that it
// waits for.
#pragma once

#include <deque>
#include <functional>

#include "analysis/profile/profile.hpp"
#include "model/process.hpp"
#include "model/steps.hpp"

namespace trainprof::analysis {

struct PlacedSample {
  SampleKey key;
  std::int64_t time_ns = 0;
  std::optional<std::uint64_t> step;  // that was under way; none after the last
  double thread_seconds = 0;          // as in ProfileEntry
  double seconds = 0;
};

// Replay one process into it, and call finish(). Samples are passed on in order, once their step is
// known, with their stacks in `stacks`. None of those is empty.
class SampleReader final : public model::EventSink {
 public:
  using Visitor = std::function<void(const PlacedSample&)>;

  SampleReader(const model::Process& process, model::StackTable& stacks, Visitor visit)
      : last_step_(process.last_step),
        is_running_(!process.is_final),
        stacks_(stacks),
        visit_(std::move(visit)),
        assembler_(process.step_source) {}

  void on_step(const model::StepPart& part) override;
  void on_samples(const model::SampleBatch& batch) override;
  bool wants_samples() override { return true; }
  bool wants_spans(std::int64_t /*first_ns*/, std::int64_t /*last_ns*/) override { return false; }
  void finish();

  // Sets the counts of samples.
  void count(RankProfile& profile) const;

 private:
  struct StepEnd {
    std::int64_t time_ns;
    std::uint64_t number;
  };

  void add_step(const model::Step& step);
  void release(std::size_t kept);

  std::uint64_t last_step_;
  bool is_running_;
  model::StackTable& stacks_;
  Visitor visit_;
  model::StepAssembler assembler_;
  std::deque<StepEnd> ends_;
  std::uint64_t latest_step_ = 0;
  std::deque<PlacedSample> pending_;
  std::uint64_t found_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t torn_ = 0;
};

}  // namespace trainprof::analysis
