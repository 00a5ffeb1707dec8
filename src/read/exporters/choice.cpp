#include "exporters/choice.hpp"

#include <set>

#include "analysis/steps/job_layout.hpp"
#include "base/error.hpp"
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
void note_losses(std::span<const Rank> ranks, std::vector<std::string>& notes) {
  std::map<std::string, std::vector<int>> ranks_by_note;
  std::vector<int> losers;
  std::uint64_t lost = 0;
  for (const Rank& rank : ranks) {
    const std::uint64_t lost_before = lost;
    std::set<std::string> own_notes;
    for (const RankProcess& each : rank.processes) {
      own_notes.insert(each.process->notes.begin(), each.process->notes.end());
      lost += each.process->total().lost();
    }
    for (const std::string& note : own_notes) ranks_by_note[note].push_back(rank.number);
    if (lost > lost_before) losers.push_back(rank.number);
  }
  for (const auto& [note, numbers] : ranks_by_note) {
    notes.push_back(fmt::format("On {}: {}", base::ranks_named(numbers), note));
  }
  if (lost > 0) {
    notes.push_back(fmt::format("On {}: {} could not be recorded.", base::ranks_named(losers),
                                base::counted(lost, "event")));
  }
}

using LivesByRank = std::map<int, std::vector<RankProcess>>;

LivesByRank find_lives(const model::Roster& roster, bool only_main) {
  LivesByRank processes;
  for (std::size_t index = 0; index < roster.attempts.size(); ++index) {
    if (only_main && index != roster.main) continue;
    const std::size_t number = roster.attempts.size() == 1 ? 0 : index + 1;
    for (const auto& [rank, process] : roster.attempts[index].ranks)
      processes[rank].push_back(
          {process, static_cast<std::uint16_t>(std::min<std::size_t>(number, UINT16_MAX))});
  }
  return processes;
}

void note_attempts(const model::Roster& roster, bool only_main, std::vector<std::string>& notes) {
  if (roster.attempts.size() == 1) return;
  notes.push_back(
      only_main ? fmt::format("This is attempt {} of {}.", roster.main + 1, roster.attempts.size())
                : fmt::format("The job had {} attempts, and each counts its steps from 1. "
                              "--attempt N picks one.",
                              roster.attempts.size()));
}

void note_other_processes(const model::Roster& roster, std::vector<std::string>& notes) {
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
  for (const auto& [number, processes] : find_lives(roster, run.only_attempt.has_value())) {
    present.push_back(number);
    if (!is_chosen(request.ranks, number)) continue;
    const model::Process* process = processes.back().process;
    const bool is_placed = number < attempt.world_size;  // another attempt may have been larger
    ranks.push_back({number, process, valid_utf8(process->host),
                     is_placed ? layout.coordinates(number) : std::nullopt,
                     is_placed ? stage_name(layout, number) : "", processes});
  }
  if (present.empty()) throw base::Error("there is nothing to export: no rank was recorded");
  if (ranks.empty()) {
    throw base::Error("--ranks names no rank that was recorded; the input has {}",
                      base::ranks_named(present));
  }

  notes = run.job.notes;
  std::vector<int> absent = absent_ranks(attempt, request);
  std::erase_if(absent, [&](int rank) { return std::ranges::binary_search(present, rank); });
  if (!absent.empty())
    notes.push_back(fmt::format("Nothing of {} is in the input.", base::ranks_named(absent)));
  note_losses(ranks, notes);
  note_attempts(roster, run.only_attempt.has_value(), notes);
  // Those processes' stacks are among their ranks'.
  if (!is_of_stacks(format_of(request.output))) note_other_processes(roster, notes);
  if (layout.misfit) notes.push_back(fmt::format("Stages are unknown: {}.", *layout.misfit));

  std::ranges::stable_sort(ranks, {}, [&](const Rank& rank) {
    return std::pair(std::string_view(rank.host),
                     rank.number < attempt.world_size ? layout.stage(rank.number) : std::nullopt);
  });
  return ranks;
}

}  // namespace trainprof::exporters
