#include "session/hang_watch.hpp"

#include <doctest/doctest.h>

using namespace trainprof;

namespace {

// Two ranks on a clock that the test turns. When they stand still, rank 0 waits for rank 1.
struct Watched : session::WholeJob {
  double now = 0;
  double active = 0;
  std::uint64_t steps = 0;
  std::vector<std::int64_t> step_ns;
  bool awaits_first_update = false;
  bool has_leader = true;
  int pid = 100;

  std::string printed;
  std::vector<std::shared_ptr<const model::Hang>> hangs;
  int kills = 0;
  config::Settings settings;
  std::optional<session::HangWatch> watch;

  bool is_leading() const override { return true; }
  std::vector<session::RankPace> pace() const override {
    return {{.last_step = steps, .step_ns = step_ns, .awaits_first_update = awaits_first_update}};
  }
  model::RecordedJob recent() const override { return {}; }
  void print(std::string lines) override { printed += lines; }
  void store_hangs(std::vector<std::shared_ptr<const model::Hang>> all) override { hangs = all; }

  control::Reply ask(const control::Request& request) override {
    if (control::is<control::EndHungJob>(request)) kills += hangs.empty() ? 100 : 1;
    control::Status status{.nodes = {{.state = has_leader ? control::NodeState::reached
                                                          : control::NodeState::unreachable,
                                      .leader = true}}};
    for (int rank = 0; rank < 2; ++rank) {
      model::Activity activity{.idle = now - active};
      if (rank == 0) activity.phase = "comm_wait";
      status.ranks.push_back({.rank = rank,
                              .state = model::RankState::running,
                              .pid = pid + rank,
                              .step = steps,
                              .activity = activity});
    }
    return status;
  }

  void pass(double seconds, bool is_active = false) {
    if (!watch) watch.emplace(*this, settings, [this] { return now; });
    for (const double end = now + seconds; now < end; watch->tick()) {
      now += 0.25;
      if (is_active) active = now;
    }
  }
  void train(int count, double seconds) {
    for (; count > 0; --count) {
      pass(seconds, true);
      ++steps;
      step_ns.push_back(static_cast<std::int64_t>(seconds * 1e9));
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(Watched,
                  "a hang is told at its timeout, once, and withdrawn if the job goes on") {
  settings.hang_timeout = 10;
  train(3, 1);
  pass(100, true);
  pass(9.5);
  CHECK(printed.empty());
  pass(0.75);
  REQUIRE(hangs.size() == 1);
  CHECK(hangs[0]->diagnosis.at_fault == std::vector{1});
  const std::string told = printed;
  pass(100);
  CHECK(printed == told);
  CHECK(now - active - hangs[0]->seconds <= 1);
  train(4, 1);
  CHECK(hangs.empty());
  CHECK(printed.substr(told.size()).starts_with("trainprof: The hang is withdrawn"));
}

TEST_CASE_FIXTURE(Watched,
                  "a learned timeout needs a step, and allows for the longest but the first") {
  pass(1000);
  train(1, 500);
  train(5, 1);
  train(1, 40);
  pass(119);
  CHECK(printed.empty());
  pass(2);
  REQUIRE(hangs.size() == 1);
  CHECK(hangs[0]->timeout == 120);
}

TEST_CASE_FIXTURE(Watched, "the batches of an evaluation set no limit for the first update") {
  train(10, 0.25);
  awaits_first_update = true;
  pass(600);
  CHECK(printed.empty());
}

TEST_CASE_FIXTURE(Watched, "time in which trainprof was suspended does not count") {
  settings.hang_timeout = 10;
  train(3, 1);
  now += 1000;
  pass(9);
  CHECK(printed.empty());
}

TEST_CASE_FIXTURE(Watched, "a job is killed once, after its hang is stored, and later on a guess") {
  settings.kills_on_hang = true;
  train(5, 1);
  pass(290);
  CHECK(std::pair(hangs.size(), kills) == std::pair(std::size_t{1}, 0));
  pass(100);
  CHECK(kills == 1);
  CHECK(hangs.at(0)->was_killed);
}

TEST_CASE_FIXTURE(Watched, "a node that has lost the leader kills nothing") {
  settings = {.hang_timeout = 5, .kills_on_hang = true};
  has_leader = false;
  train(3, 1);
  pass(1000);
  CHECK(kills == 0);
}

TEST_CASE_FIXTURE(Watched, "a restart keeps the hang before it, and can hang again") {
  settings.hang_timeout = 5;
  train(3, 1);
  pass(6);
  pid = 200;
  steps = 0;
  train(8, 1);
  pass(6);
  REQUIRE(hangs.size() == 2);
  CHECK(std::pair(hangs[0]->witness_pid, hangs[1]->witness_pid) == std::pair(100, 200));
}
