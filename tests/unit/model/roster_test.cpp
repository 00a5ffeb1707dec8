#include "model/roster.hpp"

#include <doctest/doctest.h>

using namespace trainprof::model;

namespace {

Process lived(int pid, Identity identity, int from_s, int to_s, std::uint64_t steps = 0) {
  return {.pid = pid,
          .identity = identity,
          .start_ns = from_s * 1'000'000'000LL,
          .end_ns = to_s * 1'000'000'000LL,
          .last_step = steps};
}

}  // namespace

TEST_CASE("a launcher and loaders that inherit RANK are not ranks") {
  const std::vector processes{lived(1, {}, 0, 9), lived(2, {0, 2}, 1, 8), lived(3, {1, 2}, 1, 8),
                              lived(4, {0, 2}, 2, 7), lived(5, {1, 2}, 2, 7)};
  const Roster roster = make_roster(processes, {});
  REQUIRE(roster.attempts.size() == 1);
  CHECK(roster.attempts[0].ranks.at(0)->pid == 2);
  CHECK(roster.attempts[0].ranks.at(1)->pid == 3);
  CHECK(roster.others.size() == 3);
}

TEST_CASE("the process that makes steps is the rank, even if its wrapper came first") {
  const std::vector processes{lived(1, {}, 0, 9), lived(2, {}, 1, 8, 40)};
  CHECK(make_roster(processes, {}).main_attempt().ranks.at(0)->pid == 2);
}

TEST_CASE("restarts are kept apart, with or without a restart count") {
  const int restart = 1;
  for (const int count : {0, restart}) {
    const std::vector processes{lived(1, {0, 1}, 0, 3, 5),
                                lived(2, {.rank = 0, .world_size = 1, .restart = count}, 3, 9, 2)};
    const Roster roster = make_roster(processes, {});
    CHECK(roster.attempts.size() == 2);
    CHECK(roster.main_attempt().ranks.at(0)->pid == 2);
  }
}

TEST_CASE("an evaluation that follows training does not hide it") {
  const std::vector processes{lived(1, {}, 0, 3, 5), lived(2, {}, 4, 9)};
  CHECK(make_roster(processes, {}).main_attempt().ranks.at(0)->pid == 1);
}

TEST_CASE("the second node's ranks alone list the first node's as missing") {
  const std::vector processes{lived(1, {.world_size = 4, .local_rank = 0, .node_rank = 1}, 0, 1),
                              lived(2, {.world_size = 4, .local_rank = 1, .node_rank = 1}, 0, 1)};
  CHECK(make_roster(processes, {}).main_attempt().missing_ranks() == std::vector{0, 1});
}

TEST_CASE("expected ranks are missing when nothing connects") {
  CHECK(make_roster({}, 2).main_attempt().missing_ranks() == std::vector{0, 1});
}
