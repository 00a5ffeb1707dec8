#include "analysis/host/host_usage.hpp"

#include <algorithm>
#include <cmath>

namespace trainprof::analysis {

void HostFigures::add(const HostFigures& later) {
  for (const HostFigure& figure : host_figures) {
    std::optional<double>& own = this->*figure.value;
    const std::optional<double>& more = later.*figure.value;
    if (!more) continue;
    own = !own || figure.join == HostJoin::latest ? *more
          : figure.join == HostJoin::sum          ? *own + *more
                                                  : std::max(*own, *more);
  }
}

void HostLoad::add(const HostLoad& more, double factor) {
  for (std::size_t part = 0; part < parts.size(); ++part) parts[part] += factor * more.parts[part];
}

std::optional<HostLoad> HostUsage::load_of_step(std::uint64_t first, std::uint64_t last) const {
  const double begin = static_cast<double>(first) - 1;
  const auto end = static_cast<double>(last);
  HostLoad sum;
  double steps = 0;
  for (auto each = std::ranges::upper_bound(intervals, begin, {}, &HostInterval::steps_after);
       each != intervals.end() && each->steps_before < end; ++each) {
    const double common = std::min(end, each->steps_after) - std::max(begin, each->steps_before);
    if (common <= 0) continue;
    sum.add(each->load, common / (each->steps_after - each->steps_before));
    steps += common;
  }
  if (steps <= 0 || 2 * steps < end - begin) return std::nullopt;
  HostLoad mean;
  mean.add(sum, 1 / steps);
  return mean;
}

}  // namespace trainprof::analysis
