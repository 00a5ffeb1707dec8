#include "exporters/choice.hpp"

#include "analysis/job_layout.hpp"
#include "base/error.hpp"
#include "base/rank_names.hpp"
#include "base/text.hpp"
#include "model/roster.hpp"

namespace trainprof::exporters {
namespace {

std::vector<int> absent_ranks(const model::Attempt& attempt, const Request& request) {
  if (request.ranks.empty()) return attempt.missing_ranks();
  std::vector<int> absent;
  for (const auto& [first, last] : request.ranks) {
    for (int rank = first; rank <= last; ++rank) {
      if (!attempt.ranks.contains(rank)) absent.push_back(rank);
    }
  }
  return absent;
}

std::string stage_name(const model::FoundLayout& layout, int rank) {
  const std::optional<model::Stage> stage = layout.stage(rank);
  if (!stage || !layout.topology) return "";
  const model::Module& module = layout.topology->modules[stage->module];
  if (module.layout.pp == 1) return valid_utf8(module.name);
  return fmt::format("{}{}stage {}", valid_utf8(module.name), module.name.empty() ? "" : " ",
                     stage->number);
}

// Ranks often have the same thing to say.
void note_faults(std::span<const Rank> ranks, std::vector<std::string>& notes) {
  std::map<std::string, std::vector<int>> ranks_by_note;
  std::vector<int> losers;
  std::uint64_t lost = 0;
  for (const Rank& rank : ranks) {
    for (const std::string& note : rank.process->notes) ranks_by_note[note].push_back(rank.number);
    lost += rank.process->total().lost();
    if (rank.process->total().lost() > 0) losers.push_back(rank.number);
  }
  for (const auto& [note, numbers] : ranks_by_note) {
    notes.push_back(fmt::format("On {}: {}", base::ranks_named(numbers), note));
  }
  if (lost > 0) {
    notes.push_back(fmt::format("On {}: {} could not be recorded.", base::ranks_named(losers),
                                base::counted(lost, "event")));
  }
}

void note_other_processes(const model::Roster& roster, std::vector<std::string>& notes) {
  if (roster.attempts.size() > 1) {
    notes.push_back(fmt::format("The job had {}; this is the one that the report describes.",
                                base::counted(roster.attempts.size(), "attempt")));
  }
  std::uint64_t events = 0;
  for (const model::Process* process : roster.others) events += process->total().stored;
  if (events > 0) {
    notes.push_back(
        fmt::format("Left out: {} of processes that are not ranks, such as data loaders.",
                    base::counted(events, "event")));
  }
}

}  // namespace

std::vector<Rank> choose_ranks(const model::RecordedJob& run, const Request& request,
                               std::vector<std::string>& notes) {
  const model::Roster roster = model::make_roster(run);
  const model::Attempt& attempt = roster.main_attempt();
  const model::FoundLayout layout = analysis::job_layout(run.job, attempt);
  std::vector<int> present;
  std::vector<Rank> ranks;
  for (const auto& [number, process] : attempt.ranks) {
    present.push_back(number);
    if (is_chosen(request.ranks, number))
      ranks.push_back({number, process, valid_utf8(process->host), layout.coordinates(number),
                       stage_name(layout, number)});
  }
  if (present.empty()) throw base::Error("there is nothing to export: no rank was recorded");
  if (ranks.empty()) {
    throw base::Error("--ranks names no rank that was recorded; the input has {}",
                      base::ranks_named(present));
  }

  notes = run.job.notes;
  if (const std::vector<int> absent = absent_ranks(attempt, request); !absent.empty())
    notes.push_back(fmt::format("Nothing of {} is in the input.", base::ranks_named(absent)));
  note_faults(ranks, notes);
  note_other_processes(roster, notes);
  if (layout.misfit) notes.push_back(fmt::format("Stages are unknown: {}.", *layout.misfit));

  std::ranges::stable_sort(ranks, {}, [&](const Rank& rank) {
    return std::pair(std::string_view(rank.host), layout.stage(rank.number));
  });
  return ranks;
}

}  // namespace trainprof::exporters
