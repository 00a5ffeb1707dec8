// What the page shows of the stack samples: hotspots, and flame graphs of the job, of some ranks
// and of the findings. Their size is bounded, whatever the number of ranks and stacks.
#pragma once

#include "analysis/diff/diff.hpp"
#include "page/encoding.hpp"

namespace trainprof::page {

inline constexpr std::size_t max_graphed_ranks = 32;
inline constexpr std::size_t max_flame_bytes = 1'200'000;

// The ranks that get a graph of their own, in order: those that findings name, and then others
// from all over the job.
std::vector<const analysis::RankProfile*> graphed_ranks(const analysis::Result& result);

// Null for a job without samples. assets/sampled_stacks.js describes the members.
void write_sampled_stacks(JsonWriter& json, const analysis::Result& result);

// The table of a diff's lines; null without samples.
void write_changed_lines(JsonWriter& json, const analysis::Diff& diff);

}  // namespace trainprof::page
