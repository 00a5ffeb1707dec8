#include "analysis/time/job_time.hpp"

#include <fmt/format.h>

#include "analysis/failures/failures.hpp"
#include "analysis/time/resume_point.hpp"
#include "base/clock.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "model/activity.hpp"
#include "model/hang.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_noted_share = 0.01;

// By StartupUse.
constexpr std::array<StartupPart, startup_use_count> startup_part_names{{
    {"launcher", "before the ranks were started"},
    {"imports", "starting the ranks and importing PyTorch"},
    {"rendezvous", "creating process groups"},
    {"setup", "in other set-up before the first step"},
    {"data", "waiting for the first batch"},
    {"compile", "compiling"},
    {"warmup", "warming up in the first step"},
}};

std::optional<TimeBreakdown> shares_of(TimeLedger ledger, bool is_whole_job) {
  TimeBreakdown time{.is_whole_job = is_whole_job, .stretches = std::move(ledger.stretches)};
  for (const std::optional<double>& seconds : ledger.uses) time.wall_seconds += seconds.value_or(0);
  if (!std::isnormal(time.wall_seconds) || time.wall_seconds < 0) return std::nullopt;
  for (std::size_t use = 0; use < ledger.uses.size(); ++use) {
    if (ledger.uses[use]) time.shares[use] = *ledger.uses[use] / time.wall_seconds;
  }
  for (std::size_t part = 0; part < ledger.startup.size(); ++part) {
    const bool is_unmeasured =
        (part == static_cast<std::size_t>(StartupUse::data) && !time.share(TimeUse::data)) ||
        (part == static_cast<std::size_t>(StartupUse::compile) && !time.share(TimeUse::compile));
    if (!ledger.startup[part] || is_unmeasured) continue;
    time.startup_parts.emplace_back(startup_part_names[part]).seconds = *ledger.startup[part];
  }
  return time;
}

// The recorded steps alone, each with the phases that it has.
std::optional<TimeBreakdown> break_down_steps(const AttemptSteps& steps) {
  if (steps.ranks.empty()) return std::nullopt;
  const auto ranks = static_cast<double>(steps.ranks.size());
  PhaseSeconds phases{};
  double count = 0;
  for (const auto& [rank, totals] : steps.ranks) {
    for (std::size_t phase = 0; phase < phases.size(); ++phase)
      phases[phase] += std::max(totals.all[phase], 0.0) / ranks;
    count += static_cast<double>(totals.count) / ranks;
  }
  TimeLedger ledger;
  ledger.append_steps(phases, count, steps);
  return shares_of(std::move(ledger), false);
}

int launch_of(const model::Attempt& attempt) {
  return attempt.ranks.empty() ? 0 : attempt.ranks.begin()->second->launch;
}

struct Interval {
  double begin = HUGE_VAL;
  double end = -HUGE_VAL;
};

// From the creation of its first rank to the last that is known of any.
Interval life_of(const model::Job& job, const model::Attempt& attempt, const AttemptSteps& steps) {
  Interval life;
  for (const auto& [rank, process] : attempt.ranks) {
    life.begin = std::min(life.begin, creation_of(*process));
    life.end =
        std::max(life.end, base::to_seconds(std::max(process->last_seen_ns(), process->start_ns)));
  }
  for (const auto& [rank, totals] : steps.ranks) life.end = std::max(life.end, totals.end);
  // While a job hangs, nothing is added to its files.
  const auto has_ended = [](const auto& rank) { return rank.second->end_ns.has_value(); };
  if (const auto begin = hang_begin(job, attempt);
      begin && !std::ranges::all_of(attempt.ranks, has_ended))
    life.end = std::max(life.end, *begin + hang_of(job, attempt)->seconds);
  return life;
}

// From the start of the first `trainprof run` to the end of the last command: of one launch, or of
// all. Either is infinite if it is unknown.
Interval launch_interval(const model::RecordedJob& run, std::optional<int> launch) {
  Interval found;
  for (const model::Node& node : run.job.nodes) {
    if (launch && node.launch != *launch) continue;
    if (node.launched_ns) found.begin = std::min(found.begin, base::to_seconds(*node.launched_ns));
    if (node.exited_ns) found.end = std::max(found.end, base::to_seconds(*node.exited_ns));
  }
  // Older runs have no nodes.
  if (run.job.nodes.empty() && run.job.started_wall_ns != 0 && !run.processes.empty() &&
      run.processes.front().wall_offset_ns != 0) {
    found.begin = base::to_seconds(run.job.started_wall_ns) -
                  base::to_seconds(run.processes.front().wall_offset_ns);
  }
  return found;
}

class JobAccount {
 public:
  JobAccount(const model::RecordedJob& run, const model::Roster& roster,
             const std::map<std::size_t, AttemptSteps>& attempts)
      : run_(run), roster_(roster), attempts_(attempts), is_of_all_(!run.only_attempt) {}

  std::optional<TimeBreakdown> break_down(std::vector<std::string>& notes) {
    Interval job;
    if (const std::vector<model::Node>& nodes = run_.job.nodes; is_of_all_ && !nodes.empty()) {
      job = {launch_interval(run_, nodes.front().launch).begin,
             launch_interval(run_, nodes.back().launch).end};
    }
    double reached = job.begin;
    for (const auto& [index, steps] : attempts_) {
      AttemptSpan span = span_of(index);
      if (!std::isfinite(span.end - span.begin)) return std::nullopt;
      if (is_of_all_ && is_in_same_launch(index, index - 1))
        span.begin = std::max(span.begin, reached);
      span.end = std::max(span.end, span.begin);
      // Hosts' wall clocks may differ by more than a requeue takes.
      ledger_.append(TimeUse::restart, std::max(0.0, span.begin - reached));
      if (span.ending == TimeUse::restart) span.kept = kept_steps(index);
      account_for_attempt(run_.job, roster_.attempts[index], steps, span, ledger_);
      reached = span.end;
    }
    // A last launch in which no rank connected.
    ledger_.append(TimeUse::restart, std::max(0.0, job.end - reached));
    ledger_.add(TimeUse::hang, 0);
    ledger_.add(TimeUse::other, 0);
    if (run_.is_live && ledger_.uses[static_cast<std::size_t>(TimeUse::startup)])
      ledger_.add(TimeUse::shutdown, 0);

    std::optional<TimeBreakdown> time = shares_of(ledger_, true);
    if (time && doubtful_seconds_ == 0) time->redone_seconds = ledger_.redone;
    if (time && doubtful_seconds_ >= min_noted_share * time->wall_seconds) {
      notes.push_back(fmt::format(
          "No checkpoint was seen that the job resumed from, so steps that were done again do not "
          "count as restarts. If the "
          "job began anew, they took {}. trainprof.phase(\"checkpoint\") marks its saving.",
          base::format_seconds(doubtful_seconds_)));
    }
    return time;
  }

 private:
  // False if there is no attempt `other`.
  bool is_in_same_launch(std::size_t index, std::size_t other) const {
    return other < roster_.attempts.size() &&
           launch_of(roster_.attempts[index]) == launch_of(roster_.attempts[other]);
  }

  // A command may also run one program after another.
  bool is_restarted(std::size_t index) const {
    if (index + 1 == roster_.attempts.size()) return false;
    const model::Attempt& attempt = roster_.attempts[index];
    const auto has_failed = [](const auto& rank) { return rank.second->exit.is_failure(); };
    return !is_in_same_launch(index, index + 1) ||
           roster_.attempts[index + 1].restart > attempt.restart ||
           std::ranges::any_of(attempt.ranks, has_failed);
  }

  AttemptSpan span_of(std::size_t index) const {
    const model::Attempt& attempt = roster_.attempts[index];
    const AttemptSteps& steps = attempts_.at(index);
    const Interval launch = launch_interval(
        run_, attempt.ranks.empty() ? std::nullopt : std::optional(launch_of(attempt)));
    const Interval life = life_of(run_.job, attempt, steps);
    AttemptSpan span{life.begin, life.end};
    if (!is_in_same_launch(index, index - 1) && std::isfinite(launch.begin))
      span.begin = launch.begin;
    if (is_in_same_launch(index, index + 1)) {
      // A rank may linger after the job has replaced it.
      const double next_begin = life_of(run_.job, roster_.attempts[index + 1], {}).begin;
      span.end = is_of_all_ && !is_restarted(index) ? next_begin : std::min(span.end, next_begin);
      for (const auto& [rank, totals] : steps.ranks) span.end = std::max(span.end, totals.end);
    } else {
      span.end = std::max(span.end, launch.end);
    }

    const auto has_ended = [](const auto& rank) { return rank.second->end_ns.has_value(); };
    const bool is_over = run_.job.exit_code || std::ranges::any_of(attempt.ranks, has_ended);
    // An attempt that failed before its first step was all in vain, also if it is the last.
    const bool is_in_vain = index > 0 && steps.ranks.empty() && is_restarted(index - 1) &&
                            run_.job.exit_code.value_or(1) != 0;
    if (is_of_all_ && (is_restarted(index) || is_in_vain)) {
      span.ending = TimeUse::restart;
    } else if (steps.ranks.empty() || !is_over) {
      span.ending = TimeUse::other;
    }
    return span;
  }

  // The last step with a checkpoint; one beyond all steps if the attempt saved after them, and 0
  // if it was not seen to save.
  std::uint64_t last_checkpoint(std::size_t index) const {
    std::uint64_t last = 0;
    for (const auto& [rank, totals] : attempts_.at(index).ranks)
      last = std::max(last, totals.last_checkpoint);
    if (last == 1) last = 0;  // what is saved before training, such as a tokenizer, tells nothing
    bool has_saved_at_end = false;
    for (const auto& [rank, process] : roster_.attempts[index].ranks) {
      if (model::find_fact(process->facts, model::end_phase_fact) == "checkpoint") return last;
      has_saved_at_end = has_saved_at_end || seconds_fact(*process, tail_checkpoint_fact) > 0.0;
    }
    return has_saved_at_end ? after_last_step : last;
  }

  // Whether an attempt that was not seen to save did not: the next attempt that trained loaded no
  // state, or the job's saving shows in others. A save at the very end may be of another kind.
  bool has_surely_not_saved(const model::Attempt& next) const {
    const auto has_saved = [&](const auto& attempt) {
      const auto is_in_steps = [](const auto& rank) { return rank.second.last_checkpoint > 1; };
      return std::ranges::any_of(attempt.second.ranks, is_in_steps) ||
             (is_restarted(attempt.first) && last_checkpoint(attempt.first) == after_last_step);
    };
    return loaded_no_state(next) || std::ranges::any_of(attempts_, has_saved);
  }

  // Of a restarted attempt. Empty if no step is known to have been done again.
  std::optional<std::map<int, StepTotals>> kept_steps(std::size_t index) {
    const AttemptSteps& steps = attempts_.at(index);
    const auto later = std::span(roster_.attempts).subspan(index + 1);
    const auto next = std::ranges::find_if(later, &model::Attempt::last_step);
    if (next == later.end()) return std::nullopt;
    const std::uint64_t last = last_checkpoint(index);
    const ResumePoint point =
        find_resume_point(run_, roster_.attempts[index], steps, *next)
            .value_or(ResumePoint{last, last > 0 || has_surely_not_saved(*next)});
    const std::uint64_t saved = point.step;
    if (saved == after_last_step) return std::nullopt;
    if (!point.is_sure) {
      for (const auto& [rank, totals] : steps.ranks) {
        doubtful_seconds_ +=
            (sum_of(totals.all) - sum_of(totals.startup)) / static_cast<double>(steps.ranks.size());
      }
      return std::nullopt;
    }
    std::map<int, StepTotals> kept;
    std::vector<int> ranks;
    for (const auto& [rank, totals] : steps.ranks) {
      kept[rank] = {.all = totals.startup, .startup = totals.startup};
      if (saved > 0) ranks.push_back(rank);
    }
    base::for_each_in_parallel(ranks.size(), [&](std::size_t place) {
      const int rank = ranks[place];
      kept.at(rank) =
          totals_until(*roster_.attempts[index].ranks.at(rank), saved, steps.ranks.at(rank));
    });
    return kept;
  }

  // Of the steps whose work is in the checkpoint that was saved during step `saved`.
  StepTotals totals_until(const model::Process& process, std::uint64_t saved,
                          StepTotals totals) const {
    const auto remove = [&](const PhaseSeconds& phases, double seconds) {
      for (std::size_t phase = 0; phase < phases.size(); ++phase)
        totals.all[phase] = std::max(totals.all[phase] - phases[phase], totals.startup[phase]);
      totals.end -= seconds;
    };
    // An update ends an automatic step, so it came after the checkpoint.
    const std::uint64_t last_kept =
        saved - (process.step_source == model::StepSource::automatic ? 1 : 0);
    if (totals.last_number <= last_kept) return totals;
    std::uint64_t left = totals.last_number - last_kept;
    model::EventSink ignored;
    replay_steps(run_, process, ignored, [&](const FinishedStep& step) {
      if (step.host.number <= saved || left == 0) return;
      remove(seconds_by_phase(step.timing()), base::to_seconds(step.host.duration_ns));
      --left;
    });
    // The work in the checkpoint's own step, and any steps that a live view no longer keeps.
    PhaseSeconds rest = totals.usual;
    rest[model::checkpoint] = 0;
    for (double& seconds : rest) seconds *= static_cast<double>(left);
    remove(rest, sum_of(rest));
    totals.count = totals.last_number = last_kept;
    return totals;
  }

  const model::RecordedJob& run_;
  const model::Roster& roster_;
  const std::map<std::size_t, AttemptSteps>& attempts_;
  bool is_of_all_;  // a chosen attempt stands by itself, as if the job had ended with it
  TimeLedger ledger_;
  double doubtful_seconds_ = 0;  // of steps that may have been done again
};

}  // namespace

std::optional<TimeBreakdown> break_down_job(const model::RecordedJob& run,
                                            const model::Roster& roster,
                                            const std::map<std::size_t, AttemptSteps>& attempts,
                                            std::vector<std::string>& notes) {
  const auto lacks_steps = [&](const auto& each) {
    const model::Attempt& attempt = roster.attempts[each.first];
    return (attempt.last_step() > 0 || !each.second.ranks.empty()) &&
           each.second.complete_ranks(attempt).empty();
  };
  if (run.job.is_imported || std::ranges::any_of(attempts, lacks_steps))
    return break_down_steps(attempts.at(roster.main));
  return JobAccount(run, roster, attempts).break_down(notes);
}

std::optional<TimeBreakdown> break_down_statistics(std::span<const RankResult> ranks) {
  AttemptSteps steps;
  double least_wait = HUGE_VAL;
  for (const RankResult& rank : ranks) {
    if (!rank.steps) continue;
    StepTotals totals{.count = rank.steps->count};
    for (std::size_t phase = 0; phase < model::measured_phase_count; ++phase)
      totals.all[phase] = rank.phases[phase].value_or(Stats{}).total;
    totals.all[model::other] = rank.steps->total - sum_of(totals.all);
    least_wait = std::min(least_wait, totals.all[model::comm_wait]);
    steps.add(rank, totals);
  }
  // Without single steps, the waiting that all ranks have may also be for a different rank each
  // time. Only what a rank waits beyond the busiest one is surely for slower ranks.
  double imbalance = 0;
  for (const auto& [rank, totals] : steps.ranks)
    imbalance +=
        (totals.all[model::comm_wait] - least_wait) / static_cast<double>(steps.ranks.size());
  const auto is_known = [](const RankResult& rank) {
    return !rank.steps || rank.phases[model::comm_wait];
  };
  const bool has_imbalance = steps.ranks.size() > 1 && std::ranges::all_of(ranks, is_known);
  std::optional<TimeBreakdown> time = break_down_steps(steps);
  if (!time || !has_imbalance || imbalance <= 0) return time;
  const auto share = [&](TimeUse use) -> auto& {
    return time->shares[static_cast<std::size_t>(use)];
  };
  share(TimeUse::imbalance) = imbalance / time->wall_seconds;
  share(TimeUse::other) = share(TimeUse::other).value_or(0) - imbalance / time->wall_seconds;
  return time;
}

}  // namespace trainprof::analysis
