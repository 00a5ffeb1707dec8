#include "page/encoding.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>

#include "base/text.hpp"

namespace trainprof::page {
namespace {

static_assert(std::endian::native == std::endian::little, "as in every browser");

void write_bytes(JsonWriter& json, std::string_view type, std::span<const std::byte> bytes) {
  json.record([&] {
    json.key("type").value(type);
    json.key("base64").verbatim('"' + base64(bytes) + '"');
  });
}

template <typename Narrow>
void write_as(JsonWriter& json, std::string_view type, std::span<const std::uint32_t> values) {
  const std::vector<Narrow> narrow(values.begin(), values.end());
  write_bytes(json, type, std::as_bytes(std::span(narrow)));
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("_-./:,+=@%").find(static_cast<char>(each)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  const bool is_printable = base::printable(word) == word;
  std::string text = is_printable ? "'" : "$'";
  for (const char each : word) {
    if (is_printable) {
      text += each == '\'' ? "'\\''" : std::string(1, each);
    } else if (each == ' ' || is_plain(each)) {
      text += each;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(each));
    }
  }
  return text + '\'';
}

}  // namespace

std::string base64(std::span<const std::byte> bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');  // OpenSSL adds a null
  ::EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                    reinterpret_cast<const unsigned char*>(bytes.data()),
                    static_cast<int>(bytes.size()));
  text.pop_back();
  return text;
}

void write_packed(JsonWriter& json, std::span<const float> values) {
  write_bytes(json, "f32", std::as_bytes(values));
}

void write_packed(JsonWriter& json, std::span<const std::uint32_t> values) {
  const std::uint32_t largest = values.empty() ? 0 : std::ranges::max(values);
  if (largest <= UINT8_MAX) return write_as<std::uint8_t>(json, "u8", values);
  if (largest <= UINT16_MAX) return write_as<std::uint16_t>(json, "u16", values);
  write_bytes(json, "u32", std::as_bytes(values));
}

void write_number(JsonWriter& json, std::optional<double> number) {
  number&& std::isfinite(*number) ? json.verbatim(fmt::format("{:.7g}", *number)) : json.null();
}

void write_text(JsonWriter& json, std::string_view text, std::size_t max_columns) {
  json.value(base::shortened(text, max_columns));
}

std::string escape_for_script(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (std::size_t found = 0; (found = json.find('<')) != std::string_view::npos;) {
    text.append(json.substr(0, found)).append("\\u003c");
    json.remove_prefix(found + 1);
  }
  return text.append(json);
}

std::string shell_line(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace trainprof::page
