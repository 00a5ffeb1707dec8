#include "sampler/host_text.hpp"

#include <charconv>

#include "base/files.hpp"

namespace trainprof::sampler {

std::string host_text(const std::string& path) {
  constexpr std::size_t max_bytes = 1 << 20;
  return base::read_file(path, max_bytes).value_or("");
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::optional<std::int64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> number_named(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at == 0 || text[at - 1] == '\n') && (rest.starts_with(' ') || rest.starts_with('\t')))
      return leading_number(rest);
  }
  return std::nullopt;
}

std::int64_t id_of(std::string_view bytes) {
  return static_cast<std::int64_t>(std::hash<std::string_view>()(bytes) % (1U << 27));
}

}  // namespace trainprof::sampler
