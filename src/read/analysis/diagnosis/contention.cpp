// What ranks lose by waiting for a core, where that is not the cause of another finding.
#include "analysis/diagnosis/contention.hpp"

#include <fmt/format.h>

#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t contention_blocks = 16;  // of steps, since it may come and go
constexpr double min_queued_seconds = 0.25;    // in all; any host is busy for a moment

// For each block of the judged rows and each rank, the share of the work left that it queues.
class QueuedShares {
 public:
  QueuedShares(const AttemptResult& attempt, const WhatIf& what_if)
      : rows_(what_if.rows()),
        block_rows_(std::max(min_steps_to_judge, rows_.size() / contention_blocks)) {
    for (std::size_t first = 0; first < rows_.size(); first += block_rows_) {
      const auto rows =
          std::span(rows_).subspan(first, std::min(block_rows_, rows_.size() - first));
      for (std::size_t rank_index = 0; rank_index < what_if.table().ranks.size(); ++rank_index)
        shares_.push_back(share_in(attempt, what_if, rank_index, rows));
    }
  }

  void operator()(std::size_t row, std::span<Cell> cells) const {
    const auto index =
        static_cast<std::size_t>(std::ranges::lower_bound(rows_, row) - rows_.begin());
    for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
      const float kept = 1 - shares_[index / block_rows_ * cells.size() + rank_index];
      cells[rank_index].work *= kept;
      for (float& seconds : cells[rank_index].phases) seconds *= kept;
    }
  }

  // Those that have at least half as much of it as the one with most.
  RankIndices ranks_with_most(std::size_t ranks) const {
    std::vector<double> sums(ranks);
    for (std::size_t index = 0; index < shares_.size(); ++index)
      sums[index % ranks] += shares_[index];
    const double most = std::ranges::max(sums);
    RankIndices rank_indices;
    for (std::size_t rank_index = 0; rank_index < ranks; ++rank_index) {
      if (2 * sums[rank_index] >= most) rank_indices.push_back(rank_index);
    }
    return rank_indices;
  }

 private:
  static float share_in(const AttemptResult& attempt, const WhatIf& what_if, std::size_t rank_index,
                        std::span<const std::size_t> rows) {
    const std::optional<HostStep> step =
        host_step(attempt, what_if, rank_index, span_of(what_if.table(), rows));
    double left = 0;
    for (const std::size_t row : rows) {
      const Cell& cell = what_if.cells(row)[rank_index];
      if (cell.is_recorded()) left += cell.work / static_cast<double>(rows.size());
    }
    if (!step || left <= 0) return 0;
    // Earlier findings may have removed some of that time already.
    double seconds = std::min(step->queued, left - step->running);
    const RankSteps& rank = what_if.table().ranks[rank_index];
    if (uses_gpu(attempt, rank)) {
      const double idle = idle_share_of(attempt, rank).value_or(0) * step->step;
      seconds = std::min(seconds, idle - std::max(0.0, step->work - left));
    }
    return static_cast<float>(std::max(0.0, seconds) / left);
  }

  const std::vector<std::size_t>& rows_;
  std::size_t block_rows_;
  std::vector<float> shares_;
};

// On a CPU, contention makes the passes uneven from rank to rank and from step to step.
bool may_be_symptom(const Finding& finding) {
  const bool is_in_passes = !finding.cause || finding.cause == model::forward ||
                            finding.cause == model::backward || finding.cause == model::comm_wait;
  const bool* is_gradual = evidence_in<bool>(finding, "gradual");
  return finding.lost_share && !is_failure(finding.kind) && is_in_passes &&
         (is_gradual == nullptr || !*is_gradual);
}

// A pool that waits for its missing threads, or a quota that runs out, does that by itself. Only
// the pool also blocks the thread that trains.
bool is_part_of(const Finding& finding, std::optional<Knob> knob, std::span<const HostStep> means) {
  const auto is_blocked = [&](const HostStep& mean) {
    return 2 * (mean.work - mean.running - mean.queued) > *finding.lost_share * mean.step;
  };
  return (knob == Knob::threads || knob == Knob::quota) && may_be_symptom(finding) &&
         (finding.kind == FindingKind::moving_straggler || finding.kind == FindingKind::slowdown) &&
         (knob == Knob::threads || std::ranges::none_of(means, is_blocked));
}

}  // namespace

void HostStep::add(const HostStep& more, double factor) {
  step += factor * more.step;
  work += factor * more.work;
  for (std::size_t slot = 0; slot < phases.size(); ++slot)
    phases[slot] += factor * more.phases[slot];
  load.add(more.load, factor);
  running += factor * more.running;
  queued += factor * more.queued;
}

std::optional<HostStep> host_step(const AttemptResult& attempt, const WhatIf& what_if,
                                  std::size_t rank_index, StepSpan steps) {
  const StepTable& table = what_if.table();
  const RankResult* rank = find_rank(attempt, table.ranks[rank_index].rank);
  if (rank == nullptr || !rank->host) return std::nullopt;
  const std::optional<HostLoad> load = rank->host->load_of_step(steps.first, steps.last);
  if (!load) return std::nullopt;
  HostStep sum;
  double count = 0;
  const auto step_at = [&](std::size_t row) { return table.sampling.step_at(row); };
  for (auto row = std::ranges::lower_bound(what_if.rows(), steps.first, {}, step_at);
       row != what_if.rows().end() && step_at(*row) <= steps.last; ++row) {
    const StepTimes& times = table.ranks[rank_index].rows[*row];
    if (!times.is_recorded()) continue;
    ++count;
    sum.step += times.total();
    for (const model::Phase phase : training_phases) {
      sum.phases[Cell::slot_of(phase)] += times.phases[phase];
      sum.work += times.phases[phase];
    }
  }
  const double cpu = (*load)[HostLoad::trainer_cpu];
  const double queue = (*load)[HostLoad::trainer_queue];
  if (sum.step <= 0 || !(cpu + queue > 0) || !((*load)[HostLoad::elapsed] > 0)) return std::nullopt;
  HostStep mean;
  mean.add(sum, 1 / count);
  // The readings' time also has the steps that are not judged.
  const double judged = mean.step / (*load)[HostLoad::elapsed];
  mean.load.add(*load, judged);
  // A thread that could run for longer than it works spins while it waits for other ranks. What it
  // queues then, it would have waited anyway.
  const double in_work = std::min(judged, mean.work / (cpu + queue));
  mean.running = cpu * in_work;
  mean.queued = queue * in_work;
  return mean;
}

bool uses_gpu(const AttemptResult& attempt, const RankSteps& rank) {
  const RankResult* result = find_rank(attempt, rank.rank);
  return rank.is_on_gpu ||
         (result != nullptr && (result->gpu.times || result->facts.contains(model::gpu_uuid_fact)));
}

std::optional<Finding> find_cpu_contention(AttemptResult& attempt, WhatIf& what_if) {
  const StepTable& table = what_if.table();
  if (what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  const StepSpan steps = span_of(table, what_if.rows());
  std::vector<HostStep> means;
  means.reserve(table.ranks.size());
  for (std::size_t rank_index = 0; rank_index < table.ranks.size(); ++rank_index)
    means.push_back(host_step(attempt, what_if, rank_index, steps).value_or(HostStep{}));
  const auto worst = std::ranges::max_element(means, {}, &HostStep::queued);
  const RankSteps& rank = table.ranks[worst - means.begin()];
  const bool is_gpu = uses_gpu(attempt, rank);
  const double usual = is_gpu ? usual_queue_share : usual_queue_share_on_cpu;
  if (worst->queued <= usual * worst->step) return std::nullopt;

  const Contention contention =
      find_contention(attempt, *find_rank(attempt, rank.rank), steps, *worst);
  if (contention.is_in_communication) return std::nullopt;
  const auto is_part = [&](const Finding& other) {
    return !is_gpu && is_part_of(other, contention.knob, means);
  };
  double in_parts = 0;
  for (const Finding& other : attempt.findings) in_parts += is_part(other) ? *other.lost_share : 0;
  const QueuedShares queued(attempt, what_if);
  const double share = in_parts + what_if.saving(std::cref(queued));
  if (share < usual + min_lost_share || share * what_if.job_seconds() < min_queued_seconds)
    return std::nullopt;

  const double lost_share = in_parts + what_if.remove(std::cref(queued));
  std::erase_if(attempt.findings, is_part);
  for (Finding& other : attempt.findings) {
    if (!is_gpu && may_be_symptom(other))
      other.message.add("Waiting for a core can look like this, so fix that first.");
  }
  const RankIndices rank_indices = queued.ranks_with_most(means.size());
  const bool is_one = rank_indices.size() == 1;
  Finding finding{
      .kind = FindingKind::overhead,
      .ranks = ranks_at(table, rank_indices),
      .lost_share = lost_share,
      .steps = steps,
      .message = {fmt::format("{} {} for a core: {}{} in a step of {}, on average.",
                              BlamedRanks(table, rank_indices).name_by_host(),
                              is_one ? "waits" : "wait", is_one ? "" : "up to ",
                              base::format_seconds(worst->queued),
                              base::format_seconds(worst->step)),
                  fmt::format("That costs up to {} of training time.", percent(lost_share))},
      .evidence = {{"step_seconds", worst->step},
                   {"gpu_idle_share", evidence_value(idle_share_of(attempt, rank))}}};
  contention.explain(finding);
  return finding;
}

}  // namespace trainprof::analysis
