#include "analysis/diagnosis.hpp"

#include "analysis/gpu_rules.hpp"
#include "analysis/step_findings.hpp"
#include "analysis/straggler_wording.hpp"

namespace trainprof::analysis {
namespace {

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

// The order is from the particular to the general: a fault of some steps or ranks would otherwise
// pass for one of all.
void diagnose(const StepTable& table, Stalls stalls, AttemptResult& attempt) {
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
  explain_by_gpu_compute(attempt, what_if);
  if (!has_kind(findings, "straggler")) append(findings, find_late_rank(attempt, what_if));
  if (has_kind(findings, "straggler")) attempt.no_straggler.reset();
  append(findings, find_throttling(attempt, what_if));
  append(findings, find_launch_bound(attempt, what_if));
  append(findings, find_slow_link(attempt, what_if));
  append(findings, find_exposed_transfer(attempt, what_if));
  append(findings, find_memory_growth(attempt));
  if (!has_kind(findings, "exposed_comm"))
    append(findings, find_exposed_wait(what_if, attempt.ranks));
  std::ranges::stable_sort(findings.begin() + failures, findings.end(), std::greater{},
                           &Finding::lost_share);
}

}  // namespace trainprof::analysis
