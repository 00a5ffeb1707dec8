// The steps of all ranks become longer than they were, at once, bit by bit, or on and off.
#include <fmt/format.h>

#include "analysis/diagnosis/delays.hpp"
#include "analysis/diagnosis/rises.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/stalls.hpp"
#include "analysis/diagnosis/stretches.hpp"
#include "analysis/mfu/model_facts.hpp"
#include "analysis/steps/comparable_steps.hpp"
#include "analysis/steps/profiled_steps.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

using Steps = std::span<const Excess>;

constexpr std::size_t max_stretches = 3;  // more are a fault that comes and goes

// The rows that trainprof has not slowed. Kernels that are traced from the start hide no slowdown
// that matters, so those rows count.
Rows undisturbed_rows(const AttemptResult& attempt, const WhatIf& what_if) {
  const StepTable& table = what_if.table();
  const auto traced =
      std::ranges::find_if(attempt.ranks, [](auto& rank) { return rank.gpu.times.has_value(); });
  Rows rows;
  bool has_untraced = false;
  for (const std::size_t row : what_if.rows()) {
    const std::uint64_t step = table.sampling.step_at(row);
    const bool is_traced =
        traced != attempt.ranks.end() && traced->gpu.detail->find_step(step) != nullptr;
    has_untraced = has_untraced || !is_traced;
    if (!(is_traced && has_untraced) && !overlaps(attempt.throughput.profiled_steps, {step, step}))
      rows.push_back(row);
  }
  return rows;
}

// The mean over the stages of what their median rank has left of a phase.
std::vector<Excess> shared_times(const WhatIf& what_if, const Rows& rows, model::Phase phase) {
  Series mean(what_if.rows().size());
  for (const RankIndices& group : what_if.groups()) {
    const Series median = quantile_by_step(times_of(what_if, group, phase), 0.5);
    for (std::size_t index = 0; index < median.size(); ++index)
      mean[index] += median[index] / static_cast<float>(what_if.groups().size());
  }
  std::vector<Excess> steps = only_at(excesses_over(what_if, mean, 0), rows);
  for (Excess& step : steps) step.step_seconds = static_cast<float>(what_if.seconds_left(step.row));
  return steps;
}

// What is left of a phase, of the waiting that every rank has, or of the step.
std::vector<Excess> times_left(const WhatIf& what_if, const Rows& rows, Measure measure) {
  if (measure && measure != model::comm_wait) return shared_times(what_if, rows, *measure);
  std::vector<Excess> steps;
  for (const std::size_t row : rows) {
    const auto step = static_cast<float>(what_if.seconds_left(row));
    steps.push_back({static_cast<std::uint32_t>(row),
                     measure ? static_cast<float>(what_if.exposed_wait(row)) : step, step});
  }
  return steps;
}

std::size_t count_stretches(const WhatIf& what_if, const Rows& rows) {
  std::size_t count = 0;
  bool was_slow = false;
  for (const std::size_t row : what_if.rows()) {
    const bool is_slow = std::ranges::binary_search(rows, row);
    count += is_slow && !was_slow ? 1 : 0;
    was_slow = is_slow;
  }
  return count;
}

// Takes out of one pass the changes of speed that the other has, if that leaves it steadier.
std::vector<Excess> at_even_speed(std::vector<Excess> steps, Steps other) {
  std::vector<Excess> even = steps;
  const double usual = median_in(other);
  const double ratio = usual > 0 ? median_in(steps) / usual : 0;
  for (Excess& step : even)
    step.seconds -= static_cast<float>(ratio * (seconds_at(other, step.row) - usual));
  const auto wander = [](Steps all) {
    std::vector<double> changes;
    for (std::size_t index = min_steps_to_judge; index < all.size(); ++index)
      changes.push_back(all[index].seconds - all[index - min_steps_to_judge].seconds);
    return scatter_of(std::move(changes));
  };
  return wander(even) < wander(steps) ? even : steps;
}

std::optional<Rise> find_rise_in(const WhatIf& what_if, const Rows& rows, model::Phase phase,
                                 NoiseModel noise) {
  std::vector<Excess> steps = shared_times(what_if, rows, phase);
  if (steps.size() < min_steps_before + min_steps_to_judge) return std::nullopt;
  if (is_pass(phase) && !noise.is_on_gpu) {
    const model::Phase other = phase == model::forward ? model::backward : model::forward;
    steps = at_even_speed(std::move(steps), shared_times(what_if, rows, other));
  }
  const auto delays =
      find_shared_delays(what_if, times_of(what_if, what_if.groups().front(), phase), phase);
  const Rows delayed = delays ? delays->rows.begin()->second : Rows();
  const bool is_on_and_off = count_stretches(what_if, delayed) > max_stretches;
  if (auto rise = is_on_and_off ? std::nullopt : find_rise(steps, noise)) return rise;
  const std::vector<Excess> rest = except_at(steps, delayed);
  if (rest.size() < min_steps_before || rest.size() + min_steps_before > steps.size())
    return std::nullopt;
  return Rise{.before = rows_in(rest),
              .excesses = excess_over_level(only_at(steps, delayed), median_in(rest)),
              .is_on_and_off = true};
}

// Between the medians of the steps before and of the slow ones; of a gradual rise, their last
// third.
Increase increase_of(const WhatIf& what_if, const Rise& rise, Measure measure) {
  const std::vector<Excess> steps = times_left(what_if, what_if.rows(), measure);
  const std::vector<Excess> before = only_at(steps, rise.before);
  const Steps slow = rise.excesses;
  const std::vector<Excess> after =
      only_at(steps, rows_in(rise.is_gradual ? slow.last((slow.size() + 2) / 3) : slow));
  if (before.empty() || after.empty()) return {};
  return {median_in(before), median_in(after) - median_in(before)};
}

// Larger batches and longer sequences make steps longer, and lose nothing.
bool is_by_more_tokens(const WhatIf& what_if, const Rise& rise, const Increase& step) {
  const auto tokens_in = [&](const Rows& rows) {
    double tokens = 0;
    for (const RankSteps& rank : what_if.table().ranks) {
      for (const std::size_t row : rows) tokens += rank.rows[row].tokens;
    }
    return tokens / static_cast<double>(rows.size());
  };
  const double before = tokens_in(rise.before);
  return Increase{before, tokens_in(rows_in(rise.excesses)) - before}.share() > step.share() / 3;
}

// Of a model without tokens, only the inputs' mean sizes are known: early on, and in all.
bool is_by_larger_inputs(const AttemptResult& attempt, const WhatIf& what_if, const Rise& rise) {
  const RankResult* rank = find_rank(attempt, what_if.table().ranks.front().rank);
  const auto early = base::parse_whole_number(
      rank == nullptr ? "" : model::find_fact(rank->facts, "inputs.early_elements").value_or(""));
  if (early.value_or(0) <= 0) return false;
  const double more =
      input_elements(rank->facts).value_or(0) / static_cast<double>(early.value_or(1)) - 1;
  return more > what_if.share_of_rows(sum_of(rise.excesses)) / 3;
}

struct Slowdown {
  Rise rise;
  model::Phase phase = model::other;  // that grew most
  bool is_overall = false;            // no one phase has most of it
  bool is_in_both_passes = false;
  Increase step;
};

std::optional<Slowdown> slowdown_of_phase(const WhatIf& what_if, const Rows& rows,
                                          model::Phase phase, NoiseModel noise) {
  const auto may_lose = [&](const RankIndices& group) {
    return may_hold_loss(what_if, group, phase);
  };
  if (std::ranges::none_of(what_if.groups(), may_lose)) return std::nullopt;
  std::optional<Rise> rise = find_rise_in(what_if, rows, phase, noise);
  if (!rise) return std::nullopt;
  const auto increase_in = [&](Measure measure) { return increase_of(what_if, *rise, measure); };
  const Increase own = increase_in(phase);
  const Increase step{increase_in(std::nullopt).usual, median_in(rise->excesses)};
  if (is_slower_like_passes(increase_in, phase) || (is_pass(phase) && own.share() < pass_noise) ||
      increase_in(std::nullopt).excess < step.excess / 3)
    return std::nullopt;
  return Slowdown{.rise = std::move(*rise), .phase = phase, .step = step};
}

// Nothing if the device's speed varies by as much without a fault.
std::optional<Slowdown> slowdown_of_step(const WhatIf& what_if, const Rows& rows,
                                         NoiseModel noise) {
  std::optional<Rise> rise = find_rise(times_left(what_if, rows, std::nullopt), noise);
  if (!rise) return std::nullopt;
  std::array<Increase, model::phases.size()> increases{};
  increases[model::comm_wait] = increase_of(what_if, *rise, model::comm_wait);
  for (const model::Phase phase : training_phases)
    increases[phase] = increase_of(what_if, *rise, phase);
  const auto most = std::ranges::max_element(increases, {}, &Increase::excess);
  Slowdown found{.phase = static_cast<model::Phase>(most - increases.begin()),
                 .step = increase_of(what_if, *rise, std::nullopt)};
  double of_phases = 0;
  for (const Increase& each : increases) of_phases += std::max(0.0, each.excess);
  found.is_in_both_passes =
      is_slower_like_passes([&](model::Phase phase) { return increases[phase]; }, found.phase) &&
      2 * (increases[model::forward].excess + increases[model::backward].excess) >=
          found.step.excess;
  found.is_overall = !has_passes(what_if.table().ranks.front()) || found.is_in_both_passes ||
                     most->excess <= of_phases / 2;
  // On a CPU the cores that compute also communicate.
  const bool follows_speed =
      found.is_overall || is_pass(found.phase) || found.phase == model::comm_wait;
  if (follows_speed && found.step.share() < (noise.is_on_gpu ? pass_noise : cpu_speed_noise))
    return std::nullopt;
  found.rise = std::move(*rise);
  return found;
}

std::string advice_on_slowdown(const WhatIf& what_if, const Slowdown& found, bool is_known) {
  const bool is_gpu = what_if.table().ranks.front().clock != StepClock::host;
  if (!is_known) return "Capture such steps, with trainprof start --steps 10.";
  if (found.phase == model::comm_wait && !found.is_overall)
    return "Check the network's load and error counters at that time.";
  if (found.rise.is_on_and_off) return "See what the job does in that phase in those steps alone.";
  if (found.rise.is_gradual && is_gpu && found.is_in_both_passes)
    return "Check the GPUs' clocks and temperature over the run, and whether the inputs grow.";
  if (found.rise.is_gradual) {
    return "Look for something that grows with each step and is never reset, such as a list, a "
           "metric's state or a graph that is kept.";
  }
  if (!found.is_overall) return "See what the job begins to do in that phase at that step.";
  return is_gpu ? "See what changes in the job at that step; if nothing, check the GPUs' clocks."
                : "See what changes in the job at that step; if nothing, what else began to run on "
                  "its hosts.";
}

// Waiting that is not measured shows in some phase, and may be for one slow rank.
bool is_cause_known(const StepTable& table) {
  return table.ranks.size() == 1 || (has_waits(table) && is_all_waiting_known(table));
}

std::optional<Cause> cause_of(const StepTable& table, const Slowdown& found) {
  if (!is_cause_known(table)) return std::nullopt;
  if (found.is_in_both_passes && table.ranks.front().clock == StepClock::gpu)
    return Cause::gpu_compute;
  return found.is_overall ? std::nullopt : std::optional<Cause>(found.phase);
}

Finding describe_slowdown(const WhatIf& what_if, const Slowdown& found, double lost_share) {
  const StepTable& table = what_if.table();
  const Steps slow = found.rise.excesses;
  const StepSpan steps = span_of(table, rows_in(slow));
  const bool is_known = is_cause_known(table);
  const std::optional<Cause> cause = cause_of(table, found);
  const std::string where = !cause ? ""
                            : cause == Cause::gpu_compute
                                ? ", in GPU compute"
                                : fmt::format(", {}", where_shortly(found.phase));
  const double after = found.step.usual + (found.rise.is_gradual
                                               ? median_in(slow.last(1 + slow.size() / past_blocks))
                                               : found.step.excess);
  const std::string usual_text = base::format_seconds(found.step.usual);
  const std::string after_text = base::format_seconds(after);
  const bool is_on_and_off = found.rise.is_on_and_off;
  const std::string which =
      is_on_and_off ? base::counted(slow.size() * table.sampling.stride, "step") + " from"
                    : "Steps";
  return {
      .kind = FindingKind::slowdown,
      .cause = cause,
      .lost_share = lost_share,
      .steps = steps,
      .message = {found.rise.is_gradual
                      ? fmt::format("Steps grow longer and longer{}: from {} to {} by step {}.",
                                    where, usual_text, after_text, steps.last)
                      : fmt::format("{} {} to {} take {} longer than {}{}: {} against {}.", which,
                                    steps.first, steps.last, percent(found.step.share()),
                                    is_on_and_off ? "the others" : "those before", where,
                                    after_text, usual_text),
                  that_costs(lost_share) + (is_known ? "" : " One slow rank may be behind it.")},
      .advice = advice_on_slowdown(what_if, found, is_known),
      .evidence = {{"usual_step_seconds", found.step.usual},
                   {"step_seconds", after},
                   {"gradual", found.rise.is_gradual}},
      .marked_steps =
          is_on_and_off ? marked(steps_at(table, rows_in(slow))) : std::vector<std::uint64_t>()};
}

// Delays at a steady period are a periodic stall, however short. A sampled table hides the period.
std::optional<Finding> describe_if_periodic(const StepTable& table, const Slowdown& found,
                                            double lost_share) {
  if (!found.rise.is_on_and_off || table.sampling.stride > 1) return std::nullopt;
  std::deque<Stall> storage;
  Stalls stalls;
  for (const Excess& step : found.rise.excesses) {
    Stall& stall = storage.emplace_back();
    stall.worst.number = table.sampling.step_at(step.row);
    stall.worst.usual_seconds = static_cast<float>(found.step.usual);
    stall.worst.extra_seconds = step.seconds;
    stall.worst.phase = found.phase;
    stall.runs_at_fault.emplace_back(0, table.ranks.size());
    stalls.push_back(&stall);
  }
  Finding finding = describe_known_stalls(table, stalls, lost_share);
  const auto* period = evidence_in<std::int64_t>(finding, "period_steps");
  return period != nullptr && *period > 1 ? std::optional(std::move(finding)) : std::nullopt;
}

// Nothing if it costs less than the floor.
std::optional<double> remove_slowdown(WhatIf& what_if, const Slowdown& found) {
  const auto excess_at = std::bind_front(seconds_at, Steps(found.rise.excesses));
  const double share = what_if.share_of_rows(sum_of(found.rise.excesses));
  if (share < min_lost_share) return std::nullopt;
  if (found.phase == model::comm_wait) return what_if.remove_exposed_wait(excess_at);
  const Measure measure = found.is_in_both_passes ? Measure() : found.phase;
  const auto without = [&](std::size_t row, std::span<Cell> cells) {
    for (Cell& cell : cells) cell.take(measure, excess_at(row));
  };
  // A longer pass lengthens a pipeline's bubble too.
  return what_if.remove(without, !found.is_overall && is_pass(measure) ? 1 : share);
}

}  // namespace

std::vector<Finding> find_slowdowns(const AttemptResult& attempt, WhatIf& what_if) {
  const StepTable& table = what_if.table();
  const Rows rows = undisturbed_rows(attempt, what_if);
  if (rows.size() < min_steps_before + min_steps_to_judge) return {};
  const NoiseModel noise{.is_on_gpu = noise_of(what_if, 0).is_on_gpu};
  const bool are_phases_wrong = do_kernels_contradict_waits(attempt, what_if);
  std::vector<Finding> findings;
  const auto report = [&](std::optional<Slowdown> found) {
    if (!found || found->step.excess < min_excess_seconds ||
        is_by_more_tokens(what_if, found->rise, found->step) ||
        ((found->is_overall || is_pass(found->phase)) &&
         is_by_larger_inputs(attempt, what_if, found->rise)))
      return;
    // Single ranks' delays fall on the same step now and then.
    if (found->rise.is_on_and_off &&
        std::ranges::count(attempt.findings, Cause(found->phase), &Finding::cause) > 0)
      return;
    if (are_phases_wrong)
      std::tie(found->is_overall, found->is_in_both_passes) = std::pair(true, false);
    const std::optional<double> share = remove_slowdown(what_if, *found);
    if (!share) return;
    findings.push_back(describe_if_periodic(table, *found, *share)
                           .value_or(describe_slowdown(what_if, *found, *share)));
  };
  for (const model::Phase phase : training_phases) {
    if (is_cause_known(table) && !are_phases_wrong && is_told_apart(table.ranks.front(), phase))
      report(slowdown_of_phase(what_if, rows, phase, noise));
  }
  report(slowdown_of_step(what_if, rows, noise));
  return findings;
}

}  // namespace trainprof::analysis
