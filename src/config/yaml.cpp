#include "config/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include "config/options.hpp"

namespace trainprof::config {
namespace {

// Text is quoted so that "4" and "true" stay text.
void emit(YAML::Emitter& out, const std::string& text) { out << YAML::DoubleQuoted << text; }
void emit(YAML::Emitter& out, std::monostate /*unset*/) { out << YAML::Null; }
void emit(YAML::Emitter& out, const auto& value) { out << value; }

}  // namespace

std::string to_yaml(const Settings& settings) {
  YAML::Emitter out;
  out << YAML::BeginMap << YAML::Key << "command" << YAML::Value << YAML::Flow << YAML::BeginSeq;
  for (const std::string& argument : settings.command) emit(out, argument);
  out << YAML::EndSeq;
  for (const auto& [key, value] : named_values(settings)) {
    out << YAML::Key << key << YAML::Value;
    std::visit([&](const auto& held) { emit(out, held); }, value);
  }
  out << YAML::EndMap;
  return std::string(out.c_str()) + '\n';
}

}  // namespace trainprof::config
