// Finds what slows a job down, from the table of its steps. docs/findings.md has the rules.
#pragma once

#include "analysis/result.hpp"
#include "analysis/step_table.hpp"

namespace trainprof::analysis {

// Gives the ranks their stages and replicas.
void place_ranks(StepTable& table, const model::FoundLayout& layout,
                 const model::FactsByRank& facts = {});

// Adds findings after those that the attempt has, the most costly first, and sets `no_straggler`.
void diagnose(const StepTable& table, AttemptResult& attempt);

struct Diagnosis {
  std::vector<Finding> findings;
  std::optional<std::string> none_found;  // why there is no straggler
};

// From the steps alone.
Diagnosis diagnose(const StepTable& table);

}  // namespace trainprof::analysis
