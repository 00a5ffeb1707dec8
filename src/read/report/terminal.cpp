#include "report/terminal.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/mfu/throughput.hpp"
#include "base/lines.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "report/gpu_lines.hpp"
#include "report/hang_output.hpp"
#include "report/hotspot_output.hpp"
#include "report/mfu_output.hpp"
#include "report/node_output.hpp"
#include "report/terminal_tables.hpp"
#include "report/terminal_text.hpp"
#include "report/time_output.hpp"
#include "report/totals.hpp"
#include "report/verdict.hpp"

namespace trainprof::report {
namespace {

using analysis::Finding;
using analysis::RankResult;

constexpr std::size_t max_message_rows = 7;
constexpr std::size_t max_advice_rows = 4;
constexpr std::size_t leading_findings = 3;

std::string paragraph_within(std::string_view text, std::size_t rows) {
  std::string lines = paragraph(text);
  for (std::size_t columns = rows * base::screen_columns; base::row_count(lines) > rows;
       columns -= base::screen_columns / 4)
    lines = paragraph(base::shortened(text, columns));
  return lines;
}

void add_finding(base::Screen& screen, const Finding& finding, std::size_t place,
                 std::string_view advice, base::Colours colours) {
  const bool is_first = place == 0;
  const bool is_leading = place < leading_findings;
  const base::Style ink = model::is_fatal(finding.kind) ? base::Style::alarm
                          : is_first                    ? base::Style::strong
                                                        : base::Style::plain;
  const Order order = is_first                          ? answer
                      : model::is_failure(finding.kind) ? failures
                      : is_leading                      ? next_findings
                                                        : later_findings;
  const Order advice_order = is_first ? answer : is_leading ? next_advice : details;
  const std::string message =
      colours.paint(ink, paragraph_within(finding.message.text(), max_message_rows)) +
      hotspot_lines(finding, false);
  screen.add_paragraph(
      {"findings",
       {{order, message}, {advice_order, message + paragraph_within(advice, max_advice_rows)}},
       colours.paint(ink, paragraph(finding.message.text())) + hotspot_lines(finding, true) +
           paragraph(advice)});
}

void add_verdict(base::Screen& screen, const Verdict& verdict, base::Colours colours) {
  screen.add_essential(colours.paint(base::Style::alarm, paragraph(verdict.failure)));
  for (std::size_t place = 0; const auto& [finding, advice] : verdict.findings)
    add_finding(screen, *finding, place++, advice, colours);
  for (const auto& [message, advice] : verdict.remarks) {
    screen.add_paragraph({"verdicts",
                          {{verdict.findings.empty() ? answer : context,
                            paragraph(message.text()) + paragraph(advice)}}});
  }
}

base::Screen::Part time_part(const analysis::Result& result, Order order) {
  std::string text;
  for (const std::string& line : wrapped_at_commas(time_sentence(result), base::screen_columns))
    text += line + '\n';
  return {"time", {{order, text}}};
}

std::string describe_losses(const Coverage& coverage, bool is_imported) {
  std::string text;
  if (coverage.dropped > 0) {
    text += fmt::format(", {} dropped on {}", base::counted(coverage.dropped, "event"),
                        base::ranks_named(coverage.dropping));
  }
  if (!coverage.uncounted.empty())
    text += fmt::format(", an unknown number of events lost on {}",
                        base::ranks_named(coverage.uncounted));
  // A trace does not say what its profiler dropped.
  return text.empty() && !is_imported && !coverage.recorded.empty() ? ", no events dropped" : text;
}

// Such as "4 of 4 ranks recorded, no events dropped."; empty if there is nothing to say.
std::string coverage_line(const analysis::Result& result, base::Colours colours) {
  const bool is_imported = result.job.is_imported;
  const Coverage coverage = coverage_of(result.main);
  const std::vector<int>& missing = coverage.missing;
  std::string text;
  if (result.is_live) text += "The job is still running. ";
  if (result.job.interrupted_ns) text += "The job was told to end. ";
  if (!result.main.ranks.empty()) {
    text += fmt::format("{} of {} {}{}.", base::format_count(coverage.recorded.size()),
                        base::counted(result.main.ranks.size(), "rank"),
                        is_imported ? "read" : "recorded", describe_losses(coverage, is_imported));
  }
  if (is_imported && !missing.empty())
    text += fmt::format(" {} {} absent.", base::ranks_as_subject(missing),
                        missing.size() == 1 ? "is" : "are");
  if (text.empty()) return "";
  const bool is_partial =
      !is_imported && (!missing.empty() || !coverage.uncounted.empty() || coverage.dropped > 0);
  return colours.paint(is_partial ? base::Style::warning : base::Style::plain, base::wrapped(text));
}

// The latest comes first, since there may be room for only a few.
std::string attempt_table(const analysis::Result& result) {
  if (result.attempts.size() < 2) return "";
  const auto time = [](std::optional<double> seconds) {
    return seconds ? base::format_seconds(*seconds) : "-";
  };
  std::string text = "attempt  ranks      steps  median step    ran for  ended in\n";
  for (const analysis::AttemptOutline& each : std::views::reverse(result.attempts)) {
    text += fmt::format("{:>7} {:>6} {:>10} {:>12} {:>10}{}\n", each.number, each.world_size,
                        base::format_count(each.steps), time(each.step_time), time(each.seconds),
                        each.ending ? fmt::format("  a {}", *each.ending) : "");
  }
  return text;
}

// The first rows of a table that has its longest entries first.
base::Screen::Part top_of(std::string topic, const std::function<std::string(std::size_t)>& table,
                          std::size_t usual_rows) {
  constexpr std::size_t full_rows = 20;
  return {
      std::move(topic), {{top_entries, table(2)}, {details, table(usual_rows)}}, table(full_rows)};
}

std::string layout_line(const model::FoundLayout& layout) {
  if (!layout.topology) return "";
  std::vector<std::string> parts;
  for (const model::Module& each : layout.topology->modules) {
    parts.push_back(each.name.empty()
                        ? describe(each.layout)
                        : fmt::format("{} on {} as {}", each.name, base::format_ranks(each.ranks),
                                      describe(each.layout)));
  }
  return paragraph(fmt::format("Layout: {}, from {}.", fmt::join(parts, "; "),
                               base::shortened(layout.source, 120)));
}

std::string steps_counted(const analysis::Throughput& throughput) {
  if (!throughput.steps) return "";
  const auto [first, last] = *throughput.steps;
  const std::uint64_t warmup = throughput.warmup_steps.value_or(0);
  return fmt::format("{}{}",
                     first == last ? std::to_string(first) : fmt::format("{}-{}", first, last),
                     warmup == 0 ? "" : ", after " + base::counted(warmup, "warm-up step"));
}

// Smaller gaps between ranks are left to the table.
constexpr double notable_ratio = 1.2;
constexpr double notable_share = 0.05;

struct TimerRow {
  std::string name;
  std::vector<analysis::RankValue> means;
  double total = 0;  // on the average rank
  double calls = 0;
};

// The longest first.
std::vector<TimerRow> timer_rows(const std::vector<RankResult>& ranks) {
  std::map<std::string, TimerRow> by_name;
  const auto add = [&](const std::string& name, int rank, const analysis::Stats& stats) {
    TimerRow& row = by_name[name];
    row.means.push_back({rank, stats.mean});
    row.total += stats.total;
    row.calls += static_cast<double>(stats.count);
  };
  for (const RankResult& rank : ranks) {
    for (const auto& [name, stats] : rank.timers) add(name, rank.rank, stats);
    for (const auto& [name, stats] : rank.cuda_timers) add(name + " (GPU)", rank.rank, stats);
  }
  std::vector<TimerRow> rows;
  for (auto& [name, row] : by_name) {
    const auto count = static_cast<double>(row.means.size());
    rows.push_back({name, std::move(row.means), row.total / count, row.calls / count});
  }
  std::ranges::stable_sort(rows, std::greater{}, &TimerRow::total);
  return rows;
}

// Timer statistics cannot separate work from waiting, so this does not call a rank a straggler.
std::string widest_gap_in(const std::vector<TimerRow>& rows) {
  std::string text;
  double widest = rows.empty() ? 0 : notable_share * rows.front().total;
  for (const TimerRow& row : rows) {
    if (row.means.size() < 2) continue;
    const auto slowest = std::ranges::max(row.means, {}, &analysis::RankValue::value);
    std::vector<double> others;
    for (const analysis::RankValue& each : row.means) {
      if (each.rank != slowest.rank) others.push_back(each.value);
    }
    const double usual = analysis::median_of(std::move(others));
    const double gap = (slowest.value - usual) * row.calls;
    if (slowest.value < notable_ratio * usual || gap <= widest) continue;
    widest = gap;
    text = fmt::format(
        "The ranks differ most in \"{}\": a mean of {} a call on rank {}, against {} on the "
        "others.",
        base::shortened(row.name, 60), base::format_seconds(slowest.value), slowest.rank,
        base::format_seconds(usual));
  }
  return text;
}

std::string timer_table(const std::vector<TimerRow>& rows, std::size_t max_rows) {
  if (rows.empty()) return "";
  std::vector<base::Row> cells{{"timer", "calls", "mean", "fastest", "rank", "slowest", "rank"}};
  for (const TimerRow& row : first_of(rows, max_rows)) {
    const auto [means, fastest, slowest] = *analysis::across(row.means);
    cells.push_back({row.name, base::format_count(static_cast<std::uint64_t>(row.calls)),
                     base::format_seconds(means.mean), base::format_seconds(means.min),
                     std::to_string(fastest), base::format_seconds(means.max),
                     std::to_string(slowest)});
  }
  const std::size_t hidden = rows.size() + 1 - cells.size();
  return base::format_table(cells, "<>>>>>>", 28, base::screen_columns) +
         (hidden == 0 ? "" : fmt::format("and {}\n", base::counted(hidden, "more timer")));
}

std::string telemetry_coverage_line(const Coverage& coverage) {
  std::string text = fmt::format("Telemetry of {}.", base::ranks_named(coverage.recorded));
  if (!coverage.missing.empty())
    text += fmt::format(" Missing: {}.", base::format_ranks(coverage.missing));
  if (coverage.dropped > 0)
    text += fmt::format(" The run dropped {}.", base::counted(coverage.dropped, "event"));
  return base::wrapped(text);
}

void add_throughput(base::Screen& screen, const analysis::AttemptResult& attempt) {
  analysis::Mfu figures = analysis::without_unasked_hints(attempt.throughput.figures);
  std::string notes;
  for (const std::string& note : std::exchange(figures.notes, {})) notes += paragraph(note);
  const std::string lines = mfu_lines(figures, steps_counted(attempt.throughput));
  screen.add_paragraph({"layout", {{conditions, layout_line(attempt.layout)}}});
  screen.add({"MFU", {{headlines, base::first_lines(lines, 1)}, {more_ranks, lines}}});
  screen.add({"MFU", {{context, notes}}});
}

}  // namespace

std::string terminal_summary(const analysis::Result& result,
                             const std::optional<std::string>& location, base::View view) {
  const analysis::AttemptResult& attempt = result.main;
  base::Screen screen(view, full_report_command);
  const bool is_failure_first = has_failed(result);
  if (!is_failure_first) screen.add(time_part(result, answer));
  add_verdict(screen, verdict_of(result), view.colours);
  screen.add_paragraph(
      base::in_stages("stacks", hang_lines(result),
                      {{first_stacks, 4}, {first_stacks, 8}, {context, 12}, {details, 20}}));
  if (is_failure_first) screen.add_paragraph(time_part(result, next_findings));
  screen.add_paragraph(step_part(attempt, view.colours));
  screen.add_paragraph(
      base::in_stages("attempts", attempt_table(result), {{context, 4}, {details, 8}}));
  screen.add_paragraph(gpu_part(result, view.colours));
  add_throughput(screen, attempt);
  screen.add_paragraph({"GPU health", {{conditions, reading_lines(attempt)}}});
  screen.add_paragraph(top_of("kernels", std::bind_front(longest_kernels, std::cref(attempt)), 3));
  screen.add_paragraph(
      top_of("collectives", std::bind_front(longest_collectives, std::cref(attempt)), 3));
  screen.add_paragraph(top_of("ranges", std::bind_front(longest_ranges, std::cref(attempt)), 4));
  screen.add_paragraph(
      top_of("lines", std::bind_front(longest_lines, std::cref(result.profile)), 4));

  screen.begin_paragraph();
  screen.add({"nodes", {{caveats, node_lines(result)}}});
  if (!result.job.is_imported) screen.add(capture_part(result.captures));
  screen.add(note_part(result.notes));
  screen.add_hint();
  screen.add_essential(coverage_line(result, view.colours));
  if (location) screen.add_essential(fmt::format("Report: {}\n", base::printable(*location)));
  return screen.text();
}

std::string widest_gap(const analysis::Result& result) {
  return widest_gap_in(timer_rows(result.main.ranks));
}

std::string note_lines(const analysis::Result& result) {
  const base::Screen::Part notes = note_part(result.notes);
  return notes.forms.empty() ? "" : notes.forms.back().text;
}

std::string telemetry_summary(const analysis::Result& result, base::View view) {
  const std::vector<TimerRow> rows = timer_rows(result.main.ranks);
  base::Screen screen(view, full_report_command);
  screen.add(time_part(result, answer));
  screen.begin_paragraph();
  screen.add_essential(view.colours.paint(base::Style::strong, paragraph(widest_gap_in(rows))));
  screen.add_paragraph(step_part(result.main, view.colours));
  screen.add_paragraph({"timers",
                        {{headlines, timer_table(rows, 3)},
                         {conditions, timer_table(rows, 6)},
                         {top_entries, timer_table(rows, 10)}},
                        timer_table(rows, rows.size())});
  screen.add_paragraph({"GPU health", {{context, reading_lines(result.main)}}});
  screen.add_paragraph(note_part(result.notes));
  screen.add_hint();
  screen.add_essential(telemetry_coverage_line(coverage_of(result.main)));
  return screen.text();
}

}  // namespace trainprof::report
