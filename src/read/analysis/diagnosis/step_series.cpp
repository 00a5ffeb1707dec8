#include "analysis/diagnosis/step_series.hpp"

#include "analysis/math/statistics.hpp"

namespace trainprof::analysis {
namespace {

constexpr double healthy_quantile = 0.15;

// Each pass must be slower by this much of the other's share, for both to have one cause.
constexpr double min_pass_balance = 1.0 / 3;

// Calls `use` with the known times of each step in turn.
void for_each_step(const std::vector<const Series*>& ranks, const auto& use) {
  std::vector<float> step;
  for (std::size_t index = 0; !ranks.empty() && index < ranks.front()->size(); ++index) {
    step.clear();
    for (const Series* series : ranks) {
      if (!std::isnan((*series)[index])) step.push_back((*series)[index]);
    }
    use(step);
  }
}

}  // namespace

float seconds_in(const WhatIf& what_if, std::size_t rank_index, std::size_t row, Measure measure) {
  const Cell& cell = what_if.cells(row)[rank_index];
  if (!measure || !cell.is_recorded()) return cell.work;
  return is_side_phase(*measure) ? what_if.table().ranks[rank_index].rows[row].phases[*measure]
                                 : cell.in(*measure);
}

Series series_of(const WhatIf& what_if, std::size_t rank_index, Measure measure) {
  Series series;
  series.reserve(what_if.rows().size());
  for (const std::size_t row : what_if.rows())
    series.push_back(seconds_in(what_if, rank_index, row, measure));
  return series;
}

StageTimes times_of(const WhatIf& what_if, const RankIndices& ranks, Measure measure) {
  StageTimes times;
  std::vector<Series*> series;
  for (const std::size_t rank_index : ranks)
    series.emplace_back(&times[rank_index])->reserve(what_if.rows().size());
  // In the order of the cells, which is several times quicker than rank by rank.
  for (const std::size_t row : what_if.rows()) {
    for (std::size_t index = 0; index < ranks.size(); ++index)
      series[index]->push_back(seconds_in(what_if, ranks[index], row, measure));
  }
  return times;
}

bool may_hold_loss(const WhatIf& what_if, const RankIndices& ranks, Measure measure) {
  float shortest = INFINITY;
  double longest_sum = 0;
  double steps = 0;
  double step_seconds = 0;
  for (const std::size_t row : what_if.rows()) {
    float longest = NAN;
    for (const std::size_t rank_index : ranks) {
      const float seconds = seconds_in(what_if, rank_index, row, measure);
      if (seconds < shortest) shortest = seconds;
      if (seconds > longest || std::isnan(longest)) longest = seconds;
    }
    if (std::isnan(longest)) continue;
    longest_sum += longest;
    step_seconds += what_if.step_seconds(row);
    ++steps;
  }
  return longest_sum - steps * shortest >= min_lost_share / 2 * step_seconds;
}

Series quantile_by_step(const StageTimes& times, double share) {
  std::vector<const Series*> ranks;
  for (const auto& [rank_index, series] : times) ranks.push_back(&series);
  Series quantiles;
  for_each_step(ranks, [&](std::vector<float>& step) {
    if (step.empty()) return quantiles.push_back(NAN);
    const auto at =
        step.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(step.size() - 1));
    std::ranges::nth_element(step, at);
    quantiles.push_back(*at);
  });
  return quantiles;
}

std::vector<double> known_values(const Series& series) {
  std::vector<double> known;
  std::ranges::copy_if(series, std::back_inserter(known),
                       [](float seconds) { return !std::isnan(seconds); });
  return known;
}

double healthy_level(const Series& series) {
  std::vector<double> known = known_values(series);
  return known.empty() ? 0 : quantile_of(std::move(known), healthy_quantile);
}

std::vector<Excess> excesses_over(const WhatIf& what_if, const Series& series, double level) {
  std::vector<Excess> found;
  found.reserve(series.size());
  for (std::size_t index = 0; index < series.size(); ++index) {
    const std::size_t row = what_if.rows()[index];
    if (std::isnan(series[index])) continue;
    found.push_back({static_cast<std::uint32_t>(row), static_cast<float>(series[index] - level),
                     static_cast<float>(what_if.step_seconds(row))});
  }
  return found;
}

Rows rows_in(std::span<const Excess> steps) {
  Rows rows;
  rows.reserve(steps.size());
  for (const Excess& step : steps) rows.push_back(step.row);
  return rows;
}

std::vector<Excess> only_at(std::span<const Excess> steps, const Rows& rows) {
  std::vector<Excess> found;
  auto row = rows.begin();
  for (const Excess& step : steps) {
    while (row != rows.end() && *row < step.row) ++row;
    if (row != rows.end() && *row == step.row) found.push_back(step);
  }
  return found;
}

std::vector<Excess> except_at(std::span<const Excess> steps, const Rows& rows) {
  std::vector<Excess> found;
  std::ranges::copy_if(steps, std::back_inserter(found), [&](const Excess& step) {
    return !std::ranges::binary_search(rows, step.row);
  });
  return found;
}

float seconds_at(std::span<const Excess> steps, std::size_t row) {
  const auto step = std::ranges::lower_bound(steps, row, {}, &Excess::row);
  return step != steps.end() && step->row == row ? step->seconds : 0;
}

bool is_slower_like_passes(const std::function<Increase(model::Phase)>& increase_of,
                           model::Phase phase) {
  const auto [least, most] =
      std::minmax({increase_of(model::forward).share(), increase_of(model::backward).share()});
  const Increase own = increase_of(phase);
  return least > 0 && least >= min_pass_balance * most &&
         most * own.usual >= min_pass_balance * own.excess;
}

PeerMedians::MedianWindow::MedianWindow(std::vector<float>& values)
    : count(static_cast<std::uint32_t>(values.size())) {
  if (values.empty()) return;
  const auto middle = values.begin() + count / 2;
  std::ranges::nth_element(values, middle);
  at = *middle;
  below = count > 1 ? *std::max_element(values.begin(), middle) : at;
  above = count > 2 ? *std::min_element(middle + 1, values.end()) : at;
}

float PeerMedians::MedianWindow::median_without(float own) const {
  if (count < 2) return NAN;
  if (count % 2 == 0) return own >= at ? below : at;
  if (own == at) return (below + above) / 2;
  return (at + (own > at ? below : above)) / 2;
}

PeerMedians::PeerMedians(const WhatIf& what_if, const StageTimes& times, RankIndices peers)
    : what_if_(what_if), peers_(std::move(peers)) {
  std::vector<const Series*> ranks;
  for (const std::size_t rank_index : peers_) ranks.push_back(&times.at(rank_index));
  for_each_step(ranks, [&](std::vector<float>& step) { middles_.emplace_back(step); });
}

std::vector<Excess> PeerMedians::excesses(std::size_t rank_index, const Series& own) const {
  const bool is_among_them = std::ranges::binary_search(peers_, rank_index);
  Series over(own.size(), NAN);
  for (std::size_t index = 0; index < middles_.size(); ++index) {
    const MedianWindow& middle = middles_[index];
    if (middle.count == 0) continue;
    over[index] =
        own[index] - (is_among_them ? middle.median_without(own[index]) : middle.median());
  }
  return excesses_over(what_if_, over, 0);
}

}  // namespace trainprof::analysis
