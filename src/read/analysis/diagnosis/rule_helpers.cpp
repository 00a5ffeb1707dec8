#include "analysis/diagnosis/rule_helpers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace trainprof::analysis {

std::string percent(double share) {
  return share < 0.005 ? "under 1%" : fmt::format("{:.0f}%", 100 * share);
}

std::string_view where_in(model::Phase phase) { return model::phases[phase].where; }

std::string_view where_shortly(model::Phase phase) {
  return phase == model::other ? "outside the training phases" : where_in(phase);
}

std::string that_costs(double lost_share) {
  return fmt::format("That costs {} of training time.", percent(lost_share));
}

bool is_told_apart(const RankSteps& rank, model::Phase phase) {
  if (phase == model::data || is_side_phase(phase)) return rank.has_phases;
  return has_passes(rank) && !(rank.is_on_gpu && rank.clock == StepClock::host);
}

bool has_waits(const StepTable& table) {
  return std::ranges::any_of(table.ranks, &RankSteps::has_waited);
}

bool is_on_gpu(const StepTable& table) {
  return std::ranges::all_of(table.ranks, &RankSteps::is_on_gpu);
}

StepSpan span_of(const StepTable& table, std::span<const std::size_t> rows) {
  return {table.sampling.step_at(rows.front()), table.sampling.step_at(rows.back())};
}

std::string during_steps(const WhatIf& what_if, StepSpan steps) {
  const StepSpan all = span_of(what_if.table(), what_if.rows());
  if ((steps.last - steps.first + 1) * 10 >= (all.last - all.first + 1) * 9) return "";
  // Kernels say nothing of the steps around their capture.
  const bool is_capture = what_if.table().ranks.front().clock == StepClock::kernels;
  return fmt::format(" from step {}{} to {}{}", steps.first,
                     is_capture && steps.first == all.first && all.first > 2 ? " or earlier" : "",
                     is_capture && steps.last == all.last ? "at least " : "", steps.last);
}

std::vector<std::uint64_t> marked(std::vector<std::uint64_t> steps) {
  steps.resize(std::min(steps.size(), max_marked_steps));
  return steps;
}

std::vector<std::uint64_t> steps_at(const StepTable& table, std::span<const std::size_t> rows) {
  std::vector<std::uint64_t> steps;
  steps.reserve(rows.size());
  for (const std::size_t row : rows) steps.push_back(table.sampling.step_at(row));
  return steps;
}

std::vector<int> ranks_at(const StepTable& table, const RankIndices& rank_indices) {
  std::vector<int> ranks;
  ranks.reserve(rank_indices.size());
  for (const std::size_t rank_index : rank_indices) ranks.push_back(table.ranks[rank_index].rank);
  return ranks;
}

void BlamedRanks::find_host(const auto& all, const auto& host_of) {
  are_all_ = ranks_.size() > 1 && ranks_.size() == all.size();
  const auto first =
      std::ranges::find(all, ranks_.front(), [](const auto& each) { return each.rank; });
  host_ = host_of(*first);
  fill_host_ = std::ranges::all_of(all, [&](const auto& each) {
    return (host_of(each) == host_) == std::ranges::binary_search(ranks_, each.rank);
  });
}

BlamedRanks::BlamedRanks(const StepTable& table, const RankIndices& rank_indices)
    : ranks_(ranks_at(table, rank_indices)) {
  find_host(table.ranks, std::mem_fn(&RankSteps::host));
}

BlamedRanks::BlamedRanks(const AttemptResult& attempt, std::vector<int> ranks)
    : ranks_(std::move(ranks)) {
  find_host(attempt.ranks, [](const RankResult& rank) { return rank.hostname.value_or(""); });
}

std::optional<std::string> BlamedRanks::whole_host() const {
  const bool is_whole = fill_host_ && !host_.empty() && ranks_.size() > 1 && !are_all_;
  return is_whole ? std::optional(host_) : std::nullopt;
}

std::string BlamedRanks::host_suffix() const {
  return ranks_.size() > 1 || host_.empty() ? "" : " (" + host_ + ')';
}

std::string BlamedRanks::name() const {
  return are_all_ ? "All ranks" : base::ranks_as_subject(ranks_) + host_suffix();
}

std::string BlamedRanks::name_in_sentence() const {
  return are_all_ ? "all ranks" : base::ranks_named(ranks_) + host_suffix();
}

std::string BlamedRanks::name_by_host() const {
  return whole_host() ? fmt::format("All ranks of {} ({})", host_, base::format_ranks(ranks_))
                      : name();
}

const RankResult* find_rank(const AttemptResult& attempt, int rank) {
  const auto found = std::ranges::lower_bound(attempt.ranks, rank, {}, &RankResult::rank);
  return found != attempt.ranks.end() && found->rank == rank ? &*found : nullptr;
}

const ReadingHistory* history_of(const RankResult& rank) {
  return rank.gpu.detail && rank.gpu.detail->history ? &*rank.gpu.detail->history : nullptr;
}

std::optional<double> idle_share_of(const AttemptResult& attempt, const RankSteps& steps) {
  const RankResult* rank = find_rank(attempt, steps.rank);
  if (steps.gpu_idle_share || rank == nullptr || !rank->gpu.times) return steps.gpu_idle_share;
  return static_cast<double>(rank->gpu.times->idle_ns) /
         static_cast<double>(std::max<std::int64_t>(1, rank->gpu.times->span_ns()));
}

std::vector<const GpuStep*> judged_steps(const WhatIf& what_if, const RankResult& rank) {
  std::vector<const GpuStep*> steps;
  if (!rank.gpu.times || what_if.rows().empty()) return steps;
  const StepSampling& sampling = what_if.table().sampling;
  for (const GpuStep& step : rank.gpu.detail->steps) {
    // In a long job most steps have no row.
    if (sampling.row_of(step.number) ? what_if.judged_row(step.number).has_value()
                                     : step.number > sampling.step_at(what_if.rows().front()))
      steps.push_back(&step);
  }
  return steps;
}

void ExposedWaits::add(std::uint64_t step, double seconds) {
  const std::optional<std::size_t> row = what_if_.judged_row(step);
  if (!row) return;
  rows_.push_back(*row);
  seconds_.push_back(std::min(seconds, what_if_.exposed_wait(*row)));
}

StepSpan ExposedWaits::steps() const { return span_of(what_if_.table(), rows_); }

double ExposedWaits::usual_step_seconds() const {
  std::vector<double> seconds;
  seconds.reserve(rows_.size());
  for (const std::size_t row : rows_) seconds.push_back(what_if_.step_seconds(row));
  return median_of(std::move(seconds));
}

double ExposedWaits::total_share() const {
  return std::reduce(seconds_.begin(), seconds_.end()) *
         static_cast<double>(what_if_.table().sampling.stride) / what_if_.job_seconds();
}

double ExposedWaits::remove(bool is_lasting) {
  const double elsewhere = is_lasting ? usual_seconds() : 0;
  const double removed = what_if_.remove_exposed_wait([&](std::size_t row) {
    const auto found = std::ranges::lower_bound(rows_, row);
    return found != rows_.end() && *found == row ? seconds_[found - rows_.begin()] : elsewhere;
  });
  // Steps that were neither captured nor timed on the GPU have this wait somewhere in their work.
  const bool is_timed = std::ranges::any_of(
      what_if_.table().ranks, [](const RankSteps& rank) { return rank.clock != StepClock::host; });
  if (is_timed || 2 * rows_.size() > what_if_.rows().size()) return removed;
  return removed + what_if_.claim(elsewhere / usual_step_seconds() - removed);
}

}  // namespace trainprof::analysis
