#include "model/roster.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace trainprof::model {
namespace {

// The agent may see a process end a moment after its successor has begun.
constexpr std::int64_t observation_lag_ns = 100 * base::ns_per_ms;

bool was_alive_at(const Process& process, std::int64_t time_ns) {
  if (process.leaving_ns) return time_ns < std::max(*process.leaving_ns, process.last_event_ns);
  if (!process.end_ns) return true;
  return time_ns < process.last_event_ns || time_ns + observation_lag_ns < *process.end_ns;
}

// Lightning gives only a node and a local rank; the ranks a node has are those seen.
std::optional<int> rank_of(const Identity& identity, int ranks_per_node) {
  if (identity.rank || !identity.node_rank) return identity.rank;
  const std::int64_t rank =
      std::int64_t{*identity.node_rank} * ranks_per_node + identity.local_rank.value_or(0);
  if (rank >= max_world_size) return std::nullopt;
  return static_cast<int>(rank);
}

// Of processes that lived at the same time, the rank is the one with most steps, or else the first.
std::vector<const Process*> successive_lives(std::vector<const Process*> claimants,
                                             std::vector<const Process*>& others) {
  std::ranges::stable_sort(claimants, {}, &Process::start_ns);
  std::vector<const Process*> lives;
  for (const Process* process : claimants) {
    if (lives.empty() || !was_alive_at(*lives.back(), process->start_ns)) {
      lives.push_back(process);
      continue;
    }
    // Within one pid, the program that was exec'ed takes over from its wrapper.
    const bool is_exec = process->pid == lives.back()->pid && lives.back()->last_step == 0;
    if (is_exec || process->last_step > lives.back()->last_step) std::swap(process, lives.back());
    others.push_back(process);
  }
  return lives;
}

}  // namespace

std::vector<int> Attempt::missing_ranks() const {
  std::vector<int> missing;
  for (int rank = 0; rank < world_size; ++rank) {
    if (!ranks.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

const Attempt& Roster::main_attempt() const {
  const auto has_steps = [](const auto& rank) { return rank.second->last_step > 0; };
  const auto found = std::find_if(attempts.rbegin(), attempts.rend(), [&](const Attempt& attempt) {
    return std::ranges::any_of(attempt.ranks, has_steps);
  });
  return found == attempts.rend() ? attempts.back() : *found;
}

Roster make_roster(std::span<const Process> processes, std::optional<int> expected_world_size) {
  int ranks_per_node = 1;
  bool has_launcher = expected_world_size.value_or(1) > 1;
  for (const Process& process : processes) {
    ranks_per_node = std::max(ranks_per_node, process.identity.local_rank.value_or(0) + 1);
    has_launcher = has_launcher || process.identity.rank || process.identity.node_rank;
  }

  Roster roster;
  std::map<std::pair<int, int>, std::vector<const Process*>> by_restart_and_rank;
  for (const Process& process : processes) {
    const std::optional<int> rank = has_launcher ? rank_of(process.identity, ranks_per_node) : 0;
    if (rank) {
      by_restart_and_rank[{process.identity.restart, *rank}].push_back(&process);
    } else {
      roster.others.push_back(&process);
    }
  }

  std::map<std::pair<int, std::size_t>, Attempt> by_restart_and_life;
  for (const auto& [key, claimants] : by_restart_and_rank) {
    const auto [restart, rank] = key;
    const std::vector<const Process*> lives = successive_lives(claimants, roster.others);
    for (std::size_t life = 0; life < lives.size(); ++life) {
      Attempt& attempt = by_restart_and_life[{restart, life}];
      const int world_size =
          lives[life]->identity.world_size.value_or(expected_world_size.value_or(1));
      attempt.restart = restart;
      attempt.world_size = std::max({attempt.world_size, world_size, rank + 1});
      attempt.ranks[rank] = lives[life];
    }
  }
  for (auto& [key, attempt] : by_restart_and_life) roster.attempts.push_back(std::move(attempt));
  if (roster.attempts.empty()) {
    roster.attempts.push_back({.world_size = expected_world_size.value_or(0)});
  }
  return roster;
}

}  // namespace trainprof::model
