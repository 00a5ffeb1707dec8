#include "analysis/steps/job_layout.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "model/megatron_flags.hpp"

namespace trainprof::analysis {
namespace {

std::optional<double> micro_batches(const model::Layout& layout, const model::FactsByRank& facts) {
  if (const auto count = model::first_fact(facts, "pipeline.micro_batches"))
    return base::parse_whole_number(*count);
  const model::KeyValues flags(model::first_fact(facts, model::megatron_flags_fact).value_or(""));
  const auto global = flags.number("global-batch-size");
  const auto micro = flags.number("micro-batch-size");
  if (!global || !micro || flags.has("rampup-batch-size")) return std::nullopt;
  return std::max(1.0, static_cast<double>(*global) / *micro / layout.dp) * layout.vpp;
}

Schedule schedule_of(const model::Layout& layout, const model::FactsByRank& facts) {
  const bool is_megatron = model::first_fact(facts, model::megatron_flags_fact) && layout.vpp == 1;
  const std::string name(
      model::first_fact(facts, "pipeline.schedule").value_or(is_megatron ? "1F1B" : ""));
  if (name.ends_with("1F1B")) return Schedule::one_forward_one_backward;
  return name.ends_with("GPipe") ? Schedule::gpipe : Schedule::unknown;
}

}  // namespace

model::FactsByRank facts_by_rank(const model::Attempt& attempt) {
  model::FactsByRank facts;
  for (const auto& [rank, process] : attempt.ranks) facts[rank] = &process->facts;
  return facts;
}

model::FoundLayout job_layout(const model::Job& job, const model::Attempt& attempt) {
  return model::find_layout(model::given_topology(job.settings), facts_by_rank(attempt),
                            attempt.world_size);
}

void place_ranks(StepTable& table, const model::FoundLayout& layout,
                 const model::FactsByRank& facts) {
  // Modules may differ in their numbers of replicas, so they are taken as one pipeline.
  const bool has_one_layout = layout.topology && layout.topology->modules.size() == 1;
  std::map<std::optional<model::Stage>, int> groups;
  std::map<int, int> replicas;
  for (RankSteps& rank : table.ranks) {
    const std::optional<model::Stage> stage = layout.stage(rank.rank);
    rank.peer_group = groups.try_emplace(stage, groups.size()).first->second;
    if (!has_one_layout || !stage) continue;
    rank.stage = stage->number;
    const int replica = layout.coordinates(rank.rank).value_or(model::Coordinates{}).dp;
    rank.replica = replicas.try_emplace(replica, replicas.size()).first->second;
  }
  if (!has_one_layout) return;
  table.stages = layout.topology->modules.front().layout.pp;
  table.micro_batches = micro_batches(layout.topology->modules.front().layout, facts);
  table.schedule = schedule_of(layout.topology->modules.front().layout, facts);
}

}  // namespace trainprof::analysis
