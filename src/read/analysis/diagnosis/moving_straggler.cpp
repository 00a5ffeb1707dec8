// A different rank is the slowest in each step: by a delay that strikes any rank, or because the
// ranks' inputs differ.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/delays.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_correlation = 0.6;
constexpr double min_share_of_phase = 0.6;  // of the delays, for it to be their cause
constexpr double max_share_of_one_rank = 0.8;

// The correlation of two values of a step, each taken relative to its mean over the stage's ranks.
std::optional<double> correlation(const WhatIf& what_if, const auto& first, const auto& second) {
  const StepTable& table = what_if.table();
  double xx = 0;
  double yy = 0;
  double xy = 0;
  std::vector<std::pair<double, double>> points;
  for (const std::size_t row : what_if.rows()) {
    for (const RankIndices& group : what_if.groups()) {
      points.clear();
      std::pair<double, double> sum;
      for (const std::size_t rank_index : group) {
        const StepTimes& step = table.ranks[rank_index].rows[row];
        if (!step.is_recorded()) continue;
        const auto [x, y] = points.emplace_back(first(step), second(step));
        sum = {sum.first + x, sum.second + y};
      }
      for (auto [x, y] : points) {
        x -= sum.first / static_cast<double>(points.size());
        y -= sum.second / static_cast<double>(points.size());
        xx += x * x;
        yy += y * y;
        xy += x * y;
      }
    }
  }
  return xx > 0 && yy > 0 ? std::optional(xy / std::sqrt(xx * yy)) : std::nullopt;
}

// A rank that keeps the others waiting in one step.
struct Turn {
  std::size_t row;
  std::size_t rank_index;
  float seconds;
  model::Phase phase;  // that leads most
};
using Turns = std::vector<Turn>;  // by row

struct MovingFault {
  Turns turns;
  Measure measure;        // of the delays
  bool is_delay = false;  // or else uneven work
  bool is_in_both_passes = false;
  bool is_of_one_size = false;
};

double median_lead(const Turns& turns) {
  std::vector<double> leads;
  for (const Turn& turn : turns) leads.push_back(turn.seconds);
  return median_of(std::move(leads));
}

// The phase in which the rank is furthest behind the fastest rank of its stage.
model::Phase leading_phase(const WhatIf& what_if, std::size_t row, std::size_t rank_index) {
  const std::span<const Cell> cells = what_if.cells(row);
  const std::size_t fastest = std::ranges::min(
      what_if.groups()[what_if.table().ranks[rank_index].peer_group], {},
      [&](std::size_t each) { return cells[each].is_recorded() ? cells[each].work : INFINITY; });
  return std::ranges::max(training_phases, {}, [&](model::Phase phase) {
    return cells[rank_index].in(phase)-cells[fastest].in(phase);
  });
}

// The slowest rank of each step and its lead over the others' mean, where that is above the floor.
Turns slowest_ranks(const WhatIf& what_if) {
  Turns turns;
  for (const std::size_t row : what_if.rows()) {
    const std::span<const Cell> cells = what_if.cells(row);
    Turn slowest{row, 0, 0, model::other};
    for (const RankIndices& group : what_if.groups()) {
      const float mean = mean_work(group, cells);
      const auto ranks = static_cast<float>(group.size());
      for (const std::size_t rank_index : group) {
        const float lead = (cells[rank_index].work - mean) * ranks / std::max(1.0F, ranks - 1);
        if (lead > slowest.seconds) slowest = {row, rank_index, lead, model::other};
      }
    }
    if (slowest.seconds < std::max(min_excess_seconds, min_lost_share * what_if.step_seconds(row)))
      continue;
    slowest.phase = leading_phase(what_if, row, slowest.rank_index);
    turns.push_back(slowest);
  }
  return turns;
}

// The delays of all stages that have them on any rank.
MovingFault find_moving_delays(const WhatIf& what_if, Measure measure) {
  MovingFault fault{.measure = measure, .is_delay = true};
  for (const RankIndices& group : what_if.groups()) {
    if (!may_hold_loss(what_if, group, measure)) continue;
    const StageTimes times = times_of(what_if, group, measure);
    const std::optional<Delays> delays = find_own_delays(what_if, times, measure);
    if (!delays || delays->are_of_some_ranks) continue;
    fault.is_of_one_size |= delays->are_of_one_size;
    const std::vector<Excess> fast = excesses_over(what_if, fast_times(times), 0);
    for (const auto& [rank_index, rows] : delays->rows) {
      for (const std::size_t row : rows) {
        const float seconds = seconds_in(what_if, rank_index, row, measure) - seconds_at(fast, row);
        fault.turns.push_back({row, rank_index, seconds - static_cast<float>(delays->usual_seconds),
                               measure ? *measure : leading_phase(what_if, row, rank_index)});
      }
    }
  }
  std::ranges::stable_sort(fault.turns, {}, &Turn::row);
  return fault;
}

// A phase of the late ranks, against the median rank.
Increase increase_in(const WhatIf& what_if, const Turns& turns, model::Phase phase) {
  std::vector<std::vector<Excess>> medians;
  for (const RankIndices& group : what_if.groups())
    medians.push_back(
        excesses_over(what_if, quantile_by_step(times_of(what_if, group, phase), 0.5), 0));
  std::vector<double> usual;
  std::vector<double> excess;
  for (const Turn& turn : turns) {
    usual.push_back(
        seconds_at(medians[what_if.table().ranks[turn.rank_index].peer_group], turn.row));
    excess.push_back(seconds_in(what_if, turn.rank_index, turn.row, phase) - usual.back());
  }
  return {median_of(std::move(usual)), median_of(std::move(excess))};
}

// Whether most of the lead is in both passes alike, and the phase is no exception.
bool is_like_passes(const WhatIf& what_if, const Turns& turns, model::Phase phase) {
  const auto increase_of = std::bind_front(increase_in, std::cref(what_if), std::cref(turns));
  return increase_of(model::forward).excess + increase_of(model::backward).excess >=
             median_lead(turns) / 2 &&
         is_slower_like_passes(increase_of, phase);
}

// The phase that leads in most turns, and its share of them.
std::pair<model::Phase, double> main_phase(const Turns& turns) {
  const auto share_of = [&](model::Phase phase) {
    return static_cast<double>(std::ranges::count(turns, phase, &Turn::phase)) /
           static_cast<double>(turns.size());
  };
  const model::Phase phase = std::ranges::max(training_phases, {}, share_of);
  return {phase, share_of(phase)};
}

std::map<std::size_t, double> shares_by_rank(const Turns& turns) {
  std::map<std::size_t, double> shares;
  for (const Turn& turn : turns) shares[turn.rank_index] += 1 / static_cast<double>(turns.size());
  return shares;
}

// A delay is removed. Uneven work is rebalanced, so every rank gets the mean.
WhatIf::Change cure_of(const WhatIf& what_if, const MovingFault& fault) {
  return [&](std::size_t row, std::span<Cell> cells) {
    if (fault.is_delay) {
      for (const Turn& turn : std::ranges::equal_range(fault.turns, row, {}, &Turn::row))
        cells[turn.rank_index].take(fault.is_in_both_passes ? Measure() : turn.phase, turn.seconds);
      return;
    }
    for (const RankIndices& group : what_if.groups()) even_out(group, cells);
  };
}

class MovingSearch {
 public:
  MovingSearch(const AttemptResult& attempt, WhatIf& what_if)
      : attempt_(attempt),
        what_if_(what_if),
        first_(what_if.table().ranks.front()),
        token_correlation_(
            correlation(what_if, std::mem_fn(&StepTimes::tokens), std::mem_fn(&StepTimes::work))),
        pass_correlation_(correlation(
            what_if, [](const StepTimes& step) { return step.phases[model::forward]; },
            [](const StepTimes& step) { return step.phases[model::backward]; })) {}

  // Delays that strike several phases alike are one fault, so they are sought first.
  std::vector<Finding> run() {
    if (!is_by_tokens() && (first_.has_phases || first_.is_on_gpu)) find_delays_of_work();
    for (const model::Phase phase : training_phases) {
      if (is_told_apart(first_, phase)) find_delays_in(phase);
    }
    // A busy host also makes ranks late at random, and by as much.
    if (is_by_tokens() || pass_correlation_ >= min_correlation || is_on_gpu(what_if_.table()))
      report({slowest_ranks(what_if_)}, is_by_tokens() ? min_lost_share : jitter_loss);
    return std::move(findings_);
  }

 private:
  bool is_by_tokens() const { return token_correlation_ >= min_correlation; }

  void find_delays_of_work() {
    MovingFault fault = find_moving_delays(what_if_, std::nullopt);
    if (fault.turns.empty()) return;
    fault.is_in_both_passes = is_like_passes(what_if_, fault.turns, model::forward);
    const auto [phase, share] = main_phase(fault.turns);
    // Cores change their speed, which is no fault of the job.
    if (fault.is_in_both_passes ? first_.clock == StepClock::gpu
                                : share < min_share_of_phase || !is_told_apart(first_, phase))
      report(fault, min_lost_share);
  }

  void find_delays_in(model::Phase phase) {
    const MovingFault fault = find_moving_delays(what_if_, phase);
    if (fault.turns.empty() || is_like_passes(what_if_, fault.turns, phase)) return;
    // Samples differ, so a loader's delays do. Elsewhere, delays of any size may be a busy host's.
    report(fault, fault.is_of_one_size || phase == model::data ? min_lost_share : jitter_loss);
  }

  void report(const MovingFault& fault, double least_share) {
    const auto has_most = [](const auto& rank) { return rank.second > max_share_of_one_rank; };
    if (fault.turns.size() < min_steps_to_judge ||
        (!fault.is_delay && std::ranges::any_of(shares_by_rank(fault.turns), has_most)))
      return;
    const WhatIf::Change cure = cure_of(what_if_, fault);
    const double share = what_if_.saving(cure) - (fault.is_delay ? what_if_.overlap_share() : 0);
    if (share >= least_share) findings_.push_back(describe(fault, what_if_.remove(cure, share)));
  }

  std::optional<Cause> cause_of(const MovingFault& fault) const {
    if (!fault.is_delay && is_by_tokens()) return Cause::tokens;
    if (fault.is_in_both_passes || (!first_.has_phases && first_.is_on_gpu))
      return Cause::gpu_compute;
    const auto [phase, share] = main_phase(fault.turns);
    return fault.is_delay && share < min_share_of_phase ? std::nullopt
                                                        : std::optional<Cause>(phase);
  }

  std::string advice_on(const MovingFault& fault, const std::optional<Cause>& cause) const {
    if (cause == Cause::tokens)
      return "Pack or bucket the sequences, so that each rank gets as many tokens.";
    if (!fault.is_delay || fault.is_in_both_passes) {
      const auto has_tokens = [](const StepTimes& step) { return step.tokens > 0; };
      if (std::ranges::any_of(first_.rows, has_tokens))
        return "The ranks' token counts do not explain it. Look for documents of uneven length "
               "within the sequences, and at the devices' clocks.";
      return "This is usually sequences of uneven length: pack or bucket them. Passing tokens to "
             "trainprof.step would confirm it.";
    }
    if (!cause) {
      return "The delays strike any phase, so look for what interrupts the process: another "
             "thread, or a CPU quota.";
    }
    if (cause == model::data)
      return advice_on_workers(facts_of(attempt_)) + ", and look for slow samples.";
    return "Look for what ranks do now and then in that phase, such as logging or freeing cached "
           "memory.";
  }

  Finding describe(const MovingFault& fault, double lost_share) const {
    const StepTable& table = what_if_.table();
    Rows rows;
    for (const Turn& turn : fault.turns) {
      if (rows.empty() || rows.back() != turn.row) rows.push_back(turn.row);
    }
    const double lead = median_lead(fault.turns);
    const std::optional<Cause> cause = cause_of(fault);
    const bool is_now_and_then = rows.size() * 10 < what_if_.rows().size() * 9;
    return {
        .kind = FindingKind::moving_straggler,
        .cause = cause,
        .lost_share = lost_share,
        .steps = span_of(table, rows),
        .message = {fmt::format("A different rank is slowest from step to step{}, typically by {}.",
                                cause == Cause::tokens ? ", the one with most tokens"
                                : fault.measure ? fmt::format(", {}", where_in(*fault.measure))
                                : fault.is_in_both_passes ? ", in both passes"
                                                          : "",
                                base::format_seconds(lead)),
                    fmt::format(
                        "No one rank is at fault, but all wait for the slowest, which costs "
                        "{} of training time.",
                        percent(lost_share))},
        .advice = advice_on(fault, cause),
        .evidence = {{"lead_seconds", lead},
                     {"late_steps", evidence_value(rows.size() * table.sampling.stride)},
                     {"ranks_that_were_slowest",
                      evidence_value(shares_by_rank(fault.turns).size())},
                     {"token_correlation", evidence_value(token_correlation_)},
                     {"pass_correlation", evidence_value(pass_correlation_)},
                     {"share_in_cause", first_.has_phases
                                            ? base::Value(main_phase(fault.turns).second)
                                            : base::Value()}},
        .marked_steps =
            is_now_and_then ? marked(steps_at(table, rows)) : std::vector<std::uint64_t>()};
  }

  const AttemptResult& attempt_;
  WhatIf& what_if_;
  const RankSteps& first_;
  std::optional<double> token_correlation_;  // with work
  std::optional<double> pass_correlation_;   // of forward with backward
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> find_moving_stragglers(const AttemptResult& attempt, WhatIf& what_if) {
  if (what_if.rows().size() < min_steps_to_judge || !has_waits(what_if.table())) return {};
  return MovingSearch(attempt, what_if).run();
}

}  // namespace trainprof::analysis
