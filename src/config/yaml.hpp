// Settings as YAML.
#pragma once

#include "config/settings.hpp"

namespace trainprof::config {

std::string to_yaml(const Settings& settings);

}  // namespace trainprof::config
