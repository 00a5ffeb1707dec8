#include "analysis/analyse.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/collectives/matching.hpp"
#include "analysis/diagnosis/diagnosis.hpp"
#include "analysis/failures/failures.hpp"
#include "analysis/mfu/model_facts.hpp"
#include "analysis/mfu/throughput.hpp"
#include "analysis/profile/finding_lines.hpp"
#include "analysis/profile/gil.hpp"
#include "analysis/profile/lines.hpp"
#include "analysis/steps/captured_steps.hpp"
#include "analysis/steps/job_layout.hpp"
#include "analysis/steps/profiled_steps.hpp"
#include "analysis/steps/rank_summary.hpp"
#include "analysis/steps/stall_log.hpp"
#include "analysis/steps/unknown_waiting.hpp"
#include "analysis/time/job_time.hpp"
#include "analysis/whole_job.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "model/node_notes.hpp"

namespace trainprof::analysis {
namespace {

struct Scope {
  std::uint64_t earliest_step = 1;
  // A live job is analysed on one thread, since the cores are the job's, and for its latest attempt
  // only.
  bool is_recent = false;
};

struct AnalysedAttempt {
  AttemptResult result;
  std::map<int, std::vector<CapturedSteps>> captured_steps;  // by rank, then capture
  std::vector<std::string> notes;
  AttemptSteps time;
};

// Gives the ranks their coordinates in the layout, and computes the throughput, which depends on
// it.
void apply_layout(const model::Job& job, const model::Attempt& attempt, AnalysedAttempt& analysed) {
  AttemptResult& result = analysed.result;
  const model::FoundLayout& layout = result.layout = job_layout(job, attempt);
  if (layout.misfit) {
    analysed.notes.insert(analysed.notes.begin(), fmt::format("The layout from {} is not used: {}.",
                                                              layout.source, *layout.misfit));
  }
  for (RankResult& rank : result.ranks) rank.coordinates = layout.coordinates(rank.rank);
  place_ranks(result.steps, layout, facts_by_rank(attempt));
  result.throughput = measure_throughput(
      result.steps, find_profiled_steps(job, analysed.captured_steps), result.ranks, layout,
      attempt.world_size, model_inputs(job.settings, facts_by_rank(attempt), layout));
}

AnalysedAttempt analyse_attempt(const model::RecordedJob& run, const model::Roster& roster,
                                std::size_t index, Scope scope, const StepObserver& observer,
                                Profile& profile) {
  const model::Attempt& attempt = roster.attempts[index];
  AnalysedAttempt analysed{
      .result = {.number = static_cast<int>(index + 1), .restart = attempt.restart}};
  StepTable& table = analysed.result.steps;
  table.sampling = StepSampling(attempt.last_step(), scope.earliest_step, attempt.ranks.size());
  StallLog stalls;
  const CuptiPauses pauses(attempt);
  CommKernelLog comm_kernels(attempt.ranks.size());
  std::map<std::string, std::vector<int>> ranks_by_note;
  const auto take = [&](RankSummary& summary) {
    const int rank = summary.result.rank;
    check_waiting(summary, attempt.world_size, run.job.is_imported);
    if (summary.result.steps) {
      pauses.excuse(summary.long_steps);
      stalls.add(table.ranks.size(), summary.long_steps);
      analysed.time.add(summary.result, summary.totals);
      table.ranks.push_back(std::move(summary.steps));
    }
    add_to_profile(profile, summary.profile);
    analysed.result.ranks.push_back(std::move(summary.result));
    analysed.captured_steps[rank] = std::move(summary.captured_steps);
    for (const std::string& note : summary.notes) ranks_by_note[note].push_back(rank);
  };
  const std::vector<std::pair<int, const model::Process*>> ranks(attempt.ranks.begin(),
                                                                 attempt.ranks.end());
  const auto summarise = [&](std::size_t place) {
    const auto [rank, process] = ranks[place];
    const auto summary = std::make_shared<RankSummary>(
        summarise_rank(run, *process, rank, table.sampling, observer,
                       std::bind_front(&CommKernelLog::add, &comm_kernels, rank)));
    base::in_order([&take, summary] { take(*summary); });
  };
  base::for_each_in_parallel(ranks.size(), summarise, scope.is_recent ? 1 : base::max_parallel);
  for (const auto& [note, numbers] : ranks_by_note)
    analysed.notes.push_back(fmt::format("{}: {}", base::ranks_as_subject(numbers), note));

  apply_layout(run.job, attempt, analysed);
  analysed.time.waiting = split_waiting(table, stalls.stalls(), attempt.world_size);
  compare_gpus(analysed.result, comm_kernels);
  std::vector<Finding>& findings = analysed.result.findings;
  if (auto hang = find_hang(run.job, attempt)) findings.push_back(*hang);
  if (auto crash = find_crash(run.job, attempt, index + 1 == roster.attempts.size()))
    findings.push_back(*crash);
  // Traces are often kept for a few ranks only, so there it is the least of the findings.
  const auto missing = find_missing_ranks(attempt, run.is_live, run.job.is_imported);
  if (missing && !run.job.is_imported) findings.push_back(*missing);
  diagnose(table, stalls.stalls(), analysed.result);
  if (missing && run.job.is_imported) findings.push_back(*missing);
  find_lines_in_steps(run, attempt, analysed.result, profile);
  explain_by_gil(analysed.result, profile);
  for (Finding& finding : findings) {
    finding.attempt = analysed.result.number;
    finding.attempts = {finding.attempt};
  }
  if (index != roster.main) table = {StepSampling(0)};
  return analysed;
}

// The last attempt that had begun by then, apart from late ones without steps.
std::size_t attempt_at(std::int64_t time_ns, const model::Roster& roster) {
  const auto had_begun = [&](const auto& rank) { return rank.second->start_ns <= time_ns; };
  for (std::size_t index = std::max(roster.latest(), roster.main); index > 0; --index) {
    if (std::ranges::any_of(roster.attempts[index].ranks, had_begun)) return index;
  }
  return 0;
}

// Of the attempts during which it was open, the main one, or else the last.
std::size_t attempt_of(const model::Capture& capture, const model::Roster& roster) {
  const std::size_t first = attempt_at(capture.begin_ns, roster);
  if (capture.closed_by == model::ClosedBy::restart) return first;
  const std::size_t last = attempt_at(capture.end_ns.value_or(INT64_MAX), roster);
  // A window of steps that a restart interrupted was taken again.
  return !capture.first_step && first <= roster.main && roster.main <= last ? roster.main : last;
}

CaptureResult describe_capture(const model::RecordedJob& run, std::size_t index,
                               const model::Attempt& attempt, const AnalysedAttempt& analysed) {
  const model::Capture& capture = run.job.captures[index];
  CaptureResult result{.capture = capture, .attempt = analysed.result.number};
  for (int rank = 0; rank < attempt.world_size; ++rank) {
    if (!capture.has_rank(rank)) continue;
    CaptureResult::Rank& entry = result.ranks.emplace_back(CaptureResult::Rank{rank, {}, false});
    const auto found = attempt.ranks.find(rank);
    if (found == attempt.ranks.end()) continue;
    const model::Process& process = *found->second;
    const model::SavedCapture share = share_of(capture, rank, process);
    entry.events = share.events;
    entry.steps = analysed.captured_steps.at(rank)[index];
    if (!result.steps.ended) result.steps.ended = entry.steps.ended;
    if (entry.steps.ended) result.steps.ended->widen(*entry.steps.ended);
    result.steps.partial.insert(entry.steps.partial.begin(), entry.steps.partial.end());

    if (run.is_live && !capture.end_ns && (share.is_complete || !capture.is_native())) {
      entry.complete.reset();
    } else {
      // A recording that broke off is whole only up to a capture that had closed.
      entry.complete = share.is_complete && (process.is_final || capture.end_ns);
    }
  }
  return result;
}

void describe_others(const model::Roster& roster, Result& result) {
  std::uint64_t events = 0;
  for (const model::Process* process : roster.others) {
    const model::Tally total = process->total();
    result.other_processes.push_back(
        {process->host, process->pid, process->program, total.stored, total.lost()});
    events += total.stored + total.lost();
  }
  if (events == 0) return;
  result.notes.push_back(
      fmt::format("Left out: {} of {} beside the ranks, such as launchers or data loaders.",
                  base::counted(events, "event"), base::counted(roster.others.size(), "process")));
}

// Adds the main attempt's notes, and then those of the other attempts that are new.
void add_notes(const std::map<std::size_t, AnalysedAttempt>& attempts, std::size_t main,
               std::vector<std::string>& notes) {
  const std::vector<std::string>& own = attempts.at(main).notes;
  notes.insert(notes.end(), own.begin(), own.end());
  std::set<std::string_view> told(own.begin(), own.end());
  for (const auto& [index, attempt] : attempts) {
    for (const std::string& note : attempt.notes) {
      if (told.insert(note).second) notes.push_back(fmt::format("Attempt {}. {}", index + 1, note));
    }
  }
}

void place_on_nodes(const model::Job& job, const model::Attempt& attempt, AttemptResult& result) {
  for (RankResult& rank : result.ranks) {
    const auto found = attempt.ranks.find(rank.rank);
    if (found == attempt.ranks.end()) continue;
    const model::Process& process = *found->second;
    rank.node = process.node;
    rank.is_summary_only = process.is_summary_only;
    // The job is live while any node is, which says nothing of the ranks on one that is gone.
    if (job.nodes.at(process.node).is_live) continue;
    rank.state = state_of(process, false);
    if (!process.is_final) rank.dropped.reset();
  }
}

// Says which node holds each rank, and whether missing ranks are on missing nodes.
void describe_nodes(const model::Roster& roster, Result& result) {
  if (result.job.nodes.empty()) return;
  place_on_nodes(result.job, roster.main_attempt(), result.main);
  for (AttemptResult& attempt : result.other_attempts)
    place_on_nodes(result.job, roster.attempts.at(attempt.number - 1), attempt);

  if (model::absent_nodes(result.job).count == 0) return;
  for (Finding& finding : result.main.findings) {
    if (finding.kind != FindingKind::missing_rank) continue;
    finding.cause = Cause::node;
    finding.advice = "Not every node is in this run; its notes say which are missing.";
  }
}

Result analyse_within(const model::RecordedJob& run, Scope scope, const StepObserver& observer) {
  Result result{.job = run.job, .is_live = run.is_live, .notes = run.job.notes};
  model::Roster roster = model::make_roster(run);
  if (scope.is_recent) roster.main = roster.latest();
  std::map<std::size_t, AnalysedAttempt> attempts;
  const StepObserver nobody;
  for (std::size_t index = 0; index < roster.attempts.size(); ++index) {
    const bool is_main = index == roster.main;
    if (is_main || !run.only_attempt)
      attempts[index] =
          analyse_attempt(run, roster, index, scope, is_main ? observer : nobody, result.profile);
  }
  for (std::size_t index = 0; index < run.job.captures.size(); ++index) {
    const auto found = attempts.find(attempt_of(run.job.captures[index], roster));
    if (found == attempts.end()) continue;
    result.captures.push_back(
        describe_capture(run, index, roster.attempts[found->first], found->second));
  }
  add_notes(attempts, roster.main, result.notes);
  std::map<std::size_t, AttemptSteps> times;
  for (auto& [index, attempt] : attempts) times[index] = std::move(attempt.time);
  result.time_breakdown = break_down_job(run, roster, times, result.notes);
  for (auto& [index, attempt] : attempts) {
    result.attempts.push_back(outline_of(attempt.result, roster.attempts[index].world_size));
    if (scope.is_recent) result.attempts.back().steps = roster.attempts[index].last_step();
    (index == roster.main ? result.main : result.other_attempts.emplace_back()) =
        std::move(attempt.result);
  }
  for (const int rank : roster.main_attempt().missing_ranks())
    result.main.ranks.push_back(
        {.rank = rank, .coordinates = result.main.layout.coordinates(rank)});
  std::ranges::sort(result.main.ranks, {}, &RankResult::rank);
  describe_tracing(result);
  describe_others(roster, result);
  describe_nodes(roster, result);
  if (scope.is_recent) {
    note_other_failure(result);
  } else {
    cover_whole_job(run, roster, result);
  }
  result.profile.hotspots = find_job_hotspots(result.profile);
  for (Finding& finding : diagnose_outside_steps(result)) {
    find_lines_outside_steps(result.profile, finding);
    result.main.findings.push_back(std::move(finding));
  }
  return result;
}

}  // namespace

Result analyse(const model::RecordedJob& run, const StepObserver& observer) {
  return analyse_within(run, {run.job.first_step()}, observer);
}

Result analyse_recent(const model::RecordedJob& run, std::uint64_t earliest_step) {
  return analyse_within(run, {earliest_step, true}, {});
}

}  // namespace trainprof::analysis
