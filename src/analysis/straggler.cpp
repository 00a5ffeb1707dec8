#include "analysis/straggler.hpp"

#include <algorithm>

#include "analysis/straggler_rule.hpp"
#include "analysis/straggler_wording.hpp"

namespace trainprof::analysis {
namespace {

using model::Phase;

// Each row's recorded work, sorted, from which any rank's peers' median can be read.
class WorkByRow {
 public:
  WorkByRow(const Peers& peers, std::size_t rows) : rows_(rows) {
    for (const RankSteps* rank : peers) {
      for (std::size_t row = 0; row < rows_.size(); ++row) {
        if (rank->rows[row].is_recorded())
          rows_[row].push_back(static_cast<float>(rank->rows[row].work()));
      }
    }
    for (auto& row : rows_) std::ranges::sort(row);
  }

  std::vector<Excess> excesses(const RankSteps& rank) const {
    std::vector<Excess> found;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const std::vector<float>& all = rows_[row];
      if (!rank.rows[row].is_recorded() || all.size() < 2) continue;
      const auto own = static_cast<float>(rank.rows[row].work());
      const auto peer = [&](std::size_t index) {
        return all[index] < own ? all[index] : all[index + 1];
      };
      const std::size_t peers = all.size() - 1;
      found.push_back(
          {row, own - (peer((peers - 1) / 2) + peer(peers / 2)) / 2, rank.rows[row].total()});
    }
    return found;
  }

 private:
  std::vector<std::vector<float>> rows_;
};

std::optional<double> phase_median(const RankSteps& rank, const Straggler& during, Phase phase) {
  std::vector<double> values;
  for (std::size_t row = during.first_row; row <= during.last_row; ++row) {
    if (rank.rows[row].is_recorded()) values.push_back(rank.rows[row].phases[phase]);
  }
  return values.empty() ? std::nullopt : std::optional(median_of(std::move(values)));
}

// The cause is the phase in which the rank is furthest behind the healthy ones.
void find_cause(Straggler& straggler, const Peers& healthy) {
  for (const Phase phase :
       {Phase::data, Phase::forward, Phase::backward, Phase::optimizer, Phase::other}) {
    std::vector<double> peers;
    for (const RankSteps* rank : healthy) {
      if (const auto seconds = phase_median(*rank, straggler, phase)) peers.push_back(*seconds);
    }
    const double own = phase_median(*straggler.steps, straggler, phase).value_or(0);
    const double peer = peers.empty() ? 0 : median_of(peers);
    if (own - peer <= straggler.own_seconds - straggler.peer_seconds) continue;
    straggler.cause = phase;
    straggler.own_seconds = own;
    straggler.peer_seconds = peer;
  }
}

// The one that delays that step most, and by how much: its excess over its own stage, but without
// it the step would still last as long as the heaviest stage works.
std::pair<const Straggler*, double> find_slowest(
    const std::vector<const Straggler*>& slow, const std::map<int, std::vector<double>>& usual_work,
    std::size_t row) {
  if (slow.empty()) return {nullptr, 0};
  std::map<int, double> medians;
  double pace = 0;
  for (const auto& [group, work] : usual_work)
    pace = std::max(pace, medians[group] = median_of(work));
  std::pair<const Straggler*, double> slowest{nullptr, 0};
  for (const Straggler* each : slow) {
    const auto usual = medians.find(each->steps->peer_group);
    if (usual == medians.end()) continue;
    const StepTimes& step = each->steps->rows[row];
    const double delay = std::min(step.work() - usual->second, step.total() - pace);
    if (slowest.first == nullptr || delay > slowest.second) slowest = {each, delay};
  }
  return slowest;
}

// A step is as late as its slowest rank, so its loss goes to that rank's cause alone.
std::map<Phase, double> lost_shares(const StepTable& table,
                                    const std::vector<Straggler>& stragglers) {
  std::map<Phase, double> lost;
  double job_seconds = 0;
  for (std::size_t row = 0; row < table.sampling.rows; ++row) {
    std::vector<double> durations;
    std::map<int, std::vector<double>> usual_work;  // by peer group
    std::vector<const Straggler*> slow;
    auto next = stragglers.begin();  // they are in the table's order
    for (const RankSteps& rank : table.ranks) {
      const Straggler* straggler =
          next != stragglers.end() && next->steps == &rank ? &*next++ : nullptr;
      const StepTimes& step = rank.rows[row];
      if (!step.is_recorded()) continue;
      durations.push_back(step.total());
      if (straggler != nullptr && straggler->is_slow_at(row)) {
        slow.push_back(straggler);
      } else {
        usual_work[rank.peer_group].push_back(step.work());
      }
    }
    if (durations.empty()) continue;
    const auto [slowest, delay] = find_slowest(slow, usual_work, row);
    job_seconds += slowest == nullptr ? median_of(durations) : slowest->steps->rows[row].total();
    if (slowest != nullptr) lost[slowest->cause] += delay;
  }
  for (auto& [cause, seconds] : lost) seconds = std::clamp(seconds / job_seconds, 0.0, 1.0);
  return lost;
}

// Adds the stragglers of one group, and returns how many steps could be compared.
std::size_t search_among(const Peers& group, std::size_t rows, std::vector<Straggler>& found) {
  const WorkByRow work(group, rows);
  std::vector<Straggler> stragglers;
  Peers healthy;
  std::size_t steps_compared = 0;
  for (const RankSteps* rank : group) {
    const std::vector<Excess> excesses = work.excesses(*rank);
    steps_compared = std::max(steps_compared, excesses.size());
    if (const auto stretch = slow_stretch(excesses)) {
      stragglers.push_back({rank, stretch->front().row, stretch->back().row});
    } else {
      healthy.push_back(rank);
    }
  }
  for (Straggler& straggler : stragglers) {
    Peers peers = healthy.empty() ? group : healthy;  // every rank may have had its turn
    std::erase(peers, straggler.steps);
    find_cause(straggler, peers);
    straggler.peer_count = group.size() - 1;
    found.push_back(straggler);
  }
  return steps_compared;
}

}  // namespace

StragglerSearch find_stragglers(const StepTable& table) {
  std::map<int, Peers> groups;
  for (const RankSteps& rank : table.ranks) groups[rank.peer_group].push_back(&rank);
  std::vector<Straggler> stragglers;
  std::size_t steps_compared = 0;
  for (const auto& [number, group] : groups)
    steps_compared = std::max(steps_compared, search_among(group, table.sampling.rows, stragglers));
  const bool has_waits = std::ranges::any_of(table.ranks, &RankSteps::has_waited);
  if (stragglers.empty())
    return {.none_found = explain_none(table, groups, steps_compared, has_waits)};

  std::ranges::sort(stragglers, {}, &Straggler::steps);
  std::map<Phase, std::vector<Straggler>> by_cause;
  for (const Straggler& straggler : stragglers) by_cause[straggler.cause].push_back(straggler);
  std::map<Phase, double> lost = lost_shares(table, stragglers);
  StragglerSearch search;
  for (const auto& [cause, alike] : by_cause)
    search.findings.push_back(describe(alike, table, lost[cause], has_waits));
  std::ranges::stable_sort(search.findings, std::greater{}, &Finding::lost_share);
  return search;
}

}  // namespace trainprof::analysis
