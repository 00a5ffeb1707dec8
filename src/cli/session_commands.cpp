// The verbs that talk to a live session.
#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "control/client.hpp"
#include "control/registry.hpp"

namespace trainprof::cli {
namespace {

using control::RankStatus;
using control::Request;
using control::Status;

void print_line(std::string_view text) { std::cout << base::wrapped(base::printable(text)); }

std::string count_or_dash(std::optional<std::uint64_t> count) {
  return count ? base::format_count(*count) : "-";
}

std::string describe_stopped(const RankStatus& rank) {
  if (!rank.events) return fmt::format("rank {}: missing, it has not connected", rank.rank);
  std::string text =
      fmt::format("rank {}: {} on disk", rank.rank, base::counted(*rank.events, "event"));
  if (rank.step) text += fmt::format(", at step {}", *rank.step);
  if (rank.state != "running") text += fmt::format(", {}", rank.state);
  if (rank.complete) return text + ", complete";
  return text + fmt::format(", incomplete: {} dropped",
                            rank.dropped ? base::format_count(*rank.dropped) : "some");
}

std::string connected_ranks(const Status& status) {
  const auto connected = std::ranges::count_if(
      status.ranks, [](const RankStatus& rank) { return rank.pid.has_value(); });
  return status.world_size ? fmt::format("{} of {}", connected, *status.world_size) : "0";
}

}  // namespace

int stop(const Invocation& call) {
  const Status status = control::ask(control::choose_session(call.session),
                                     call.kill ? Request::kill : Request::stop);
  for (const RankStatus& rank : status.ranks) print_line(describe_stopped(rank));
  if (status.ranks.empty()) print_line("No rank has connected.");
  std::ranges::for_each(status.notes, print_line);
  print_line(status.exit_code ? fmt::format("The job has ended with status {}.", *status.exit_code)
                              : "The capture is stopped. The job is still running, and its steps "
                                "are still recorded; --kill ends it.");
  std::cout << "Run: " << base::printable(status.output) << '\n';
  return std::ranges::all_of(status.ranks, &RankStatus::complete) ? 0 : 1;
}

int status(const Invocation& call) {
  const Status status = control::ask(control::choose_session(call.session), Request::status);
  if (call.json) {
    std::cout << control::to_json(status);
    return 0;
  }
  print_line(fmt::format("Session {} has run for {}. Ranks connected: {}. The capture is {}.",
                         status.session, base::format_seconds(status.elapsed),
                         connected_ranks(status), status.capturing ? "open" : "closed"));
  std::vector<base::Row> rows{{"rank", "pid", "state", "step", "events", "dropped"}};
  for (const RankStatus& rank : status.ranks) {
    rows.push_back({std::to_string(rank.rank), rank.pid ? std::to_string(*rank.pid) : "-",
                    rank.state, count_or_dash(rank.step), count_or_dash(rank.events),
                    count_or_dash(rank.dropped)});
  }
  if (!status.ranks.empty()) std::cout << '\n' << base::format_table(rows, ">><>>>") << '\n';
  std::ranges::for_each(status.notes, print_line);
  std::cout << "Run: " << base::printable(status.output) << '\n';
  return 0;
}

int sessions(const Invocation& call) {
  std::vector<Status> answers;
  for (const std::string& name : control::live_sessions()) {
    base::say_if_fails([&] { answers.push_back(control::ask(name, Request::status)); });
  }
  std::vector<base::Row> rows{{"session", "pid", "ranks", "time", "capture", "command"}};
  for (const Status& status : answers) {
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
