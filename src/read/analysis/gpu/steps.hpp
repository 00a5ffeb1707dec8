// Attributes a process's GPU time to the steps in which it was launched, and derives each step's
// wait from that.
#pragma once

#include "analysis/gpu/detail.hpp"
#include "analysis/gpu/records.hpp"
#include "analysis/steps/finished_steps.hpp"

namespace trainprof::analysis {

class GpuSteps {
 public:
  static constexpr std::size_t max_steps = 500'000;

  // Takes those of `steps` whose kernels were traced.
  GpuSteps(const GpuRecords& records, StepSpool& steps);

  // The step that was under way at that time, or null. The pointer stays valid.
  GpuStep* at(std::int64_t time_ns);

  // Adds the steps to `detail`, and their times to `whole`.
  void finish(GpuDetail& detail, GpuTimes& whole) const;

  // Whether tracing had paused in a long start-up, and resumed, by that time.
  bool has_resumed_by(std::int64_t time_ns) const { return time_ns >= resumed_ns_; }
  bool has_left_out_steps() const { return has_left_out_steps_; }

  // The host runs ahead of the GPU and blocks wherever it next needs a result, so its own times do
  // not tell work from waiting. This gives the step's times with the GPU's exposed communication as
  // `comm_wait`, or nothing if the step has no GPU events. See is_idle_waiting().
  std::optional<StepTiming> timing_of(const model::Step& step, bool is_idle_waiting);

 private:
  struct Entry {
    std::int64_t begin_ns;
    std::int64_t end_ns;
    GpuStep step;
  };

  std::vector<Entry> entries_;  // by time
  std::size_t latest_ = 0;      // the entry that at() found last
  std::int64_t resumed_ns_ = INT64_MAX;
  bool has_left_out_steps_ = false;
};

}  // namespace trainprof::analysis
