// The evidence in the terminal summary. Each is empty if it has no data.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::report {

struct ShownRanks {
  std::vector<const analysis::RankResult*> ranks;
  std::string rest;  // a line that counts the others
};

// The few ranks that a table shows: those at fault, and others of every pipeline stage to compare
// them with, even if that takes more than `max_rows`.
ShownRanks telling_ranks(const analysis::AttemptResult& attempt, std::size_t max_rows,
                         bool (*has_data)(const analysis::RankResult&));

// A few ranks' median step and phases.
std::string step_table(const analysis::AttemptResult& attempt);

// A line for each of the first few captures; none for one that simply lasted the whole job.
std::string capture_lines(const std::vector<analysis::CaptureResult>& captures);

// The ranges and timers that took the longest, over all ranks.
std::string longest_ranges(const analysis::AttemptResult& attempt);

}  // namespace trainprof::report
