#include "analysis/gpu/steps.hpp"

namespace trainprof::analysis {
namespace {

// Sets the step's wait, and keeps its phases within its duration. A host that is ahead has steps
// too short for all of the GPU's time; then compute has priority over the wait. In which phase the
// host blocked is unknown, so the wait is taken first from `other`, then proportionally from the
// phases that use the GPU, and last from `data`.
void set_wait(StepTiming& step, const GpuTimes& times) {
  auto& phase_ns = step.phase_ns;
  const std::int64_t wait_ns =
      std::clamp<std::int64_t>(step.duration_ns - times.compute_ns, 0, times.exposed_comm_ns);
  const std::int64_t data_ns = std::min(phase_ns[model::data], step.duration_ns - wait_ns);
  const std::int64_t room_ns = step.duration_ns - wait_ns - data_ns;
  phase_ns[model::data] = phase_ns[model::comm_wait] = 0;
  if (const std::int64_t claimed_ns = step.duration_ns - step.other_ns(); claimed_ns > room_ns) {
    for (std::int64_t& ns : phase_ns)
      ns = static_cast<std::int64_t>(static_cast<long double>(ns) * room_ns / claimed_ns);
  }
  phase_ns[model::data] = data_ns;
  phase_ns[model::comm_wait] = wait_ns;
}

}  // namespace

GpuSteps::GpuSteps(const GpuRecords& records, StepSpool& steps) {
  if (records.periods.empty()) return;
  std::vector<Period> periods;
  periods.reserve(records.periods.size());
  for (const auto& [capture, period] : records.periods) periods.push_back(period);
  periods = united(std::move(periods));
  std::vector<std::pair<model::KernelSteps, Period>> limits;
  for (const model::Capture& capture : records.captures) {
    if (capture.kernel_steps && records.periods.contains(capture.id))
      limits.emplace_back(*capture.kernel_steps, records.periods.at(capture.id));
  }
  steps.for_each([&](const FinishedStep& finished) {
    const model::Step& step = finished.host;
    for (const auto& [traced, period] : limits) {
      if (traced.first > 1 && step.number == 1) resumed_ns_ = step.end_ns;
      // It has only some of its kernels.
      if (!traced.contains(step.number) && step.begin_ns <= period.second) return;
    }
    const auto period = std::ranges::lower_bound(periods, step.begin_ns, {}, &Period::second);
    if (period == periods.end() || step.end_ns <= std::max(period->first, step.begin_ns)) return;
    has_left_out_steps_ = entries_.size() == max_steps;
    if (!has_left_out_steps_) entries_.push_back({step.begin_ns, step.end_ns, {step.number, {}}});
  });
  std::ranges::stable_sort(entries_, {}, &Entry::begin_ns);
  for (std::size_t next = 1; next < entries_.size(); ++next)
    entries_[next - 1].end_ns = std::min(entries_[next - 1].end_ns, entries_[next].begin_ns);
}

GpuStep* GpuSteps::at(std::int64_t time_ns) {
  if (entries_.empty() || time_ns < entries_.front().begin_ns) return nullptr;
  if (time_ns < entries_[latest_].begin_ns || time_ns >= entries_[latest_].end_ns) {
    const auto after = std::ranges::upper_bound(entries_, time_ns, {}, &Entry::begin_ns);
    latest_ = static_cast<std::size_t>(after - entries_.begin()) - 1;
  }
  return time_ns < entries_[latest_].end_ns ? &entries_[latest_].step : nullptr;
}

void GpuSteps::finish(GpuDetail& detail, GpuTimes& whole) const {
  for (const Entry& entry : entries_) {
    if (entry.step.times.events == 0) continue;
    whole += entry.step.times;
    if (++detail.step_count <= GpuDetail::max_listed_steps) detail.steps.push_back(entry.step);
  }
}

std::optional<StepTiming> GpuSteps::timing_of(const model::Step& step, bool is_idle_waiting) {
  const GpuStep* found = at(step.begin_ns);
  if (found == nullptr || found->number != step.number || found->times.events == 0)
    return std::nullopt;
  StepTiming timing{step.duration_ns, step.phase_ns};
  set_wait(timing, found->times);
  // A step that does not communicate waits for no other rank.
  if (is_idle_waiting && found->times.comm_ns > 0) {
    const std::int64_t idle_ns = found->times.idle_ns - timing.phase_ns[model::data];
    timing.phase_ns[model::comm_wait] += std::clamp<std::int64_t>(idle_ns, 0, timing.other_ns());
  }
  return timing;
}

}  // namespace trainprof::analysis
