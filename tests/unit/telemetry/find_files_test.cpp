#include "telemetry/find_files.hpp"

#include <doctest/doctest.h>

namespace trainprof::telemetry {

TEST_CASE("telemetry is known by its beginning") {
  for (const char* beginning :
       {R"({"hostname": "a", "timers": {"b)", R"({"rank0007": {"measurements": {)",
        R"([null, {"cuda_timers": {})", R"({"rank": 1, "hostname": null, "phases": {"da)"}) {
    CAPTURE(beginning);
    CHECK(content_of(beginning, false) == Content::telemetry);
  }
}

TEST_CASE("traces and reports are not telemetry, wherever they are cut") {
  for (const std::string_view other :
       {R"({"schemaVersion": 1, "traceEvents": [{"args": {"timers": {}}, "ts": -1.5e3}]})",
        R"([{"name": "timers", "args": {"timers": {}}, "ph": null}])",
        R"({"ranks": [{"rank": 0, "timers": {}}], "cross_rank": {"timers": {}}})",
        R"({"timers": true, "other": {}})"}) {
    for (std::size_t size = 1; size <= other.size(); ++size) {
      CAPTURE(other.substr(0, size));
      CHECK(content_of(other.substr(0, size), size == other.size()) == Content::other_json);
    }
  }
  CHECK(content_of("SQLite format 3", false) == Content::not_json);
  CHECK(content_of(R"({"a": )", true) == Content::not_json);
}

TEST_CASE("a name's rank is the number after its last \"rank\"") {
  CHECK(rank_in("telemetry_callback_rank0012.json") == 12);
  CHECK(rank_in("4_ranks.RANK-3.json") == 3);
  CHECK_FALSE(rank_in("telemetry_callback_all_ranks.json"));
  CHECK_FALSE(rank_in("rank"));
  CHECK_FALSE(rank_in("rank99999999999"));
}

}  // namespace trainprof::telemetry
