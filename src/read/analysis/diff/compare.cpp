#include "analysis/diff/compare.hpp"

#include <iterator>
#include <utility>

#include "analysis/diff/sampled_code.hpp"
#include "analysis/gpu/detail.hpp"
#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_kernels = 50;

using SumsByRank = std::map<int, StepSums>;

std::vector<Stretch> select(const DiffSide& side, bool has_stalls) {
  std::vector<Stretch> chosen;
  std::ranges::copy_if(side.stretches, std::back_inserter(chosen), [&](const Stretch& each) {
    return has_stalls ? each.is_counted() : each.kind == Stretch::ordinary;
  });
  return chosen;
}

DiffSide side_of(const DiffInput& input) {
  const AttemptResult& attempt = input.result.main;
  return {.path = input.path,
          .world_size = attempt.ranks.size(),
          .tokens_per_step = attempt.throughput.figures.inputs.tokens_per_step.value,
          .stretches = input.steps.stretches(attempt.throughput),
          .time = input.result.time_breakdown};
}

void summarise(DiffSide& side) {
  std::vector<double> seconds;
  const std::vector<Stretch> counted = select(side, true);
  for (const Stretch& each : counted) {
    side.steps += static_cast<std::uint64_t>(std::llround(each.steps));
    seconds.push_back(each.seconds);
  }
  if (!counted.empty()) {
    side.mean = mean_seconds(counted);
    side.median = median_of(std::move(seconds));
  }
}

void judge(Diff& diff) {
  const auto has_stalls = [](const DiffSide& side) {
    return std::ranges::count(side.stretches, Stretch::recurring_stall, &Stretch::kind) > 0;
  };
  diff.change = estimate_change(select(diff.before, true), select(diff.after, true));
  if (!diff.change || !diff.change->interval) return;
  if (has_stalls(diff.before) || has_stalls(diff.after))
    diff.without_stalls = estimate_change(select(diff.before, false), select(diff.after, false));

  // A few long stalls make the mean unsure, and must not hide that all the other steps changed.
  Change::Interval sure = *diff.change->interval;
  if (diff.without_stalls && diff.without_stalls->interval) {
    sure.low = std::max(sure.low, std::min(diff.without_stalls->interval->low, diff.change->share));
    sure.high =
        std::min(sure.high, std::max(diff.without_stalls->interval->high, diff.change->share));
  }
  diff.verdict = sure.low > 0 ? Diff::slower : sure.high < 0 ? Diff::faster : Diff::unchanged;
  diff.is_over_limit = diff.limit && sure.low > *diff.limit;
}

Shift shift_of(std::size_t phase, const StepSums& before, const StepSums& after) {
  return {std::string(model::phase_names[phase]), before.phases[phase] / before.steps,
          after.phases[phase] / after.steps};
}

Shift gc_shift(const StepSums& before, const StepSums& after) {
  return {"gc", before.gc / before.steps, after.gc / after.steps};
}

bool has_waits(const Result& result) {
  return std::ranges::any_of(result.main.ranks, [](const RankResult& rank) {
    return rank.phases[model::comm_wait].has_value();
  });
}

// A side without phases has all its work as `other`, which would look like a change.
bool splits_work(const StepSums& sums) {
  return std::ranges::any_of(model::working_phases, [&](model::Phase phase) {
    return phase != model::other && sums.phases[phase] > 0;
  });
}

Shift work_shift(const StepSums& before, const StepSums& after) {
  const auto work = [](const StepSums& sums) {
    return (sums.total() - sums.phases[model::comm_wait]) / sums.steps;
  };
  return {"work", work(before), work(after)};
}

StepSums pooled(const SumsByRank& ranks, std::span<const int> chosen = {}) {
  StepSums all;
  for (const auto& [rank, sums] : ranks) {
    if (is_among(chosen, rank)) all.add(sums);
  }
  return all;
}

RankShift shift_of_rank(int rank, const StepSums& before, const StepSums& after, bool has_phases) {
  RankShift shift{rank, work_shift(before, after)};
  const auto along = [&](const Shift& part) { return part.change() * shift.work.change(); };
  for (std::size_t phase = 0; has_phases && phase < model::phase_names.size(); ++phase) {
    const Shift part = shift_of(phase, before, after);
    if (phase != model::comm_wait && (!shift.phase || along(part) > along(*shift.phase)))
      shift.phase = part;
  }
  if (const Shift gc = gc_shift(before, after); along(gc) > along(shift.work) / 2) shift.phase = gc;
  return shift;
}

// Ranks are named if each gained or lost half of the step's change, and the rest did far less.
std::vector<int> name_ranks(const Diff& diff) {
  if (diff.verdict != Diff::slower && diff.verdict != Diff::faster) return {};
  std::vector<int> named;
  std::array<Accumulator, 2> shares;  // of the rest, and of those named
  for (const RankShift& each : diff.ranks) {
    const double share = each.work.change() / (*diff.after.mean - *diff.before.mean);
    shares[share >= 0.5 ? 1 : 0].add(share);
    if (share >= 0.5) named.push_back(each.rank);
  }
  const auto rest = shares[0].stats();
  if (named.empty() || !rest || rest->mean > shares[1].stats()->mean / 2) return {};
  std::ranges::sort(named);
  return named;
}

// An older run does not know the occasional phases.
bool knows_phase(const Result& result, model::Phase phase) {
  return std::ranges::any_of(
      result.main.ranks, [&](const RankResult& rank) { return rank.phases[phase].has_value(); });
}

void count_as_other(SumsByRank& ranks, model::Phase phase) {
  for (auto& [rank, sums] : ranks)
    sums.phases[model::other] += std::exchange(sums.phases[phase], 0);
}

void compare_parts(const DiffInput& first, const DiffInput& second, Diff& diff) {
  SumsByRank before = first.steps.sums(diff.before.stretches);
  SumsByRank after = second.steps.sums(diff.after.stretches);
  std::vector<model::Phase> compared;
  for (const model::PhaseInfo& phase : model::phases) {
    if (!model::is_occasional(phase.value) ||
        (knows_phase(first.result, phase.value) && knows_phase(second.result, phase.value))) {
      compared.push_back(phase.value);
    } else {
      count_as_other(before, phase.value);
      count_as_other(after, phase.value);
    }
  }
  const StepSums all_before = pooled(before);
  const StepSums all_after = pooled(after);
  const bool has_phases = splits_work(all_before) && splits_work(all_after);
  for (const model::Phase phase : compared) {
    if (has_phases) diff.phases.push_back(shift_of(phase, all_before, all_after));
  }
  if (!has_phases && has_waits(first.result) && has_waits(second.result)) {
    diff.phases = {work_shift(all_before, all_after),
                   shift_of(model::comm_wait, all_before, all_after)};
  }
  if (all_before.gc > 0 || all_after.gc > 0) diff.gc = gc_shift(all_before, all_after);
  if (has_unknown_waiting(first.result) || has_unknown_waiting(second.result)) {
    std::erase_if(diff.phases, [](const Shift& each) {
      return each.name == model::phase_names[model::comm_wait];
    });
    return;  // so is each rank's work
  }
  // In jobs of different sizes, ranks of one number need not do the same work.
  if (diff.before.world_size != diff.after.world_size) return;
  for (const auto& [rank, sums] : before) {
    if (const auto found = after.find(rank); found != after.end())
      diff.ranks.push_back(shift_of_rank(rank, sums, found->second, has_phases));
  }
  std::ranges::stable_sort(diff.ranks, std::greater{},
                           [](const RankShift& each) { return std::abs(each.work.change()); });
  diff.named_ranks = name_ranks(diff);
}

void compare_lines(const DiffInput& first, const DiffInput& second, Diff& diff) {
  diff.lines =
      find_changed_lines(diff, first.result, second.result,
                         pooled(first.steps.sums(diff.before.stretches), diff.named_ranks),
                         pooled(second.steps.sums(diff.after.stretches), diff.named_ranks));
}

void compare_kernels(const Result& before, const Result& after, Diff& diff) {
  if (!has_gpu_activity(before) || !has_gpu_activity(after)) return;
  diff.are_kernels_per_step = std::ranges::any_of(before.main.ranks, steps_on_gpu) &&
                              std::ranges::any_of(after.main.ranks, steps_on_gpu);
  const auto weight = [&](const RankResult& rank) {
    return diff.are_kernels_per_step ? static_cast<double>(steps_on_gpu(rank))
                                     : static_cast<double>(rank.gpu.times.has_value());
  };
  std::map<std::string_view, std::array<double, 2>> by_name;
  for (const std::size_t side : {0U, 1U}) {
    const std::vector<RankResult>& ranks = (side == 0 ? before : after).main.ranks;
    double weights = 0;
    for (const RankResult& rank : ranks) weights += weight(rank);
    for (const RankResult& rank : ranks) {
      if (weight(rank) == 0) continue;
      for (const KernelTotal& kernel : rank.gpu.kernels)
        by_name[kernel.name][side] += base::to_seconds(kernel.total_ns) / weights;
    }
  }
  for (const auto& [name, seconds] : by_name) {
    if (seconds[0] != seconds[1])
      diff.kernels.push_back({std::string(name), seconds[0], seconds[1]});
  }
  std::ranges::stable_sort(diff.kernels, std::greater{},
                           [](const Shift& each) { return std::abs(each.change()); });
  diff.kernels.resize(std::min(diff.kernels.size(), max_kernels));
}

// Traces are often kept for a few ranks only, which the notes say.
std::vector<Finding> findings_only_of(const Result& result, const Result& other) {
  std::vector<Finding> found;
  for (const Finding& finding : result.main.findings) {
    const auto is_alike = [&](const Finding& each) {
      return each.kind == finding.kind && each.cause == finding.cause &&
             (each.ranks == finding.ranks || each.kind != FindingKind::straggler);
    };
    if (finding.kind != FindingKind::missing_rank &&
        std::ranges::none_of(other.main.findings, is_alike))
      found.push_back(finding);
  }
  return found;
}

}  // namespace

bool has_unknown_waiting(const Result& result) {
  return std::ranges::any_of(
      result.main.ranks, [](const RankResult& rank) { return rank.unknown_waiting.has_value(); });
}

std::uint64_t steps_on_gpu(const RankResult& rank) {
  return rank.gpu.detail ? rank.gpu.detail->step_count : 0;
}

std::optional<Shift> Diff::time_shift(TimeUse use) const {
  if (!are_times_comparable() || !before.time->share(use) || !after.time->share(use))
    return std::nullopt;
  return Shift{std::string(base::enum_name(use)),
               *before.time->share(use) * before.time->wall_seconds,
               *after.time->share(use) * after.time->wall_seconds};
}

Diff diff_jobs(const DiffInput& before, const DiffInput& after, std::optional<double> limit) {
  Diff diff{.before = side_of(before), .after = side_of(after), .limit = limit};
  mark_lone_stalls(diff.before.stretches, diff.after.stretches);
  summarise(diff.before);
  summarise(diff.after);
  judge(diff);
  if (limit) diff.gate_failures = find_gate_failures(diff, before.result, after.result);
  if (diff.change) {
    compare_parts(before, after, diff);
    compare_lines(before, after, diff);
  }
  compare_kernels(before.result, after.result, diff);
  diff.new_findings = findings_only_of(after.result, before.result);
  diff.gone_findings = findings_only_of(before.result, after.result);
  diff.message = describe_change(diff);
  diff.message.add(describe_time_outside_steps(diff));
  diff.notes = describe_mismatches(diff, before.result, after.result);
  return diff;
}

}  // namespace trainprof::analysis
