// Allocated GPU memory that keeps growing.
#include <fmt/format.h>

#include "analysis/diagnosis/growth.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr GrowthTest gpu_growth{.min_samples = 30,
                                .min_bytes = 16 * bytes_per_mib,
                                .min_share_of_held = 0.005,
                                .min_late_pace = 0,
                                .min_over_scatter = 0};

// The GPU's total memory in bytes, as the probe records it.
constexpr std::string_view gpu_memory_fact = "gpu.memory";

std::span<const MemorySample> samples_of(const RankResult& rank) {
  const ReadingHistory* history = history_of(rank);
  if (history == nullptr) return {};
  return history->step_memory.size() >= gpu_growth.min_samples ? history->step_memory
                                                               : history->logged_memory;
}

std::optional<double> size_of_gpu(const RankResult& rank) {
  const std::optional<std::int64_t> bytes =
      base::parse_whole_number(model::find_fact(rank.facts, gpu_memory_fact).value_or(""));
  return bytes > 0 ? std::optional(static_cast<double>(*bytes)) : std::nullopt;
}

}  // namespace

std::optional<Finding> find_memory_growth(const AttemptResult& attempt) {
  std::vector<int> ranks;
  std::optional<Growth> worst;
  std::optional<double> size;
  for (const RankResult& rank : attempt.ranks) {
    const std::optional<Growth> growth = growth_in(samples_of(rank), gpu_growth);
    if (!growth) continue;
    ranks.push_back(rank.rank);
    if (worst && growth->bytes() <= worst->bytes()) continue;
    worst = growth;
    size = size_of_gpu(rank);
  }
  if (!worst) return std::nullopt;

  const double held = worst->latest.bytes;
  const TimeLeft left(*worst, size > held ? std::optional(*size - held) : std::nullopt);
  Message message = {fmt::format(
      "{} hold{} ever more GPU memory: {}{}.", BlamedRanks(attempt, ranks).name_by_host(),
      ranks.size() == 1 ? "s" : "", ranks.size() == 1 ? "" : "up to ", worst->describe())};
  if (left.seconds) {
    message.add(fmt::format("At that rate the GPU's {} run out {}.", bytes_in_words(*size),
                            left.describe()));
  }
  return Finding{
      .kind = FindingKind::memory_growth,
      .ranks = ranks,
      .steps = worst->steps,
      .message = std::move(message),
      .advice =
          "Look for tensors that are kept across steps, such as losses or outputs that are stored "
          "without detach(). torch.cuda.memory._record_memory_history() shows where they were "
          "made.",
      .evidence = {{"bytes_per_step", evidence_value(worst->per_step())},
                   {"bytes_per_second", evidence_value(worst->per_second())},
                   {"allocated_bytes", held},
                   {"gpu_bytes", evidence_value(size)},
                   {"steps_left", evidence_value(left.steps)},
                   {"left_seconds", evidence_value(left.seconds)}}};
}

}  // namespace trainprof::analysis
