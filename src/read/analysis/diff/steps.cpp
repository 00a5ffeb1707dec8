#include "analysis/diff/steps.hpp"

#include <set>
#include <utility>

#include "analysis/diff/compare.hpp"
#include "analysis/steps/profiled_steps.hpp"

namespace trainprof::analysis {
namespace {

// More stalls than this are normal for the job, and count in its step time.
constexpr std::ptrdiff_t max_lone_stalls = 2;

// For each step.
double side_seconds_of(const StepSums& sums) {
  double seconds = 0;
  for (const model::Phase phase : model::side_phases) seconds += sums.phases[phase];
  return seconds / sums.steps;
}

// A stall takes twice the usual time, and is far outside the usual scatter too.
void mark_stalls(std::vector<Stretch>& stretches) {
  std::vector<double> seconds;
  for (const Stretch& each : stretches) {
    if (each.kind == Stretch::ordinary) seconds.push_back(each.seconds);
  }
  if (seconds.empty()) return;
  const double usual = median_of(seconds);
  for (double& each : seconds) each = std::abs(each - usual);
  const double limit = usual + std::max(usual, 8 * median_of(seconds));
  const auto is_stall = [&](const Stretch& each) {
    return each.kind == Stretch::ordinary && each.seconds > limit;
  };
  const auto stalls = static_cast<std::size_t>(std::ranges::count_if(stretches, is_stall));
  if (seconds.size() - stalls < min_steps_for_interval) return;
  for (auto first = stretches.begin(); first != stretches.end();) {
    first = std::find_if(first, stretches.end(), is_stall);
    const std::span run(first, std::find_if_not(first, stretches.end(), is_stall));
    first += std::ssize(run);
    if (run.size() >= min_steps_at_a_pace) continue;
    for (Stretch& each : run) each.kind = Stretch::recurring_stall;
  }
}

}  // namespace

void StepSums::add(const StepSums& more) {
  for (std::size_t phase = 0; phase < phases.size(); ++phase) phases[phase] += more.phases[phase];
  gc += more.gc;
  steps += more.steps;
}

void StepLog::append(std::vector<Bin>& bins, const Bin& bin) const {
  if (bins.empty() || bins.back().span.first >> shift_ != bin.span.first >> shift_)
    return bins.push_back(bin);
  bins.back().span.widen(bin.span);
  bins.back().sums.add(bin.sums);
}

void StepLog::coarsen(std::vector<Bin>& bins) const {
  std::ranges::stable_sort(bins, {}, [](const Bin& bin) { return bin.span.first; });
  for (const Bin& bin : std::exchange(bins, {})) append(bins, bin);
}

void StepLog::add(int rank, const model::Step& step, const StepTimes& times) {
  std::vector<Bin>& bins = ranks_[rank];
  Bin bin{{step.number, step.number}, {.gc = times.gc, .steps = 1}};
  std::ranges::copy(times.phases, bin.sums.phases.begin());
  append(bins, bin);
  if (bins.size() <= max_stretches) return;
  for (coarsen(bins); bins.size() > max_stretches * 3 / 4; coarsen(bins)) ++shift_;
}

std::vector<Stretch> StepLog::stretches(const Throughput& throughput) {
  struct Joined {
    Bin bin;
    double ranks = 0;
    double longest_side = 0;  // a step, on any rank
  };
  std::map<std::uint64_t, Joined> joined;
  for (auto& [rank, bins] : ranks_) {
    coarsen(bins);
    for (const Bin& bin : bins) {
      Joined& all = joined.try_emplace(bin.span.first >> shift_, Joined{{bin.span}}).first->second;
      all.bin.span.widen(bin.span);
      all.bin.sums.add(bin.sums);
      ++all.ranks;
      all.longest_side = std::max(all.longest_side, side_seconds_of(bin.sums));
    }
  }

  std::vector<Stretch> found;
  found.reserve(joined.size());
  for (const auto& [key, all] : joined) {
    const StepSums& total = all.bin.sums;
    Stretch::Kind kind = Stretch::ordinary;
    if (all.bin.span.first < throughput.steps.value_or(StepSpan{}).first) kind = Stretch::warmup;
    if (overlaps(throughput.profiled_steps, all.bin.span)) kind = Stretch::profiled;
    // Where one rank evaluates or saves, the others wait for it.
    const double side_seconds = std::min(
        all.longest_side, side_seconds_of(total) + total.phases[model::comm_wait] / total.steps);
    found.push_back(
        {all.bin.span, total.steps / all.ranks, total.total() / total.steps, kind, side_seconds});
  }
  mark_stalls(found);
  return found;
}

std::map<int, StepSums> StepLog::sums(const std::vector<Stretch>& stretches) const {
  std::set<std::uint64_t> counted;
  for (const Stretch& each : stretches) {
    if (each.is_counted()) counted.insert(each.span.first >> shift_);
  }
  std::map<int, StepSums> by_rank;
  for (const auto& [rank, bins] : ranks_) {
    for (const Bin& bin : bins) {
      if (counted.contains(bin.span.first >> shift_)) by_rank[rank].add(bin.sums);
    }
  }
  return by_rank;
}

void mark_lone_stalls(std::vector<Stretch>& before, std::vector<Stretch>& after) {
  // An evaluation or a checkpoint is no accident, however rare.
  const auto is_by_design = [](const Stretch& each) {
    return each.kind == Stretch::recurring_stall && each.side_seconds > each.seconds / 3;
  };
  for (const auto* side : {&before, &after}) {
    if (std::ranges::count(*side, Stretch::recurring_stall, &Stretch::kind) > max_lone_stalls ||
        std::ranges::any_of(*side, is_by_design))
      return;
  }
  for (auto* side : {&before, &after}) {
    for (Stretch& each : *side) {
      if (each.kind == Stretch::recurring_stall) each.kind = Stretch::lone_stall;
    }
  }
}

}  // namespace trainprof::analysis
