#include "analysis/profile/compared_samples.hpp"

#include "analysis/steps/finished_steps.hpp"
#include "base/clock.hpp"
#include "model/forwarding_sink.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_gpu_intervals = 500'000;
constexpr std::size_t max_timed_samples = 200'000;

// When the GPU was at work in the first capture of kernels, which by default is of the first steps.
class BusyGpu final : public model::ForwardingSink {
 public:
  using ForwardingSink::ForwardingSink;

  void on_stream(model::StreamId stream) override { stream_ = stream; }
  void on_gpu_events(std::span<const model::GpuEvent> events) override {
    if (intervals_.empty()) capture_ = stream_;
    if (stream_ != capture_ || intervals_.size() >= max_gpu_intervals) return;
    for (const model::GpuEvent& event : events)
      intervals_.emplace_back(event.begin_ns, event.end_ns);
  }
  void finish() {
    std::ranges::sort(intervals_);
    for (std::size_t index = 1; index < intervals_.size(); ++index)
      intervals_[index].second = std::max(intervals_[index].second, intervals_[index - 1].second);
  }

  // Nothing outside the capture.
  std::optional<bool> is_idle(std::int64_t time_ns) const {
    const auto next = std::ranges::upper_bound(intervals_, std::pair(time_ns, INT64_MAX));
    if (next == intervals_.begin() || next == intervals_.end()) return std::nullopt;
    return time_ns >= std::prev(next)->second;
  }

 private:
  model::StreamId stream_ = 0;
  model::StreamId capture_ = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> intervals_;
};

void add_phases(PhaseSeconds& seconds, const StepTiming& timing) {
  for (std::size_t phase = 0; phase < seconds.size(); ++phase)
    seconds[phase] +=
        base::to_seconds(phase == model::other ? timing.other_ns() : timing.phase_ns[phase]);
}

}  // namespace

ComparedSamples read_compared_samples(const model::RecordedJob& run, const model::Process& process,
                                      std::span<const StepChoice* const> choices) {
  ComparedSamples read{.chosen = std::vector<StepSamples>(choices.size())};
  const auto for_each_chosen = [&](std::uint64_t step, const auto& visit) {
    for (std::size_t index = 0; index < choices.size(); ++index) {
      if (choices[index]->has(step)) visit(read.chosen[index]);
    }
  };
  std::vector<std::pair<std::int64_t, model::StackId>> timed;
  SampleReader samples(process, read.stacks, [&](const PlacedSample& sample) {
    if (sample.seconds <= 0 || sample.key.phase >= startup_phase) return;
    if (timed.size() < max_timed_samples) timed.emplace_back(sample.time_ns, sample.key.stack);
    for_each_chosen(sample.step.value_or(0), [&](StepSamples& chosen) {
      chosen.sums[sample.key].add({1, sample.seconds, sample.seconds * sample.seconds});
    });
  });
  BusyGpu gpu(samples);
  replay_steps(run, process, gpu, [&](const FinishedStep& step) {
    for_each_chosen(step.host.number, [&](StepSamples& chosen) {
      ++chosen.steps;
      add_phases(chosen.on_host, step.host_timing());
      if (step.gpu) add_phases(chosen.on_gpu, *step.gpu);
      chosen.gc_seconds += base::to_seconds(step.host.gc_ns);
    });
  });
  samples.finish();

  gpu.finish();
  for (const auto& [time_ns, stack] : timed) {
    const std::optional<bool> is_idle = gpu.is_idle(time_ns);
    if (!is_idle) continue;
    ++read.captured[stack].count;
    read.captured[stack].idle += *is_idle ? 1 : 0;
  }
  return read;
}

}  // namespace trainprof::analysis
