#include "analysis/steps/rank_summary.hpp"

#include <fmt/format.h>

#include <utility>

#include "analysis/gpu/detail.hpp"
#include "analysis/gpu/summary.hpp"
#include "analysis/host/host_summary.hpp"
#include "analysis/steps/captured_steps.hpp"
#include "analysis/steps/long_steps.hpp"
#include "analysis/steps/named_summary.hpp"
#include "analysis/steps/step_summary.hpp"
#include "base/clock.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "model/forwarding_sink.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_thread_names = 1000;
constexpr std::uint64_t max_held_without_gpu = 32768;  // steps

// All that a further pass needs, where the names' values did not fit the first.
struct NamedSink final : model::EventSink {
  explicit NamedSink(NamedSummary& summary) : named(summary) {}

  void on_name(model::NameId id, std::string_view text, std::string_view domain) override {
    named.define(id, text, domain);
  }
  void on_spans(std::uint32_t /*thread*/, std::span<const model::Span> spans) override {
    named.add(spans);
  }
  void on_counter(const model::CounterSample& sample) override { named.add(sample); }

  NamedSummary& named;
};

struct RankSink final : model::ForwardingSink {
  RankSink(GpuRecords& gpu, const model::Process& process)
      : ForwardingSink(gpu), profile(process) {}

  void on_step(const model::StepPart& part) override { profile.sink().on_step(part); }
  void on_name(model::NameId id, std::string_view text, std::string_view domain) override {
    ForwardingSink::on_name(id, text, domain);
    named.define(id, text, domain);
    stall_spans.define(id, text);
  }
  void on_thread_name(std::uint32_t /*thread*/, std::string_view name) override {
    if (thread_names.size() < max_thread_names) thread_names.emplace(name);
  }
  void on_spans(std::uint32_t thread, std::span<const model::Span> spans) override {
    ForwardingSink::on_spans(thread, spans);
    stall_spans.add(spans);
    named.add(spans);
  }
  void on_counter(const model::CounterSample& sample) override { named.add(sample); }
  void on_reading(const model::Reading& reading) override {
    ForwardingSink::on_reading(reading);
    readings.add(reading);
  }
  bool wants_spans(std::int64_t /*first_ns*/, std::int64_t /*last_ns*/) override { return true; }
  bool wants_samples() override { return true; }
  void on_samples(const model::SampleBatch& batch) override {
    profile.sink().on_samples(batch);
    host.add(batch.host);
  }

  ProfileBuilder profile;
  HostSummary host;
  NamedSummary named;
  StallSpanFinder stall_spans;
  ReadingSummary readings;
  std::set<std::string> thread_names;
};

// torch.profiler slows a rank down, and saving takes part of the next step. Where only some ranks
// have it, those steps would make stragglers of them.
void forget_profiled_steps(RankSummary& summary, std::span<const model::Capture> captures,
                           StepSampling sampling) {
  for (std::size_t index = 0; index < captures.size(); ++index) {
    const model::Capture& capture = captures[index];
    const std::optional<StepSpan>& steps = summary.captured_steps[index].ended;
    if (capture.backend != model::torch_backend || !capture.ranks ||
        !capture.has_rank(summary.result.rank) || !steps)
      continue;
    for (std::size_t row = 0; row < sampling.rows && sampling.step_at(row) <= steps->last + 1;
         ++row) {
      if (sampling.step_at(row) >= steps->first) summary.steps.rows[row] = {};
    }
  }
}

// Starting another profiler and saving its trace are not the job's stalls.
void forget_stalls_of_profilers(RankSummary& summary, std::span<const model::Capture> captures) {
  for (std::size_t index = 0; index < captures.size(); ++index) {
    const std::optional<StepSpan>& steps = summary.captured_steps[index].ended;
    if (captures[index].is_native() || !steps) continue;
    for (LongStep& each : summary.long_steps) {
      const auto is_near = [&](std::uint64_t edge) {
        return each.number + 2 >= edge && each.number <= edge + 2;
      };
      if (is_near(steps->first) || is_near(steps->last)) each.is_of_profiler = true;
    }
  }
}

// Where most steps were captured, the GPU's activity says what their times on the host mean.
void note_gpu_activity(const RankResult& rank, RankSteps& steps) {
  if (steps.is_on_gpu || !rank.steps || !rank.gpu.times || rank.gpu.times->span_ns() <= 0 ||
      rank.gpu.detail->step_count * 2 < rank.steps->count)
    return;
  steps.is_on_gpu = true;
  steps.gpu_idle_share =
      std::clamp(1 - base::to_seconds(rank.gpu.times->busy_ns) /
                         static_cast<double>(rank.gpu.detail->step_count) / rank.steps->mean,
                 0.0, 1.0);
}

// Takes a rank's finished steps to its summary and to the observer, each once. Kernels can change a
// step's wait, so the steps are held until those have been measured. Only a long job that has shown
// no GPU events is summarised as it is read, which spares it a temporary file.
class RankStepReader {
 public:
  RankStepReader(int rank, StepSampling sampling, const StepObserver& observer)
      : sampling_(sampling), summary_(sampling) {
    if (!observer) return;
    observed_.emplace(
        [&observer, rank](const Observed& step) { observer(rank, step.first, step.second); });
  }

  void add(const FinishedStep& step, bool has_gpu_events) {
    if (!is_streaming_ && !has_gpu_events && held_.size() == max_held_without_gpu) {
      is_streaming_ = true;
      std::exchange(held_, StepSpool()).for_each([&](const FinishedStep& each) {
        summarise(each);
      });
    }
    is_streaming_ ? summarise(step) : held_.add(step);
  }

  // For GPU events that came after all. The observer has seen the steps already.
  void read_again_if_streamed(const model::RecordedJob& run, const model::Process& process) {
    if (!std::exchange(is_streaming_, false)) return;
    if (observed_) std::exchange(observed_, {})->flush();
    summary_ = StepSummary(sampling_);
    totals_ = {};
    model::EventSink ignored;
    replay_steps(run, process, ignored, std::bind_front(&StepSpool::add, &held_));
  }

  // Fills in the GPU result too, and the statistics that depend on it.
  void finish(const model::Process& process, GpuRecords& records, RankSummary& rank) {
    GpuSteps gpu_steps(records, held_);
    const GpuResult& gpu = rank.result.gpu = summarise_gpu(records, gpu_steps, rank.notes);
    const bool uses_kernels = waits_in_kernels(gpu, held_);
    rank.result.gpu.is_idle_waiting = uses_kernels && is_idle_waiting(gpu, process);
    held_.for_each([&](const FinishedStep& step) {
      if (!uses_kernels) return summarise(step);
      summarise(step,
                gpu_steps.timing_of(step.host, gpu.is_idle_waiting).value_or(step.host_timing()));
    });
    rank.long_steps = summary_.finish(rank.result, rank.steps);
    if (observed_) observed_->flush();
  }

  const StepTotaller& totals() const { return totals_; }

 private:
  using Observed = std::pair<model::Step, StepTimes>;

  void summarise(const FinishedStep& step, const std::optional<StepTiming>& from_kernels = {}) {
    const StepTimes times = summary_.add(step, from_kernels);
    totals_.add(step.host, from_kernels.value_or(step.timing()));
    if (observed_) observed_->add({step.host, times});
  }

  StepSampling sampling_;
  StepSummary summary_;
  StepTotaller totals_;
  std::optional<base::OrderedItems<Observed>> observed_;
  StepSpool held_;
  bool is_streaming_ = false;
};

}  // namespace

RankSummary summarise_rank(const model::RecordedJob& run, const model::Process& process, int rank,
                           StepSampling sampling, const StepObserver& observer,
                           const CommKernelObserver& on_comm_kernel) {
  RankSummary summary{
      .result = {.rank = rank,
                 .state = state_of(process, run.is_live),
                 .hostname = process.host,
                 .pid = process.pid,
                 .exit = process.exit,
                 .total_time = base::to_seconds(process.last_seen_ns() - process.start_ns),
                 .open_ranges = process.open_ranges},
      .steps = {.rank = rank, .host = process.host},
      .notes = process.notes};
  const std::uint64_t lost = process.total().lost();
  if (!process.has_uncounted_loss && (process.is_final || run.is_live)) {
    summary.result.dropped = lost;
  } else if (lost > 0) {
    summary.notes.push_back(fmt::format("At least {} dropped.", base::counted(lost, "event")));
  }

  CapturedStepFinder captured(run.job.captures);
  GpuRecords gpu;
  base::OrderedItems<CommKernel> comm_kernels(on_comm_kernel);
  if (on_comm_kernel)
    gpu.on_comm_kernel = [&](const CommKernel& kernel) { comm_kernels.add(kernel); };
  gpu.captures = run.job.captures;
  RankSink sink(gpu, process);
  RankStepReader steps(rank, sampling, observer);
  replay_steps(run, process, sink, [&](const FinishedStep& step) {
    captured.add(step.host);
    gpu.history.add(step.host);
    sink.host.add(step.host);
    steps.add(step, gpu.events.size() > 0);
  });
  NamedSink named_again(sink.named);
  while (sink.named.finish_pass(summary.result)) run.replay(process, named_again);
  if (gpu.finish_pass()) run.replay(process, gpu);
  if (gpu.events.size() > 0) steps.read_again_if_streamed(run, process);
  steps.finish(process, gpu, summary);
  summary.totals = steps.totals().finish(process);
  if (summary.result.gpu.detail)
    summary.result.gpu.detail->world_size = process.identity.world_size;
  comm_kernels.flush();
  note_gpu_activity(summary.result, summary.steps);
  sink.stall_spans.name(summary.long_steps);
  summary.captured_steps = captured.finish(process);
  forget_profiled_steps(summary, run.job.captures, sampling);
  if (!run.job.is_imported) forget_stalls_of_profilers(summary, run.job.captures);
  summary.result.facts = process.facts;
  summary.result.readings = sink.readings.finish();
  summary.result.host = sink.host.finish(process);
  summary.profile = sink.profile.finish(
      rank, static_cast<std::size_t>(std::max(1, process.identity.world_size.value_or(1))));
  summary.result.thread_names = std::move(sink.thread_names);

  if (const std::uint64_t count = summary.profile.profile.lost)
    summary.notes.push_back(
        fmt::format("{} could not be stored or read.", base::counted(count, "stack sample")));
  if (sink.named.has_pooled_names()) {
    summary.notes.push_back(
        fmt::format("There are too many different names; the later ones are counted under \"{}\".",
                    model::pooled_name));
  }
  if (const std::uint64_t count = sink.named.non_finite_values()) {
    summary.notes.push_back(fmt::format("Statistics leave out {} that {} NaN or infinite.",
                                        base::counted(count, "counter value"),
                                        count == 1 ? "was" : "were"));
  }
  return summary;
}

}  // namespace trainprof::analysis
