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

TEST_CASE("a side phase holds its own passes and loading, but not waiting or compiling") {
  for (const Phase side : trainprof::model::side_phases) {
    for (const Phase inner : {Phase::data, Phase::forward, Phase::backward, Phase::optimizer})
      CHECK(counted_as(side, inner) == side);
    CHECK(counted_as(side, Phase::comm_wait) == Phase::comm_wait);
    CHECK(counted_as(side, Phase::compile) == Phase::compile);
  }
  CHECK(counted_as(Phase::eval, Phase::checkpoint) == Phase::checkpoint);
  CHECK(counted_as(Phase::compile, Phase::checkpoint) == Phase::compile);
  CHECK(counted_as(Phase::data, Phase::checkpoint) == Phase::data);
}

TEST_CASE("an evaluation that is recognised late takes the work since its mark") {
  PhaseClock clock;
  std::int64_t now_ns = 0;
  const auto spend = [&](Phase phase) {
    clock.begin(phase, now_ns += 1);
    clock.end(now_ns += 10);
  };
  clock.begin(Phase::backward, now_ns);
  clock.end(now_ns);
  spend(Phase::forward);
  clock.mark(now_ns);
  for (const Phase phase : {Phase::data, Phase::comm_wait, Phase::forward}) spend(phase);
  CHECK(clock.begin_evaluation(now_ns) == 11);
  spend(Phase::data);
  spend(Phase::checkpoint);
  CHECK(clock.end_evaluation(now_ns += 100) == 101);  // which followed its last batch
  spend(Phase::data);
  PhaseTotals totals = clock.totals(now_ns);
  CHECK(totals[Phase::eval] == 34);
  CHECK(totals[Phase::other] == 103);
  for (const Phase phase : {Phase::data, Phase::comm_wait, Phase::forward})
    CHECK(totals[phase] == 10);
}

TEST_CASE("an evaluation before any training counts once training follows") {
  PhaseClock clock;
  for (const std::int64_t begin_ns : {100, 200}) {
    clock.mark(begin_ns);
    clock.begin_evaluation(begin_ns + 1);
    clock.begin(Phase::forward, begin_ns + 2);
    clock.end(begin_ns + 12);
    clock.end_evaluation(begin_ns + 50);
  }
  CHECK(clock.totals(300).ns[Phase::forward] == 20);
  clock.begin(Phase::backward, 300);
  PhaseTotals totals = clock.totals(300);
  CHECK(totals[Phase::forward] == 0);
  CHECK(totals[Phase::eval] == 24);
  CHECK(totals[Phase::other] == 276);
}

TEST_CASE("an evaluation that turns out to be generation gives up its time") {
  for (const bool has_trained : {true, false}) {
    PhaseClock clock;
    if (has_trained) {
      clock.begin(Phase::backward, 0);
      clock.end(0);
    }
    clock.mark(100);
    clock.begin_evaluation(101);
    clock.begin(Phase::forward, 102);
    clock.end(112);
    clock.begin_evaluation(115, Phase::generate);
    clock.begin(Phase::forward, 115);
    clock.end(125);
    clock.end_evaluation(150);
    clock.begin(Phase::backward, 150);
    PhaseTotals totals = clock.totals(150);
    CHECK(totals[Phase::generate] == 25);
    CHECK(totals[Phase::other] == 125);
    CHECK(totals[Phase::eval] == 0);
  }
}

TEST_CASE("phases add up to the time that passed, however deep or unbalanced the calls") {
  std::mt19937_64 random(5);
  for (const unsigned begins_in_ten : {4, 5, 7}) {
    PhaseClock clock;
    std::int64_t now_ns = 0;
    for (int call = 0; call < 2000; ++call) {
      now_ns += static_cast<std::int64_t>(random() % 100);
      if (random() % 10 < begins_in_ten) {
        clock.begin(static_cast<Phase>(random() % 9), now_ns);
      } else {
        clock.end(now_ns);
      }
    }
    const auto& totals = clock.totals(now_ns).ns;
    CHECK(std::accumulate(totals.begin(), totals.end(), std::int64_t{0}) == now_ns);
  }
}
