// Finds a slow pipeline stage. Stages may differ by design, so one counts as slow only if it was
// faster in other steps, or is slow in a way that more layers would not explain. More layers
// lengthen both passes and launch the same kernels more often; on a slow GPU each launch takes
// longer.
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "analysis/mfu/model_facts.hpp"
#include "base/clock.hpp"
#include "model/megatron_flags.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_lopsided_share = 0.8;

double median_or_zero(std::span<const Excess> steps) {
  return steps.empty() ? 0 : median_in(steps);
}

// What a series has over its level in the other steps.
std::vector<Excess> over_other_steps(const WhatIf& what_if, const Series& series,
                                     const Rows& rows) {
  const double level = median_or_zero(except_at(excesses_over(what_if, series, 0), rows));
  return excesses_over(what_if, series, level);
}

// The stretches in which the stage is plainly slower than in the rest.
Rows risen_rows(const WhatIf& what_if, const Series& series) {
  const std::vector<Excess> excesses = excesses_over(what_if, series, healthy_level(series));
  Rows rows = slow_rows(excesses);
  const std::vector<Excess> outside = except_at(excesses, rows);
  const bool is_plain =
      !rows.empty() && outside.size() >= min_steps_to_judge &&
      quantile_of(values_of(only_at(excesses, rows)), 0.1) > quantile_of(values_of(outside), 0.9);
  return is_plain ? rows : Rows();
}

// Whether most other stages have the measure, and are no slower in those rows.
bool is_only_on_stage(const WhatIf& what_if, std::size_t group, Measure measure, const Rows& rows) {
  std::vector<double> rises(what_if.groups().size());
  bool do_others_have_it = false;
  for (std::size_t each = 0; each < rises.size(); ++each) {
    const Series series = fast_times(times_of(what_if, what_if.groups()[each], measure));
    rises[each] = median_or_zero(only_at(over_other_steps(what_if, series, rows), rows));
    do_others_have_it |= each != group && healthy_level(series) > 0;
  }
  const double own = rises[group];
  rises.erase(rises.begin() + static_cast<std::ptrdiff_t>(group));
  // Often only one stage loads data, and then the job is input bound.
  return (do_others_have_it || measure != model::data) && lower_median_of(rises) < own / 3;
}

Suspects suspects_beside_past(const WhatIf& what_if, std::size_t group, const StageTimes& times,
                              Measure measure) {
  Rows rows = risen_rows(what_if, fast_times(times));
  const std::optional<Delays> delays = find_shared_delays(what_if, times, measure);
  const bool is_on_and_off = delays && 4 * delays->rows.begin()->second.size() > 5 * rows.size();
  if (is_on_and_off) rows = delays->rows.begin()->second;
  if (rows.empty() || !is_only_on_stage(what_if, group, measure, rows)) return {};
  Suspects suspects{.compare = [&what_if, rows](std::size_t rank_index, Measure each) {
    return over_other_steps(what_if, series_of(what_if, rank_index, each), rows);
  }};
  for (const auto& [rank_index, series] : times) {
    suspects.rows[rank_index] = rows;
    if (is_on_and_off) suspects.on_and_off.insert(rank_index);
  }
  return suspects;
}

// More layers, or the loss on the last stage, lengthen both passes.
std::vector<SlowRank> slow_in_one_phase(const WhatIf& what_if, std::size_t rank_index) {
  const StepTable& table = what_if.table();
  const RankSteps& rank = table.ranks[rank_index];
  if (!has_passes(rank) || !rank.stage) return {};
  RankIndices others(table.ranks.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, rank_index);
  const Comparison compare = beside_peers(what_if, others);
  const std::vector<Excess> work = compare(rank_index, std::nullopt);
  const Rows rows = slow_rows(work);
  auto slow = measure_slow_rank(what_if, rank_index, rows, compare);
  if (!slow) return {};
  const double excess = slow->own_seconds - slow->usual_seconds;
  if (excess < min_lopsided_share * median_in(only_at(work, rows))) return {};
  if (slow->cause == model::forward && *rank.stage + 1 == table.stages) return {};
  if (is_pass(slow->cause)) {
    // The first stage has no gradient of its input to compute, so backward passes differ anyway.
    if (excess < slow->usual_seconds) return {};
  }
  for (const std::size_t other : others) {
    const auto theirs = excesses_over(what_if, series_of(what_if, other, slow->cause), 0);
    if (median_or_zero(only_at(theirs, rows)) > slow->own_seconds - excess / 2) return {};
  }
  slow->basis = SlowRank::other_stages;
  return {std::move(*slow)};
}

// A stage with more work is less idle, so its power limit may hold its clock a little lower.
constexpr double min_stage_slowness = 1.1;
constexpr std::size_t min_common_kinds = 3;
constexpr double min_share_slower_alike = 0.75;  // of the kinds, and of the time
constexpr std::size_t max_stages_compared = 8;

struct ComparedKernel {
  double own_ns;
  std::optional<double> ratio;  // of like launches' times, if the other rank has that kernel
};

std::optional<double> ratio_of_like_launches(const RankResult& rank, const RankResult& other,
                                             const std::string& name) {
  if (!rank.gpu.detail || !other.gpu.detail || !rank.gpu.detail->durations.contains(name) ||
      !other.gpu.detail->durations.contains(name))
    return std::nullopt;
  return rank.gpu.detail->durations.at(name).ratio_to(other.gpu.detail->durations.at(name));
}

std::vector<ComparedKernel> compare_by_name(const RankResult& rank, const RankResult& other) {
  const auto mean_ns = [](const KernelTotal& kernel) {
    return static_cast<double>(kernel.total_ns) / static_cast<double>(kernel.count);
  };
  std::map<std::string_view, double> usual_ns;
  for (const KernelTotal& kernel : other.gpu.kernels) {
    if (kernel.total_ns > 0) usual_ns[kernel.name] = mean_ns(kernel);
  }
  std::vector<ComparedKernel> compared;
  for (const KernelTotal& kernel : rank.gpu.kernels) {
    if (kernel.is_comm || kernel.total_ns == 0) continue;
    std::optional<double> ratio = ratio_of_like_launches(rank, other, kernel.name);
    if (const auto usual = usual_ns.find(kernel.name); !ratio && usual != usual_ns.end())
      ratio = mean_ns(kernel) / usual->second;
    compared.push_back({static_cast<double>(kernel.total_ns), ratio});
  }
  return compared;
}

// The factor by which nearly all kernels are slower, large and small, if there is one.
std::optional<double> common_slowness(const std::vector<ComparedKernel>& compared) {
  std::vector<double> ratios;
  for (const ComparedKernel& each : compared) {
    if (each.ratio) ratios.push_back(*each.ratio);
  }
  if (ratios.size() < min_common_kinds) return std::nullopt;
  const double factor = median_of(ratios);
  const double excess = factor - 1;
  double all_ns = 0;
  double slower_ns = 0;
  double alike = 0;
  for (const ComparedKernel& each : compared) {
    all_ns += each.own_ns;
    if (each.ratio < 1 + excess / 2) continue;
    slower_ns += each.own_ns;
    if (each.ratio <= 1 + 2 * excess) ++alike;
  }
  if (factor < min_stage_slowness || slower_ns < min_share_slower_alike * all_ns ||
      alike < min_share_slower_alike * static_cast<double>(ratios.size()))
    return std::nullopt;
  return factor;
}

// Only the stage that takes the tokens tells the model's config.
bool repeats_one_layer(const AttemptResult& attempt) {
  return std::ranges::any_of(attempt.ranks, [](const RankResult& rank) {
    return rank.facts.contains("model.layers") || rank.facts.contains(model::megatron_flags_fact);
  });
}

// Wider layers and larger activations also make every kernel slower.
bool have_like_layers(const RankResult& rank, const RankResult& other, double factor) {
  const double most = 1 + (factor - 1) / 3;
  const auto params = stage_params(rank.facts);
  const auto usual_params = stage_params(other.facts);
  const auto inputs = input_elements(rank.facts);
  const auto usual_inputs = input_elements(other.facts);
  return params && usual_params && *params < most * *usual_params &&
         *usual_params < most * *params &&
         !(inputs && usual_inputs && *inputs >= most * *usual_inputs);
}

std::optional<double> slowness_beside(const RankResult& rank,
                                      std::span<const RankResult* const> others, bool is_uniform) {
  std::vector<double> factors;
  for (const RankResult* other : others) {
    const std::optional<double> factor = common_slowness(compare_by_name(rank, *other));
    if (factor && (is_uniform || have_like_layers(rank, *other, *factor)))
      factors.push_back(*factor);
  }
  if (2 * factors.size() <= others.size()) return std::nullopt;
  return median_of(std::move(factors));
}

std::optional<SlowRank> with_slow_gpu(const WhatIf& what_if, std::size_t rank_index,
                                      const RankResult& rank, double factor) {
  std::vector<double> compute;
  std::vector<double> captured_work;
  for (const GpuStep* step : judged_steps(what_if, rank)) {
    const std::optional<std::size_t> row = what_if.judged_row(step->number);
    if (!row || !what_if.cells(*row)[rank_index].is_recorded()) continue;
    compute.push_back(base::to_seconds(step->times.compute_ns));
    captured_work.push_back(what_if.cells(*row)[rank_index].work);
  }
  if (compute.size() < min_captured_steps) return std::nullopt;
  const double own = median_of(std::move(compute));
  const double excess = own - own / factor;
  SlowRank slow{.rank_index = rank_index,
                .basis = SlowRank::other_stages,
                .cause = model::backward,
                .own_seconds = own,
                .usual_seconds = own - excess,
                .fault = SlowRank::slow_gpu};
  std::vector<double> work;
  for (const std::size_t row : what_if.rows()) {
    if (!what_if.cells(row)[rank_index].is_recorded()) continue;
    work.push_back(what_if.cells(row)[rank_index].work);
    slow.excesses.push_back({static_cast<std::uint32_t>(row), static_cast<float>(excess),
                             static_cast<float>(what_if.step_seconds(row))});
  }
  const bool has_recovered = median_of(work) < median_of(captured_work) - excess / 2;
  return has_recovered ? std::nullopt : std::optional(std::move(slow));
}

}  // namespace

std::vector<SlowRank> slow_as_a_stage(const WhatIf& what_if, std::size_t group) {
  if (what_if.groups().size() < 2 || what_if.groups()[group].empty()) return {};
  const RankIndices& rank_indices = what_if.groups()[group];
  std::vector<SlowRank> found = find_slow_phases(
      what_if, rank_indices, std::bind_front(suspects_beside_past, std::cref(what_if), group));
  for (SlowRank& slow : found) slow.basis = SlowRank::own_past;
  return found.empty() && rank_indices.size() == 1
             ? slow_in_one_phase(what_if, rank_indices.front())
             : found;
}

std::optional<double> work_ratio(const RankResult& rank, const RankResult& other) {
  if (!rank.gpu.detail || !other.gpu.detail ||
      rank.gpu.detail->step_count != other.gpu.detail->step_count)
    return std::nullopt;
  double own_ns = 0;
  double other_ns = 0;
  for (const ComparedKernel& each : compare_by_name(rank, other))
    own_ns += each.own_ns / each.ratio.value_or(1);
  for (const KernelTotal& kernel : other.gpu.kernels)
    other_ns += kernel.is_comm ? 0 : static_cast<double>(kernel.total_ns);
  return own_ns > 0 && other_ns > 0 ? std::optional(own_ns / other_ns) : std::nullopt;
}

std::vector<SlowRank> slower_than_other_stages(const AttemptResult& attempt, const WhatIf& what_if,
                                               std::size_t group) {
  const StepTable& table = what_if.table();
  const auto captured_at = [&](std::size_t rank_index) {
    const RankResult* rank = find_rank(attempt, table.ranks[rank_index].rank);
    return rank != nullptr && rank->gpu.times && table.ranks[rank_index].stage ? rank : nullptr;
  };
  std::vector<const RankResult*> others;
  for (const RankIndices& stage : what_if.groups()) {
    const auto rank_index = std::ranges::find_if(stage, captured_at);
    if (&stage != &what_if.groups()[group] && rank_index != stage.end() &&
        others.size() < max_stages_compared)
      others.push_back(captured_at(*rank_index));
  }
  const bool is_uniform = repeats_one_layer(attempt);
  std::vector<SlowRank> found;
  for (const std::size_t rank_index : what_if.groups()[group]) {
    const RankResult* rank = captured_at(rank_index);
    const auto factor = rank != nullptr ? slowness_beside(*rank, others, is_uniform) : std::nullopt;
    auto slow = factor ? with_slow_gpu(what_if, rank_index, *rank, *factor) : std::nullopt;
    if (!slow) return {};
    found.push_back(std::move(*slow));
  }
  // A stage with little work may have time to spare.
  const auto without_excess = [&](std::size_t /*row*/, std::span<Cell> cells) {
    for (const SlowRank& slow : found)
      cells[slow.rank_index].take(std::nullopt, slow.excesses.front().seconds);
  };
  if (found.empty() || what_if.saving(without_excess) < min_lost_share) return {};
  return found;
}

}  // namespace trainprof::analysis
