// The page's timelines: a few steps of the captures, within a fixed budget.
#pragma once

#include "analysis/result.hpp"
#include "page/course.hpp"

namespace trainprof::page {

// With their names, and the shading of what is left out, these take under 1.5 MB.
inline constexpr std::size_t max_timeline_slices = 50'000;
inline constexpr std::size_t max_timeline_name_bytes = 250'000;

// Null without a capture that has events. `paths` are the inputs, for the export command.
void write_timeline(JsonWriter& json, const analysis::Result& result, const Course& course,
                    const std::vector<std::string>& paths);

}  // namespace trainprof::page
