#include "analysis/finding_parts.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace trainprof::analysis {

std::string percent(double share) {
  return share < 0.005 ? "under 1%" : fmt::format("{:.0f}%", 100 * share);
}

std::string_view where_in(model::Phase phase) {
  constexpr std::array<std::string_view, model::phase_names.size()> places{
      "in data loading",  "in the forward pass", "in the backward pass",
      "in the optimizer", "in communication",    "in other code, outside the training phases"};
  return places[phase];
}

std::string name_of_phase(model::Phase phase) { return std::string(model::phase_names[phase]); }

std::string name_ranks(const StepTable& table, const Places& places) {
  if (places.size() == 1) {
    const RankSteps& rank = table.ranks[places.front()];
    return fmt::format("Rank {}{}", rank.rank, rank.host.empty() ? "" : " (" + rank.host + ')');
  }
  if (places.size() == table.ranks.size()) return "All ranks";
  return "Ranks " + base::format_ranks(ranks_at(table, places));
}

std::vector<int> ranks_at(const StepTable& table, const Places& places) {
  std::vector<int> ranks;
  ranks.reserve(places.size());
  for (const std::size_t place : places) ranks.push_back(table.ranks[place].rank);
  return ranks;
}

std::optional<std::string> whole_host(const StepTable& table, const Places& places) {
  if (places.size() < 2 || places.size() == table.ranks.size()) return std::nullopt;
  const std::string& host = table.ranks[places.front()].host;
  const auto is_there = [&](std::size_t place) { return table.ranks[place].host == host; };
  const auto count =
      static_cast<std::size_t>(std::ranges::count(table.ranks, host, &RankSteps::host));
  if (host.empty() || count != places.size() || !std::ranges::all_of(places, is_there))
    return std::nullopt;
  return host;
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

std::string during(const WhatIf& what_if, StepSpan steps) {
  const StepSpan all = span_of(what_if.table(), what_if.rows());
  if ((steps.last - steps.first + 1) * 10 >= (all.last - all.first + 1) * 9) return "";
  return fmt::format(" from step {} to {}", steps.first, steps.last);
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

}  // namespace trainprof::analysis
