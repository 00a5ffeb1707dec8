#include "probe/phase_clock.hpp"

#include <doctest/doctest.h>

#include <numeric>
#include <random>

using namespace trainprof::probe;

namespace {

Phase counted_as(Phase outer, Phase inner) {
  PhaseClock clock;
  clock.begin(outer, 0);
  clock.begin(inner, 1);
  return clock.end(2);
}

}  // namespace

TEST_CASE("the inner phase wins unless it is the outer one's own work") {
  CHECK(counted_as(Phase::optimizer, Phase::backward) == Phase::backward);
  CHECK(counted_as(Phase::forward, Phase::comm_wait) == Phase::comm_wait);
  CHECK(counted_as(Phase::data, Phase::comm_wait) == Phase::comm_wait);
  CHECK(counted_as(Phase::backward, Phase::forward) == Phase::backward);
  CHECK(counted_as(Phase::data, Phase::forward) == Phase::data);
}

TEST_CASE("phases add up to the time that passed, however deep or unbalanced the calls") {
  std::mt19937_64 random(5);
  for (const unsigned begins_in_ten : {4, 5, 7}) {
    PhaseClock clock;
    std::int64_t now_ns = 0;
    for (int call = 0; call < 2000; ++call) {
      now_ns += static_cast<std::int64_t>(random() % 100);
      if (random() % 10 < begins_in_ten) {
        clock.begin(static_cast<Phase>(random() % 5), now_ns);
      } else {
        clock.end(now_ns);
      }
    }
    const auto& totals = clock.totals(now_ns).ns;
    CHECK(std::accumulate(totals.begin(), totals.end(), std::int64_t{0}) == now_ns);
  }
}
