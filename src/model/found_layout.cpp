#include "model/found_layout.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "model/megatron_flags.hpp"

namespace trainprof::model {
namespace {

constexpr std::string_view layout_fact = "layout";
constexpr std::string_view coordinates_fact = "layout.coordinates";
constexpr std::string_view source_fact = "layout.source";

bool contradicts(const LayoutSizes& stronger, const LayoutSizes& weaker) {
  return std::ranges::any_of(size_keys, [&](const SizeKey& key) {
    return stronger.*key.field && weaker.*key.field && stronger.*key.field != weaker.*key.field;
  });
}

// Returns whether `weaker` added more than defaults.
bool fill_in(LayoutSizes& sizes, LayoutSizes weaker) {
  bool has_added = !sizes.has_sizes() || (!sizes.is_pp_before_dp && weaker.is_pp_before_dp == true);
  // These follow from the other sizes, so they fall with them.
  if (contradicts(sizes, weaker)) weaker.dp = weaker.vpp = weaker.etp = std::nullopt;
  for (const auto& [name, field] : size_keys) {
    if (sizes.*field) continue;
    sizes.*field = weaker.*field;
    has_added = has_added || (sizes.*field > 1 && field != &LayoutSizes::dp);
  }
  if (!sizes.is_pp_before_dp) sizes.is_pp_before_dp = weaker.is_pp_before_dp;
  return has_added;
}

// A report that has dp accounts for all ranks, so the dense sizes that it leaves out are 1.
std::optional<LayoutSizes> reported_sizes(const FactsByRank& ranks) {
  LayoutSizes sizes = sizes_in(KeyValues(first_fact(ranks, layout_fact).value_or("")));
  for (std::optional<int>* size : {&sizes.tp, &sizes.pp, &sizes.cp}) {
    if (sizes.dp && !*size) *size = 1;
  }
  return sizes.has_sizes() ? std::optional(sizes) : std::nullopt;
}

std::map<int, Coordinates> reported_coordinates(const FactsByRank& ranks, const Layout& layout) {
  std::map<int, Coordinates> found;
  for (const auto& [rank, facts] : ranks) {
    const auto fact = facts->find(coordinates_fact);
    if (fact == facts->end()) continue;
    const KeyValues values(fact->second);
    Coordinates place = layout.coordinates(rank);
    const auto read = [&](std::string_view axis, int size, int& index) {
      index = values.number(axis, 0, size - 1).value_or(index);
    };
    read("tp", layout.tp, place.tp);
    read("pp", layout.pp, place.pp);
    read("cp", layout.cp, place.cp);
    read("ep", layout.ep, place.ep);
    read("dp", layout.dp, place.dp);
    found[rank] = place;
  }
  return found;
}

}  // namespace

std::optional<Coordinates> FoundLayout::coordinates(int rank) const {
  if (const auto found = reported.find(rank); found != reported.end()) return found->second;
  const Module* held = topology ? topology->module_of(rank) : nullptr;
  return held == nullptr ? std::nullopt : held->coordinates(rank);
}

std::optional<Stage> FoundLayout::stage(int rank) const {
  const Module* held = topology ? topology->module_of(rank) : nullptr;
  if (held == nullptr) return std::nullopt;
  return Stage{static_cast<std::size_t>(held - topology->modules.data()), coordinates(rank)->pp};
}

std::vector<int> FoundLayout::one_per_stage() const {
  if (!topology) return {};
  if (reported.empty()) return topology->one_per_stage();
  // By each rank's own place, so that the answer for it stays as more ranks report.
  std::vector<int> ranks;
  for (int rank = 0; rank < topology->world_size; ++rank) {
    const Coordinates place = coordinates(rank).value();
    if (place.tp == 0 && place.cp == 0 && place.dp == 0) ranks.push_back(rank);
  }
  return ranks;
}

FoundLayout find_layout(const GivenTopology& given, const FactsByRank& ranks, int world_size) {
  GivenTopology merged = given;
  std::vector<std::string> sources;
  if (!given.is_empty()) sources.emplace_back("the options given");
  const auto reported = given.modules.empty() ? reported_sizes(ranks) : std::nullopt;
  const auto flags = given.modules.empty() ? first_fact(ranks, megatron_flags_fact) : std::nullopt;
  if (reported && fill_in(merged.sizes, *reported))
    sources.push_back(first_fact(ranks, source_fact).value_or("the ranks"));
  const auto flagged = flags ? megatron_layout(KeyValues(*flags)) : std::nullopt;
  if (flagged && fill_in(merged.sizes, *flagged)) sources.emplace_back("Megatron's flags");

  FoundLayout found{.source = fmt::format("{}", fmt::join(sources, " and "))};
  if (merged.is_empty() || world_size < 1) return found;
  // Outside Megatron, experts need not be split as the dense layers are.
  const LayoutSizes& sizes = merged.sizes;
  const std::int64_t expert_grid =
      std::int64_t{sizes.tp.value_or(1)} * sizes.ep.value_or(1) * sizes.pp.value_or(1);
  if (reported && sizes.ep > 1 && !sizes.etp && world_size % expert_grid != 0) merged.sizes.etp = 1;
  try {
    found.topology = fit_topology(merged, world_size);
  } catch (const base::Error& error) {
    found.misfit = error.what();
    return found;
  }
  if (reported && !contradicts(given.sizes, *reported))
    found.reported = reported_coordinates(ranks, found.topology->modules.front().layout);
  return found;
}

bool tells_of_layout(std::string_view fact) {
  return fact.starts_with(layout_fact) || fact == megatron_flags_fact;
}

std::optional<std::string> first_fact(const FactsByRank& ranks, std::string_view key) {
  for (const auto& [rank, facts] : ranks) {
    if (const auto found = facts->find(key); found != facts->end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace trainprof::model
