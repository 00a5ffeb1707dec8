// The parsed command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"

namespace trainprof::commands {

using Words = std::vector<std::string>;

enum class Verb : std::uint8_t {
  run,
  demo,
  start,
  stop,
  status,
  top,
  sessions,
  diff,
  report,
  export_file,
  mfu,
  topology,
  doctor,
  print_text
};

// The measurements that `trainprof mfu` is given.
struct Measured {
  int devices = 1;
  std::optional<double> tokens;
  double seconds = 1;
};

struct Invocation {
  Verb verb = Verb::print_text;
  std::string text;           // help, the version, the schema or completions
  config::Settings settings;  // of run, or the layout and model options of another command
  config::StartSettings start;
  std::optional<std::string> session;
  std::vector<std::string> paths;
  std::optional<std::string> csv;
  std::optional<std::string> html;
  std::optional<double> fail_slower;  // of diff, in percent
  std::optional<int> attempt;
  std::vector<std::string> select;  // paths into the cross-rank tree
  std::string output;               // of export, with the next two; empty lists mean all
  config::RankList ranks;
  config::StepWindows steps;
  Measured measured;
  int world_size = 1;  // of topology, with the next
  std::optional<int> rank;
  bool samples = false;
  bool stacks = false;
  bool full = false;
  bool kill = false;
  bool json = false;
};

// `words` follow the program's name. Throws Error.
Invocation parse_arguments(const Words& words);

}  // namespace trainprof::commands
