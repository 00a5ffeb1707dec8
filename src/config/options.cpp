#include "config/options.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "config/values.hpp"

namespace trainprof::config {
namespace {

constexpr int max_ranks = 131072;

template <typename T>
base::Value to_value(const T& value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<std::int64_t>(value);
  } else {
    return value;
  }
}

template <typename T>
base::Value to_value(const std::optional<T>& value) {
  return value ? to_value(*value) : base::Value{};
}

template <typename Field, typename Parse>
Option option(Option described, Field Settings::*field, Parse parse) {
  described.set = [=](Settings& settings, std::string_view text) { settings.*field = parse(text); };
  described.get = [=](const Settings& settings) { return to_value(settings.*field); };
  return described;
}

auto integer(int min, int max) {
  return [=](std::string_view text) { return parse_integer(text, min, max); };
}

auto text_up_to(std::size_t max_bytes) {
  return [=](std::string_view text) { return parse_text(text, max_bytes); };
}

}  // namespace

std::string Option::key() const {
  std::string result = name;
  std::ranges::replace(result, '-', '_');
  return result;
}

const std::vector<Option>& run_options() {
  static const std::vector<Option> options{
      option({"output", {"-o"}, "DIR", "Folder for the run (trainprof-runs/SESSION)"},
             &Settings::output, text_up_to(4000)),
      option({"force-overwrite", {"-f"}, "", "Replace the run that is already there"},
             &Settings::force_overwrite, parse_switch),
      option({"session", {"--session-new"}, "NAME", "Name for status and stop (date or job id)"},
             &Settings::session, parse_session_name),
      option({"step-range", {}, "NAME", "Take steps from this NVTX range"}, &Settings::step_range,
             text_up_to(1024)),
      option({"max-detail", {}, "SIZE", "Close the capture at this size on disk (1G)"},
             &Settings::max_detail,
             [](std::string_view text) { return parse_size(text, 64 << 10); }),
      option({"nproc-per-node",
              {"--nproc_per_node"},
              "N",
              "Start N ranks of COMMAND, as torchrun would"},
             &Settings::nproc_per_node, integer(1, 1024)),
      option({"nnodes", {}, "N", "Number of nodes (1)"}, &Settings::nnodes, integer(1, max_ranks)),
      option({"node-rank", {"--node_rank"}, "K", "Which node this is (0)"}, &Settings::node_rank,
             integer(0, max_ranks - 1)),
      option({"master-addr", {"--master_addr"}, "HOST", "Address of rank 0's node (127.0.0.1)"},
             &Settings::master_addr, text_up_to(255)),
      option(
          {"master-port", {"--master_port"}, "PORT", "Port there (any free; 29500 for many nodes)"},
          &Settings::master_port, integer(1, 65535)),
      option({"dry-run", {}, "", "Print the settings as YAML and start nothing"},
             &Settings::dry_run, parse_switch),
  };
  return options;
}

void validate(const Settings& settings) {
  if (settings.command.empty()) {
    throw base::Error("no command to run; put it last: trainprof run [OPTIONS] -- COMMAND...");
  }
  if (!settings.nproc_per_node) {
    if (!settings.nnodes && !settings.node_rank && !settings.master_addr && !settings.master_port)
      return;
    throw base::Error(
        "--nnodes, --node-rank, --master-addr and --master-port need --nproc-per-node; "
        "if they are for torchrun, put them after its name");
  }
  const int nodes = settings.nnodes.value_or(1);
  if (settings.node_rank.value_or(0) >= nodes) {
    throw base::Error("--node-rank {} needs --nnodes of at least {}; nodes count from 0",
                      settings.node_rank.value_or(0), settings.node_rank.value_or(0) + 1);
  }
  if (nodes * *settings.nproc_per_node > max_ranks) {
    throw base::Error("--nnodes {} with --nproc-per-node {} is more than the limit of {} ranks",
                      nodes, *settings.nproc_per_node, max_ranks);
  }
  if (nodes > 1 && !settings.master_addr) {
    throw base::Error("--nnodes {} needs --master-addr, the address of node 0", nodes);
  }
}

base::NamedValues named_values(const Settings& settings) {
  base::NamedValues values;
  for (const Option& each : run_options()) {
    if (each.name != "dry-run") values.emplace_back(each.key(), each.get(settings));
  }
  return values;
}

}  // namespace trainprof::config
