// Hangs, with their grouped stacks, for the terminal and JSON.
#pragma once

#include "analysis/result.hpp"
#include "report/json_writer.hpp"

namespace trainprof::report {

inline std::string hang_lines(const analysis::Result& /*result*/) { return ""; }
inline void write_hangs(JsonWriter& /*json*/, const analysis::Result& /*result*/) {}

}  // namespace trainprof::report
