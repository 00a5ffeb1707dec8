// One stage of a pipeline has more work than the others, and sets their pace.
#include <fmt/format.h>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/diagnosis/straggler.hpp"
#include "analysis/mfu/model_facts.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t min_stage_steps = 3;
constexpr double min_share_of_heavy_steps = 0.8;
constexpr double max_share_beside = 0.2;

struct StageWork {
  const RankIndices* rank_indices;
  std::vector<double> by_row;  // NaN where it is unknown
  double usual = 0;
};

std::vector<StageWork> work_of_stages(const WhatIf& what_if) {
  std::vector<StageWork> stages;
  for (const RankIndices& group : what_if.groups()) {
    StageWork stage{&group};
    std::vector<double> known;
    for (const std::size_t row : what_if.rows()) {
      stage.by_row.push_back(mean_work(group, what_if.cells(row)));
      if (!std::isnan(stage.by_row.back())) known.push_back(stage.by_row.back());
    }
    if (known.size() < min_stage_steps) continue;
    stage.usual = median_of(std::move(known));
    if (stage.usual > 0) stages.push_back(std::move(stage));
  }
  std::ranges::stable_sort(stages, std::greater{}, &StageWork::usual);
  return stages;
}

bool is_steadily_above(const StageWork& heavy, const StageWork& light) {
  double above = 0;
  double compared = 0;
  for (std::size_t index = 0; index < heavy.by_row.size(); ++index) {
    if (std::isnan(heavy.by_row[index] + light.by_row[index])) continue;
    ++compared;
    if (heavy.by_row[index] > light.by_row[index]) ++above;
  }
  return compared >= min_stage_steps && above >= min_share_of_heavy_steps * compared;
}

using PhaseSeconds = std::array<double, model::phase_names.size()>;

// A step's mean.
PhaseSeconds phases_of(const WhatIf& what_if, const RankIndices& rank_indices) {
  PhaseSeconds sums{};
  double count = 0;
  for (const std::size_t rank_index : rank_indices) {
    for (const std::size_t row : what_if.rows()) {
      const StepTimes& step = what_if.table().ranks[rank_index].rows[row];
      if (!step.is_recorded()) continue;
      for (std::size_t phase = 0; phase < sums.size(); ++phase) sums[phase] += step.phases[phase];
      ++count;
    }
  }
  for (double& seconds : sums) seconds /= count;
  return sums;
}

RankIndices indices_of(std::span<const StageWork> stages) {
  RankIndices rank_indices;
  for (const StageWork& stage : stages)
    rank_indices.insert(rank_indices.end(), stage.rank_indices->begin(), stage.rank_indices->end());
  std::ranges::sort(rank_indices);
  return rank_indices;
}

// Layers lengthen both passes, and can only be moved to other stages. What lengthens one phase
// alone is something else, and is taken to be removable.
struct StageCause {
  model::Phase phase;
  bool is_alone;
};

StageCause find_cause(const WhatIf& what_if, const RankIndices& heavy, const RankIndices& light) {
  const PhaseSeconds own = phases_of(what_if, heavy);
  const PhaseSeconds usual = phases_of(what_if, light);
  const auto excess = [&](model::Phase phase) { return std::max(0.0, own[phase] - usual[phase]); };
  const model::Phase phase = std::ranges::max(working_phases, {}, excess);
  double beside = 0;
  for (const model::Phase pass : {model::forward, model::backward})
    beside += pass == phase ? 0 : excess(pass);
  return {phase, has_passes(what_if.table().ranks[heavy.front()]) &&
                     beside <= max_share_beside * excess(phase)};
}

std::string name_stages(const StepTable& table, std::span<const StageWork> heavy,
                        const RankIndices& rank_indices) {
  const std::string ranks = base::ranks_named(ranks_at(table, rank_indices));
  if (heavy.size() > 1) return fmt::format("The pipeline stages of {} work", ranks);
  const std::optional<int> stage = table.ranks[rank_indices.front()].stage;
  if (!stage) return fmt::format("The stage of {} works", ranks);
  return *stage + 1 == table.stages ? fmt::format("The last pipeline stage ({}) works", ranks)
                                    : fmt::format("Pipeline stage {} ({}) works", *stage, ranks);
}

// Evidence for or against the heavy stage having more work.
enum class StageEvidence : std::uint8_t { none, more_work, no_more_parameters, slower_kernels };

StageEvidence find_stage_evidence(const AttemptResult& attempt, const StepTable& table,
                                  const StageWork& heavy, const StageWork& light) {
  const RankResult* own = find_rank(attempt, table.ranks[heavy.rank_indices->front()].rank);
  const RankResult* other = find_rank(attempt, table.ranks[light.rank_indices->front()].rank);
  if (own == nullptr || other == nullptr) return StageEvidence::none;
  const double excess_share = heavy.usual / light.usual - 1;
  if (are_same_kernels_slower(*own, *other, excess_share)) return StageEvidence::slower_kernels;
  if (work_ratio(*own, *other) >= 1 + excess_share / 2) return StageEvidence::more_work;
  const std::optional<double> params = stage_params(own->facts);
  const std::optional<double> usual = stage_params(other->facts);
  if (!params || !usual) return StageEvidence::none;
  return *params < *usual * (1 + excess_share / 3) ? StageEvidence::no_more_parameters
                                                   : StageEvidence::more_work;
}

// One fault can slow a whole stage only if that has one device, or one host.
bool may_be_slow_device(const StepTable& table, const RankIndices& rank_indices, StageCause cause,
                        StageEvidence sign) {
  return !cause.is_alone && sign != StageEvidence::more_work &&
         (rank_indices.size() == 1 || BlamedRanks(table, rank_indices).whole_host());
}

std::string advice_on(const StepTable& table, const RankIndices& rank_indices, StageCause cause,
                      StageEvidence sign) {
  if (cause.is_alone) {
    return fmt::format(
        "The difference is {}, so it is not the number of layers. Look at what else "
        "that stage does there.",
        where_in(cause.phase));
  }
  const bool is_last = table.ranks[rank_indices.back()].stage == table.stages - 1;
  const std::optional<std::string> host = BlamedRanks(table, rank_indices).whole_host();
  const std::string_view layers =
      is_last ? "the last stage fewer layers, as it usually has the output layer and the loss too"
              : "some of its layers to the lighter stages";
  if (sign == StageEvidence::more_work) return fmt::format("Give {}.", layers);
  if (sign != StageEvidence::none) {
    const bool is_gpu =
        sign == StageEvidence::slower_kernels || table.ranks[rank_indices.front()].is_on_gpu;
    return fmt::format(
        "{}, so its {} may be slow: check {}{}. Otherwise give {}.",
        sign == StageEvidence::slower_kernels ? "The same kernels take longer on that stage"
                                              : "That stage's parameters do not explain it",
        is_gpu ? "GPU" : "device",
        is_gpu ? "clocks, temperature and power with nvidia-smi -q" : "for other processes",
        host ? fmt::format(" on {}", *host) : "", layers);
  }
  return fmt::format(
      "Give {}.{}", layers,
      host ? fmt::format(" If the split is meant to be even, check its host, {}.", *host)
      : rank_indices.size() == 1 ? " If the split is meant to be even, check that rank's device."
                                 : "");
}

}  // namespace

std::optional<Finding> find_stage_imbalance(const AttemptResult& attempt, WhatIf& what_if) {
  const StepTable& table = what_if.table();
  if (what_if.groups().size() < 2 || !has_waits(table)) return std::nullopt;
  const std::vector<StageWork> stages = work_of_stages(what_if);
  if (stages.size() < 2) return std::nullopt;
  double mean = 0;
  for (const StageWork& stage : stages) mean += stage.usual / static_cast<double>(stages.size());
  // The heavy ones are nearer to the heaviest than to the mean.
  const auto first_light = std::ranges::find_if(stages, [&](const StageWork& stage) {
    return stage.usual <= std::midpoint(mean, stages.front().usual);
  });
  if (first_light == stages.begin() || first_light == stages.end()) return std::nullopt;
  const StageWork& light = first_light[(stages.end() - first_light - 1) / 2];
  const double heaviest = stages.front().usual;
  if (!is_steadily_above(stages.front(), light)) return std::nullopt;

  const std::span heavy(stages.begin(), first_light);
  const RankIndices rank_indices = indices_of(heavy);
  const StageCause cause = find_cause(what_if, *stages.front().rank_indices, *light.rank_indices);
  const double noise = cause.is_alone || is_on_gpu(table) ? pass_noise : cpu_speed_noise;
  if (heaviest - light.usual < std::max(noise * light.usual, min_excess_seconds))
    return std::nullopt;
  const auto set_to = [&](const auto& new_work) {
    return [&stages, new_work, measure = cause.is_alone ? cause.phase : Measure()](
               std::size_t /*row*/, std::span<Cell> cells) {
      for (const StageWork& stage : stages) {
        const auto share = static_cast<float>(1 - new_work(stage.usual) / stage.usual);
        for (const std::size_t rank_index : *stage.rank_indices)
          cells[rank_index].take(measure, share * cells[rank_index].work);
      }
    };
  };
  const WhatIf::Change lightened = set_to([&](double work) { return std::min(work, light.usual); });
  const WhatIf::Change evened = set_to([&](double /*work*/) { return mean; });
  const double excess_share = what_if.saving(lightened);
  const WhatIf::Change& cure = cause.is_alone ? lightened : evened;
  if (what_if.saving(cure) < min_lost_share) return std::nullopt;
  const double lost_share = what_if.remove(cure);

  const PhaseSeconds all = phases_of(what_if, indices_of(stages));
  const double idle_share = all[model::comm_wait] / std::reduce(all.begin(), all.end());
  const RankSteps& first = table.ranks[stages.front().rank_indices->front()];
  const std::optional<std::int64_t> stage = first.stage;
  const StageEvidence sign = find_stage_evidence(attempt, table, stages.front(), light);
  return Finding{
      .kind = FindingKind::stage_imbalance,
      .ranks = ranks_at(table, rank_indices),
      .cause = !has_passes(first) && first.is_on_gpu ? Cause::gpu_compute : Cause(cause.phase),
      .lost_share = lost_share,
      .steps = span_of(table, what_if.rows()),
      .message =
          {fmt::format("{} {}{} a step (median), against {} on the others.",
                       name_stages(table, heavy, rank_indices), heavy.size() > 1 ? "up to " : "",
                       base::format_seconds(heaviest), base::format_seconds(light.usual)),
           fmt::format(
               "The pipeline is idle {} of the time, and {} would save {} of training time.{}",
               percent(idle_share), cause.is_alone ? "removing the difference" : "even stages",
               percent(lost_share),
               may_be_slow_device(table, rank_indices, cause, sign)
                   ? " The run cannot tell whether that stage has more work or a slower device."
                   : "")},
      .advice = advice_on(table, rank_indices, cause, sign),
      .evidence = {{"stage", evidence_value(stage)},
                   {"own_seconds", heaviest},
                   {"usual_seconds", light.usual},
                   {"idle_share", idle_share},
                   {"excess_share", excess_share},
                   {"host", evidence_value(BlamedRanks(table, rank_indices).whole_host())}}};
}

}  // namespace trainprof::analysis
