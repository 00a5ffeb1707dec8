#include "analysis/gpu_rules.hpp"

#include <fmt/format.h>

#include "analysis/finding_parts.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {

const RankResult* find_rank(const AttemptResult& attempt, int rank) {
  const auto found = std::ranges::lower_bound(attempt.ranks, rank, {}, &RankResult::rank);
  return found != attempt.ranks.end() && found->rank == rank ? &*found : nullptr;
}

const ReadingHistory* history_of(const RankResult& rank) {
  return rank.gpu.detail && rank.gpu.detail->history ? &*rank.gpu.detail->history : nullptr;
}

std::optional<std::string> whole_host(const AttemptResult& attempt, const std::vector<int>& ranks) {
  if (ranks.size() < 2 || ranks.size() == attempt.ranks.size()) return std::nullopt;
  const std::string host = find_rank(attempt, ranks.front())->hostname.value_or("");
  const bool is_whole = std::ranges::all_of(attempt.ranks, [&](const RankResult& rank) {
    return (rank.hostname == host) == std::ranges::binary_search(ranks, rank.rank);
  });
  return is_whole && !host.empty() ? std::optional(host) : std::nullopt;
}

std::string name_ranks(const AttemptResult& attempt, const std::vector<int>& ranks) {
  if (ranks.size() == 1) {
    const std::string host = find_rank(attempt, ranks.front())->hostname.value_or("");
    return fmt::format("Rank {}{}", ranks.front(), host.empty() ? "" : " (" + host + ')');
  }
  if (const std::optional<std::string> host = whole_host(attempt, ranks))
    return fmt::format("All ranks of {} ({})", *host, base::format_ranks(ranks));
  return ranks.size() == attempt.ranks.size() ? "All ranks" : "Ranks " + base::format_ranks(ranks);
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

void LostWaits::add(std::uint64_t step, double seconds) {
  const std::optional<std::size_t> row = what_if_.judged_row(step);
  if (!row) return;
  rows_.push_back(*row);
  seconds_.push_back(std::min(seconds, what_if_.exposed_wait(*row)));
}

StepSpan LostWaits::steps() const { return span_of(what_if_.table(), rows_); }

double LostWaits::usual_step_seconds() const {
  std::vector<double> seconds;
  seconds.reserve(rows_.size());
  for (const std::size_t row : rows_) seconds.push_back(what_if_.step_seconds(row));
  return median_of(std::move(seconds));
}

double LostWaits::total_share() const {
  return std::reduce(seconds_.begin(), seconds_.end()) *
         static_cast<double>(what_if_.table().sampling.stride) / what_if_.job_seconds();
}

double LostWaits::remove(const AttemptResult& attempt, bool is_lasting) {
  const double elsewhere = is_lasting ? usual_seconds() : 0;
  const double removed = what_if_.remove_exposed_wait([&](std::size_t row) {
    const auto found = std::ranges::lower_bound(rows_, row);
    return found != rows_.end() && *found == row ? seconds_[found - rows_.begin()] : elsewhere;
  });
  // Steps that were neither captured nor timed on the GPU have this wait somewhere in their work.
  const bool is_timed = std::ranges::any_of(
      attempt.ranks, [](const RankResult& rank) { return rank.steps_timed_on_gpu > 0; });
  if (is_timed || 2 * rows_.size() > what_if_.rows().size()) return removed;
  return removed + what_if_.claim(elsewhere / usual_step_seconds() - removed);
}

}  // namespace trainprof::analysis
