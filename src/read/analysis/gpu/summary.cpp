#include "analysis/gpu/summary.hpp"

#include <fmt/format.h>

#include "analysis/collectives/summary.hpp"
#include "analysis/gpu/ranges.hpp"
#include "analysis/gpu/sweep.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"
#include "model/gpu_kernel_names.hpp"

namespace trainprof::analysis {
namespace {

struct TimedWork {
  std::int64_t begin_ns;
  std::int64_t end_ns;
  std::int64_t launched_ns;  // or its own beginning
  model::StreamId capture;
  Work work;
  bool has_launch;
  bool follows_sync;
  bool is_read_back;

  auto key() const { return std::tie(capture, begin_ns, launched_ns, end_ns); }
};

class KernelTotals {
 public:
  explicit KernelTotals(const GpuRecords& records) : records_(records) {}

  // What its name says of it.
  std::optional<model::CollectiveKind> add(const EventRecord& kernel) {
    if (kernel.name >= entries_.size()) entries_.resize(std::size_t{kernel.name} + 1);
    Entry& entry = entries_[kernel.name];
    if (entry.total.count++ == 0) {
      entry.total.name = records_.name(kernel.name);
      entry.collective = model::collective_in_name(entry.total.name);
      entry.total.is_comm = entry.collective.has_value();
    }
    entry.total.total_ns += kernel.end_ns - kernel.begin_ns;
    if (!entry.collective) entry.durations.add(kernel.end_ns - kernel.begin_ns);
    return entry.collective;
  }

  void finish(GpuResult& result) {
    constexpr std::size_t max_with_durations = 16;
    std::erase_if(entries_, [](const Entry& entry) { return entry.total.count == 0; });
    std::ranges::sort(entries_, [](const Entry& a, const Entry& b) {
      return std::tie(b.total.total_ns, a.total.name) < std::tie(a.total.total_ns, b.total.name);
    });
    for (Entry& entry : entries_) {
      const auto count = static_cast<std::int64_t>(entry.total.count);
      if (!entry.collective && entry.total.total_ns / count >= 2 * KernelDurations::min_ns &&
          result.detail->durations.size() < max_with_durations)
        result.detail->durations[entry.total.name] = std::move(entry.durations);
      result.kernels.push_back(std::move(entry.total));
    }
  }

 private:
  struct Entry {
    KernelTotal total;
    std::optional<model::CollectiveKind> collective;
    KernelDurations durations;
  };

  const GpuRecords& records_;
  std::vector<Entry> entries_;  // by name
};

// Where the runtime's call and the driver's within it share a correlation, this is the outer one.
// Correlations rise with time, so the calls that are passed are those since the previous launch.
const LaunchRecord* find_launch(SortedSpool<LaunchRecord>::Reader& launches,
                                const EventRecord& event, bool& has_passed_sync) {
  const auto wanted = std::tie(event.capture, event.correlation);
  for (; launches && std::tie(launches->capture, launches->correlation) < wanted;
       launches.advance())
    has_passed_sync = has_passed_sync || launches->is_sync;
  return launches && std::tie(launches->capture, launches->correlation) == wanted ? &*launches
                                                                                  : nullptr;
}

// Computes the totals that need no order in time, and fills `timeline` and `launched` for the rest.
void join_launches(GpuRecords& records, GpuSteps& steps, GpuResult& result,
                   SortedSpool<TimedWork>& timeline, SortedSpool<LaunchedWork>& launched) {
  KernelTotals kernels(records);
  CollectiveSummary collectives(records, *result.detail);
  Accumulator delays;
  auto launches = records.launches.read();
  for (auto events = records.events.read(); events;) {
    const EventRecord first = *events;
    bool follows_sync = false;
    const LaunchRecord* launch = find_launch(launches, first, follows_sync);
    LaunchedWork all{};
    for (; events && events->capture == first.capture && events->correlation == first.correlation;
         events.advance()) {
      const std::int64_t launched_ns = launch != nullptr ? launch->begin_ns : events->begin_ns;
      const auto collective = events->is_kernel ? kernels.add(*events) : std::nullopt;
      if (collective) collectives.add(*events, *collective, launch, steps.at(launched_ns));
      const Work work = collective ? Work::comm : events->is_kernel ? Work::compute : Work::memory;
      const bool is_read_back =
          !events->is_kernel && records.name(events->name).find("DtoH") != std::string::npos;
      timeline.add({events->begin_ns, events->end_ns, launched_ns, first.capture, work,
                    launch != nullptr, follows_sync, is_read_back});
      ++all.events;
      all.total_ns += events->end_ns - events->begin_ns;
    }
    if (launch == nullptr) {
      result.detail->events_without_launch += all.events;
      continue;
    }
    delays.add(base::to_seconds(std::max<std::int64_t>(0, first.begin_ns - launch->end_ns)));
    if (records.ranges.size() > 0)
      launched.add({launch->begin_ns, all.total_ns, launch->thread, all.events});
  }
  collectives.finish();
  kernels.finish(result);
  result.detail->launch_delay = delays.stats();
}

// Returns the times of the events outside steps. The time between captures is not counted.
GpuTimes sweep_captures(SortedSpool<TimedWork>& timeline, GpuSteps& steps, GpuDetail& detail) {
  GpuTimes outside;
  for (auto events = timeline.read(); events;) {
    GpuSweep sweep;
    LaunchPace pace;
    const auto stretch = [&] {
      return std::pair(events->capture, steps.has_resumed_by(events->launched_ns));
    };
    for (const auto first = stretch(); events && stretch() == first; events.advance()) {
      GpuStep* step = steps.at(events->launched_ns);
      const auto launched_ns =
          events->has_launch ? std::optional(events->launched_ns) : std::nullopt;
      sweep.add(events->work, events->begin_ns, events->end_ns, launched_ns,
                step != nullptr ? step->times : outside);
      const std::int64_t gap_ns = pace.add({events->begin_ns, events->end_ns, launched_ns,
                                            events->follows_sync, events->is_read_back});
      detail.launch_idle_ns += gap_ns;
      if (step != nullptr) step->launch_idle_ns += gap_ns;
    }
  }
  return outside;
}

void note_limits(const GpuRecords& records, const GpuSteps& steps,
                 std::vector<std::string>& notes) {
  if (records.unusable_events > 0) {
    notes.push_back(fmt::format("Left out: {} with impossible times.",
                                base::counted(records.unusable_events, "GPU event")));
  }
  if (steps.has_left_out_steps()) {
    notes.push_back(fmt::format("GPU work after the first {} captured steps is counted in no step.",
                                base::format_count(GpuSteps::max_steps)));
  }
}

// Fills in `result`, which has its detail, and the accounts of `steps`.
void measure(GpuRecords& records, GpuSteps& steps, GpuResult& result) {
  SortedSpool<TimedWork> timeline(records.run_bytes);
  SortedSpool<LaunchedWork> launched(records.run_bytes);
  join_launches(records, steps, result, timeline, launched);
  records.events.clear();
  records.launches.clear();
  if (timeline.size() == 0) return;

  result.detail->ranges = ranges_on_gpu(records, launched);
  GpuTimes& times = result.times.emplace(sweep_captures(timeline, steps, *result.detail));
  result.detail->events_outside_steps = times.events;
  steps.finish(*result.detail, times);
}

}  // namespace

GpuResult summarise_gpu(GpuRecords& records, GpuSteps& steps, std::vector<std::string>& notes) {
  note_limits(records, steps, notes);
  std::optional<ReadingHistory> history = records.history.finish();
  if (records.events.size() == 0 && records.calls.size() == 0 && !history) return {};
  GpuResult result{.detail = std::make_shared<GpuDetail>(GpuDetail{.history = std::move(history)})};
  measure(records, steps, result);
  return result;
}

bool waits_in_kernels(const GpuResult& gpu, const StepSpool& steps) {
  return !steps.is_timed_on_gpu() && gpu.times && gpu.times->comm_ns > 0 &&
         gpu.detail->step_count > 0;
}

bool is_idle_waiting(const GpuResult& gpu, const model::Process& process) {
  return gpu.times && gpu.times->idle_ns > 0 && !gpu.detail->launch_delay &&
         process.identity.world_size != 1;
}

std::vector<model::Step> steps_with_kernel_waits(const model::RecordedJob& run,
                                                 const model::Process& process) {
  GpuRecords records;
  records.captures = run.job.captures;
  StepSpool steps;
  replay_steps(run, process, records, std::bind_front(&StepSpool::add, &steps));
  records.ranges.clear();  // they have no part in a step's wait
  GpuSteps gpu_steps(records, steps);
  std::vector<std::string> unused_notes;
  const GpuResult gpu = summarise_gpu(records, gpu_steps, unused_notes);
  if (!waits_in_kernels(gpu, steps)) return {};
  std::vector<model::Step> found;
  steps.for_each([&](const FinishedStep& step) {
    if (const auto from_kernels = gpu_steps.timing_of(step.host, is_idle_waiting(gpu, process)))
      found.emplace_back(step.host).phase_ns = from_kernels->phase_ns;
  });
  std::ranges::sort(found, {}, &model::Step::begin_ns);
  return found;
}

}  // namespace trainprof::analysis
