#include "control/merge_status.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace trainprof::control {
namespace {

TEST_CASE("merged statuses tell the best that any knows of each rank and node, in any order") {
  std::vector<Status> parts{
      {.session = "a",
       .world_size = 2,
       .ranks = {{0, "running", "h", 10}, {1, "missing"}, {2, "missing"}},
       .nodes = {{"0", "h", "reached"}, {"9", {}, "absent"}, {"10", "j", "unreachable"}},
       .notes = {"twice"}},
      {.session = "b",
       .capturing = true,
       .ranks = {{2, "exited", "i", 12}, {1, "killed", "i", 11}},
       .nodes = {{"0", "h", "ended"}, {"9", "i", "unreachable"}},
       .notes = {"twice", "once"}},
      {.session = "c",
       .world_size = 4,
       .ranks = {{1, "running", "j", 21}},
       .nodes = {{"10", "j", "ended"}}}};
  do {
    const Status whole = merge(parts);
    std::string told;
    for (const RankStatus& rank : whole.ranks) told += std::to_string(rank.pid.value()) + ' ';
    for (const NodeStatus& node : whole.nodes) told += node.name + '=' + node.state + ' ';
    CHECK(told == "10 21 12 0=reached 9=unreachable 10=ended ");
    CHECK(whole.session == parts.front().session);
    CHECK(whole.world_size == 4);
    CHECK(whole.capturing);
    CHECK(whole.notes == std::vector<std::string>{"twice", "once"});
  } while (std::ranges::next_permutation(parts, {}, &Status::session).found);
}

}  // namespace
}  // namespace trainprof::control
