// The verbs that talk to a live session.
#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/stacks.hpp"
#include "config/values.hpp"
#include "control/client.hpp"
#include "control/registry.hpp"

namespace trainprof::cli {
namespace {

using control::RankStatus;
using control::Status;

void print_line(std::string_view text) { std::cout << base::wrapped(base::printable(text)); }

std::string count_or_dash(std::optional<std::uint64_t> count) {
  return count ? base::format_count(*count) : "-";
}

std::string describe_stopped(const RankStatus& rank) {
  if (!rank.chosen) return fmt::format("rank {}: not chosen for this capture", rank.rank);
  if (!rank.pid) return fmt::format("rank {}: missing, it has not connected", rank.rank);
  if (!rank.events) return fmt::format("rank {}: incomplete, nothing of it was saved", rank.rank);
  std::string text =
      fmt::format("rank {}: {} on disk", rank.rank, base::counted(*rank.events, "event"));
  if (rank.step) text += fmt::format(", now at step {}", *rank.step);
  if (rank.state != "running") text += fmt::format(", {}", rank.state);
  if (rank.complete) return text + ", complete";
  if (rank.dropped == 0) return text + ", incomplete";
  return text + fmt::format(", incomplete: {} dropped",
                            rank.dropped ? base::format_count(*rank.dropped) : "some");
}

std::string connected_ranks(const Status& status) {
  const auto connected = std::ranges::count_if(
      status.ranks, [](const RankStatus& rank) { return rank.pid.has_value(); });
  return status.world_size ? fmt::format("{} of {}", connected, *status.world_size) : "0";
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
  if (!status.capture) {
    print_line("No capture has begun.");
  } else if (status.ranks.empty()) {
    print_line("No rank has connected.");
  } else {
    for (const RankStatus& rank : status.ranks) print_line(describe_stopped(rank));
  }
  std::ranges::for_each(status.notes, print_line);
  if (status.exit_code) {
    print_line(fmt::format("The job has ended with status {}.", *status.exit_code));
  } else {
    const std::string capture =
        !status.capture
            ? ""
            : fmt::format("Capture {} {}. ", *status.capture,
                          status.capturing ? "closes when the ranks end their step" : "is stopped");
    print_line(capture +
               "The job is still running, and its steps are still recorded; --kill ends it.");
  }
  std::cout << "Run: " << base::printable(status.output) << '\n';
  return std::ranges::all_of(status.ranks,
                             [](const RankStatus& rank) { return rank.complete || !rank.chosen; })
             ? 0
             : 1;
}

int status(const Invocation& call) {
  const Status status =
      control::ask(control::choose_session(call.session),
                   {.verb = "status", .wants_activity = call.stacks, .wants_figures = call.json});
  if (call.json) {
    std::cout << control::to_json(status);
    return 0;
  }
  if (status.suspended) {
    print_line(fmt::format("Session {} is suspended; resume it with fg or: kill -CONT {}",
                           status.session, status.pid));
    return 0;
  }
  print_line(fmt::format("Session {} has run for {}. Ranks connected: {}. {}.", status.session,
                         base::format_seconds(status.elapsed), connected_ranks(status),
                         status.capturing
                             ? fmt::format("Capture {} is open", status.capture.value_or(0))
                             : "No capture is open"));
  std::vector<base::Row> rows{{"rank", "pid", "state", "step", "events", "dropped"}};
  for (const RankStatus& rank : status.ranks) {
    rows.push_back({std::to_string(rank.rank), rank.pid ? std::to_string(*rank.pid) : "-",
                    rank.state, count_or_dash(rank.step), count_or_dash(rank.events),
                    count_or_dash(rank.dropped)});
  }
  if (!status.ranks.empty()) std::cout << '\n' << base::format_table(rows, ">><>>>") << '\n';
  if (call.stacks) std::cout << stack_lines(status) << '\n';
  std::ranges::for_each(status.notes, print_line);
  std::cout << "Run: " << base::printable(status.output) << '\n';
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
                    base::shortened(command, 28)});
  }
  std::cout << (call.json         ? control::to_json(answers)
                : answers.empty() ? "You have no live session on this host.\n"
                                  : base::format_table(rows, "<>>><<", 64));
  return 0;
}

}  // namespace trainprof::cli
