#include "cluster/launcher_words.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/processes.hpp"
#include "base/text.hpp"

namespace trainprof::cluster {

std::optional<std::string> variable(const model::Variables& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

std::optional<int> small_number(const std::optional<std::string>& text) {
  const auto value = base::parse_whole_number(text.value_or(""));
  if (!value || *value > model::max_world_size) return std::nullopt;
  return static_cast<int>(*value);
}

std::uint32_t stable_hash(std::string_view text) {
  std::uint32_t hash = 2166136261;  // FNV-1a
  for (const unsigned char byte : text) hash = (hash ^ byte) * 16777619;
  return hash;
}

std::string name_part(std::string_view text) {
  std::string name(text.substr(0, 40));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
  return name == text ? name : fmt::format("{:.31}-{:08x}", name, stable_hash(text));
}

std::string name_of_address(const std::string& host, int port) {
  const bool is_loopback = host == "localhost" || host.starts_with("127.") || host == "::1";
  std::string name = is_loopback || host == "0.0.0.0" ? base::host_name() : host;
  if (name.find_first_not_of("0123456789.") != std::string::npos)
    name.resize(std::min(name.size(), name.find('.')));
  return fmt::format("{}-{}", name_part(name), port);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace trainprof::cluster
