#include "config/gather.hpp"

namespace trainprof::config {

Settings gather_settings(const std::vector<Flag>& flags, std::vector<std::string> command) {
  Settings settings;
  for (const Flag& flag : flags) {
    const std::string name = "--" + flag.option->name;
    in_context(name, [&] { flag.option->set(settings, flag.value); });
    settings.origins[flag.option->key()] = name;
  }
  if (settings.config) throw base::Error("--config is not available");
  settings.command = std::move(command);
  return settings;
}

}  // namespace trainprof::config
