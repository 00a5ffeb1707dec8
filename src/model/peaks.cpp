#include "model/peaks.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace trainprof::model {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view table =
#include "peaks.csv.inc"
    ;

Words split(std::string_view text, char separator) {
  Words parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Words words_of(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text)
    plain += std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : ' ';
  Words words = split(plain, ' ');
  std::erase(words, "");
  return words;
}

Device parse_row(const Words& cells) {
  Device device{.name = cells.front(), .sources = cells.back()};
  for (const std::string& pattern : split(cells.at(1), '|'))
    device.patterns.push_back(words_of(pattern));
  for (std::size_t dtype = 0; dtype < dtype_names.size(); ++dtype) {
    const std::string& cell = cells.at(2 + dtype);
    double tflops = 0;
    std::from_chars(cell.data(), cell.data() + cell.size(), tflops);
    if (tflops > 0) device.peaks[dtype] = Peak{tflops * 1e12, !cell.ends_with('?')};
  }
  return device;
}

const std::vector<Device>& devices() {
  static const std::vector<Device> all = [] {
    std::vector<Device> rows;
    for (const std::string& line : split(table, '\n')) {
      if (!line.empty() && !line.starts_with('#')) rows.push_back(parse_row(split(line, ',')));
    }
    return rows;
  }();
  return all;
}

// Marks another chip or a share of one: "RTX 3090 Ti", "A100 MIG 1g.5gb", the virtual "A10-4Q".
bool changes_the_peak(std::string_view word) {
  constexpr std::array<std::string_view, 7> marks{"mig",    "grid", "ti",  "laptop",
                                                  "mobile", "d",    "lite"};
  const std::size_t digits = word.find_first_not_of("0123456789");
  const bool is_virtual = digits > 0 && digits == word.size() - 1 &&
                          std::string_view("abcq").find(word.back()) != std::string_view::npos;
  return is_virtual || std::ranges::count(marks, word) > 0;
}

bool matches(const Words& name, const Words& pattern) {
  const auto is_in_name = [&](const auto& word) { return std::ranges::count(name, word) > 0; };
  const auto is_stray_mark = [&](const auto& word) {
    return changes_the_peak(word) && std::ranges::count(pattern, word) == 0;
  };
  return std::ranges::all_of(pattern, is_in_name) && std::ranges::none_of(name, is_stray_mark);
}

}  // namespace

std::optional<std::string> plain_dtype(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> aliases{
      {{"float32", "fp32"},
       {"float", "fp32"},
       {"tfloat32", "tf32"},
       {"float16", "fp16"},
       {"half", "fp16"},
       {"bfloat16", "bf16"},
       {"float8", "fp8"}}};
  Words words = words_of(name);
  std::erase(words, "torch");
  if (words.empty()) return std::nullopt;
  std::string word = words.front();
  for (const auto& [alias, plain] : aliases) {
    if (word == alias) word = plain;
  }
  // float8_e4m3fn and its like have one rate.
  const bool is_whole = words.size() == 1 || word == "fp8";
  return is_whole && std::ranges::count(dtype_names, word) > 0 ? std::optional(word) : std::nullopt;
}

std::optional<Peak> Device::peak(std::string_view dtype) const {
  const auto* const found = std::ranges::find(dtype_names, dtype);
  return found == dtype_names.end() ? std::nullopt : peaks.at(found - dtype_names.begin());
}

const Device* find_device(std::string_view name) {
  const Words words = words_of(name);
  const Device* best = nullptr;
  std::size_t most_words = 0;
  for (const Device& device : devices()) {
    for (const Words& pattern : device.patterns) {
      if (pattern.size() <= most_words || !matches(words, pattern)) continue;
      best = &device;
      most_words = pattern.size();
    }
  }
  return best;
}

}  // namespace trainprof::model
