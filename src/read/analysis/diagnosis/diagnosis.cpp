#include "analysis/diagnosis/diagnosis.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "analysis/steps/comparable_steps.hpp"

namespace trainprof::analysis {
namespace {

struct Warmup {
  std::uint64_t first_steady_step = 0;
  double seconds = 0;
};

// Compiling and autotuning can go on after step 1, so the long steps right after it count as
// warm-up.
Warmup extract_warmup(const StepSampling& sampling, Stalls& stalls) {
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

// A subset of the job's ranks or steps, with its own cost model.
struct PartialTable {
  PartialTable(StepTable steps, const WhatIf& whole)
      : table(std::move(steps)), what_if(table, whole) {}
  PartialTable(const PartialTable&) = delete;

  StepTable table;
  WhatIf what_if;
};

// Gives each rule the steps on which it can be trusted. In most jobs that is the whole table.
class RuleInputs {
 public:
  RuleInputs(WhatIf& whole, AttemptResult& attempt) : whole_(whole), findings_(attempt.findings) {
    const StepTable& table = whole.table();
    if (!are_timed_alike(table)) alike_.emplace(ranks_timed_alike(whole), whole);
    if (!alike_ && is_all_waiting_known(table)) return;
    kernels_.emplace(steps_from_kernels(whole, attempt), whole);
    if (kernels_->table.ranks.empty()) kernels_.reset();
  }

  // The ranks that are timed by the same kind of clock. Their waiting may be unknown.
  WhatIf& alike() { return alike_ ? alike_->what_if : whole_; }
  // The steps as their kernels show them. Null if the table can be trusted, or no kernels were
  // captured.
  WhatIf* kernels() { return kernels_ ? &kernels_->what_if : nullptr; }
  // Null unless waiting is known on every rank.
  WhatIf* with_waits() {
    return !alike_ && is_all_waiting_known(whole_.table()) ? &whole_ : kernels();
  }
  // For rules on captured steps. Where those were timed on the host, they have the kernels' waits.
  WhatIf& captured() {
    const bool is_on_host = !alike_ && !whole_.table().ranks.empty() &&
                            whole_.table().ranks.front().clock == StepClock::host;
    return kernels_ && !is_on_host ? kernels_->what_if : whole_;
  }

  // Runs a rule. A cost found in a subset is also booked in the whole, so that the shares still add
  // up.
  void apply(WhatIf* what_if, const auto& rule) {
    if (what_if == nullptr) return;
    const std::size_t before = findings_.size();
    append(findings_, rule(*what_if));
    if (what_if == &whole_) return;
    for (const Finding& finding : std::span(findings_).subspan(before))
      whole_.claim(finding.lost_share.value_or(0));
  }

 private:
  WhatIf& whole_;
  std::vector<Finding>& findings_;
  std::optional<PartialTable> alike_;
  std::optional<PartialTable> kernels_;
};

}  // namespace

// Specific rules come before general ones. Otherwise a fault of some steps or ranks would be
// reported as a fault of all.
void diagnose(const StepTable& table, Stalls stalls, AttemptResult& attempt) {
  const Warmup warmup = extract_warmup(table.sampling, stalls);
  WhatIf what_if(table, warmup.first_steady_step, warmup.seconds);

  std::deque<Stall> shortened_stalls;
  std::vector<Finding>& findings = attempt.findings;
  const auto failures = static_cast<std::ptrdiff_t>(findings.size());
  const auto has_straggler = [&] { return has_kind(findings, FindingKind::straggler); };
  const auto of_attempt = [&](auto rule) { return std::bind_front(rule, std::cref(attempt)); };
  if (!table.ranks.empty()) {
    set_profilers_aside(what_if, stalls);
    append(findings, find_side_phases(attempt, what_if, stalls));
    stalls = without_side_phases(stalls, shortened_stalls);
    append(findings, find_stalls(attempt, what_if, stalls));
    append(findings, find_gc_pauses(attempt, what_if, stalls));
  }
  RuleInputs inputs(what_if, attempt);
  if (!table.ranks.empty()) {
    const std::size_t before = findings.size();
    inputs.apply(inputs.kernels(), of_attempt(find_stragglers));
    const bool is_found_in_kernels = findings.size() > before;
    if (!is_found_in_kernels) inputs.apply(&inputs.alike(), of_attempt(find_stragglers));
    if (!has_straggler()) {
      PartialTable clear(steps_without_unseen_waiting(what_if, attempt), what_if);
      if (!clear.table.ranks.empty()) inputs.apply(&clear.what_if, of_attempt(find_stragglers));
    }
    append(findings, find_input_bound(attempt, what_if));
    if (!is_found_in_kernels) inputs.apply(&inputs.alike(), of_attempt(find_moving_stragglers));
    append(findings, find_remaining_stalls(what_if, stalls));
    inputs.apply(inputs.with_waits(), of_attempt(find_stage_imbalance));
    if (!has_straggler())
      attempt.straggler_search = explain_no_straggler(attempt, what_if, inputs.kernels());
  }
  if (!has_straggler()) inputs.apply(&inputs.captured(), of_attempt(find_late_rank));
  if (has_straggler()) attempt.straggler_search = {SearchOutcome::found};
  append(findings, find_throttling(attempt, what_if));
  append(findings, find_launch_bound(attempt, what_if));
  inputs.apply(&inputs.captured(), of_attempt(find_slow_link));
  // A fault that was found in the kernels is still in the steps, and would be found again.
  const bool are_steps_cleared = inputs.with_waits() == &what_if || !has_straggler();
  if (!table.ranks.empty() && are_steps_cleared) {
    if (!has_kind(findings, FindingKind::throttling))
      append(findings, find_slowdowns(attempt, what_if));
    append(findings, find_overhead(attempt, what_if));
  }
  append(findings, find_host_memory_growth(attempt));
  name_host_causes(attempt, what_if);
  if (!table.ranks.empty() && are_steps_cleared)
    append(findings, find_cpu_contention(attempt, what_if));
  inputs.apply(inputs.with_waits(), of_attempt(find_extra_gradient_syncs));
  if (!has_kind(findings, FindingKind::exposed_comm))
    inputs.apply(&inputs.captured(), of_attempt(find_exposed_transfer));
  append(findings, find_memory_growth(attempt));
  if (!has_kind(findings, FindingKind::exposed_comm) && inputs.with_waits() == &what_if)
    append(findings, find_exposed_wait(attempt, what_if));
  if (inputs.with_waits() == &what_if) append(findings, find_unexplained(what_if));
  for (Finding& finding : std::span(findings).subspan(failures)) {
    if (finding.lost_share && what_if.job_seconds() > 0)
      finding.lost_seconds = *finding.lost_share * what_if.job_seconds();
  }
  name_known_causes(attempt);
  add_gpu_symptoms(attempt);
  const WhatIf& judged = inputs.kernels() != nullptr ? *inputs.kernels() : what_if;
  qualify_for_unknown_stages(attempt, judged.rows().size() * judged.table().sampling.stride);
  std::ranges::stable_sort(findings.begin() + failures, findings.end(), std::greater{},
                           &Finding::lost_share);
}

}  // namespace trainprof::analysis
