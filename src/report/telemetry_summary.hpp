// The terminal summary of telemetry files, which have statistics but no events.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::report {

std::string telemetry_summary(const analysis::Result& result);

// The first few notes.
std::string note_lines(const analysis::Result& result);

}  // namespace trainprof::report
