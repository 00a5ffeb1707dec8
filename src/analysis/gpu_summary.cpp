#include "analysis/gpu_summary.hpp"

#include <algorithm>

#include "analysis/gpu_kernel_names.hpp"
#include "analysis/gpu_sweep.hpp"

namespace trainprof::analysis {

void GpuSummary::add(model::StreamId stream, std::span<const model::GpuEvent> events) {
  events_[stream].insert(events_[stream].end(), events.begin(), events.end());
}

GpuResult GpuSummary::finish() {
  GpuTimes times;
  std::map<std::string, KernelTotal> kernels;
  for (auto& [stream, events] : events_) {
    std::ranges::sort(events, {}, &model::GpuEvent::begin_ns);
    GpuSweep sweep;
    for (const model::GpuEvent& event : events) {
      const std::int64_t end_ns = std::max(event.begin_ns, event.end_ns);
      Work work = Work::memory;
      if (event.kind == model::GpuKind::kernel) {
        const std::string& name = names_[event.name];
        KernelTotal& total = kernels[name];
        if (total.count++ == 0) total = {name, 1, 0, collective_in_name(name).has_value()};
        total.total_ns += end_ns - event.begin_ns;
        work = total.is_comm ? Work::comm : Work::compute;
      }
      sweep.add(work, event.begin_ns, end_ns, std::nullopt, times);
    }
  }
  if (times.events == 0) return {};
  GpuResult result{.times = times};
  for (auto& [name, total] : kernels) result.kernels.push_back(std::move(total));
  std::ranges::stable_sort(result.kernels, std::greater{}, &KernelTotal::total_ns);
  return result;
}

}  // namespace trainprof::analysis
