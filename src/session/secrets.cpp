#include "session/secrets.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace trainprof::session {
namespace {

constexpr std::string_view mask = "***";
constexpr std::size_t nowhere = std::string_view::npos;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-' ||
         letter == '.';
}

// Training has tokens, keys and passes of its own. Any other kind may be a secret.
bool is_training_term(std::string plain) {
  std::ranges::replace_if(
      plain, [](char each) { return each == '-' || each == '.'; }, '_');
  plain.insert(0, "_");
  constexpr std::array terms{"_bos_token",  "_eos_token",     "_eod_token",     "_eot_token",
                             "_pad_token",  "_padding_token", "_unk_token",     "_sep_token",
                             "_cls_token",  "_mask_token",    "_special_token", "_start_token",
                             "_stop_token", "_end_token",     "_image_token",   "_per_token",
                             "_input_key",  "_output_key",    "_text_key",      "_label_key",
                             "_prompt_key", "_forward_pass",  "_backward_pass"};
  return std::ranges::any_of(terms, [&](const char* term) { return plain.ends_with(term); });
}

// By its end, so that --tokenizer and --max-tokens stay readable.
bool is_secret_name(std::string_view name) {
  std::string plain;
  for (const char letter : name)
    plain += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  constexpr std::array endings{"token",      "secret",        "password",   "passwd",
                               "passphrase", "-pass",         "_pass",      "key",
                               "auth",       "authorization", "credential", "credentials"};
  return std::ranges::any_of(endings,
                             [&](const char* ending) { return plain.ends_with(ending); }) &&
         !is_training_term(plain);
}

bool is_token(std::string_view word) {
  constexpr std::array starts{"hf_", "sk-", "ghp_", "github_pat_", "glpat-", "AKIA"};
  return word.size() >= 20 && word.find('.') == nowhere &&
         std::ranges::any_of(starts, [&](const char* start) { return word.starts_with(start); });
}

// The length of the shell word or quoted string at the start of `text`.
std::size_t value_size(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) {
    return std::min(text.find(text[0], 1), text.size() - 1) + 1;
  }
  return std::min(text.find_first_of(" \t\n;&\"'"), text.size());
}

// Where the secret that follows `name` lies in `rest`: its offset and size.
std::pair<std::size_t, std::size_t> secret_after(std::string_view name, std::string_view rest,
                                                 bool is_whole_argument) {
  if (rest.starts_with("://")) {
    const std::string_view authority = rest.substr(3, rest.find_first_of("/ ", 3) - 3);
    const std::size_t at = authority.rfind('@');
    return {3, at == nowhere ? 0 : at};
  }
  const bool is_bearer = name == "Bearer";
  if (!is_secret_name(name) && !is_bearer) return {0, 0};
  if (rest.starts_with('=') && is_whole_argument) return {1, rest.size() - 1};
  const bool has_value = rest.starts_with('=') || rest.starts_with(':') ||
                         rest.starts_with("\":") ||
                         (rest.starts_with(' ') && (name.starts_with('-') || is_bearer));
  const std::size_t start = rest.find_first_not_of("=: ", rest.starts_with('"') ? 1 : 0);
  if (!has_value || start == nowhere || rest.substr(start).starts_with("Bearer ")) return {0, 0};
  return {start, value_size(rest.substr(start))};
}

std::string mask_within(std::string_view text) {
  std::string masked;
  while (!text.empty()) {
    const auto size =
        static_cast<std::size_t>(std::ranges::find_if_not(text, is_name_letter) - text.begin());
    if (size == 0) {
      masked += text[0];
      text.remove_prefix(1);
      continue;
    }
    const std::string_view word = text.substr(0, size);
    text.remove_prefix(size);
    const auto [offset, secret_size] =
        secret_after(word, text, masked.empty() && word.starts_with('-'));
    masked += is_token(word) ? mask : word;
    if (secret_size == 0) continue;
    masked.append(text.substr(0, offset)).append(mask);
    text.remove_prefix(offset + secret_size);
  }
  return masked;
}

}  // namespace

std::vector<std::string> mask_secrets(const std::vector<std::string>& command) {
  std::vector<std::string> masked;
  std::string_view previous;
  for (const std::string& argument : command) {
    const bool is_secret_value = previous.starts_with('-') && is_secret_name(previous) &&
                                 std::ranges::all_of(previous, is_name_letter) &&
                                 !argument.starts_with("--");
    masked.push_back(is_secret_value ? std::string(mask) : mask_within(argument));
    previous = argument;
  }
  return masked;
}

}  // namespace trainprof::session
