#include "analysis/node_summary.hpp"

#include "base/text.hpp"
#include "model/node_notes.hpp"
#include "model/roster.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::string_view node_fact = "node.index";
constexpr std::string_view summary_only_fact = "node.summary_only";

void place_on_nodes(const model::RecordedJob& run, const model::Attempt& attempt,
                    AttemptResult& result) {
  for (RankResult& rank : result.ranks) {
    const auto found = attempt.ranks.find(rank.rank);
    if (found == attempt.ranks.end()) continue;
    const model::Process& process = *found->second;
    rank.facts[std::string(node_fact)] = std::to_string(process.node);
    if (process.is_summary_only) rank.facts.emplace(summary_only_fact, "");
    // The job is live while any node is, which says nothing of the ranks on one that is gone.
    if (run.job.nodes.at(process.node).is_live) continue;
    rank.state = state_of(process, false);
    if (!process.is_final) rank.dropped.reset();
  }
}

}  // namespace

void describe_nodes(const model::RecordedJob& run, Result& result) {
  if (run.job.nodes.empty()) return;
  const model::Roster roster = model::make_roster(run.processes, run.job.expected_world_size);
  place_on_nodes(run, roster.main_attempt(), result.main);
  for (AttemptResult& attempt : result.other_attempts)
    place_on_nodes(run, roster.attempts.at(attempt.number - 1), attempt);

  if (model::absent_nodes(run.job).count == 0) return;
  for (Finding& finding : result.main.findings) {
    if (finding.kind != "missing_rank") continue;
    finding.cause = "node";
    finding.advice = "Not every node is in this run; its notes say which are missing.";
  }
}

std::optional<std::size_t> node_of(const RankResult& rank) {
  const auto found = rank.facts.find(node_fact);
  return found == rank.facts.end() ? std::nullopt : base::parse_whole_number(found->second);
}

bool is_summary_only(const RankResult& rank) { return rank.facts.contains(summary_only_fact); }

}  // namespace trainprof::analysis
