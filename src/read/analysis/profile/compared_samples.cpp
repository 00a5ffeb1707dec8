#include "analysis/profile/compared_samples.hpp"

#include "analysis/steps/finished_steps.hpp"
#include "base/clock.hpp"
#include "model/forwarding_sink.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_gpu_intervals = 500'000;
constexpr std::size_t max_timed_samples = 200'000;

// The times in which something was under way.
class BusyTimes {
 public:
  void add(const auto& events) {
    for (const auto& event : events) {
      if (intervals_.size() < max_gpu_intervals)
        intervals_.emplace_back(event.begin_ns, event.end_ns);
    }
  }
  // Call it before the two below.
  void sort() {
    std::ranges::sort(intervals_);
    for (std::size_t index = 1; index < intervals_.size(); ++index)
      intervals_[index].second = std::max(intervals_[index].second, intervals_[index - 1].second);
  }
  bool is_within_span(std::int64_t time_ns) const {
    return !intervals_.empty() && intervals_.front().first <= time_ns &&
           time_ns < intervals_.back().second;
  }
  bool is_busy(std::int64_t time_ns) const {
    const auto next = std::ranges::upper_bound(intervals_, std::pair(time_ns, INT64_MAX));
    return next != intervals_.begin() && time_ns < std::prev(next)->second;
  }

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> intervals_;
};

// Keeps the first capture that has GPU events, which by default is of the job's first steps.
struct GpuTimesSink final : model::ForwardingSink {
  using ForwardingSink::ForwardingSink;

  void on_stream(model::StreamId id) override { stream = id; }
  void on_gpu_events(std::span<const model::GpuEvent> events) override {
    if (is_first_capture()) gpu.add(events);
  }
  void on_launches(std::span<const model::Launch> launches) override {
    if (is_first_capture()) calls.add(launches);
  }
  bool is_first_capture() {
    if (!capture) capture = stream;
    return capture == stream;
  }

  model::StreamId stream = 0;
  std::optional<model::StreamId> capture;
  BusyTimes gpu;
  BusyTimes calls;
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
      StepSamples::Sum& sum = chosen.sums[sample.key];
      ++sum.count;
      sum.seconds += sample.seconds;
      sum.squares += sample.seconds * sample.seconds;
    });
  });
  GpuTimesSink sink(samples);
  replay_steps(run, process, sink, [&](const FinishedStep& step) {
    for_each_chosen(step.host.number, [&](StepSamples& chosen) {
      ++chosen.steps;
      add_phases(chosen.on_host, step.host_timing());
      if (step.gpu) add_phases(chosen.on_gpu, *step.gpu);
      chosen.gc_seconds += base::to_seconds(step.host.gc_ns);
    });
  });
  samples.finish();

  sink.gpu.sort();
  sink.calls.sort();
  for (const auto& [time_ns, stack] : timed) {
    if (!sink.gpu.is_within_span(time_ns) || !sink.calls.is_within_span(time_ns)) continue;
    GpuWaits& waits = read.gpu_waits[stack];
    ++waits.samples;
    waits.waiting += sink.calls.is_busy(time_ns) && sink.gpu.is_busy(time_ns) ? 1 : 0;
  }
  return read;
}

}  // namespace trainprof::analysis
