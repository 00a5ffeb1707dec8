// Makes steps and their phases from a trace's annotations, which come in any order.
#pragma once

#include "importers/annotations.hpp"
#include "importers/trace.hpp"

namespace trainprof::importers {

struct Interval {
  std::int64_t begin_ns;
  std::int64_t end_ns;
};

class StepFinder {
 public:
  void add_step(const StepName& name, std::uint32_t thread, Interval time);
  void add(Activity activity, Interval time);
  // Counts as waiting for other ranks while the GPU does nothing but communicate.
  void add_wait_for_gpu(Interval time) { gpu_waits_.push_back(time); }

  // Adds the steps, and a span for each stretch of a phase. The trace's GPU events are closed.
  void finish(Trace& trace, NameTable& names);

 private:
  struct Step {
    StepName name;
    std::uint32_t thread;
    Interval time;
  };
  struct Stretch {
    model::Phase phase;
    Interval time;
  };

  void choose_steps(std::int64_t from_ns);
  void find_blocked_time(const Trace& trace, const NameTable& names);
  std::vector<Stretch> stretches() const;

  std::vector<Step> steps_;
  std::array<std::vector<Interval>, activity_count> activities_;
  std::vector<Interval> gpu_waits_;
};

}  // namespace trainprof::importers
