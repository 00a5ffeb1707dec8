#include "commands/top/draw.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/lines.hpp"
#include "base/text.hpp"
#include "commands/live_summary.hpp"
#include "commands/top/state.hpp"
#include "commands/top/terminal.hpp"
#include "control/messages.hpp"
#include "model/code_origin.hpp"
#include "model/finding_kinds.hpp"
#include "report/time_output.hpp"

namespace trainprof::commands {
namespace {

// The table of ranks, the worst first. A bar has a letter for each phase and ends in the
// waiting, as dots, so the rank that the others wait for has the longest run of letters. Each
// rank's present line follows its bar if there is room, and on the page of lines takes its place.
class RankRows {
 public:
  RankRows(const control::Status& status, const TopState& state, Display display);

  std::size_t size() const { return ranks_.size(); }
  std::string_view caption() const;
  Line heading() const;
  Line row(std::size_t index) const;

 private:
  enum Column : std::uint8_t { number, host, step, work, column_count };
  using Cells = std::array<std::string, column_count>;

  const control::RankMetrics& metrics_of(const control::RankStatus& rank) const;
  Cells cells_of(const control::RankStatus& rank) const;
  Line aligned(std::string mark, const Cells& cells, base::Style style) const;
  std::string remark_on(const control::RankStatus& rank) const;
  void add_bar(Line& line, const control::RankMetrics& metrics) const;
  void add_present_line(Line& line, const model::Frame& frame) const;
  Line legend(std::string_view model::PhaseInfo::*name, std::string_view between) const;

  const control::Status& status_;
  Display display_;
  std::vector<const control::RankStatus*> ranks_;
  std::set<int> at_fault_;
  std::array<std::size_t, column_count> widths_{};  // 0 for one that there is no room for
  std::size_t bar_columns_ = 0;
  std::size_t line_columns_ = 0;
  bool has_only_lines_;
  double longest_bar_ = 0;  // in seconds
  bool has_phases_ = false;
};

using base::Style;
using control::RankMetrics;
using control::RankStatus;

Style style_of(const model::PhaseInfo& phase) {
  // In the order of model::TerminalColour.
  constexpr std::array styles{Style::on_yellow, Style::on_cyan,    Style::on_blue, Style::on_green,
                              Style::on_white,  Style::on_magenta, Style::on_red,  Style::magenta,
                              Style::cyan,      Style::faint};
  return styles.at(static_cast<std::size_t>(phase.terminal_colour));
}

constexpr std::size_t max_host = 16;
constexpr std::size_t gap = 2;
// The lines' width does not follow their text, or the bars would jump with every answer.
constexpr std::size_t min_room_for_lines = 44;
constexpr std::size_t max_line_columns = 60;

// An old answer's lines are not the present ones.
bool has_present_lines(const TopState& state) {
  const auto has_line = [](const RankStatus& rank) { return rank.present_line.has_value(); };
  return state.status && !state.is_stale() && std::ranges::any_of(state.status->ranks, has_line);
}

// Gives up the folders first, then the function, and the line's number last.
std::string line_within(model::Frame frame, std::size_t columns, Display display) {
  constexpr std::size_t min_function_columns = 10;
  std::string whole = display.safe(model::describe_line(frame));
  if (base::column_count(whole) <= columns) return whole;
  frame.file.erase(0, frame.file.rfind('/') + 1);
  const std::string file = display.safe(frame.file);
  const std::string number = frame.line ? fmt::format(":{}", *frame.line) : "";
  if (base::column_count(file) + number.size() + min_function_columns <= columns)
    return base::shortened(display.safe(model::describe_line(frame)), columns);
  return base::shortened(file, columns - std::min(columns, number.size())) + number;
}

double bar_seconds(const RankMetrics& metrics) {
  double seconds = 0;
  for (const std::optional<double>& phase : metrics.phases) seconds += phase.value_or(0);
  return seconds;
}

Line RankRows::legend(std::string_view model::PhaseInfo::*name, std::string_view between) const {
  Line line;
  for (const model::Phase number : model::stacked_phases) {
    const auto is_drawn = [&](const RankStatus* rank) {
      return metrics_of(*rank).phases[number] > 0.0;
    };
    if (model::is_occasional(number) && std::ranges::none_of(ranks_, is_drawn)) continue;
    const model::PhaseInfo& phase = model::phases[number];
    line.push_back({std::string(1, phase.letter), style_of(phase)});
    line.push_back(
        {fmt::format(" {}{}", phase.*name, number == model::stacked_phases.back() ? "" : between)});
  }
  return line;
}

RankRows::RankRows(const control::Status& status, const TopState& state, Display display)
    : status_(status),
      display_(display),
      ranks_(worst_first(status)),
      widths_{4, 4, 4, 6},
      has_only_lines_(state.page == TopPage::lines && has_present_lines(state)) {
  std::set<std::string_view> hosts;
  for (const RankStatus& rank : status.ranks) {
    const Cells cells = cells_of(rank);
    for (std::size_t column = 0; column < cells.size(); ++column)
      widths_[column] = std::max(widths_[column], base::column_count(cells[column]));
    if (rank.hostname) hosts.insert(*rank.hostname);
    longest_bar_ = std::max(longest_bar_, bar_seconds(metrics_of(rank)));
    has_phases_ = has_phases_ || metrics_of(rank).phases[model::comm_wait] ||
                  metrics_of(rank).phases[model::forward];
  }
  if (status.metrics) {
    for (const control::Finding& finding : status.metrics->findings) {
      if (blames_minority(finding, status))
        at_fault_.insert(finding.ranks.begin(), finding.ranks.end());
    }
  }
  // The bars matter most, so columns give way to them.
  const auto room = [this] {
    std::size_t used = 1;
    for (const std::size_t width : widths_) used += width == 0 ? 0 : width + gap;
    return display_.columns - std::min(display_.columns, used);
  };
  if (hosts.size() < 2 || room() < 32) widths_[host] = 0;
  if (room() < 24) widths_[step] = 0;
  if (room() < 12) widths_[work] = 0;
  if (has_only_lines_) {
    line_columns_ = room();
    return;
  }
  if (has_present_lines(state) && room() >= min_room_for_lines)
    line_columns_ = std::min(room() / 2, max_line_columns);
  bar_columns_ = room() - (line_columns_ > 0 ? line_columns_ + gap : 0);
}

const RankMetrics& RankRows::metrics_of(const RankStatus& rank) const {
  static constexpr RankMetrics unknown;
  return status_.metrics ? status_.metrics->of(rank.rank) : unknown;
}

RankRows::Cells RankRows::cells_of(const RankStatus& rank) const {
  const std::optional<double> seconds = metrics_of(rank).work();
  return {std::to_string(rank.rank),
          base::shortened(display_.safe(rank.hostname.value_or("-")), max_host),
          count_or_dash(rank.step), seconds ? base::format_seconds(*seconds) : "-"};
}

Line RankRows::aligned(std::string mark, const Cells& cells, Style style) const {
  Line line{{std::move(mark), style}};
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (widths_[column] == 0) continue;
    const std::string padding(widths_[column] - base::column_count(cells[column]), ' ');
    line.push_back({(column == host ? cells[column] + padding : padding + cells[column]) +
                        std::string(gap, ' '),
                    style});
  }
  return line;
}

std::string_view RankRows::caption() const {
  if (longest_bar_ == 0 || has_only_lines_) return "";
  if (line_columns_ > 0) {
    return has_phases_
               ? "Median time per step (work is the step less its waiting), and the present line:"
               : "Median time per step, and the present line:";
  }
  return has_phases_ ? "Median time per step; work is the step less its waiting:"
                     : "Median time per step:";
}

Line RankRows::heading() const {
  Line line = aligned(" ", {"rank", "host", "step", has_phases_ ? "work" : "time"}, Style::plain);
  if (has_only_lines_) line.push_back({"present line"});
  if (longest_bar_ == 0 || has_only_lines_) return line;
  if (!has_phases_) {
    line.push_back({"no phases are recorded"});
    return line;
  }
  for (const Line& names : {legend(&model::PhaseInfo::short_label, "  "),
                            legend(&model::PhaseInfo::abbreviation, "  ")}) {
    if (width_of(line) + width_of(names) > display_.columns) continue;
    line.insert(line.end(), names.begin(), names.end());
    return line;
  }
  // If only one fits, the legend matters more than the column headings.
  return legend(&model::PhaseInfo::abbreviation, " ");
}

// Text that replaces the bar of a rank that is not making steps.
std::string RankRows::remark_on(const RankStatus& rank) const {
  if (rank.state == model::RankState::missing) return "missing: it has not connected";
  if (rank.state == model::RankState::unknown) return "unknown: its node is out of reach";
  if (rank.state != model::RankState::running) return std::string(name_of(rank.state));
  const RankMetrics& metrics = metrics_of(rank);
  if (metrics.stalled) return "no step for " + format_elapsed(metrics.since_last_step.value_or(0));
  return rank.step ? "" : "no step yet";
}

void RankRows::add_bar(Line& line, const RankMetrics& metrics) const {
  if (longest_bar_ <= 0) return;
  double seconds = 0;
  std::size_t drawn = 0;
  for (const model::Phase number : model::stacked_phases) {
    const model::PhaseInfo& phase = model::phases[number];
    seconds += std::max(0.0, metrics.phases[number].value_or(0));
    const auto end = static_cast<std::size_t>(
        std::round(std::min(1.0, seconds / longest_bar_) * static_cast<double>(bar_columns_)));
    line.push_back({std::string(end - drawn, phase.letter), style_of(phase)});
    drawn = end;
  }
}

void RankRows::add_present_line(Line& line, const model::Frame& frame) const {
  const std::size_t start = display_.columns - line_columns_;
  if (!has_only_lines_) line = clipped(std::move(line), start - gap);
  line.push_back({std::string(start - std::min(start, width_of(line)), ' ')});
  line.push_back({line_within(frame, line_columns_, display_)});
}

Line RankRows::row(std::size_t index) const {
  const RankStatus& rank = *ranks_[index];
  const bool is_at_fault = at_fault_.contains(rank.rank);
  Line line =
      aligned(is_at_fault ? ">" : " ", cells_of(rank), is_at_fault ? Style::alarm : Style::plain);
  const bool has_line = line_columns_ > 0 && rank.present_line;
  if (std::string remark = remark_on(rank); !remark.empty() && !(has_only_lines_ && has_line)) {
    line.push_back({std::move(remark),
                    rank.state == model::RankState::exited ? Style::plain : Style::warning});
  } else {
    add_bar(line, metrics_of(rank));
  }
  if (has_line) add_present_line(line, *rank.present_line);
  return line;
}

void append(Frame& frame, const Frame& more) {
  frame.insert(frame.end(), more.begin(), more.end());
}

// Ends in "..." if it needs more than `max_rows`.
Frame paragraph(std::string_view text, Style style, Display display,
                std::size_t max_rows = SIZE_MAX) {
  Frame frame;
  if (text.empty() || max_rows == 0) return frame;
  std::vector<std::string> lines = base::wrapped_lines(display.safe(text), display.columns);
  if (lines.size() > max_rows) {
    lines[max_rows - 1] =
        base::shortened(lines[max_rows - 1] + ' ' + lines[max_rows], display.columns);
    lines.resize(max_rows);
  }
  for (std::string& line : lines) frame.push_back({{std::move(line), style}});
  return frame;
}

// Joins as many phrases as fit whole, and always the first.
Line side_by_side(const std::vector<std::string>& phrases, Style style, Display display) {
  Line line;
  for (const std::string& phrase : phrases) {
    line.push_back({(line.empty() ? "" : "   ") + display.safe(phrase), style});
    if (line.size() > 1 && width_of(line) > display.columns) line.pop_back();
  }
  return line;
}

Style style_of(const control::Finding& finding) {
  return model::is_fatal(finding.kind) ? Style::alarm : Style::strong;
}

// Each finding's message while there is room, and then the advice on the first.
Frame findings_within(const TopState& state, Display display, std::size_t rows) {
  const std::vector<control::Finding>& findings = findings_of(state);
  if (findings.empty() || rows == 0) return {};
  const auto rows_to_count = [&](std::size_t shown) { return shown < findings.size() ? 1U : 0U; };
  Frame frame = paragraph(findings[0].message, style_of(findings[0]), display,
                          std::max<std::size_t>(1, rows - rows_to_count(1)));
  Frame others;
  std::size_t shown = 1;
  for (; shown < findings.size(); ++shown) {
    const Frame next = paragraph(findings[shown].message, Style::plain, display);
    if (frame.size() + others.size() + next.size() + rows_to_count(shown + 1) > rows) break;
    append(others, next);
  }
  if (shown < findings.size()) {
    others.push_back({{fmt::format("and {}; f shows all",
                                   base::counted(findings.size() - shown, "more finding")),
                       Style::faint}});
  }
  const Frame advice = paragraph(findings[0].advice, Style::plain, display);
  if (frame.size() + advice.size() + others.size() <= rows) append(frame, advice);
  append(frame, others);
  frame.resize(std::min(frame.size(), rows));
  return frame;
}

// Nothing if it needs more than `rows`, or would stand above a crash or hang.
Frame time_within(const TopState& state, Display display, std::size_t rows) {
  Frame frame;
  if (std::ranges::any_of(findings_of(state), model::is_fatal, &control::Finding::kind))
    return frame;
  for (std::string& line :
       report::wrapped_at_commas(display.safe(time_sentence(state)), display.columns))
    frame.push_back({{std::move(line)}});
  return frame.size() <= rows ? frame : Frame{};
}

Frame all_findings(const TopState& state, Display display) {
  Frame frame = paragraph(findings_of(state).empty() ? "No findings in the latest steps." : "",
                          Style::plain, display);
  for (const control::Finding& finding : findings_of(state)) {
    if (!frame.empty()) frame.emplace_back();
    append(frame, paragraph(finding.message, style_of(finding), display));
    append(frame, paragraph(finding.advice, Style::plain, display));
  }
  if (!state.status) return frame;
  if (!findings_of(state).empty() && has_present_lines(state)) {
    frame.emplace_back();
    append(frame, paragraph("For the lines of code behind these, run: trainprof report " +
                                state.status->output,
                            Style::plain, display));
  }
  for (const std::string& note : state.status->notes) {
    frame.emplace_back();
    append(frame, paragraph(note, Style::plain, display));
  }
  return frame;
}

Frame stack_rows(const TopState& state, Display display) {
  Frame frame;
  for (const std::string& line : base::split_lines(state.stacks)) {
    const std::string text = display.safe(line);
    append(frame, base::column_count(text) <= display.columns
                      ? Frame{{{text}}}
                      : paragraph(text, Style::plain, display));
  }
  return frame;
}

Frame header(const TopState& state, Display display) {
  std::vector<std::string> pace = speed_phrases(state);
  std::vector<std::string> rest = state_phrases(state);
  if (!state.status) rest.emplace_back("asking...");
  // On a narrow screen the session's name comes last, so that it is dropped before the metrics.
  rest.insert(display.columns < base::screen_columns ? rest.end() : rest.begin(),
              base::shortened(state.session, 24));
  Frame frame;
  if (!pace.empty()) frame.push_back(side_by_side(pace, Style::strong, display));
  if (pace.empty() || display.rows >= 6) frame.push_back(side_by_side(rest, Style::plain, display));
  for (const std::string& warning : warnings(state))
    append(frame, paragraph(warning, Style::alarm, display, display.rows >= 20 ? 2 : 1));
  frame.resize(std::min(frame.size(), std::max<std::size_t>(2, display.rows / 3)));
  return frame;
}

Line key_line(const TopState& state, const TopScreen& screen, std::size_t total, Display display) {
  const bool is_main = state.page == TopPage::ranks;
  std::vector<std::string> keys{"q quit"};
  if (!is_main) keys.emplace_back("r ranks");
  keys.emplace_back(state.status && state.status->capturing ? "x stop capture" : "c capture");
  keys.emplace_back(state.page == TopPage::stacks ? "s again" : "s stacks");
  if (state.page != TopPage::findings) keys.emplace_back("f findings");
  if (state.page != TopPage::lines && has_present_lines(state))
    keys.insert(display.columns < base::screen_columns ? keys.begin() + 1 : keys.end(), "l lines");
  if (total > screen.page_rows) {
    keys.insert(keys.begin() + 1,
                fmt::format("j/k {}-{} of {}", screen.scroll + 1, screen.scroll + screen.page_rows,
                            base::format_count(total)));
  }
  return side_by_side(keys, Style::faint, display);
}

}  // namespace

TopScreen draw_top(const TopState& state, Display display) {
  TopScreen screen{header(state, display)};
  Frame& frame = screen.frame;
  const Frame message =
      paragraph(state.message, Style::warning, display, display.rows >= 12 ? 2 : 1);
  const bool has_keys = display.rows >= 6;
  const std::size_t end =
      display.rows - std::min(display.rows, message.size() + (has_keys ? 1 : 0));
  const auto room = [&] { return end - std::min(end, frame.size()); };
  const auto add_gap = [&] {
    if (display.rows >= 16 && !frame.back().empty()) frame.emplace_back();
  };

  add_gap();
  std::optional<RankRows> ranks;
  Frame text;
  if (state.page == TopPage::stacks || state.page == TopPage::findings) {
    text =
        state.page == TopPage::stacks ? stack_rows(state, display) : all_findings(state, display);
  } else if (state.status && !state.status->ranks.empty()) {
    ranks.emplace(*state.status, state, display);
    append(frame, time_within(state, display, room() / 3));
    add_gap();
    const Frame caption =
        paragraph(ranks->caption(), Style::faint, display, display.rows >= 16 ? 1 : 0);
    const std::size_t spare = room() - std::min(room(), ranks->size() + caption.size() + 2);
    append(frame, findings_within(state, display, std::max(spare, room() / 3)));
    add_gap();
    if (room() >= 4) append(frame, caption);
    if (room() >= 3) frame.push_back(ranks->heading());
  }
  const std::size_t total = ranks ? ranks->size() : text.size();
  screen.page_rows = std::min(room(), total);
  screen.scroll = std::min(state.scroll, total - screen.page_rows);
  for (std::size_t index = screen.scroll; index < screen.scroll + screen.page_rows; ++index)
    frame.push_back(ranks ? ranks->row(index) : text[index]);

  frame.resize(end);
  append(frame, message);
  if (has_keys) frame.push_back(key_line(state, screen, total, display));
  frame.resize(display.rows);
  for (Line& line : frame) line = clipped(std::move(line), display.columns);
  return screen;
}

}  // namespace trainprof::commands
