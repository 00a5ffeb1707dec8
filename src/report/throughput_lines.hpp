// What the terminal summary says of the layout, throughput and MFU.
#pragma once

#include <string>

#include "analysis/result.hpp"

namespace trainprof::report {

// Empty if nothing is known of any.
std::string throughput_lines(const analysis::Result& result);

}  // namespace trainprof::report
