#include "analysis/missing_rank.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace trainprof::analysis {

std::optional<Finding> find_missing_ranks(const model::Attempt& attempt, bool is_live) {
  const std::vector<int> missing = attempt.missing_ranks();
  if (missing.empty()) return std::nullopt;
  const bool is_one = missing.size() == 1;
  return Finding{.kind = "missing_rank",
                 .ranks = missing,
                 .message = fmt::format("{} {} {} missing: {} {}.", is_one ? "Rank" : "Ranks",
                                        base::format_ranks(missing), is_one ? "is" : "are",
                                        is_one ? "it" : "they",
                                        !is_live ? "never connected"
                                        : is_one ? "has not connected yet"
                                                 : "have not connected yet"),
                 .advice = std::string(how_ranks_connect)};
}

}  // namespace trainprof::analysis
