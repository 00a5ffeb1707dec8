#include "report/terminal_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/gpu/detail.hpp"
#include "base/lines.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "report/terminal_text.hpp"
#include "report/totals.hpp"

namespace trainprof::report {
namespace {

using analysis::RankResult;
using analysis::Stats;

constexpr std::size_t max_stage_rows = 16;

double mean_work(const Ranks& ranks) {
  double seconds = 0;
  for (const RankResult* rank : ranks) {
    seconds += rank->steps.value_or(Stats{}).median -
               rank->phases[model::comm_wait].value_or(Stats{}).median;
  }
  return seconds / static_cast<double>(ranks.size());
}

// The first of each group, then the second of each, and so on; none twice.
Ranks interleave(const std::vector<Ranks>& groups) {
  Ranks ranks;
  std::set<const RankResult*> taken;
  std::size_t turns = 0;
  for (const Ranks& group : groups) turns = std::max(turns, group.size());
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (const Ranks& group : groups) {
      if (turn < group.size() && taken.insert(group[turn]).second) ranks.push_back(group[turn]);
    }
  }
  return ranks;
}

// The ranks that findings blame. A finding that names more than half of the ranks is ignored.
Ranks find_at_fault(const Ranks& ranks, const std::vector<analysis::Finding>& findings) {
  std::vector<Ranks> named;
  for (const analysis::Finding& finding : findings) {
    if (finding.ranks.size() * 2 > ranks.size()) continue;
    named.emplace_back();
    for (const int number : finding.ranks) {
      const auto found = std::ranges::lower_bound(ranks, number, {}, &RankResult::rank);
      if (found != ranks.end() && (*found)->rank == number) named.back().push_back(*found);
    }
  }
  return interleave(named);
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

// Chooses which ranks a table shows: those at fault, and others of each stage to compare them with.
class RankChooser {
 public:
  RankChooser(Ranks ranks, const analysis::AttemptResult& attempt)
      : all_(std::move(ranks)),
        at_fault_(find_at_fault(all_, attempt.findings)),
        faulty_(at_fault_.begin(), at_fault_.end()) {
    Ranks others = all_;
    std::erase_if(others, [this](const RankResult* rank) { return is_at_fault(rank); });
    std::vector<Ranks> stages = split_by_stage(others, attempt.layout);
    stages_ = stages.size();
    // The stage of the first rank at fault goes first, since it is the best comparison.
    const auto other_stages = std::ranges::stable_partition(stages, [&](const Ranks& stage) {
      return !at_fault_.empty() &&
             attempt.layout.stage(stage[0]->rank) == attempt.layout.stage(at_fault_[0]->rank);
    });
    is_stage_at_fault_ = !at_fault_.empty() && other_stages.size() == stages.size();
    others_ = interleave(stages);
  }

  bool is_at_fault(const RankResult* rank) const { return faulty_.contains(rank); }
  std::size_t rows_for_stages() const {
    return std::min<std::size_t>(at_fault_.size(), 2) + std::min(stages_, max_stage_rows);
  }

  Ranks choose(std::size_t rows) const {
    if (all_.size() <= rows + 1) return all_;  // "and 1 more" would take the same line
    // Reserve rows for healthy ranks, and more of them if the faulty ones cannot all be shown.
    const std::size_t wanted = at_fault_.size() >= rows ? rows : stages_;
    const std::size_t kept = std::max(std::clamp(wanted, rows / 3, rows / 2),
                                      is_stage_at_fault_ ? std::min(stages_, rows - 1) : 0);
    const std::size_t compared = std::min(others_.size(), kept);
    Ranks chosen = at_fault_;
    chosen.resize(std::min(chosen.size(), rows - compared));
    chosen.insert(chosen.end(), others_.begin(), others_.end());
    chosen.resize(rows);
    std::ranges::sort(chosen, {}, &RankResult::rank);
    return chosen;
  }

 private:
  Ranks all_;
  Ranks at_fault_;
  std::set<const RankResult*> faulty_;
  Ranks others_;
  std::size_t stages_ = 0;
  bool is_stage_at_fault_ = false;  // a whole stage is, so one of its ranks represents it
};

std::string describe_capture(const analysis::CaptureResult& result) {
  const auto [events, ranks, incomplete] = totals_of(result);
  std::string text =
      fmt::format("Capture {}: {}", result.capture.id, base::counted(events, "event"));
  if (const auto& steps = result.steps.ended) {
    // nsys starts and stops for the whole host, and its count is of the whole file.
    if (result.capture.backend == model::nsys_backend) text += ", around and";
    text += steps->first == steps->last ? fmt::format(" in step {}", steps->first)
                                        : fmt::format(" in steps {}-{}", steps->first, steps->last);
  }
  if (!result.steps.partial.empty()) {
    text +=
        fmt::format(" (partial: {})",
                    base::format_ranks({result.steps.partial.begin(), result.steps.partial.end()}));
  }
  if (!ranks.empty()) text += fmt::format(" on {}", base::ranks_named(ranks));
  if (!incomplete.empty())
    text += fmt::format(", incomplete on {}", base::format_ranks(incomplete));
  if (!result.capture.is_native()) text += fmt::format(", in capture-{}/", result.capture.id);
  return base::wrapped(text + '.');
}

bool has_no_events(const analysis::CaptureResult::Rank& rank) { return rank.events == 0; }

// A part with the first one, three or five entries, and a count of the rest.
base::Screen::Part list_part(const std::vector<std::string>& entries, std::string_view noun,
                             std::array<Order, 3> orders) {
  base::Screen::Part part{.topic = fmt::format("{}s", noun)};
  for (std::size_t index = 0; index < entries.size(); ++index) {
    part.whole += entries[index];
    const std::size_t rest = entries.size() - index - 1;
    if (index >= 5 || (index % 2 == 1 && rest > 0)) continue;
    part.forms.push_back({orders.at((index + 1) / 2), part.whole});
    if (rest > 0)
      part.forms.back().text +=
          fmt::format("And {}.\n", base::counted(rest, fmt::format("more {}", noun)));
  }
  return part;
}

// The table of the ranks' steps and phases. Its times share a unit, so that columns can be compared
// at a glance. They are medians, unless the job has a phase that most steps lack and a median would
// hide. Then all are means, and add up to the step.
class StepColumns {
 public:
  explicit StepColumns(const analysis::AttemptResult& attempt) {
    // The phases are shown from the first that is known, unless that is `other`. Without hooks, a
    // GPU's kernels may still tell the waiting from the rest.
    std::size_t first_phase = model::phases.size();
    for (const model::Phase phase : model::side_phases) {
      if (has_phase(attempt, phase)) statistic_ = &Stats::mean;
    }
    double longest = 0;
    for (const RankResult& rank : attempt.ranks) {
      longest = std::max(longest, rank.steps.value_or(Stats{}).*statistic_);
      for (std::size_t phase = 0; phase <= model::comm_wait; ++phase) {
        if (rank.phases[phase]) first_phase = std::min(first_phase, phase);
      }
    }
    std::tie(scale_, unit_) = longest >= 10     ? std::pair(1.0, "s")
                              : longest >= 1e-3 ? std::pair(1e3, "ms")
                                                : std::pair(1e6, "us");
    decimals_ = longest * scale_ < 100 ? 1 : 0;
    for (const Column& column : rank_columns()) {
      const std::optional<model::Phase> phase = column.metric->phase;
      if (column.display->heading.empty()) continue;
      if (phase && model::is_occasional(*phase)) {
        if (!has_phase(attempt, *phase)) continue;
        first_phase = std::min<std::size_t>(first_phase, *phase);
      }
      if (!phase || *phase >= first_phase) columns_.push_back(&column);
    }
  }

  std::string caption() const {
    return fmt::format("{} {} per step:\n", statistic_ == &Stats::mean ? "Mean" : "Median", unit_);
  }

  // To fit the screen, headings are abbreviated from the left, and then the count of steps is left
  // out.
  std::vector<base::Row> rows(const Ranks& ranks) const {
    std::vector<base::Row> rows{{"rank"}};
    for (const Column* column : columns_) rows[0].emplace_back(column->display->heading);
    for (const RankResult* rank : ranks) {
      rows.push_back({std::to_string(rank->rank)});
      for (const Column* column : columns_) rows.back().push_back(cell(*column, *rank));
    }
    for (std::size_t index = 0; index < columns_.size() && !fits_screen(rows); ++index) {
      if (const auto phase = columns_[index]->metric->phase)
        rows[0][index + 1] = model::phases[*phase].abbreviation;
    }
    if (fits_screen(rows)) return rows;
    for (base::Row& row : rows) row.erase(row.begin() + 1);
    return rows;
  }

 private:
  static bool fits_screen(const std::vector<base::Row>& rows) {
    return base::format_table(rows, std::string(rows[0].size(), '>')).find('\n') <=
           base::screen_columns;
  }

  std::string cell(const Column& column, const RankResult& rank) const {
    const std::optional<Stats> stats = column.metric->stats(rank);
    if (!stats) return "-";
    if (column.unit == Unit::count) return base::format_count(stats->count);
    return fmt::format("{:.{}f}", (*stats).*statistic_ * scale_, decimals_);
  }

  std::vector<const Column*> columns_;
  double Stats::*statistic_ = &Stats::median;
  double scale_ = 1;
  std::string_view unit_;
  int decimals_ = 0;
};

}  // namespace

base::Screen::Part rank_part(const analysis::AttemptResult& attempt, base::Colours colours,
                             const RankTable& table) {
  Ranks ranks;
  for (const RankResult& rank : attempt.ranks) {
    if (table.has_data(rank)) ranks.push_back(&rank);
  }
  if (ranks.empty()) return {};
  const RankChooser chooser(ranks, attempt);
  const auto text_of = [&](std::size_t size) {
    const Ranks shown = chooser.choose(size);
    const std::vector<base::Row> rows = table.rows(shown);
    const std::vector<std::string> lines =
        base::split_lines(base::format_table(rows, std::string(rows[0].size(), '>')));
    std::string text = table.caption + lines[0] + '\n';
    for (std::size_t index = 0; index < shown.size(); ++index) {
      const base::Style style =
          chooser.is_at_fault(shown[index]) ? base::Style::strong : base::Style::plain;
      text += colours.paint(style, lines[index + 1]) + '\n';
    }
    if (const std::size_t hidden = ranks.size() - shown.size())
      text += fmt::format("and {}\n", base::counted(hidden, "more rank"));
    return text;
  };
  base::Screen::Part part{.topic = table.topic, .whole = text_of(ranks.size())};
  for (const auto& [order, size] : table.sizes) part.forms.push_back({order, text_of(size)});
  if (chooser.rows_for_stages() > table.sizes.back().second)
    part.forms.push_back({details, text_of(chooser.rows_for_stages())});
  return part;
}

base::Screen::Part step_part(const analysis::AttemptResult& attempt, base::Colours colours) {
  const StepColumns columns(attempt);
  return rank_part(attempt, colours,
                   {.topic = "ranks",
                    .caption = columns.caption(),
                    .has_data = [](const RankResult& rank) { return rank.steps.has_value(); },
                    .rows = [&](const Ranks& ranks) { return columns.rows(ranks); },
                    .sizes = {{few_ranks, 2}, {few_ranks, 4}, {more_ranks, 6}, {details, 8}}});
}

base::Screen::Part capture_part(const std::vector<analysis::CaptureResult>& captures) {
  std::vector<std::string> lines;
  std::vector<std::string> empty_ones;  // last, since there may be room for only one
  for (const analysis::CaptureResult& result : captures) {
    const model::Capture& capture = result.capture;
    const bool is_whole_job = capture.opened_by == model::OpenedBy::launch &&
                              (!capture.end_ns || capture.closed_by == model::ClosedBy::exit);
    if (!is_whole_job || !capture.is_native() || capture.ranks)
      (std::ranges::all_of(result.ranks, has_no_events) ? empty_ones : lines)
          .push_back(describe_capture(result));
  }
  lines.insert(lines.end(), empty_ones.begin(), empty_ones.end());
  return list_part(lines, "capture", {context, conditions, details});
}

base::Screen::Part note_part(const std::vector<std::string>& notes) {
  std::vector<std::string> lines;
  lines.reserve(notes.size());
  for (const std::string& note : notes) lines.push_back(paragraph(note));
  return list_part(lines, "note", {caveats, context, conditions});
}

std::string longest_ranges(const analysis::AttemptResult& attempt, std::size_t max_rows) {
  const std::vector<NameTotal> totals =
      named_totals(attempt, {&RankResult::ranges, &RankResult::timers});
  if (totals.empty()) return "";
  std::map<std::string_view, std::int64_t> gpu_ns;
  for (const RankResult& rank : attempt.ranks) {
    if (!rank.gpu.detail) continue;
    for (const auto& range : rank.gpu.detail->ranges) gpu_ns[range.name] += range.all_threads_ns;
  }
  std::vector<base::Row> rows{{"range or timer, all ranks", "count", "mean", "total"}};
  if (!gpu_ns.empty()) rows[0].emplace_back("GPU work");
  for (const NameTotal& total : first_of(totals, max_rows)) {
    rows.push_back({std::string(total.name), base::format_count(total.count),
                    base::format_seconds(total.sum / static_cast<double>(total.count)),
                    base::format_seconds(total.sum)});
    if (gpu_ns.empty()) continue;
    rows.back().push_back(gpu_ns.contains(total.name) ? format_ns(gpu_ns[total.name]) : "-");
  }
  return base::format_table(rows, "<>>>>", 36, base::screen_columns);
}

}  // namespace trainprof::report
