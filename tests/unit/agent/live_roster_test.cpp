#include "agent/live_roster.hpp"

#include <doctest/doctest.h>

#include <random>

#include "base/clock.hpp"

using namespace trainprof;

TEST_CASE("the live roster forgets old processes, and still agrees with one that knows them all") {
  constexpr int world_size = 3;
  std::mt19937 random(6);
  agent::LiveRoster live(world_size);
  std::vector<model::Process> all;
  all.reserve(1000);  // `living` points into it
  std::vector<const model::Process*> living;
  std::int64_t now_ns = 0;
  std::size_t attempts = 1;

  const auto check = [&] {
    now_ns += 150 * base::ns_per_ms;
    const model::Roster whole = model::make_roster(all, world_size);
    std::map<int, std::uint32_t> numbers;
    for (const auto& [rank, process] : whole.main_attempt().ranks) numbers[rank] = process->number;
    REQUIRE(live.update(living, now_ns) == (whole.attempts.size() > attempts));
    REQUIRE(live.numbers_by_rank() == numbers);
    REQUIRE(live.remembered() < 20);
    attempts = whole.attempts.size();
  };
  const auto start = [&](std::optional<int> rank, int restart, std::uint64_t steps) {
    const auto number = static_cast<std::uint32_t>(all.size());
    all.push_back({.number = number, .pid = static_cast<int>(number), .start_ns = now_ns});
    all.back().identity.rank = rank;
    all.back().identity.restart = restart;
    all.back().last_step = steps;
    living.push_back(&all.back());
    check();
  };
  const auto end_last = [&] {
    model::Process& process = all[living.back()->number];
    process.end_ns = process.last_event_ns = now_ns;
    live.add_ended(process);
    living.pop_back();
    check();
  };

  for (int round = 0, restart = 0; round < 25; ++round) {
    restart += static_cast<int>(random() % 2);
    const std::uint64_t steps = random() % 3;
    for (int rank = 0; rank < world_size; ++rank) start(rank, restart, steps);
    for (auto helpers = random() % 6; helpers > 0; --helpers) {
      start(random() % 2 == 0 ? std::optional(1) : std::nullopt, restart, 0);
      end_last();
    }
    while (!living.empty()) end_last();
  }
  CHECK(attempts == 25);
}
