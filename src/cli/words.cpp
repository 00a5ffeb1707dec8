#include "cli/words.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/options.hpp"
#include "config/values.hpp"

namespace trainprof::cli {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> typographic_dashes{
    {{"\u2013", "an en dash (U+2013)"},
     {"\u2014", "an em dash (U+2014)"},
     {"\u2212", "a minus sign (U+2212) for a dash"},
     {"\u2010", "a typographic dash (U+2010)"},
     {"\u2011", "a non-breaking dash (U+2011)"},
     {"\u2012", "a figure dash (U+2012)"},
     {"\uFF0D", "a full-width dash (U+FF0D)"}}};

const config::Option& find_option(const std::string& flag) {
  std::vector<std::string> known;
  for (const config::Option& option : config::run_options()) {
    known.push_back("--" + option.name);
    if (flag == known.back() || std::ranges::count(option.aliases, flag) > 0) return option;
  }
  refuse_unknown_word(flag, "run", known);
}

}  // namespace

void refuse_typographic_dash(const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  std::string plain = flag;
  std::string_view found;
  for (const auto& [dash, name] : typographic_dashes) {
    for (std::size_t at = 0; (at = plain.find(dash, at)) != std::string::npos;) {
      plain.replace(at, dash.size(), "-");
      if (found.empty()) found = name;
    }
  }
  if (found.empty() || !plain.starts_with('-')) return;
  plain.erase(0, plain.find_first_not_of('-'));
  throw base::Error(
      "\"{}\" has {}, as text copied from a document often does; type it with plain hyphens: {}{}",
      base::shortened(flag, 80), found, plain.size() == 1 ? "-" : "--", plain);
}

void refuse_unknown_word(const std::string& word, const std::string& verb,
                         const std::vector<std::string>& known) {
  const std::string name = word.substr(0, word.find('='));
  const char* what = name.starts_with('-') ? "unknown option"
                     : verb.empty()        ? "unknown command"
                                           : "unexpected argument";
  const auto nearest = base::nearest_word(name, known);
  throw base::Error("{} \"{}\"; {}", what, base::shortened(name, 80),
                    nearest
                        ? fmt::format("did you mean \"{}\"?", *nearest)
                        : fmt::format("see: trainprof {}{}--help", verb, verb.empty() ? "" : " "));
}

RunWords split_run_words(const std::vector<std::string>& words) {
  RunWords split;
  auto next = words.begin();
  while (next != words.end()) {
    refuse_typographic_dash(*next);
    if (!next->starts_with('-')) break;
    const std::string& word = *next++;
    if (word == "--") break;
    if (word == "-h" || word == "--help") return {{"--help"}};

    const bool is_short = !word.starts_with("--");
    const std::size_t flag_size = is_short ? 2 : word.find('=');
    const bool is_mistyped_long = is_short && word.size() > 2 && word[1] != 'o' && word[2] != '=';
    const config::Option& option = find_option(is_mistyped_long ? word : word.substr(0, flag_size));
    std::string value;
    if (flag_size < word.size()) {
      value = word.substr(flag_size + (word[flag_size] == '=' ? 1 : 0));
    } else if (option.is_switch()) {
      // A last `true` is the command of that name.
      const bool has_value = words.end() - next > 1 && config::is_switch_value(*next);
      value = has_value ? *next++ : "true";
    } else if (next != words.end() && !next->starts_with("--")) {
      value = *next++;
    }
    if (value.empty()) throw base::Error("--{} needs a value: {}", option.name, option.help);
    split.options.push_back(fmt::format("--{}={}", option.name, value));
  }
  split.command.assign(next, words.end());
  return split;
}

}  // namespace trainprof::cli
