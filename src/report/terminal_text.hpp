// Pieces of text that the terminal's summaries share.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::report {

// Made printable, and wrapped; no line at all for no text.
inline std::string paragraph(std::string_view text) {
  return text.empty() ? "" : base::wrapped(base::printable(text));
}

inline std::string format_ns(std::int64_t ns) { return base::format_seconds(base::to_seconds(ns)); }

// Without the return type, which is the same for all.
inline std::string kernel_label(std::string_view name) {
  return std::string(name.substr(name.starts_with("void ") ? 5 : 0));
}

// The entries with the largest `total`, the largest first.
template <typename Key, typename Sum, typename Total>
std::vector<std::pair<Key, Sum>> longest_of(const std::map<Key, Sum>& sums, Total Sum::*total,
                                            std::size_t max_rows) {
  std::vector<std::pair<Key, Sum>> longest(sums.begin(), sums.end());
  std::ranges::stable_sort(longest, std::greater{},
                           [&](const auto& entry) { return entry.second.*total; });
  longest.resize(std::min(longest.size(), max_rows));
  return longest;
}

}  // namespace trainprof::report
