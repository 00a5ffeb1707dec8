#include "analysis/straggler.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/straggler_rule.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

using model::Phase;

struct Straggler {
  const RankSteps* steps;
  std::size_t first_row;
  std::size_t last_row;
  Phase cause = Phase::other;
  double own_seconds = 0;  // a step, in that phase
  double peer_seconds = 0;

  bool is_slow_at(std::size_t row) const { return row >= first_row && row <= last_row; }
};

// Each row's recorded work, sorted, from which any rank's peers' median can be read.
class WorkByRow {
 public:
  explicit WorkByRow(const StepTable& table) : rows_(table.sampling.rows) {
    for (const RankSteps& rank : table.ranks) {
      for (std::size_t row = 0; row < rows_.size(); ++row) {
        if (rank.rows[row].is_recorded())
          rows_[row].push_back(static_cast<float>(rank.rows[row].work()));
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
void find_cause(Straggler& straggler, const std::vector<const RankSteps*>& healthy) {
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

// A step is as late as its slowest rank, so its loss goes to that rank's cause alone.
std::map<Phase, double> lost_shares(const StepTable& table,
                                    const std::vector<Straggler>& stragglers) {
  std::map<Phase, double> lost;
  double job_seconds = 0;
  for (std::size_t row = 0; row < table.sampling.rows; ++row) {
    std::vector<double> durations;
    std::vector<double> usual_work;
    const Straggler* slowest = nullptr;
    auto next = stragglers.begin();  // they are in the table's order
    for (const RankSteps& rank : table.ranks) {
      const Straggler* straggler =
          next != stragglers.end() && next->steps == &rank ? &*next++ : nullptr;
      const StepTimes& step = rank.rows[row];
      if (!step.is_recorded()) continue;
      durations.push_back(step.total());
      if (straggler == nullptr || !straggler->is_slow_at(row)) {
        usual_work.push_back(step.work());
      } else if (slowest == nullptr || step.work() > slowest->steps->rows[row].work()) {
        slowest = straggler;
      }
    }
    if (durations.empty()) continue;
    if (slowest == nullptr || usual_work.empty()) {
      job_seconds += median_of(durations);
      continue;
    }
    job_seconds += slowest->steps->rows[row].total();
    lost[slowest->cause] += slowest->steps->rows[row].work() - median_of(usual_work);
  }
  for (auto& [cause, seconds] : lost) seconds = std::clamp(seconds / job_seconds, 0.0, 1.0);
  return lost;
}

struct Wording {
  const char* where;
  const char* advice;
};

Wording wording_for(Phase cause, bool has_phases) {
  if (!has_phases)
    return {"overall",
            "Compare its ranges with the others' in the JSON report, or mark phases with the API."};
  switch (cause) {
    case Phase::data:
      return {"in data loading", "Try more DataLoader workers, and check that host's storage."};
    case Phase::forward:
      return {"in the forward pass",
              "Check for larger inputs on that rank, and for a throttled or shared device."};
    case Phase::backward:
      return {"in the backward pass",
              "Check for larger inputs, gradient hooks, and a throttled or shared device."};
    case Phase::optimizer:
      return {"in the optimizer", "Check for uneven shards of its state, and for a busy host."};
    default:
      return {"in other code, outside the training phases",
              "Look for logging, metrics or saving that only that rank does."};
  }
}

Finding describe(const std::vector<Straggler>& alike, const StepTable& table, double lost_share,
                 bool has_waits) {
  const Straggler& worst = *std::ranges::max_element(alike, {}, &Straggler::own_seconds);
  Finding finding{.kind = "straggler",
                  .cause = std::string(model::phase_names[worst.cause]),
                  .lost_share = lost_share,
                  .advice = wording_for(worst.cause, worst.steps->has_phases).advice};
  for (const Straggler& each : alike) finding.ranks.push_back(each.steps->rank);
  const std::size_t first_row = std::ranges::min(alike, {}, &Straggler::first_row).first_row;
  const std::size_t last_row = std::ranges::max(alike, {}, &Straggler::last_row).last_row;
  const StepSpan steps{table.sampling.step_at(first_row), table.sampling.step_at(last_row)};
  finding.steps = steps;

  const bool is_one = alike.size() == 1;
  const bool is_throughout = (last_row - first_row + 1) * 10 >= table.sampling.rows * 9;
  finding.message = fmt::format(
      "{} slow {}{}: {}{} a step, against {} on the other {}. {} {:.0f}% of the job's time.",
      is_one ? fmt::format("Rank {} ({}) is", worst.steps->rank, worst.steps->host)
             : fmt::format("Ranks {} are", base::format_ranks(finding.ranks)),
      wording_for(worst.cause, worst.steps->has_phases).where,
      is_throughout ? "" : fmt::format(" from step {} to {}", steps.first, steps.last),
      is_one ? "" : "up to ", base::format_seconds(worst.own_seconds),
      base::format_seconds(worst.peer_seconds), table.ranks.size() == 2 ? "rank" : "ranks",
      has_waits ? fmt::format("The others wait for {}, which costs", is_one ? "it" : "them")
                : "That costs",
      100 * lost_share);
  return finding;
}

std::string explain_none(const StepTable& table, std::size_t steps_compared, bool has_waits) {
  if (table.ranks.size() < 2)
    return "No straggler: only one rank made steps, so there is none to compare.";
  if (steps_compared < min_steps_to_judge) {
    return fmt::format("No straggler can be named yet: that takes {} steps on two ranks.",
                       min_steps_to_judge + 1);
  }
  if (!has_waits) {
    return "No straggler was seen, but waiting was not measured, and ranks that wait for a slow "
           "one look just like it.";
  }
  return "No straggler: no rank works steadily longer than the others.";
}

}  // namespace

StragglerSearch find_stragglers(const StepTable& table) {
  const WorkByRow work(table);
  std::vector<Straggler> stragglers;
  std::vector<const RankSteps*> healthy;
  std::size_t steps_compared = 0;
  for (const RankSteps& rank : table.ranks) {
    const std::vector<Excess> excesses = work.excesses(rank);
    steps_compared = std::max(steps_compared, excesses.size());
    if (const auto stretch = slow_stretch(excesses)) {
      stragglers.push_back({&rank, stretch->front().row, stretch->back().row});
    } else {
      healthy.push_back(&rank);
    }
  }
  const bool has_waits = std::ranges::any_of(table.ranks, &RankSteps::has_waited);
  if (stragglers.empty()) return {.none_found = explain_none(table, steps_compared, has_waits)};

  std::map<Phase, std::vector<Straggler>> by_cause;
  for (Straggler& straggler : stragglers) {
    std::vector<const RankSteps*> peers = healthy;
    for (const Straggler& other : stragglers) {  // every rank may have had its turn
      if (healthy.empty() && &other != &straggler) peers.push_back(other.steps);
    }
    find_cause(straggler, peers);
    by_cause[straggler.cause].push_back(straggler);
  }
  std::map<Phase, double> lost = lost_shares(table, stragglers);
  StragglerSearch search;
  for (const auto& [cause, alike] : by_cause)
    search.findings.push_back(describe(alike, table, lost[cause], has_waits));
  std::ranges::stable_sort(search.findings, std::greater{}, &Finding::lost_share);
  return search;
}

}  // namespace trainprof::analysis
