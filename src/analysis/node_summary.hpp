// What the report says of a job's nodes: which ranks they hold, and what is missing with them.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

// The last step of analysis.
void describe_nodes(const model::RecordedJob& run, Result& result);

// In the job's nodes. Nothing for a missing rank, and for a job that has none.
std::optional<std::size_t> node_of(const RankResult& rank);

// Whether the run has only the steps of the rank, which its leader kept.
bool is_summary_only(const RankResult& rank);

}  // namespace trainprof::analysis
