// What the terminal summary says of the layout, throughput and MFU.
#pragma once

#include <string>
#include "analysis/result.hpp"

namespace trainprof::report {

inline std::string throughput_lines(const analysis::Result& /*result*/) { return ""; }

}  // namespace trainprof::report
