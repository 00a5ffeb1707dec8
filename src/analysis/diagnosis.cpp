#include "analysis/diagnosis.hpp"

#include "analysis/gpu_findings.hpp"
#include "analysis/step_findings.hpp"
#include "analysis/straggler_wording.hpp"
#include "model/megatron_flags.hpp"

namespace trainprof::analysis {
namespace {

std::optional<double> micro_batches(const model::Layout& layout, const model::FactsByRank& facts) {
  const model::KeyValues flags(model::first_fact(facts, model::megatron_flags_fact).value_or(""));
  const auto global = flags.number("global-batch-size");
  const auto micro = flags.number("micro-batch-size");
  if (!global || !micro || flags.has("rampup-batch-size")) return std::nullopt;
  return std::max(1.0, static_cast<double>(*global) / *micro / layout.dp) * layout.vpp;
}

struct Warmup {
  std::uint64_t first_steady_step = 0;
  double seconds = 0;
};

// Compiling and tuning can go on after step 1. This takes the long steps that follow it.
Warmup take_warmup(const StepSampling& sampling, Stalls& stalls) {
  Warmup warmup{sampling.first_step};
  if (sampling.first_step > 2) return warmup;
  std::erase_if(stalls, [&](const Stall* stall) {
    if (stall->worst.number != warmup.first_steady_step) return false;
    ++warmup.first_steady_step;
    warmup.seconds += stall->worst.usual_seconds + stall->seconds();
    return true;
  });
  return warmup;
}

void append(std::vector<Finding>& findings, std::vector<Finding> more) {
  std::ranges::move(more, std::back_inserter(findings));
}

void append(std::vector<Finding>& findings, std::optional<Finding> more) {
  if (more) findings.push_back(std::move(*more));
}

bool has_kind(const std::vector<Finding>& findings, std::string_view kind) {
  return std::ranges::find(findings, kind, &Finding::kind) != findings.end();
}

}  // namespace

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
}

// The order is from the particular to the general: a fault of some steps or ranks would otherwise
// pass for one of all.
void diagnose(const StepTable& table, AttemptResult& attempt) {
  const std::shared_ptr<const StallLog> log =
      table.stalls ? table.stalls : std::make_shared<const StallLog>(table);
  Stalls stalls = log->stalls();
  const Warmup warmup = take_warmup(table.sampling, stalls);
  WhatIf what_if(table, warmup.first_steady_step, warmup.seconds);

  std::vector<Finding>& findings = attempt.findings;
  const auto failures = static_cast<std::ptrdiff_t>(findings.size());
  if (!table.ranks.empty()) {
    append(findings, find_stalls(what_if, stalls));
    append(findings, find_gc_pauses(what_if, stalls));
    append(findings, find_stragglers(what_if));
    append(findings, find_input_bound(what_if));
    append(findings, find_moving_straggler(what_if));
    append(findings, find_remaining_stalls(what_if, stalls));
    append(findings, find_stage_imbalance(what_if));
    if (!has_kind(findings, "straggler")) attempt.no_straggler = explain_none(what_if);
  }
  add_gpu_findings(attempt, what_if);
  if (!has_kind(findings, "exposed_comm"))
    append(findings, find_exposed_wait(what_if, attempt.ranks));
  std::ranges::stable_sort(findings.begin() + failures, findings.end(), std::greater{},
                           &Finding::lost_share);
}

Diagnosis diagnose(const StepTable& table) {
  AttemptResult attempt;
  diagnose(table, attempt);
  return {std::move(attempt.findings), std::move(attempt.no_straggler)};
}

}  // namespace trainprof::analysis
