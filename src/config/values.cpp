#include "config/values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trainprof::config {
namespace {

constexpr std::array<std::string_view, 4> true_words{"true", "yes", "on", "1"};
constexpr std::array<std::string_view, 4> false_words{"false", "no", "off", "0"};

std::string lowered(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter != ' ')
      result += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

bool is_among(const std::array<std::string_view, 4>& words, std::string_view text) {
  return std::ranges::find(words, lowered(text)) != words.end();
}

[[noreturn]] void refuse(std::string_view text, std::string_view expected) {
  throw base::Error("expected {}, not \"{}\"", expected, base::shortened(text, 80));
}

}  // namespace

bool is_switch_value(std::string_view text) {
  return is_among(true_words, text) || is_among(false_words, text);
}

bool parse_switch(std::string_view text) {
  if (!is_switch_value(text)) refuse(text, "true or false");
  return is_among(true_words, text);
}

int parse_integer(std::string_view text, int min, int max) {
  const auto number = base::parse_whole_number(text);
  if (!number || *number < min || *number > max) {
    refuse(text, fmt::format("a whole number from {} to {}", min, max));
  }
  return static_cast<int>(*number);
}

std::uint64_t parse_size(std::string_view text, std::uint64_t min) {
  const std::string plain = lowered(text);
  double amount = 0;
  const auto [end, failure] = std::from_chars(plain.data(), plain.data() + plain.size(), amount);
  std::string_view unit(end);
  if (const std::size_t power = std::string_view("kmgt").find(*end); power != std::string::npos) {
    amount = std::ldexp(amount, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "ib" ? 2 : 1);
  }
  const bool is_in_range = amount >= static_cast<double>(min) && amount < 0x1p60;
  if (failure != std::errc{} || !(unit.empty() || unit == "b") || !is_in_range) {
    refuse(text, fmt::format("a size of at least {}, such as 500M or 2G", base::format_bytes(min)));
  }
  return static_cast<std::uint64_t>(amount);
}

std::string parse_text(std::string_view text, std::size_t max_bytes) {
  if (text.empty() || text.size() > max_bytes) {
    refuse(text, fmt::format("text of 1 to {} bytes", max_bytes));
  }
  return std::string(text);
}

std::string parse_session_name(std::string_view text) {
  if (text.empty() || text.size() > 64 || text.starts_with('.') || text.starts_with('-') ||
      text.find('/') != std::string_view::npos || base::printable(text) != text) {
    refuse(text,
           "a name of 1 to 64 bytes, without / or control characters, that starts with neither . "
           "nor -");
  }
  return std::string(text);
}

}  // namespace trainprof::config
