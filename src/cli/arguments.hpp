// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"

namespace trainprof::cli {

enum class Verb : std::uint8_t { run, demo, start, stop, status, sessions, report, print_text };

struct Invocation {
  Verb verb = Verb::print_text;
  std::string text;  // help or the version
  config::Settings settings;
  config::StartSettings start;
  std::optional<std::string> session;
  std::string path;
  bool kill = false;
  bool json = false;
};

// `words` follow the program's name. Throws Error.
Invocation parse_arguments(std::vector<std::string> words);

}  // namespace trainprof::cli
