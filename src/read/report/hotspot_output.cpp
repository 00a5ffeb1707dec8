#include "report/hotspot_output.hpp"

#include <fmt/format.h>

#include "base/table.hpp"
#include "base/text.hpp"
#include "model/code_origin.hpp"
#include "report/terminal_text.hpp"

namespace trainprof::report {
namespace {

using analysis::Hotspot;

// "running in a loader worker"
std::string state_and_role(const Hotspot& hotspot) {
  const std::string_view state = base::enum_row(hotspot.state).label;
  const std::string_view where = base::enum_row(hotspot.role).where;
  return fmt::format("{}{}{}", state, state.empty() || where.empty() ? "" : " ", where);
}

std::string line_label(const model::Frame& frame) {
  constexpr std::size_t max_columns = 64;
  return base::shortened(base::printable(model::describe_line(frame)), max_columns);
}

std::string describe_hotspot(const Hotspot& hotspot, bool is_of_some_steps) {
  std::string time = base::format_seconds(hotspot.seconds_per_step.value_or(hotspot.seconds));
  if (hotspot.seconds_per_step) time += is_of_some_steps ? " per slow step" : " per step";
  if (const std::string state = state_and_role(hotspot); !state.empty()) time += ", " + state;
  const std::string place = "  " + line_label(hotspot.place) + ':';
  const bool fits = base::row_count(base::wrapped(place + ' ' + time + "..")) == 1;
  return fmt::format(
      "{}{}{}\n{}", place, fits ? " " : "\n    ", time,
      hotspot.calls ? fmt::format("    calling {}\n", line_label(*hotspot.calls)) : "");
}

void write_frame_members(JsonWriter& json, const model::Frame& frame) {
  model::Frame::fields(
      frame, [&](std::string_view key, const auto& value) { json.key(key).value(value); });
}

void write_unless_empty(JsonWriter& json, std::string_view text) {
  text.empty() ? json.null() : json.value(text);
}

}  // namespace

std::string hotspot_lines(const analysis::Finding& finding, bool has_all) {
  const bool is_of_some_steps =
      finding.profile.baseline == analysis::Baseline::other_steps || !finding.marked_steps.empty();
  std::string text;
  for (const Hotspot& hotspot : finding.profile.hotspots) {
    if (has_all || text.empty()) text += describe_hotspot(hotspot, is_of_some_steps);
  }
  return text;
}

std::string longest_lines(const analysis::Profile& profile, std::size_t max_rows) {
  std::vector<base::Row> rows{{"line, on the host", "phase", "time", "ranks"}};
  for (const Hotspot& hotspot : profile.hotspots) {
    if (rows.size() > max_rows) break;
    rows.push_back({model::describe_line(hotspot.place),
                    std::string(analysis::job_phase_name(hotspot.phase)),
                    base::format_seconds(hotspot.seconds),
                    base::shortened(base::format_ranks(hotspot.ranks), 12)});
  }
  return rows.size() == 1 ? "" : base::format_table(rows, "<<>>", 44, base::screen_columns);
}

void write_hotspots(JsonWriter& json, std::span<const Hotspot> hotspots) {
  json.records(hotspots, [&](const Hotspot& hotspot) {
    json.key("phase").value(analysis::job_phase_name(hotspot.phase));
    write_frame_members(json, hotspot.place);
    json.key("process").value(hotspot.role);
    write_unless_empty(json.key("state"), base::enum_name(hotspot.state));
    write_unless_empty(json.key("blocked_on"), base::enum_row(hotspot.state).blocked_on);
    json.key("seconds").value(hotspot.seconds);
    json.key("seconds_per_step").value(hotspot.seconds_per_step);
    json.key("ranks").values(hotspot.ranks);
    json.key("calls");
    hotspot.calls ? json.record([&] { write_frame_members(json, *hotspot.calls); }) : json.null();
  });
}

void write_sampling(JsonWriter& json, const analysis::Profile& profile) {
  if (profile.ranks.empty()) return json.null();
  const auto total = [&](std::uint64_t analysis::RankProfile::*count) {
    std::uint64_t sum = 0;
    for (const analysis::RankProfile& rank : profile.ranks) sum += rank.*count;
    return sum;
  };
  json.record([&] {
    json.key("samples").value(total(&analysis::RankProfile::samples));
    json.key("torn").value(total(&analysis::RankProfile::torn));
    json.key("lost").value(total(&analysis::RankProfile::lost));
  });
}

}  // namespace trainprof::report
