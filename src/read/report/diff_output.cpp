#include "report/diff_output.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/diff/compare.hpp"
#include "base/lines.hpp"
#include "base/screen.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "model/code_origin.hpp"
#include "model/finding_kinds.hpp"
#include "report/json.hpp"
#include "report/json_writer.hpp"
#include "report/terminal_text.hpp"
#include "report/time_output.hpp"
#include "report/totals.hpp"

namespace trainprof::report {
namespace {

using namespace analysis;
using base::format_seconds;
using base::Row;
using base::Screen;

constexpr std::size_t max_rows = 5;
// Of a step; what moved by less explains nothing.
constexpr double least_change = 0.005;

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  return rows.size() < 2
             ? ""
             : base::format_table(rows, alignment, base::screen_columns, base::screen_columns);
}

std::string signed_seconds(double seconds) {
  return (seconds > 0 ? "+" : "") + format_seconds(seconds);
}

Row row_of(std::string name, const Shift& shift) {
  return {std::move(name), format_seconds(shift.before), format_seconds(shift.after),
          signed_seconds(shift.change())};
}

bool has_moved(const Shift& shift, const Diff& diff) {
  return std::abs(shift.change()) >= least_change * diff.before.mean.value_or(0);
}

std::string signed_duration(double seconds) {
  return (seconds > 0 ? "+" : seconds < 0 ? "-" : "") + format_duration(std::abs(seconds));
}

std::string signed_points(double points) {
  return fmt::format("{}{:.0f} point{}", points > 0 ? "+" : "", points,
                     std::abs(points) == 1 ? "" : "s");
}

// Of jobs that made unequal numbers of steps, only the shares can be compared.
bool are_equally_long(const Diff& diff) {
  constexpr double most_ratio = 1.1;
  const auto [fewer, more] = std::minmax(diff.before.steps, diff.after.steps);
  return static_cast<double>(more) <= most_ratio * static_cast<double>(fewer);
}

// The uses that have a percent of either side's time, the largest change first.
std::string time_table(const Diff& diff) {
  if (!diff.are_times_comparable()) return "";
  const std::array sides{&*diff.before.time, &*diff.after.time};
  const std::array parts{time_parts(*sides[0]), time_parts(*sides[1])};
  const auto part_of = [&](std::size_t side, TimeUse use) {
    const auto found = std::ranges::find(parts[side], use, &TimePart::use);
    return found == parts[side].end() ? TimePart{} : *found;
  };
  const bool is_in_seconds = are_equally_long(diff);
  const auto change_of = [&](TimeUse use) -> std::optional<double> {
    const std::optional<Shift> shift = diff.time_shift(use);
    if (!shift) return std::nullopt;
    return is_in_seconds ? shift->change() : part_of(1, use).percent - part_of(0, use).percent;
  };
  auto uses = time_uses;
  std::ranges::stable_sort(uses, std::greater{}, [&](const TimeUseRow& use) {
    return std::abs(change_of(use.value).value_or(0));
  });
  std::vector<Row> rows{
      {"mean of the ranks", "before", "", "after", "", "change"},
      {fmt::format("{}{}", sides[0]->is_whole_job ? "whole job" : "training time",
                   is_in_seconds ? "" : ", unequal step counts"),
       format_duration(sides[0]->wall_seconds), "", format_duration(sides[1]->wall_seconds), "",
       is_in_seconds ? signed_duration(sides[1]->wall_seconds - sides[0]->wall_seconds) : ""}};
  for (const TimeUseRow& use : uses) {
    if (part_of(0, use.value).percent == 0 && part_of(1, use.value).percent == 0) continue;
    const std::string_view label = part_of(0, use.value).label;
    Row& row = rows.emplace_back(
        Row{fmt::format("  {}", label == part_of(1, use.value).label ? label : use.label)});
    for (const std::size_t side : {0U, 1U}) {
      const bool is_known = sides[side]->share(use.value).has_value();
      row.push_back(is_known ? format_duration(part_of(side, use.value).seconds) : "-");
      row.push_back(is_known ? fmt::format("{}%", part_of(side, use.value).percent) : "");
    }
    const std::optional<double> change = change_of(use.value);
    row.push_back(!change         ? "-"
                  : is_in_seconds ? signed_duration(*change)
                                  : signed_points(*change));
  }
  return table(rows, "<>>>>>");
}

std::string phase_table(const Diff& diff) {
  if (!diff.change) return "";
  std::vector<Row> rows{{"mean per step", "before", "after", "change"},
                        row_of("step", {"", *diff.before.mean, *diff.after.mean})};
  std::vector<Shift> parts = diff.phases;
  std::ranges::stable_sort(parts, std::greater{},
                           [](const Shift& each) { return std::abs(each.change()); });
  for (const Shift& each : parts) {
    if (has_moved(each, diff)) rows.push_back(row_of("  " + each.name, each));
  }
  if (diff.gc && has_moved(*diff.gc, diff)) rows.push_back(row_of("  (gc, in those)", *diff.gc));
  return table(rows, "<>>>");
}

std::string rank_table(const Diff& diff) {
  std::vector<Row> rows{{"rank", "mean work before", "after", "change", "mostly in"}};
  for (const RankShift& each : diff.ranks) {
    if (rows.size() > max_rows || !std::ranges::binary_search(diff.named_ranks, each.rank))
      continue;
    rows.push_back(row_of(std::to_string(each.rank), each.work));
    rows.back().push_back(each.phase ? each.phase->name : "-");
  }
  return table(rows, ">>>><");
}

std::string line_table(const Diff& diff) {
  if (!diff.lines) return "";
  std::vector<Row> rows{{"line, mean per step", "before", "after", "change", "in"}};
  if (!diff.named_ranks.empty()) rows[0][0] += " of " + base::ranks_named(diff.named_ranks);
  for (const LineShift& each : first_of(*diff.lines, max_rows)) {
    Row& row = rows.emplace_back(
        row_of(model::describe_line(each.place()), {.before = each.before, .after = each.after}));
    if (!each.old_place) row[1] = "-";
    if (!each.new_place) row[2] = "-";
    row.emplace_back(each.role == model::ThreadRole::rank ? model::phase_names[each.phase]
                                                          : base::enum_name(each.role));
  }
  return table(rows, "<>>><");
}

std::string kernel_table(const Diff& diff) {
  std::vector<Row> rows{
      {diff.are_kernels_per_step ? "kernel, mean per step and GPU" : "kernel, mean per GPU",
       "before", "after", "change"}};
  for (const Shift& each : diff.kernels) {
    if (rows.size() <= max_rows && (rows.size() == 1 || has_moved(each, diff)))
      rows.push_back(row_of(kernel_label(each.name), each));
  }
  return table(rows, "<>>>");
}

std::string describe_briefly(const Finding& finding) {
  std::string text(base::enum_name(finding.kind));
  if (!finding.ranks.empty()) {
    text += fmt::format(" on {}", base::ranks_named(finding.ranks));
  }
  if (model::is_fatal(finding.kind)) return base::shortened(text, 60);
  if (finding.cause) text += fmt::format(", in {}", finding.cause->name());
  if (finding.lost_share) text += fmt::format(", costing {:.0f}%", 100 * *finding.lost_share);
  if (!finding.lost_share && finding.lost_seconds)
    text += ", costing " + format_duration(*finding.lost_seconds);
  return base::shortened(text, 60);
}

std::string finding_lines(const Diff& diff) {
  std::string text;
  for (const Finding& each : diff.new_findings)
    text += paragraph(fmt::format("New finding: {}.", describe_briefly(each)));
  for (const Finding& each : diff.gone_findings)
    text += paragraph(fmt::format("Finding gone: {}.", describe_briefly(each)));
  return text;
}

// A job that ends early may well have had faster steps.
std::string failure_line(const Diff& diff) {
  const Finding* fatal = analysis::first_fatal(diff.new_findings);
  if (fatal == nullptr) return "";
  return paragraph(fmt::format("AFTER has a {}; only its finished steps are compared.",
                               describe_briefly(*fatal)));
}

std::string counted_line(const Diff& diff) {
  if (!diff.change) return "";
  const auto warmup = [](const DiffSide& side) {
    double steps = 0;
    for (const Stretch& each : side.stretches)
      steps += each.kind == Stretch::warmup ? each.steps : 0;
    return base::format_count(static_cast<std::uint64_t>(std::llround(steps)));
  };
  return paragraph(fmt::format("Steps compared: {} and {}, after {} and {} of warm-up.",
                               base::format_count(diff.before.steps),
                               base::format_count(diff.after.steps), warmup(diff.before),
                               warmup(diff.after)));
}

constexpr int diff_schema_version = 1;

void write_spans(JsonWriter& json, const DiffSide& side, Stretch::Kind kind) {
  std::vector<std::array<std::uint64_t, 2>> spans;
  bool extends = false;
  for (const Stretch& each : side.stretches) {
    if (each.kind == kind && !extends) spans.push_back({each.span.first});
    extends = each.kind == kind;
    if (extends) spans.back()[1] = each.span.last;
  }
  json.array(
      spans, [&](const auto& span) { json.values(span); }, JsonWriter::one_line);
}

void write_side(JsonWriter& json, const DiffSide& side) {
  json.object([&] {
    json.key("path").value(side.path);
    json.key("world_size").value(side.world_size);
    json.key("tokens_per_step").value(side.tokens_per_step);
    json.key("steps").value(side.steps);
    json.key("mean").value(side.mean);
    json.key("median").value(side.median);
    write_time_breakdown(json.key("time_breakdown"), side.time);
    write_spans(json.key("warmup"), side, Stretch::warmup);
    write_spans(json.key("lone_stalls"), side, Stretch::lone_stall);
    write_spans(json.key("recurring_stalls"), side, Stretch::recurring_stall);
  });
}

void write_change(JsonWriter& json, const std::optional<Change>& change) {
  if (!change) return json.null();
  json.record([&] {
    const auto& interval = change->interval;
    json.key("share").value(change->share);
    json.key("low").value(interval ? std::optional(interval->low) : std::nullopt);
    json.key("high").value(interval ? std::optional(interval->high) : std::nullopt);
  });
}

void write_shift(JsonWriter& json, const std::optional<Shift>& shift) {
  if (!shift) return json.null();
  json.record([&] {
    json.key("name").value(shift->name);
    json.key("before").value(shift->before);
    json.key("after").value(shift->after);
    json.key("change").value(shift->change());
  });
}

void write_time_shifts(JsonWriter& json, const Diff& diff) {
  if (!diff.are_times_comparable()) return json.null();
  const TimeBreakdown& before = *diff.before.time;
  const TimeBreakdown& after = *diff.after.time;
  json.object([&] {
    write_shift(json.key("wall_seconds"), Shift{"wall", before.wall_seconds, after.wall_seconds});
    json.key("seconds").object([&] {
      for (const TimeUseRow& use : time_uses)
        write_shift(json.key(use.name), diff.time_shift(use.value));
    });
    json.key("shares").object([&] {
      for (const TimeUseRow& use : time_uses) {
        std::optional<Shift> shift = diff.time_shift(use.value);
        if (shift) shift = Shift{shift->name, *before.share(use.value), *after.share(use.value)};
        write_shift(json.key(use.name), shift);
      }
    });
  });
}

void write_line_shifts(JsonWriter& json, const Diff& diff) {
  if (!diff.lines) return json.null();
  json.records(*diff.lines, [&](const LineShift& each) {
    const std::string_view state = base::enum_name(each.state);
    model::Frame::fields(each.place(),
                         [&](const char* key, const auto& value) { json.key(key).value(value); });
    json.key("before_line").value(each.old_place ? each.old_place->line : std::nullopt);
    json.key("after_line").value(each.new_place ? each.new_place->line : std::nullopt);
    json.key("phase").value(model::phase_names[each.phase]);
    json.key("process").value(each.role);
    json.key("state").value(state.empty() ? std::nullopt : std::optional(state));
    json.key("before").value(each.before);
    json.key("after").value(each.after);
    json.key("change").value(each.change());
  });
}

void write_explanation(JsonWriter& json, const Diff& diff, std::size_t max_ranks) {
  const auto shift = [&](const Shift& each) { write_shift(json, each); };
  const auto finding = [&](const Finding& each) { write_brief_finding(json, each); };
  write_time_shifts(json.key("time_breakdown"), diff);
  json.key("phases").array(diff.phases, shift);
  write_shift(json.key("gc"), diff.gc);
  json.key("named_ranks").values(diff.named_ranks);
  json.key("ranks").array(first_of(diff.ranks, max_ranks), [&](const RankShift& each) {
    json.object([&] {
      json.key("rank").value(each.rank);
      write_shift(json.key("work"), each.work);
      write_shift(json.key("phase"), each.phase);
    });
  });
  write_line_shifts(json.key("lines"), diff);
  json.key("kernels").array(diff.kernels, shift);
  json.key("kernels_per_step").value(diff.are_kernels_per_step);
  json.key("new_findings").array(diff.new_findings, finding);
  json.key("gone_findings").array(diff.gone_findings, finding);
}

}  // namespace

std::string gate_sentence(const Diff& diff) {
  if (!diff.gate_failures.empty())
    return fmt::format("The gate fails: {}.", fmt::join(diff.gate_failures, "; "));
  if (!diff.limit || !diff.change || !diff.change->interval) return "";
  const std::string limit = fmt::format("the limit of {:g}%", 100 * *diff.limit);
  if (diff.is_over_limit) return fmt::format("That is over {}.", limit);
  return diff.change->interval->high <= *diff.limit
             ? fmt::format("That is within {}.", limit)
             : fmt::format("That is not surely over {}; more steps would tell.", limit);
}

std::string diff_summary(const Diff& diff, base::Colours colours) {
  Screen screen({.colours = colours}, "trainprof diff --json");
  screen.add_essential(colours.paint(base::Style::alarm, failure_line(diff)));
  screen.add_essential(colours.paint(base::Style::strong, paragraph(diff.message.text())));
  screen.add_essential(colours.paint(diff.fails_gate() ? base::Style::alarm : base::Style::plain,
                                     paragraph(gate_sentence(diff))));
  screen.add_paragraph(
      base::in_stages("time", time_table(diff), {{2, 5}, {9, 7}, {10, 2 + time_uses.size()}}));
  screen.add_paragraph(base::in_stages("phases", phase_table(diff), {{2, 4}, {7, 9}}));
  screen.add_paragraph(base::in_stages("ranks", rank_table(diff), {{5, 2}, {9, 1 + max_rows}}));
  screen.add_paragraph(base::in_stages("lines", line_table(diff), {{1, 2}, {6, 1 + max_rows}}));
  screen.add_paragraph(base::in_stages("kernels", kernel_table(diff), {{3, 3}, {8, 1 + max_rows}}));
  screen.add_paragraph(base::in_stages("findings", finding_lines(diff), {{4, 2}, {6, max_rows}}));
  screen.begin_paragraph();
  for (const std::string& note : diff.notes)
    screen.add({.topic = "notes", .forms = {{1, paragraph(note)}}});
  screen.add_essential(counted_line(diff));
  screen.add_hint();
  return screen.text();
}

void write_diff(JsonWriter& json, const Diff& diff, std::size_t max_ranks) {
  json.object([&] {
    json.key("schema_version").value(diff_schema_version);
    json.key("verdict").value(base::enum_name(diff.verdict));
    json.key("message").value(diff.message.text());
    write_change(json.key("change"), diff.change);
    write_change(json.key("without_stalls"), diff.without_stalls);
    const bool is_judged = diff.limit && diff.verdict != Diff::unknown;
    json.key("limit").value(diff.limit);
    json.key("over_limit").value(is_judged ? std::optional(diff.is_over_limit) : std::nullopt);
    json.key("passed").value(diff.limit ? std::optional(!diff.fails_gate()) : std::nullopt);
    json.key("gate_failures").values(diff.gate_failures, JsonWriter::tall);
    write_side(json.key("before"), diff.before);
    write_side(json.key("after"), diff.after);
    write_explanation(json, diff, max_ranks);
    json.key("notes").values(diff.notes, JsonWriter::tall);
  });
}

void write_json(std::ostream& out, const Diff& diff) {
  JsonWriter json(out);
  write_diff(json, diff, SIZE_MAX);
}

}  // namespace trainprof::report
