// The table of ranks, for a spreadsheet.
#pragma once

#include <ostream>
#include "analysis/result.hpp"

namespace trainprof::report {

inline void write_csv(std::ostream& /*out*/, const analysis::Result& /*result*/) {}

}  // namespace trainprof::report
