// Tells which step was under way at a time, in bounded memory.
#pragma once

#include <optional>

#include "analysis/math/thinned.hpp"
#include "model/steps.hpp"

namespace trainprof::analysis {

class StepEnds {
 public:
  void add(const model::Step& step);

  // True until two steps have ended.
  bool empty() const { return ends_.items.empty(); }
  // With the part of the step under way. Nothing before the first one's end, or after the last's.
  std::optional<double> steps_ended_at(std::int64_t time_ns) const;

 private:
  struct End {
    std::int64_t time_ns;
    std::uint64_t number;
  };

  std::optional<End> first_;
  Thinned<End, 8192, PickLatest> ends_;  // after the first
};

}  // namespace trainprof::analysis
