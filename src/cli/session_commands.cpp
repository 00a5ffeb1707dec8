// The verbs that talk to a live session.
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/lines.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/live_words.hpp"
#include "cli/stacks.hpp"
#include "cli/status_text.hpp"
#include "config/values.hpp"
#include "control/client.hpp"
#include "control/registry.hpp"
#include "session/hang_views.hpp"

namespace trainprof::cli {
namespace {

using control::RankStatus;
using control::Status;

void print_line(std::string_view text) { std::cout << base::wrapped(base::printable(text)); }

base::View status_view_of(const Invocation& call) {
  return {base::Colours(STDOUT_FILENO), call.full};
}

}  // namespace

int start(const Invocation& call) {
  control::Request request{
      .verb = "start", .steps = call.start.steps, .duration = call.start.duration};
  for (const auto& [first, last] : call.start.ranks) request.ranks.emplace_back(first, last);
  if (call.start.backend) request.backend = config::name_of(*call.start.backend);
  const Status status = control::ask(control::choose_session(call.session), request);
  std::ranges::for_each(status.notes, print_line);
  print_line(fmt::format("Capture {} is started{}.", status.capture.value_or(0),
                         request.steps      ? " for " + base::counted(*request.steps, "whole step")
                         : request.duration ? " for " + base::format_seconds(*request.duration)
                                            : "; trainprof stop ends it"));
  if (request.steps && std::ranges::none_of(status.ranks, [](const RankStatus& rank) {
        return rank.step.has_value();
      })) {
    print_line("No rank has made a step yet. A job without steps needs --duration, or stop.");
  }
  return 0;
}

int stop(const Invocation& call) {
  const Status status =
      control::ask(control::choose_session(call.session), {call.kill ? "kill" : "stop"});
  std::cout << stop_text(status, status_view_of(call));
  return is_all_saved(status) ? 0 : 1;
}

int status(const Invocation& call) {
  const Status status =
      control::ask(control::choose_session(call.session),
                   {.verb = "status", .wants_activity = call.stacks, .wants_figures = true});
  std::cout << (call.json && call.stacks ? session::status_with_diagnosis(status)
                : call.json
                    ? control::to_json(status)
                    : status_text(status,
                                  call.stacks && !status.suspended ? stack_lines(status) : "",
                                  status_view_of(call)));
  return 0;
}

int sessions(const Invocation& call) {
  std::vector<Status> answers;
  for (const std::string& name : control::live_sessions()) {
    base::say_if_fails([&] { answers.push_back(control::ask(name, {"status"})); });
  }
  std::vector<base::Row> rows{{"session", "pid", "ranks", "time", "capture", "command"}};
  for (const Status& status : answers) {
    if (status.suspended) {
      rows.push_back({status.session, std::to_string(status.pid), "-", "-", "-", "(suspended)"});
      continue;
    }
    std::string command;
    for (const std::string& word : status.command) command += word + ' ';
    rows.push_back({status.session, std::to_string(status.pid), connected_ranks(status),
                    base::format_seconds(status.elapsed), status.capturing ? "open" : "closed",
                    command});
  }
  // A name is for typing, so only the command is cut to fit.
  std::size_t longest_name = 0;
  for (const base::Row& row : rows) longest_name = std::max(longest_name, row.front().size());
  const std::size_t room = base::screen_columns - std::min<std::size_t>(longest_name + 46, 68);
  for (base::Row& row : rows) row.back() = base::shortened(row.back(), room);
  std::cout << (call.json         ? control::to_json(answers)
                : answers.empty() ? "You have no live session on this host.\n"
                                  : base::format_table(rows, "<>>><<", 64));
  return 0;
}

}  // namespace trainprof::cli
