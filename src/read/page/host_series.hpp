// The ranks' memory and CPU time on their hosts, as series over time.
#pragma once

#include "analysis/result.hpp"
#include "page/encoding.hpp"

namespace trainprof::page {

// An array, without the series that no rank has a value for.
void write_host_series(JsonWriter& json, const analysis::AttemptResult& attempt);

}  // namespace trainprof::page
