// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"

namespace trainprof::cli {

enum class Verb : std::uint8_t {
  run,
  demo,
  start,
  stop,
  status,
  sessions,
  report,
  export_timeline,
  doctor,
  print_text
};

struct Invocation {
  Verb verb = Verb::print_text;
  std::string text;  // help or the version
  config::Settings settings;
  config::StartSettings start;
  std::optional<std::string> session;
  std::vector<std::string> paths;
  std::optional<std::string> csv;
  std::vector<std::string> select;  // paths into the cross-rank tree
  std::string output;               // of export, with the next two; empty lists mean all
  config::RankList ranks;
  config::StepWindows steps;
  bool kill = false;
  bool json = false;
};

// `words` follow the program's name. Throws Error.
Invocation parse_arguments(std::vector<std::string> words);

}  // namespace trainprof::cli
