#include "report/terminal_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/gpu_detail.hpp"
#include "base/clock.hpp"
#include "base/table.hpp"
#include "base/text.hpp"

namespace trainprof::report {
namespace {

using analysis::RankResult;
using analysis::Stats;

constexpr std::size_t max_rank_rows = 8;
constexpr std::size_t max_stage_rows = 16;
constexpr std::size_t max_range_rows = 4;
constexpr std::size_t max_capture_lines = 3;

using Ranks = std::vector<const RankResult*>;

double mean_work(const Ranks& ranks) {
  double seconds = 0;
  for (const RankResult* rank : ranks) {
    seconds += rank->steps.value_or(Stats{}).median -
               rank->phases[model::comm_wait].value_or(Stats{}).median;
  }
  return seconds / static_cast<double>(ranks.size());
}

// The stage that works longest comes first. Without a layout, all ranks are one stage.
std::vector<Ranks> split_by_stage(const Ranks& ranks, const model::FoundLayout& layout) {
  std::map<std::optional<model::Stage>, Ranks> by_stage;
  for (const RankResult* rank : ranks) by_stage[layout.stage(rank->rank)].push_back(rank);
  std::vector<Ranks> stages;
  stages.reserve(by_stage.size());
  for (auto& [stage, members] : by_stage) stages.push_back(std::move(members));
  std::ranges::stable_sort(stages, std::greater{}, mean_work);
  return stages;
}

void keep_telling_ranks(Ranks& ranks, const analysis::AttemptResult& attempt,
                        std::size_t max_rows) {
  if (ranks.size() <= max_rows) return;
  std::set<int> at_fault;
  for (const analysis::Finding& finding : attempt.findings) {
    for (const int rank : finding.ranks) {
      if (finding.kind != "missing_rank" && at_fault.size() < max_rows - 2) at_fault.insert(rank);
    }
  }
  Ranks kept;
  Ranks others;
  for (const RankResult* rank : ranks)
    (at_fault.contains(rank->rank) ? kept : others).push_back(rank);

  // Stages take turns, and the table grows to give each a row.
  const std::vector<Ranks> stages = split_by_stage(others, attempt.layout);
  const std::size_t rows =
      std::max(max_rows, kept.size() + std::min(stages.size(), max_stage_rows));
  for (std::size_t turn = 0; kept.size() < rows; ++turn) {
    for (const Ranks& stage : stages) {
      if (turn < stage.size() && kept.size() < rows) kept.push_back(stage[turn]);
    }
  }
  std::ranges::sort(kept, {}, &RankResult::rank);
  ranks = std::move(kept);
}

std::string describe_capture(const analysis::CaptureResult& result) {
  std::vector<int> ranks;
  std::vector<int> incomplete;
  std::uint64_t events = 0;
  for (const auto& rank : result.ranks) {
    ranks.push_back(rank.rank);
    if (rank.complete == false) incomplete.push_back(rank.rank);
    events += rank.events.value_or(0);
  }
  std::string text =
      fmt::format("Capture {}: {}", result.capture.id, base::counted(events, "event"));
  if (const auto& steps = result.steps.ended) {
    // nsys starts and stops for the whole host, and its count is of the whole file.
    if (result.capture.backend == "nsys") text += ", around and";
    text += steps->first == steps->last ? fmt::format(" in step {}", steps->first)
                                        : fmt::format(" in steps {}-{}", steps->first, steps->last);
  }
  if (!result.steps.partial.empty()) {
    text +=
        fmt::format(" (partial: {})",
                    base::format_ranks({result.steps.partial.begin(), result.steps.partial.end()}));
  }
  if (!ranks.empty())
    text += fmt::format(" on rank{} {}", ranks.size() == 1 ? "" : "s", base::format_ranks(ranks));
  if (!incomplete.empty())
    text += fmt::format(", incomplete on {}", base::format_ranks(incomplete));
  if (!result.capture.is_native()) text += fmt::format(", in capture-{}/", result.capture.id);
  return base::wrapped(text + '.');
}

}  // namespace

ShownRanks telling_ranks(const analysis::AttemptResult& attempt, std::size_t max_rows,
                         bool (*has_data)(const RankResult&)) {
  ShownRanks shown;
  for (const RankResult& rank : attempt.ranks) {
    if (has_data(rank)) shown.ranks.push_back(&rank);
  }
  const std::size_t all_ranks = shown.ranks.size();
  keep_telling_ranks(shown.ranks, attempt, max_rows);
  if (const std::size_t hidden = all_ranks - shown.ranks.size())
    shown.rest = fmt::format("and {}\n", base::counted(hidden, "more rank"));
  return shown;
}

std::string capture_lines(const std::vector<analysis::CaptureResult>& captures) {
  std::string text;
  for (std::size_t i = 0; i < std::min(captures.size(), max_capture_lines); ++i) {
    const model::Capture& capture = captures[i].capture;
    const bool is_whole_job =
        capture.opened_by == "launch" && (!capture.end_ns || capture.closed_by == "exit");
    if (!is_whole_job || !capture.is_native() || capture.ranks)
      text += describe_capture(captures[i]);
  }
  if (captures.size() > max_capture_lines)
    text += fmt::format("And {}.\n",
                        base::counted(captures.size() - max_capture_lines, "more capture"));
  return text;
}

std::string step_table(const analysis::AttemptResult& attempt) {
  const auto [ranks, rest] = telling_ranks(
      attempt, max_rank_rows, [](const RankResult& rank) { return rank.steps.has_value(); });
  if (ranks.empty()) return "";

  // One unit for the whole table, so that columns can be compared at a glance.
  double longest = 0;
  for (const RankResult* rank : ranks)
    longest = std::max(longest, rank->steps.value_or(Stats{}).median);
  const auto [scale, unit] = longest >= 10     ? std::pair(1.0, "s")
                             : longest >= 1e-3 ? std::pair(1e3, "ms")
                                               : std::pair(1e6, "us");
  const int decimals = longest * scale < 100 ? 1 : 0;
  const auto cell = [&, factor = scale](const std::optional<Stats>& stats) {
    return stats ? fmt::format("{:.{}f}", stats->median * factor, decimals) : "-";
  };

  // Without phases, a GPU's kernels may still tell the waiting from the rest.
  constexpr std::array headings{"data", "forward", "backward", "optimizer", "wait", "other"};
  std::size_t first_phase = headings.size();
  for (const RankResult* rank : ranks) {
    for (const model::Phase phase : {model::data, model::comm_wait}) {
      if (rank->phases[phase]) first_phase = std::min<std::size_t>(first_phase, phase);
    }
  }
  std::vector<base::Row> rows{{"rank", "steps", "median"}};
  rows[0].insert(rows[0].end(), headings.begin() + first_phase, headings.end());
  for (const RankResult* rank : ranks) {
    rows.push_back({std::to_string(rank->rank),
                    base::format_count(rank->steps.value_or(Stats{}).count),
                    fmt::format("{} {}", cell(rank->steps), unit)});
    std::ranges::transform(std::span(rank->phases).subspan(first_phase),
                           std::back_inserter(rows.back()), cell);
  }
  return base::format_table(rows, ">>>>>>>>>") + rest;
}

std::string longest_ranges(const analysis::AttemptResult& attempt) {
  std::map<std::string_view, Stats> sums;
  for (const RankResult& rank : attempt.ranks) {
    for (const analysis::NamedStats* named : {&rank.ranges, &rank.timers}) {
      for (const auto& [name, stats] : *named) {
        sums[name].count += stats.count;
        sums[name].total += stats.total;
      }
    }
  }
  if (sums.empty()) return "";
  std::map<std::string_view, std::int64_t> gpu_ns;
  for (const RankResult& rank : attempt.ranks) {
    if (!rank.gpu.detail) continue;
    for (const auto& range : rank.gpu.detail->ranges) gpu_ns[range.name] += range.all_threads_ns;
  }
  std::vector<std::pair<std::string_view, Stats>> longest(sums.begin(), sums.end());
  std::ranges::stable_sort(longest, std::greater{},
                           [](const auto& entry) { return entry.second.total; });
  longest.resize(std::min(longest.size(), max_range_rows));

  std::vector<base::Row> rows{{"range or timer, all ranks", "count", "mean", "total"}};
  if (!gpu_ns.empty()) rows[0].emplace_back("GPU work");
  for (const auto& [name, sum] : longest) {
    rows.push_back({std::string(name), base::format_count(sum.count),
                    base::format_seconds(sum.total / static_cast<double>(sum.count)),
                    base::format_seconds(sum.total)});
    if (gpu_ns.empty()) continue;
    rows.back().push_back(
        gpu_ns.contains(name) ? base::format_seconds(base::to_seconds(gpu_ns[name])) : "-");
  }
  return base::format_table(rows, "<>>>>");
}

}  // namespace trainprof::report
