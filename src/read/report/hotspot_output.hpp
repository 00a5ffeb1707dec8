// The lines that samples point to, for the terminal and the JSON report.
#pragma once

#include "analysis/result.hpp"
#include "report/json_writer.hpp"

namespace trainprof::report {

// A finding's first hotspot, indented, or all of them. Empty if it has none.
std::string hotspot_lines(const analysis::Finding& finding, bool has_all);
// The job's longest lines within its steps, as a table.
std::string longest_lines(const analysis::Profile& profile, std::size_t max_rows);

void write_hotspots(JsonWriter& json, std::span<const analysis::Hotspot> hotspots);
// The counts of samples; null without any.
void write_sampling(JsonWriter& json, const analysis::Profile& profile);

}  // namespace trainprof::report
