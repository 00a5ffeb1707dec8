#include "model/clock_fit.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "base/clock.hpp"

using namespace trainprof::model;
using trainprof::base::ns_per_second;

namespace {

constexpr std::int64_t begin_ns = 500'000 * ns_per_second;

// A steady clock, measured over paths of any asymmetry, some of them congested.
struct Exchanges {
  std::int64_t truth(std::int64_t time_ns) const {
    return offset_ns + std::llround(drift * static_cast<double>(time_ns - begin_ns));
  }

  void add(std::int64_t time_ns) {
    const auto uncertainty_ns =
        static_cast<std::int64_t>(20'000 + random() % (random() % 4 == 0 ? 200'000'000 : 60'000));
    const auto error_ns =
        static_cast<std::int64_t>(random() % (2 * uncertainty_ns)) - uncertainty_ns;
    samples.push_back({time_ns, truth(time_ns) + error_ns, uncertainty_ns});
  }

  void add_evenly(int count, std::int64_t span_ns) {
    for (int index = 0; index < count; ++index) add(begin_ns + span_ns / count * index);
  }

  std::mt19937_64 random{7};
  std::int64_t offset_ns = 5 * ns_per_second;
  double drift = 0;
  std::vector<ClockSample> samples;
};

}  // namespace

TEST_CASE_FIXTURE(Exchanges,
                  "the true offset is within the fit's uncertainty, wherever it is asked") {
  for (int round = 0; round < 2000; ++round) {
    CAPTURE(round);
    samples.clear();
    offset_ns = static_cast<std::int64_t>(random() >> 12) - (std::int64_t{1} << 51);
    drift = std::uniform_real_distribution(-max_drift, max_drift)(random) / (round % 3 ? 1 : 1000);
    const std::int64_t span_ns = std::int64_t{1} << (20 + random() % 28);
    for (auto left = 1 + random() % 40; left > 0; --left)
      add(begin_ns + static_cast<std::int64_t>(random() % span_ns));
    const std::int64_t from_ns = begin_ns - static_cast<std::int64_t>(random() % span_ns);
    const std::int64_t to_ns = begin_ns + static_cast<std::int64_t>(random() % (3 * span_ns));

    const NodeClock clock = fit_clock(samples, from_ns, to_ns);
    for (const std::int64_t time_ns : {from_ns, begin_ns, to_ns})
      REQUIRE(std::abs(offset_at(clock, time_ns) - truth(time_ns)) <= *clock.uncertainty_ns);
  }
}

TEST_CASE_FIXTURE(Exchanges, "an hour's samples give the drift, and congested ones do no harm") {
  drift = 30e-6;
  add_evenly(64, 3600 * ns_per_second);
  const NodeClock clock = fit_clock(samples, begin_ns, begin_ns + 3600 * ns_per_second);
  CHECK(std::abs(clock.drift.value() - drift) < 0.1e-6);
  CHECK(*clock.uncertainty_ns < 100'000);
}

TEST_CASE_FIXTURE(Exchanges, "too short a time gives no drift") {
  drift = 100e-6;
  add_evenly(64, ns_per_second / 2);
  CHECK(!fit_clock(samples, begin_ns, begin_ns + ns_per_second).drift);
}

TEST_CASE_FIXTURE(Exchanges, "noise is not taken for drift") {
  for (int round = 0; round < 200; ++round) {
    samples.clear();
    add_evenly(16, (2 + round) * ns_per_second);
    REQUIRE(fit_clock(samples, begin_ns, samples.back().time_ns).drift.value_or(0) == 0);
  }
}

TEST_CASE_FIXTURE(Exchanges, "the uncertainty grows beyond the samples") {
  add_evenly(16, 10 * ns_per_second);
  const auto uncertainty_until = [&](std::int64_t seconds) {
    return *fit_clock(samples, begin_ns, begin_ns + seconds * ns_per_second).uncertainty_ns;
  };
  CHECK(uncertainty_until(100) > 3 * uncertainty_until(10));
  CHECK(uncertainty_until(1000) > 3 * uncertainty_until(100));
}

TEST_CASE_FIXTURE(Exchanges, "a clock that jumps is not said to be straight") {
  add_evenly(16, 100 * ns_per_second);
  offset_ns += ns_per_second;
  for (int second = 100; second < 200; second += 5) add(begin_ns + second * ns_per_second);
  CHECK(*fit_clock(samples, begin_ns, samples.back().time_ns).uncertainty_ns > ns_per_second / 3);
}

TEST_CASE("damaged samples give some clock, and overflow nothing") {
  const std::vector<ClockSample> samples{{INT64_MIN, INT64_MAX, -1},
                                         {INT64_MAX, INT64_MIN, INT64_MAX}};
  const NodeClock clock = fit_clock(samples, 0, ns_per_second);
  CHECK(*clock.uncertainty_ns > 0);
  CHECK(std::abs(offset_at(clock, 0)) <= std::int64_t{1} << 61);
}
