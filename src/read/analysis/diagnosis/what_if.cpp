#include "analysis/diagnosis/what_if.hpp"

#include <utility>

#include "analysis/diagnosis/pipeline_time.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"

namespace trainprof::analysis {
namespace {

// Extra work that a rank has only in some steps may be spread over its micro-batches, and then
// delays the other stages no more than its usual work does. Or it may fall in a few, and delay them
// for much of its length. A step's totals do not tell which; this rate keeps the error small for
// both.
constexpr float max_uneven_rate = 1.0F / 3;

}  // namespace

void Cell::take(Measure measure, float seconds) {
  if (!is_recorded()) return;
  work = std::max(0.0F, work - seconds);
  const auto shorten = [this](model::Phase phase, float by) {
    in(phase) = std::clamp(in(phase)-by, 0.0F, work);
  };
  if (const float both = passes(); !measure && both > 0) {
    for (const model::Phase pass : {model::forward, model::backward})
      shorten(pass, seconds * in(pass) / both);
  } else if (!measure || !is_side_phase(*measure)) {
    shorten(measure.value_or(model::other), seconds);
  }
}

WhatIf::WhatIf(const StepTable& table, std::uint64_t first_step, double warmup_seconds)
    : table_(table),
      cells_(table.sampling.rows * table.ranks.size()),
      costs_(table.sampling.rows),
      steps_per_row_(static_cast<double>(table.sampling.stride)) {
  const std::size_t ranks = table.ranks.size();
  std::vector<std::uint32_t> recorded(table.sampling.rows);
  std::array<bool, model::phases.size()> is_used{};
  std::vector<double> totals(table.sampling.rows);
  for (std::size_t rank_index = 0; rank_index < ranks; ++rank_index) {
    const RankSteps& rank = table.ranks[rank_index];
    groups_.resize(std::max<std::size_t>(groups_.size(), rank.peer_group + 1));
    groups_[rank.peer_group].push_back(rank_index);
    replicas_ = std::max<std::size_t>(replicas_, rank.replica + 1);
    double seconds = 0;
    for (std::size_t row = 0; row < table.sampling.rows; ++row) {
      const StepTimes& step = rank.rows[row];
      if (!step.is_recorded() || table.sampling.step_at(row) < first_step) continue;
      const double total = step.total();
      const float wait = step.phases[model::comm_wait];
      Cell& cell = cells_[row * ranks + rank_index];
      cell.work = static_cast<float>(total - wait);
      for (const model::Phase phase : training_phases) cell.in(phase) = step.phases[phase];
      for (const model::Phase phase : working_phases) is_used[phase] |= step.phases[phase] > 0;
      costs_[row].wait = recorded[row]++ == 0 ? wait : std::min(costs_[row].wait, wait);
      totals[row] += total;
      seconds += total;
    }
    const bool is_sampled = table.sampling.stride > 1 && rank.seconds > 0;
    job_seconds_ = std::max(job_seconds_,
                            is_sampled ? rank.seconds - warmup_seconds : seconds * steps_per_row_);
  }
  std::ranges::copy_if(working_phases, std::back_inserter(phases_),
                       [&](model::Phase phase) { return is_used[phase] || phase == model::other; });
  double row_seconds = 0;
  for (std::size_t row = 0; row < table.sampling.rows; ++row) {
    if (totals[row] <= 0) continue;
    rows_.push_back(row);
    row_seconds += costs_[row].step = static_cast<float>(totals[row] / recorded[row]);
  }
  // Traces may hold different steps of each rank.
  if (table.sampling.stride == 1) job_seconds_ = std::max(job_seconds_, row_seconds);
  is_scheduled_ = table.schedule != Schedule::unknown && table.micro_batches >= 1 &&
                  groups_.size() > 1 && std::cmp_equal(groups_.size(), table.stages) &&
                  std::ranges::all_of(table.ranks, [](const RankSteps& rank) {
                    return rank.stage && is_told_apart(rank, model::forward);
                  });
  find_usual_offsets();
  double modelled_seconds = 0;
  for (const std::size_t row : rows_) {
    calibrate(row);
    modelled_seconds += seconds_left(row);
  }
  overlap_share_ = share_of_rows(modelled_seconds - row_seconds);
}

WhatIf::WhatIf(const StepTable& table, const WhatIf& whole) : WhatIf(table, 0, 0) {
  const auto seconds_judged = [](const WhatIf& what_if) {
    double seconds = 0;
    for (const std::size_t row : what_if.rows_) seconds += what_if.step_seconds(row);
    return seconds * what_if.steps_per_row_;
  };
  if (const double seconds = seconds_judged(whole); seconds > 0)
    job_seconds_ = seconds_judged(*this) * std::max(1.0, whole.job_seconds_ / seconds);
  claimed_ = whole.claimed_;
}

std::span<const Cell> WhatIf::cells(std::size_t row) const {
  return std::span(cells_).subspan(row * table_.ranks.size(), table_.ranks.size());
}

std::optional<std::size_t> WhatIf::judged_row(std::uint64_t step) const {
  const std::optional<std::size_t> row = table_.sampling.row_of(step);
  return row && std::ranges::binary_search(rows_, *row) ? row : std::nullopt;
}

std::vector<float> WhatIf::group_means(std::span<const Cell> cells) const {
  std::vector<float> means;
  means.reserve(groups_.size());
  for (const RankIndices& group : groups_) means.push_back(mean_work(group, cells));
  return means;
}

void WhatIf::find_usual_offsets() {
  usual_offsets_.resize(table_.ranks.size());
  if (groups_.size() < 2) return;
  for (const std::size_t row : rows_) {
    const std::span<const Cell> step = cells(row);
    const std::vector<float> means = group_means(step);
    for (std::size_t rank_index = 0; rank_index < step.size(); ++rank_index) {
      if (step[rank_index].is_recorded())
        usual_offsets_[rank_index] +=
            step[rank_index].work - means[table_.ranks[rank_index].peer_group];
    }
  }
  for (float& offset : usual_offsets_)
    offset = std::max(0.0F, offset / static_cast<float>(rows_.size()));
}

std::vector<WhatIf::ReplicaLoad> WhatIf::loads(std::span<const Cell> cells) const {
  std::vector<ReplicaLoad> replicas(replicas_);
  std::vector<float> uneven_of_busiest(replicas_);
  std::vector<ReplicaLoad> stage(replicas_);
  for (const RankIndices& group : groups_) {
    const float mean = groups_.size() > 1 ? mean_work(group, cells) : INFINITY;
    std::ranges::fill(stage, ReplicaLoad{});
    for (const std::size_t rank_index : group) {
      ReplicaLoad& load = stage[table_.ranks[rank_index].replica];
      const float work = cells[rank_index].work;
      if (work > load.busiest)
        load = {work, 0, std::max(0.0F, work - mean - usual_offsets_[rank_index])};
    }
    for (std::size_t index = 0; index < replicas_; ++index) {
      ReplicaLoad& whole = replicas[index];
      ReplicaLoad lighter = stage[index];
      if (lighter.busiest > whole.busiest) {
        std::swap(lighter.busiest, whole.busiest);
        std::swap(lighter.uneven, uneven_of_busiest[index]);
      }
      whole.other_stages += lighter.busiest;
      whole.uneven += lighter.uneven;
    }
  }
  return replicas;
}

// Of the replica that takes longest. Its stage is as slow as its busiest rank.
float WhatIf::scheduled_seconds(std::span<const Cell> cells) const {
  std::vector<Cell> stages(replicas_ * groups_.size(), Cell{.work = 0});
  for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
    const RankSteps& rank = table_.ranks[rank_index];
    Cell& stage = stages[rank.replica * groups_.size() + rank.stage.value_or(0)];
    if (cells[rank_index].work > stage.work) stage = cells[rank_index];
  }
  float longest = 0;
  for (std::size_t first = 0; first < stages.size(); first += groups_.size()) {
    longest = std::max(
        longest, pipeline_seconds(std::span(stages).subspan(first, groups_.size()), table_.schedule,
                                  static_cast<float>(table_.micro_batches.value_or(1))));
  }
  return longest;
}

// Without a known schedule, with m micro-batches the bubble is 1/m of the other stages' work. An
// unknown m is fitted to the waiting, but is at least the number of stages, as in any efficient
// pipeline.
void WhatIf::calibrate(std::size_t row) {
  StepCost& cost = costs_[row];
  const ReplicaLoad load = std::ranges::max(loads(cells(row)), {}, &ReplicaLoad::busiest);
  if (is_scheduled_) {
    const float measured = load.busiest + cost.wait;
    const float beyond = std::max(0.0F, measured - scheduled_seconds(cells(row)));
    if (load.uneven > 0) cost.uneven_rate = std::min(max_uneven_rate, beyond / 2 / load.uneven);
    cost.path = INFINITY;
    cost.path = std::min(measured, path(row, cells(row)));
    cost.exposed = cost.wait = measured - cost.path;
    return;
  }
  if (load.other_stages > 0) {
    float wait = cost.wait;
    if (load.uneven > 0) cost.uneven_rate = std::min(max_uneven_rate, wait / 2 / load.uneven);
    wait -= cost.uneven_rate * load.uneven;
    const double fewest = table_.micro_batches.value_or(static_cast<double>(groups_.size()));
    cost.bubble_rate = std::min(static_cast<float>(1 / fewest), wait / load.other_stages);
    cost.wait = std::max(0.0F, wait - cost.bubble_rate * load.other_stages);
  }
  // With m unknown, waiting counts as exposed only beyond the largest possible bubble, that of m =
  // 1.
  const float doubtful = table_.micro_batches ? 0 : (1 - cost.bubble_rate) * load.other_stages;
  cost.exposed = std::max(0.0F, cost.wait - doubtful);
  if (std::cmp_less(groups_.size(), table_.stages)) cost.exposed = 0;  // it may be for those absent
  cost.path = path(row, cells(row));
}

float WhatIf::path(std::size_t row, std::span<const Cell> cells) const {
  const StepCost& cost = costs_[row];
  if (is_scheduled_) {
    const float uneven = std::ranges::max(loads(cells), {}, &ReplicaLoad::busiest).uneven;
    // Stages that do not wait for each other's updates hide more than the model says.
    return std::min(cost.path, scheduled_seconds(cells) + cost.uneven_rate * uneven);
  }
  float longest = 0;
  for (const ReplicaLoad& load : loads(cells)) {
    longest = std::max(longest, load.busiest + cost.bubble_rate * load.other_stages +
                                    cost.uneven_rate * load.uneven);
  }
  return longest;
}

double WhatIf::share_of_rows(double seconds) const {
  return job_seconds_ > 0 ? std::clamp(seconds * steps_per_row_ / job_seconds_, 0.0, 1 - claimed_)
                          : 0;
}

double WhatIf::saving(const Change& change) const {
  double seconds = 0;
  std::vector<Cell> changed;
  for (const std::size_t row : rows_) {
    changed.assign(cells(row).begin(), cells(row).end());
    change(row, changed);
    seconds += costs_[row].path - path(row, changed);
  }
  return share_of_rows(seconds);
}

double WhatIf::remove(const Change& change, double at_most) {
  double seconds = 0;
  for (const std::size_t row : rows_) {
    change(row, std::span(cells_).subspan(row * table_.ranks.size(), table_.ranks.size()));
    const float shorter = path(row, cells(row));
    seconds += std::exchange(costs_[row].path, shorter) - shorter;
  }
  return claim(std::min(at_most, share_of_rows(seconds)));
}

double WhatIf::remove_exposed_wait(const std::function<double(std::size_t row)>& seconds) {
  double removed = 0;
  for (const std::size_t row : rows_) {
    const float part = std::clamp(static_cast<float>(seconds(row)), 0.0F, costs_[row].exposed);
    costs_[row].exposed -= part;
    costs_[row].wait -= part;
    removed += part;
  }
  return claim(share_of_rows(removed));
}

double WhatIf::set_aside(std::span<const std::uint64_t> steps, double seconds) {
  const auto before = static_cast<double>(rows_.size());
  std::erase_if(rows_, [&](std::size_t row) {
    return std::ranges::binary_search(steps, table_.sampling.step_at(row));
  });
  if (!rows_.empty()) steps_per_row_ *= before / static_cast<double>(rows_.size());
  return job_seconds_ > 0 ? claim(seconds / job_seconds_) : 0;
}

double WhatIf::claim(double share) {
  share = std::clamp(share, 0.0, 1 - claimed_);
  claimed_ = std::min(1.0, claimed_ + share);
  return share;
}

float mean_work(const RankIndices& rank_indices, std::span<const Cell> cells) {
  double sum = 0;
  double count = 0;
  for (const std::size_t rank_index : rank_indices) {
    if (!cells[rank_index].is_recorded()) continue;
    sum += cells[rank_index].work;
    ++count;
  }
  return count > 0 ? static_cast<float>(sum / count) : NAN;
}

void even_out(const RankIndices& rank_indices, std::span<Cell> cells) {
  const float mean = mean_work(rank_indices, cells);
  for (const std::size_t rank_index : rank_indices)
    cells[rank_index].take(std::nullopt, cells[rank_index].work - mean);
}

}  // namespace trainprof::analysis
