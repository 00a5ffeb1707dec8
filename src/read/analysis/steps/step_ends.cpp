#include "analysis/steps/step_ends.hpp"

#include <algorithm>
#include <cmath>

namespace trainprof::analysis {

void StepEnds::add(const model::Step& step) {
  const End end{step.end_ns, step.number};
  if (!first_) first_ = end;
  const End latest = ends_.items.empty() ? *first_ : ends_.items.back();
  if (end.time_ns > latest.time_ns && end.number > latest.number) ends_.add(end);
}

std::optional<double> StepEnds::steps_ended_at(std::int64_t time_ns) const {
  const auto after = std::ranges::lower_bound(ends_.items, time_ns, {}, &End::time_ns);
  if (after == ends_.items.end() || time_ns <= first_->time_ns) return std::nullopt;
  const End& before = after == ends_.items.begin() ? *first_ : after[-1];
  const auto since = [&](std::int64_t ns) { return static_cast<long double>(ns) - before.time_ns; };
  return std::min(std::lerp(static_cast<double>(before.number), static_cast<double>(after->number),
                            static_cast<double>(since(time_ns) / since(after->time_ns))),
                  0x1p62);
}

}  // namespace trainprof::analysis
