// Explains a straggler or a slowdown by the host's readings: its ranks wait for a core, or for page
// faults, more than those that they were compared with.
#include <fmt/format.h>

#include "analysis/diagnosis/contention.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_share_by_queue = 0.6;
// A rank that also computes this much longer has a fault of its own, which contention only widens.
constexpr double max_more_running = 0.5;
constexpr double max_seconds_of_fault = 5e-6;  // a minor one, in a virtual machine
constexpr std::size_t max_ranks_compared = 16;

// A finding's mean step, on its ranks and where there is no fault.
struct HostComparison {
  HostStep own;
  HostStep usual;
  std::size_t rank_index = 0;  // that queues most
  HostStep worst;              // its own

  double excess_in(model::Phase phase) const { return own.in(phase)-usual.in(phase); }
  double more(HostLoad::Part part) const { return own.load[part] - usual.load[part]; }
};

// Spread evenly over them.
RankIndices some_of(const RankIndices& all) {
  RankIndices some;
  for (std::size_t index = 0; index < all.size(); index += all.size() / max_ranks_compared + 1)
    some.push_back(all[index]);
  return some;
}

std::optional<HostComparison> compare_hosts(const AttemptResult& attempt, const WhatIf& what_if,
                                            const Finding& finding) {
  const StepTable& table = what_if.table();
  RankIndices blamed;
  for (std::size_t index = 0; index < table.ranks.size(); ++index) {
    if (finding.ranks.empty() || std::ranges::binary_search(finding.ranks, table.ranks[index].rank))
      blamed.push_back(index);
  }
  if (blamed.empty() || !finding.steps) return std::nullopt;
  HostComparison found;
  const auto mean_over = [&](const RankIndices& ranks, StepSpan steps, bool is_blamed) {
    const RankIndices some = some_of(ranks);
    std::optional<HostStep> mean;
    for (const std::size_t rank_index : some) {
      const std::optional<HostStep> step = host_step(attempt, what_if, rank_index, steps);
      if (!step) return step;
      if (!mean) mean.emplace();
      mean->add(*step, 1 / static_cast<double>(some.size()));
      if (is_blamed && step->queued >= found.worst.queued)
        std::tie(found.rank_index, found.worst) = std::pair(rank_index, *step);
    }
    return mean;
  };
  const std::optional<HostStep> own = mean_over(blamed, *finding.steps, true);

  RankIndices peers;
  std::ranges::set_difference(what_if.groups()[table.ranks[blamed.front()].peer_group], blamed,
                              std::back_inserter(peers));
  const StepSpan all = span_of(table, what_if.rows());
  std::optional<HostStep> usual = mean_over(peers, *finding.steps, false);
  if (!usual) usual = mean_over(blamed, {all.first, finding.steps->first - 1}, false);
  if (!usual) usual = mean_over(blamed, {finding.steps->last + 1, all.last}, false);
  if (!own || !usual) return std::nullopt;
  found.own = *own;
  found.usual = *usual;
  return found;
}

// More work queues longer too, so only what is beyond the usual proportion counts.
double more_queued(const HostComparison& steps) {
  const double more_work = steps.usual.running > 0 ? steps.own.running / steps.usual.running : 1;
  return steps.own.queued - steps.usual.queued * std::max(1.0, more_work);
}

// Readings do not say in which phase a thread queued. So a phase other than the passes is explained
// only by what the rest of the excess leaves, or if it is stretched no more than they are.
bool is_by_queueing(const HostComparison& steps, Measure phase, double queued) {
  const double excess = steps.own.work - steps.usual.work;
  if (queued <= 0 || steps.own.running > (1 + max_more_running) * steps.usual.running) return false;
  const double in_passes = steps.excess_in(model::forward) + steps.excess_in(model::backward);
  const double in_phase = phase ? steps.excess_in(*phase) : excess;
  // Steps also grow by waiting for other ranks, which may have other causes.
  const auto explains = [&](double seconds) {
    return seconds > 0 && queued >= min_share_by_queue *
                                        std::max(seconds, (steps.own.step - steps.usual.step) / 2);
  };
  if (!phase || is_pass(phase)) return explains(std::max(in_phase, in_passes));
  const double usual_passes = steps.usual.in(model::forward) + steps.usual.in(model::backward);
  const bool is_like_passes = in_phase * usual_passes <= 2 * in_passes * steps.usual.in(*phase);
  return in_phase > 0 &&
         (queued - std::max(0.0, excess - in_phase) >= min_share_by_queue * in_phase ||
          (explains(excess) && is_like_passes));
}

// Its workers do the usual work, but are kept from it.
bool is_by_queueing_workers(const HostComparison& steps) {
  const double workers = steps.own.load.rate(HostLoad::workers);
  const double excess = steps.excess_in(model::data);
  const double runnable =
      steps.own.load[HostLoad::worker_cpu] + steps.own.load[HostLoad::worker_queue];
  return workers >= 0.5 && excess > 0 &&
         runnable >= min_share_by_queue * workers * steps.own.step &&
         steps.more(HostLoad::worker_queue) >= min_share_by_queue * workers * excess &&
         steps.more(HostLoad::worker_cpu) <=
             max_more_running * steps.usual.load[HostLoad::worker_cpu];
}

void note_page_faults(const AttemptResult& attempt, const HostComparison& steps, Finding& finding) {
  const double least =
      (steps.own.work - steps.usual.work - std::max(0.0, steps.own.queued - steps.usual.queued)) /
      2;
  const double faults = steps.more(HostLoad::faults);
  if (!(4 * least > min_lost_share * steps.own.step && steps.more(HostLoad::system) >= least &&
        faults * max_seconds_of_fault >= least && faults >= steps.usual.load[HostLoad::faults] / 2))
    return;
  finding.message.add(
      fmt::format("On average it spends {} more in the kernel, for {} more page faults a step.",
                  base::format_seconds(steps.more(HostLoad::system)),
                  base::format_count(std::llround(faults))));
  const bool does_it_grow = std::ranges::any_of(attempt.findings, [&](const Finding& other) {
    return other.kind == FindingKind::host_memory_growth &&
           std::ranges::includes(other.ranks, finding.ranks);
  });
  finding.advice = does_it_grow
                       ? "Stop its memory from growing: each new page is a fault."
                       : "malloc may give memory back in each step, and fault it in again. Set "
                         "MALLOC_TRIM_THRESHOLD_=4000000000 and MALLOC_MMAP_MAX_=0, or "
                         "preload jemalloc or tcmalloc.";
  finding.evidence.emplace_back("page_faults", faults);
  finding.evidence.emplace_back("system_seconds", steps.more(HostLoad::system));
}

Measure training_phase_of(const Finding& finding) {
  for (const model::Phase phase : training_phases) {
    if (finding.cause == phase) return phase;
  }
  return {};
}

// A pass that is timed on a GPU may be its kernels'.
bool may_be_of_host(const Finding& finding, bool is_gpu, bool is_idle_known) {
  if (finding.cause == Cause::host) return true;
  if (finding.cause && finding.cause != model::comm_wait && !training_phase_of(finding))
    return false;
  return !is_gpu || is_idle_known || finding.cause == model::data;
}

void explain_by_host(const AttemptResult& attempt, const WhatIf& what_if, Finding& finding) {
  const std::optional<HostComparison> steps = compare_hosts(attempt, what_if, finding);
  if (!steps) return;
  const RankSteps& rank = what_if.table().ranks[steps->rank_index];
  const std::optional<double> idle_share = idle_share_of(attempt, rank);
  if (!may_be_of_host(finding, uses_gpu(attempt, rank), idle_share.has_value())) return;
  const Measure phase = training_phase_of(finding);
  const double queued = std::min(more_queued(*steps), idle_share.value_or(1) * steps->own.step);
  HostStep worst = steps->worst;
  const auto both = [](double own, double usual) {
    return fmt::format("{} a step, against {}", base::format_seconds(own),
                       base::format_seconds(usual));
  };
  if (is_by_queueing(*steps, phase, queued)) {
    finding.message.add(fmt::format("The cause is waiting for a core: {}.",
                                    both(worst.queued, steps->usual.queued)));
  } else if (finding.cause == model::data && is_by_queueing_workers(*steps)) {
    const auto of_worker = [](const HostStep& step) {
      return step.load[HostLoad::worker_queue] / std::max(1.0, step.load.rate(HostLoad::workers));
    };
    worst.queued = of_worker(worst);
    finding.message.add(fmt::format("The cause is that each loader worker waits for a core: {}.",
                                    both(worst.queued, of_worker(steps->usual))));
  } else {
    if (finding.cause != model::data) note_page_faults(attempt, *steps, finding);
    return;
  }
  finding.evidence.emplace_back(
      "phase", phase ? base::Value(std::string(model::phase_names[*phase])) : base::Value());
  find_contention(attempt, *find_rank(attempt, rank.rank), *finding.steps, worst).explain(finding);
}

// A rank that waits for a core is slow in several phases, which is one fault.
void join_contended(std::vector<Finding>& findings) {
  for (auto finding = findings.begin(); finding != findings.end();) {
    const auto same = std::find_if(findings.begin(), finding, [&](const Finding& other) {
      return other.cause == Cause::cpu_contention && finding->cause == other.cause &&
             finding->kind == other.kind && finding->ranks == other.ranks &&
             finding->steps->first <= other.steps->last &&
             other.steps->first <= finding->steps->last;
    });
    if (same == finding) {
      ++finding;
      continue;
    }
    if (finding->lost_share > same->lost_share) std::swap(*finding, *same);
    same->lost_share = same->lost_share.value_or(0) + finding->lost_share.value_or(0);
    same->message.add(
        fmt::format("With its other phases, it costs {}.", percent(*same->lost_share)));
    finding = findings.erase(finding);
  }
}

}  // namespace

void name_host_causes(AttemptResult& attempt, const WhatIf& what_if) {
  if (what_if.rows().empty()) return;
  for (Finding& finding : attempt.findings) {
    if (finding.kind == FindingKind::straggler || finding.kind == FindingKind::slowdown)
      explain_by_host(attempt, what_if, finding);
  }
  join_contended(attempt.findings);
}

}  // namespace trainprof::analysis
