// The keys of the JSON report that tell of the parallel layout and of throughput.
#pragma once

#include "analysis/result.hpp"
#include "report/json_writer.hpp"

namespace trainprof::report {

inline void write_coordinates(JsonWriter& json, const analysis::RankResult& /*rank*/) {
  json.key("coordinates").null();
}
// Keys at the report's top level.
inline void write_layout_and_throughput(JsonWriter& json, const analysis::Result& result) {
  json.key("throughput").object([&] {
    json.key("tokens_per_second").value(result.tokens_per_second);
    for (const char* unmeasured : {"flops_per_second", "mfu", "hfu"}) json.key(unmeasured).null();
  });
}

}  // namespace trainprof::report
