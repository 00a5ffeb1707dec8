// The part of the cross-rank tree that --select chooses.
#pragma once

#include "report/cross_rank.hpp"

namespace trainprof::report {

// Paths with dots, as "timers.forward.mean". Each chooses all that is below it, and a * stands for
// any text. No paths choose everything.
using Selection = std::vector<std::string>;

// Each of `lists` has paths between commas. Throws Error.
Selection parse_selection(const std::vector<std::string>& lists);

bool is_selected(const CrossRankLeaf& leaf, const Selection& selection);

// Throws Error for a path that is not in the tree.
void check_selection(const std::vector<analysis::RankResult>& ranks, const Selection& selection);

// The chosen leaves, for the terminal.
std::string selection_table(const std::vector<analysis::RankResult>& ranks,
                            const Selection& selection);

}  // namespace trainprof::report
