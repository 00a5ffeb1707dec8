#include "exporters/tracks.hpp"

#include <random>

#include "support.hpp"

namespace trainprof::exporters {
namespace {

Event between(std::int64_t begin_ns, std::int64_t end_ns) {
  return {.begin_ns = begin_ns, .end_ns = end_ns};
}

}  // namespace

TEST_CASE("events that nest or follow each other share a lane") {
  Lanes lanes;
  for (const Event& event : {between(0, 10), between(0, 10), between(0, 4), between(4, 10),
                             between(4, 4), between(10, 20)}) {
    CHECK(lanes.place(event) == 0);
  }
  CHECK(lanes.place(between(15, 25)) == 1);
  CHECK(lanes.place(between(20, 30)) == 0);
}

TEST_CASE("no two events of a lane overlap without nesting") {
  std::mt19937 random(11);
  for (const std::uint32_t longest : {3, 30, 3000}) {
    std::vector<Event> events;
    for (int count = 0; count < 400; ++count) {
      const auto begin_ns = static_cast<std::int64_t>(random() % 1000);
      events.push_back(between(begin_ns, begin_ns + static_cast<std::int64_t>(random() % longest)));
    }
    std::ranges::sort(events, {}, [](const Event& e) { return std::pair(e.begin_ns, -e.end_ns); });
    Lanes lanes;
    std::vector<std::vector<Event>> placed;
    int clashes = 0;
    for (const Event& event : events) {
      const std::size_t lane = lanes.place(event);
      REQUIRE(lane <= placed.size());
      if (lane == placed.size()) placed.emplace_back();
      for (const Event& earlier : placed[lane]) {
        clashes += event.begin_ns < earlier.end_ns && earlier.end_ns < event.end_ns;
      }
      placed[lane].push_back(event);
    }
    CHECK(clashes == 0);
  }
}

TEST_CASE("nesting goes on in the next lane before it is too deep for Perfetto") {
  Lanes lanes;
  for (std::size_t depth = 0; depth < 600; ++depth) {
    REQUIRE(lanes.place(between(0, 0)) == depth / Lanes::max_depth);
  }
}

}  // namespace trainprof::exporters
