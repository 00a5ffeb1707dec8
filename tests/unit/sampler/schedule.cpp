#include "sampler/schedule.hpp"

#include <numeric>

#include "base/clock.hpp"
#include "support.hpp"

using namespace trainprof;
using base::ns_per_ms, base::ns_per_second;

namespace {

using Moments = std::vector<sampler::Schedule::Moment>;

// From `begin` to `end` seconds of a job that trains from its start.
Moments moments(std::optional<int> rate, int begin, int end, std::int64_t cost_ns = 1000,
                bool is_slow = false) {
  sampler::Schedule schedule(rate, 0, 7);
  schedule.note_training_began(0);
  Moments all;
  for (std::int64_t now_ns = 1; now_ns < end * ns_per_second;) {
    const auto moment = schedule.begin(now_ns);
    if (now_ns >= begin * ns_per_second) all.push_back(moment);
    schedule.note_cost(cost_ns);
    now_ns = schedule.end(is_slow) + 3000;
  }
  return all;
}

double rate_of(const Moments& all) {
  return static_cast<double>(all.size()) / base::to_seconds(all.back().time_ns - all[0].time_ns);
}

}  // namespace

TEST_CASE("the default rate of sampling falls with the job's age, and a given one stays") {
  CHECK(rate_of(moments({}, 0, 30)) == doctest::Approx(100).epsilon(0.03));
  CHECK(rate_of(moments({}, 1000, 2000)) == doctest::Approx(5).epsilon(0.03));
  CHECK(rate_of(moments(20, 1000, 2000, 10 * ns_per_ms)) == doctest::Approx(20).epsilon(0.03));
}

TEST_CASE("costly samples, and steps that are always slow, keep to the budget") {
  CHECK(rate_of(moments({}, 1000, 2000, 2 * ns_per_ms)) * 0.002 < 0.004);
  const double rate = rate_of(moments({}, 1000, 5000, 1000, true));
  CHECK(rate > 5.3);
  CHECK(rate < 5.7);
}

TEST_CASE("samples see each part of a job's period alike, and stand for all of its time") {
  for (const std::int64_t period_ms : {10, 20, 50, 100, 200, 1000}) {
    for (const int rate : {5, 100}) {
      const Moments all = moments(rate, 1, 20'000 / rate);
      std::array<double, 5> parts{};
      for (const auto& [time_ns, weight_ns] : all) {
        parts.at(time_ns % (period_ms * ns_per_ms) * 5 / (period_ms * ns_per_ms)) +=
            static_cast<double>(weight_ns) /
            static_cast<double>(all.back().time_ns - all[0].time_ns + all[0].weight_ns);
      }
      for (const double share : parts) CHECK(std::abs(share - 0.2) < 0.02);
      CHECK(std::reduce(parts.begin(), parts.end()) == doctest::Approx(1));
    }
  }
}

TEST_CASE("a step is slow once it has taken far longer than those before") {
  for (const std::int64_t step_ms : {7, 150, 900}) {
    sampler::Pace pace;
    std::int64_t now_ms = 0;
    for (; now_ms < 60'000; now_ms += 100 + now_ms * 7 % 201) {
      pace.see(static_cast<std::uint32_t>(1 + now_ms / step_ms), now_ms * ns_per_ms);
      if (now_ms > 20'000) REQUIRE_FALSE(pace.is_slow());
    }
    const auto last = static_cast<std::uint32_t>(1 + now_ms / step_ms);
    pace.see(last, now_ms * ns_per_ms);
    pace.see(last, (now_ms + 2 * step_ms) * ns_per_ms);
    CHECK(pace.is_slow());
  }
}
