#include "exporters/names.hpp"

namespace trainprof::exporters {
namespace {

// The length of the character that `text` begins with, or 0. The C library would not do: it lets
// numbers beyond U+10FFFF through.
std::size_t character_size(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (byte(0) < 0x80) return byte(0) == 0 ? 0 : 1;
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;
  const std::size_t size = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  if (text.size() < size) return 0;
  std::uint32_t code = byte(0) & (0x7FU >> size);
  for (std::size_t index = 1; index < size; ++index) {
    if ((byte(index) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(index) & 0x3FU);
  }
  const bool is_overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return is_overlong || is_surrogate || code > 0x10FFFF ? 0 : size;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    result += size == 0 ? "\uFFFD" : text.substr(0, size);
    text.remove_prefix(size == 0 ? 1 : size);
  }
  return result;
}

NameIndex Names::add(std::string_view text, std::string_view domain, std::string_view unit) {
  const auto [entry, is_new] = indexes_.try_emplace({valid_utf8(text), valid_utf8(domain), unit},
                                                    static_cast<NameIndex>(by_index_.size()));
  if (is_new) by_index_.push_back(&entry->first);
  return entry->second;
}

}  // namespace trainprof::exporters
