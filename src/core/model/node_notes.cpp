#include "model/node_notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <set>
#include "base/text.hpp"

namespace trainprof::model {
namespace {

std::optional<int> number_of(const Node& node) {
  const auto number = base::parse_whole_number(node.name);
  return number && *number < max_world_size ? std::optional<int>(*number) : std::nullopt;
}

std::string list_of(const std::vector<const Node*>& nodes) {
  constexpr std::size_t max_named = 3;
  std::set<int> numbers;
  std::vector<std::string_view> names;
  for (const Node* node : nodes) {
    if (const auto number = number_of(*node)) {
      numbers.insert(*number);
    } else {
      names.push_back(node->name);
    }
  }
  const std::string numbered = base::format_ranks({numbers.begin(), numbers.end()});
  if (!numbers.empty()) names.insert(names.begin(), numbered);
  const std::size_t named = std::min(names.size(), max_named);
  return fmt::format("{}{}", fmt::join(std::span(names).first(named), ", "),
                     named < names.size() ? fmt::format(" and {} more", names.size() - named) : "");
}

std::vector<const Node*> nodes_where(const Job& job, const auto& holds) {
  std::vector<const Node*> found;
  for (const Node& node : job.nodes) {
    if (holds(node)) found.push_back(&node);
  }
  return found;
}

std::string describe(const AbsentNodes& absent, const Job& job) {
  const bool is_one = absent.count == 1;
  std::string subject = base::counted(absent.count, "node");
  if (!absent.numbers.empty()) {
    subject = fmt::format("Node{} {}", is_one ? "" : "s", base::format_ranks(absent.numbers));
  } else if (absent.has_leader && is_one) {
    subject = "The leading node";
  }
  const bool is_live = std::ranges::any_of(job.nodes, &Node::is_live);
  if (is_live && !absent.has_leader)
    return fmt::format("{} {} not joined yet.", subject, is_one ? "has" : "have");
  return fmt::format(
      "{} {} missing. If {} recorded on another disk, copy {} here and name all the folders: "
      "trainprof report RUN_A RUN_B",
      subject, is_one ? "is" : "are", is_one ? "it" : "they", is_one ? "its run" : "their runs");
}

}  // namespace

std::string name_nodes(const std::vector<const Node*>& nodes, const Job& job) {
  const Node& first = *nodes.front();
  std::string text = fmt::format("node{} {}", nodes.size() == 1 ? "" : "s", list_of(nodes));
  if (nodes.size() == 1 && !first.host.empty() && first.host != first.name)
    text += fmt::format(" ({})", first.host);
  const auto is_earlier = [&](const Node* node) { return node->launch != job.nodes.back().launch; };
  if (std::ranges::all_of(nodes, is_earlier)) text += " before the job was requeued";
  return text;
}

AbsentNodes absent_nodes(const Job& job) {
  if (job.nodes.empty()) return {};
  AbsentNodes absent{.has_leader = true};
  std::set<std::string_view> names;
  std::set<int> numbers;
  for (const Node& node : job.nodes) {
    if (node.launch != job.nodes.back().launch) continue;
    absent.has_leader = absent.has_leader && !node.is_leader;
    names.insert(node.name);
    if (const auto number = number_of(node)) numbers.insert(*number);
  }
  // A leader outside the launcher has a name, and is none of the nodes that the launcher numbered.
  if (!numbers.empty() && numbers.size() + 1 >= names.size()) {
    for (int number = 0; number < job.expected_nodes.value_or(0); ++number) {
      if (!numbers.contains(number)) absent.numbers.push_back(number);
    }
    absent.count = absent.numbers.size();
  } else {
    absent.count = std::max<std::ptrdiff_t>(job.expected_nodes.value_or(0) - std::ssize(names), 0);
  }
  if (absent.has_leader) absent.count = std::max<std::size_t>(absent.count, 1);
  return absent;
}

std::vector<std::string> notes_on_nodes(const Job& job, const NodeNames& unread) {
  std::vector<std::string> notes;
  if (const AbsentNodes absent = absent_nodes(job); absent.count > 0)
    notes.push_back(describe(absent, job));
  const auto note = [&](const auto& holds, fmt::format_string<std::string> text) {
    const std::vector<const Node*> nodes = nodes_where(job, holds);
    if (!nodes.empty()) notes.push_back(fmt::format(text, name_nodes(nodes, job)));
  };
  const auto is_unfinished = [&](const Node& node) {
    return !node.is_live && !node.exit_code && !unread.contains({node.launch, node.name});
  };
  note([&](const Node& node) { return is_unfinished(node) && !node.is_summary_only; },
       "The recording of {} is unfinished: trainprof was killed there, or is still running on "
       "another host. It holds what happened up to a second before its end.");
  note([&](const Node& node) { return is_unfinished(node) && node.is_summary_only; },
       "The leader did not hear {} end: trainprof was killed, the network failed, or the job went "
       "on there. Later steps may be missing.");
  note([](const Node& node) { return node.is_summary_only; },
       "Of {} this has only the steps that the leader kept. For lines of code, timers, ranges "
       "and captures, copy the run's folder from there and name all the folders: trainprof report "
       "RUN_A RUN_B");
  return notes;
}

namespace {

constexpr std::array common_settings{
    "step_range", "steps", "capture_range", "ranks", "one_per_stage", "backend", "tp", "pp", "cp",
    "ep",         "dp"};

base::Value setting(const Job& job, std::string_view name) {
  const auto found = std::ranges::find(job.settings, name, &base::NamedValues::value_type::first);
  return found == job.settings.end() ? base::Value{} : found->second;
}

void note_other_options(std::span<const RecordedJob> parts, RecordedJob& run) {
  std::set<std::string> flags;
  std::vector<const Node*> nodes;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const Job& job = parts[index].job;
    if (job.settings.empty() || job.nodes.front().launch != run.job.nodes.back().launch) continue;
    std::vector<std::string> differing;
    for (const char* name : common_settings) {
      if (setting(job, name) != setting(run.job, name)) differing.emplace_back(name);
    }
    if (job.expected_nodes && job.expected_nodes != run.job.expected_nodes)
      differing.emplace_back("nnodes");
    if (!differing.empty()) nodes.push_back(&run.job.nodes[index]);
    for (std::string& name : differing) {
      std::ranges::replace(name, '_', '-');
      flags.insert("--" + name);
    }
  }
  if (nodes.empty()) return;
  run.job.notes.push_back(fmt::format("Options differ on {}: {}. Give all nodes the same.",
                                      name_nodes(nodes, run.job), fmt::join(flags, ", ")));
}

void note_nodes_without_ranks(RecordedJob& run) {
  std::set<const Node*> stepping;
  for (const Process& process : run.processes) {
    if (process.identity.rank || process.identity.node_rank) return;
    if (process.last_step > 0) stepping.insert(&run.job.nodes[process.node]);
  }
  if (run.job.expected_nodes < 2 || stepping.size() < 2) return;
  run.job.notes.push_back(fmt::format(
      "The processes of {} have no rank, so all count as rank 0. Set RANK and WORLD_SIZE, or give "
      "--nproc-per-node 1.",
      name_nodes({stepping.begin(), stepping.end()}, run.job)));
}

}  // namespace

void note_disagreements(std::span<const RecordedJob> parts, RecordedJob& run) {
  note_nodes_without_ranks(run);
  note_other_options(parts, run);
}

}  // namespace trainprof::model
