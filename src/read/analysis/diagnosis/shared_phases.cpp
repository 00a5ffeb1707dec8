// Time that all ranks of a stage spend waiting for data, or outside the training phases.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/stretches.hpp"
#include "analysis/steps/comparable_steps.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t min_shared_steps = 3;  // it is measured, not inferred, so few are enough

struct SharedPhase {
  model::Phase phase;
  double usual_share;  // of a step, that a healthy job may spend in it
  double least_share;  // that it is sure to
};

constexpr SharedPhase loading{model::data, usual_data_share, 0};
constexpr SharedPhase outside_phases{model::other, usual_other_share, 0.02};

// For each step, what most of the group spent. Ranks that are late in turn make a moving straggler
// instead.
std::vector<Excess> common_times(const WhatIf& what_if, const RankIndices& group,
                                 const SharedPhase& shared) {
  return excesses_over(what_if, quantile_by_step(times_of(what_if, group, shared.phase), 0.5), 0);
}

// The longest times are left out, since a few hiccups make no pattern.
bool is_large(std::vector<Excess> steps, const SharedPhase& shared) {
  if (steps.size() < min_shared_steps) return false;
  std::ranges::sort(steps, {}, &Excess::seconds);
  steps.resize(steps.size() - std::max<std::size_t>(steps.size() > 20 ? 2 : 1, steps.size() / 50));
  return sum_of(steps) >=
         std::max((shared.usual_share + min_lost_share) * sum_of(steps, &Excess::step_seconds),
                  min_shared_seconds * static_cast<double>(steps.size()));
}

// The steps in which the group loses time there: all, a stretch, or none.
std::vector<Excess> losing_steps(const WhatIf& what_if, const RankIndices& group,
                                 const SharedPhase& shared) {
  std::vector<Excess> all = common_times(what_if, group, shared);
  std::vector<Excess> stretch = only_at(all, slow_rows(all));
  const bool is_in_stretch = is_large(stretch, shared);
  if (is_in_stretch && sum_of(stretch) >= 0.75 * sum_of(all))
    return note_on_growth(all).empty() ? stretch : all;
  if (is_large(all, shared)) return all;
  return is_in_stretch ? stretch : std::vector<Excess>();
}

RankIndices losing_ranks(const WhatIf& what_if, const RankIndices& group,
                         std::span<const Excess> steps, const SharedPhase& shared) {
  std::vector<double> seconds(group.size());
  for (const Excess& step : steps) {
    const std::span<const Cell> cells = what_if.cells(step.row);
    for (std::size_t index = 0; index < group.size(); ++index)
      seconds[index] += cells[group[index]].in(shared.phase);
  }
  RankIndices rank_indices;
  const double least = sum_of(steps) / 3;
  for (std::size_t index = 0; index < group.size(); ++index) {
    if (seconds[index] >= least) rank_indices.push_back(group[index]);
  }
  return rank_indices;
}

struct SharedLoss {
  RankIndices rank_indices;
  StepSpan steps;
  double seconds = 0;  // means of a step
  double step_seconds = 0;
  double lost_share = 0;
  std::string_view growth;
};

// `idle_shares` has, for each rank whose GPU may work meanwhile, the share of a step in which it
// does not. No more than that is lost.
std::optional<SharedLoss> remove_shared(WhatIf& what_if, const SharedPhase& shared,
                                        std::span<const std::optional<double>> idle_shares) {
  SharedLoss loss;
  std::vector<Excess> steps;  // of the stage that loses most
  for (const RankIndices& group : what_if.groups()) {
    std::vector<Excess> losing = losing_steps(what_if, group, shared);
    if (losing.empty()) continue;
    const RankIndices ranks = losing_ranks(what_if, group, losing, shared);
    if (ranks.size() * 2 <= group.size()) continue;
    loss.rank_indices.insert(loss.rank_indices.end(), ranks.begin(), ranks.end());
    if (sum_of(losing) > sum_of(steps)) steps = std::move(losing);
  }
  if (loss.rank_indices.empty()) return std::nullopt;
  std::ranges::sort(loss.rank_indices);

  const auto count = static_cast<double>(steps.size());
  loss.steps = span_of(what_if.table(), rows_in(steps));
  loss.growth = note_on_growth(steps);
  loss.seconds = sum_of(steps) / count;
  loss.step_seconds = sum_of(steps, &Excess::step_seconds) / count;
  const auto without = [&](std::size_t row, std::span<Cell> cells) {
    if (!std::ranges::binary_search(steps, row, {}, &Excess::row)) return;
    for (std::size_t rank_index = 0; rank_index < cells.size(); ++rank_index) {
      const double idle = idle_shares[rank_index].value_or(1) * loss.step_seconds;
      Cell& cell = cells[rank_index];
      cell.take(shared.phase,
                cell.in(shared.phase) * static_cast<float>(std::min(1.0, idle / loss.seconds)));
    }
  };
  const double usual = shared.usual_share * what_if.share_of_rows(count * loss.step_seconds);
  const double share = what_if.saving(without);
  if (share < usual + min_lost_share) return std::nullopt;
  const double needed =
      what_if.share_of_rows(count * shared.least_share * (loss.step_seconds - loss.seconds));
  loss.lost_share = what_if.remove(without, share - needed);
  return loss;
}

// Otherwise `other` holds the training itself, or waiting for the GPU or for other ranks.
bool is_other_told_apart(const AttemptResult& attempt, const StepTable& table) {
  const auto has_time = [](const RankResult& rank, model::Phase phase) {
    return rank.phases[phase].value_or(Stats{}).median > 0;
  };
  const auto is_apart = [&](const RankSteps& steps) {
    const RankResult* rank = find_rank(attempt, steps.rank);
    return rank != nullptr && has_passes(steps) && has_time(*rank, model::forward) &&
           (has_time(*rank, model::backward) || !has_time(*rank, model::optimizer)) &&
           (steps.is_on_gpu || (!rank->gpu.times && !rank->facts.contains(model::gpu_uuid_fact)));
  };
  return std::ranges::all_of(table.ranks, is_apart) && is_all_waiting_known(table) &&
         (table.ranks.size() == 1 || has_waits(table));
}

}  // namespace

std::optional<Finding> find_input_bound(const AttemptResult& attempt, WhatIf& what_if) {
  const StepTable& table = what_if.table();
  std::vector<std::optional<double>> idle_shares;
  idle_shares.reserve(table.ranks.size());
  for (const RankSteps& rank : table.ranks) idle_shares.push_back(rank.gpu_idle_share);
  const std::optional<SharedLoss> loss = remove_shared(what_if, loading, idle_shares);
  if (!loss) return std::nullopt;
  const std::vector<int> ranks = ranks_at(table, loss->rank_indices);
  return Finding{
      .kind = FindingKind::input_bound,
      .ranks = ranks,
      .cause = model::data,
      .lost_share = loss->lost_share,
      .steps = loss->steps,
      .message = {fmt::format("{} {} for data{}: {} in a step of {}, on average.{}",
                              BlamedRanks(table, loss->rank_indices).name(),
                              ranks.size() == 1 ? "waits" : "wait",
                              during_steps(what_if, loss->steps),
                              base::format_seconds(loss->seconds),
                              base::format_seconds(loss->step_seconds), loss->growth),
                  that_costs(loss->lost_share)},
      .advice = loss->growth.empty() ? advice_on_loader(facts_of(attempt, ranks))
                                     : "Look for what grows in the dataset or its loader, such as "
                                       "a cache, a list or the samples themselves.",
      .evidence = {{"data_seconds", loss->seconds},
                   {"step_seconds", loss->step_seconds},
                   {"gpu_idle_share", evidence_value(idle_shares[loss->rank_indices.front()])}}};
}

std::optional<Finding> find_overhead(const AttemptResult& attempt, WhatIf& what_if) {
  const StepTable& table = what_if.table();
  if (!is_other_told_apart(attempt, table)) return std::nullopt;
  std::vector<std::optional<double>> idle_shares;
  idle_shares.reserve(table.ranks.size());
  for (const RankSteps& rank : table.ranks) idle_shares.push_back(idle_share_of(attempt, rank));
  const std::optional<SharedLoss> loss = remove_shared(what_if, outside_phases, idle_shares);
  if (!loss) return std::nullopt;
  const std::vector<int> ranks = ranks_at(table, loss->rank_indices);
  const std::size_t first = loss->rank_indices.front();
  const bool has_loader = std::ranges::count(what_if.phases(), model::data) > 0;
  return Finding{
      .kind = FindingKind::overhead,
      .ranks = ranks,
      .cause = model::other,
      .lost_share = loss->lost_share,
      .steps = loss->steps,
      .message = {fmt::format(
                      "{} {} {} outside the training phases{}, in a mean step of {}.",
                      BlamedRanks(table, loss->rank_indices).name(),
                      ranks.size() == 1 ? "spends" : "spend", base::format_seconds(loss->seconds),
                      during_steps(what_if, loss->steps), base::format_seconds(loss->step_seconds)),
                  fmt::format("That costs up to {} of training time.{}", percent(loss->lost_share),
                              table.ranks[first].is_on_gpu && !idle_shares[first]
                                  ? " Some of it may be the GPU's work, as on the loss."
                                  : "")},
      .advice = fmt::format("Look at what the loop does between its passes, such as {}logging and "
                            "metrics. A trainprof.timer around each part would tell which.",
                            has_loader ? "" : "making batches, "),
      .evidence = {{"phase_seconds", loss->seconds},
                   {"step_seconds", loss->step_seconds},
                   {"gpu_idle_share", evidence_value(idle_shares[first])}}};
}

}  // namespace trainprof::analysis
