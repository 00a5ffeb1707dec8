// The options of `trainprof run`, each declared once. Flags, help, and the settings that are
// printed and stored all come from this list.
#pragma once

#include <functional>

#include "base/value.hpp"
#include "config/settings.hpp"

namespace trainprof::config {

struct Option {
  std::string name;                  // the long flag, without its dashes
  std::vector<std::string> aliases;  // other flags, with theirs
  std::string value_name;            // empty for a switch, whose true or false may be left out
  std::string help;
  std::function<void(Settings&, std::string_view)> set;  // throws Error
  std::function<base::Value(const Settings&)> get;

  bool is_switch() const { return value_name.empty(); }
  // The name in YAML and JSON: with underscores.
  std::string key() const;
};

const std::vector<Option>& run_options();

// Checks the options against each other. Throws Error.
void validate(const Settings& settings);

base::NamedValues named_values(const Settings& settings);

}  // namespace trainprof::config
