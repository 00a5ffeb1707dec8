// The findings that come from readings: throttling and memory_growth.
#include <random>

#include "analysis/diagnosis/rules.hpp"
#include "analysis/gpu_support.hpp"

using namespace trainprof;
using namespace trainprof::test;
using analysis::evidence_in;
using doctest::Approx;
using model::Gauge;

namespace {

constexpr std::uint64_t power_cap = 0x04;
constexpr std::uint64_t sw_thermal = 0x20;
constexpr std::uint64_t hw_thermal = 0x48;
constexpr double mib = 1 << 20;

struct State {
  double megahertz = 2000;
  std::uint64_t reasons = 0;
  double load = 1;
  double data_seconds = 0;
};

// Four ranks' 100 steps, each a second's work at 2000 MHz, with a sample in each.
std::vector<analysis::Finding> findings_of(const std::function<State(int rank, int step)>& state) {
  std::mt19937 random(3);
  std::uniform_real_distribution<double> noise(0.995, 1.005);
  std::vector<GpuRank> ranks(4);
  std::int64_t now_ns = 0;
  for (int step = 1; step <= 100; ++step) {
    std::vector<model::StepPart> parts;
    std::int64_t length_ns = 0;
    for (int rank = 0; rank < 4; ++rank) {
      const State now = state(rank, step);
      model::StepPart& part = parts.emplace_back();
      part.phase_ns[model::forward] = std::llround(2e12 * now.load / now.megahertz * noise(random));
      part.phase_ns[model::data] = std::llround(1e9 * now.data_seconds);
      length_ns = std::max(length_ns, part.phase_ns[model::forward] + part.phase_ns[model::data]);
      ranks[rank].readings.push_back({Gauge::sm_clock, now_ns + ms, now.megahertz});
      ranks[rank].readings.push_back(
          {Gauge::throttle_reasons, now_ns + ms, static_cast<double>(now.reasons)});
    }
    for (int rank = 0; rank < 4; ++rank) {
      model::StepPart& part = parts[rank];
      part.number = step;
      part.begin_ns = now_ns;
      part.end_ns = now_ns + length_ns;
      part.has_phases = true;
      part.phase_ns[model::comm_wait] =
          length_ns - part.phase_ns[model::forward] - part.phase_ns[model::data];
      ranks[rank].steps.push_back(part);
    }
    now_ns += length_ns;
  }
  return analyse_gpus(ranks).main.findings;
}

// Steps of 100 ms on a GPU of 80 GiB.
std::vector<analysis::Finding> findings_of_memory(int steps,
                                                  const std::function<double(int step)>& mibs) {
  GpuRank rank{.facts = {{"gpu.memory", std::to_string(std::uint64_t{80} << 30)}}};
  for (int step = 1; step <= steps; ++step) {
    rank.step((step - 1) * 100 * ms, step * 100 * ms);
    rank.readings.push_back({Gauge::step_allocated, step * 100 * ms - us, mibs(step) * mib});
  }
  return analyse_gpus({rank}).main.findings;
}

}  // namespace

TEST_CASE("a throttled GPU is the cause of its straggler, and no second finding") {
  for (const std::uint64_t reasons : {sw_thermal, hw_thermal, power_cap}) {
    CAPTURE(reasons);
    const auto findings = findings_of([&](int rank, int step) {
      return rank == 2 && step > 50 ? State{1000, reasons} : State{};
    });
    REQUIRE(findings.size() == 1);
    CHECK(findings[0].kind == model::FindingKind::straggler);
    CHECK(findings[0].ranks == std::vector{2});
    CHECK(findings[0].cause == model::Cause::throttling);
    CHECK(*findings[0].lost_share == Approx(1.0 / 3).epsilon(0.01));
    CHECK(findings[0].message.text().find("from step 51 to 100") != std::string::npos);
    CHECK(*evidence_in<double>(findings[0], "usual_clock_mhz") == 2000);
  }
}

TEST_CASE("heat on every GPU costs what their clocks lost") {
  const auto findings = findings_of([](int, int step) {
    return step > 40 ? State{1500, hw_thermal} : State{};
  });
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].kind == model::FindingKind::throttling);
  CHECK(findings[0].cause == model::Cause::external("hw_thermal"));
  CHECK(findings[0].ranks.size() == 4);
  CHECK(findings[0].steps->first == 41);
  CHECK(*findings[0].lost_share == Approx(20.0 / 119).epsilon(0.01));
}

TEST_CASE("without a clock to compare with, the cost of throttling is unknown") {
  const auto findings = findings_of([](int, int) { return State{1500, hw_thermal}; });
  REQUIRE(findings.size() == 1);
  CHECK(!findings[0].lost_share);
}

TEST_CASE("a common power cap, a few hot samples and heat that slows nothing are no finding") {
  CHECK(findings_of([](int rank, int) { return State{1400.0 + 10 * rank, power_cap}; }).empty());
  CHECK(findings_of([](int, int step) {
          return State{2000, step % 30 == 0 ? hw_thermal : 0};
        }).empty());
  CHECK(findings_of([](int, int step) {
          return State{2000, step % 2 == 0 ? sw_thermal : 0};
        }).empty());
}

TEST_CASE("a straggler keeps a cause that its clock does not explain") {
  for (const State slow : {State{1800, sw_thermal, 2}, State{1800, sw_thermal, 1, 1}}) {
    const auto findings = findings_of([&](int rank, int) { return rank == 1 ? slow : State{}; });
    REQUIRE(findings.size() == 2);
    CHECK(findings[0].cause == (slow.load > 1 ? model::forward : model::data));
    CHECK((findings[1].kind == model::FindingKind::throttling ||
           findings[1].cause == model::Cause::throttling));
    const double all_lost = 1 - 1 / (slow.load / 0.9 + slow.data_seconds);
    CHECK(*findings[0].lost_share + *findings[1].lost_share == Approx(all_lost).epsilon(0.01));
  }
}

TEST_CASE("a leak is found with its rate, at any length and under a sawtooth") {
  std::mt19937 random(5);
  for (const int steps : {40, 333, 20'000}) {
    for (const int period : {1, 4}) {
      CAPTURE(steps);
      const double rate = 1 + static_cast<double>(random() % 200) / 100;
      const auto findings = findings_of_memory(
          steps, [&](int step) { return 1000 + rate * step + 300 * (step % period); });
      REQUIRE(findings.size() == 1);
      CHECK(findings[0].kind == model::FindingKind::memory_growth);
      CHECK(!findings[0].lost_share);
      CHECK(*evidence_in<double>(findings[0], "bytes_per_step") == Approx(rate * mib));
      const double left = (81'920 - 1000) / rate - steps;
      CHECK(*evidence_in<double>(findings[0], "steps_left") == Approx(left).epsilon(0.01));
      CHECK(*evidence_in<double>(findings[0], "left_seconds") == Approx(left / 10).epsilon(0.01));
    }
  }
}

TEST_CASE("a sawtooth, a plateau, one jump, noise and a short run are no leak") {
  std::mt19937 random(7);
  for (int trial = 0; trial < 40; ++trial) {
    const int at = 2 + static_cast<int>(random() % 170);
    CAPTURE(at);
    const auto is_quiet = [](const auto& mibs) { return findings_of_memory(200, mibs).empty(); };
    CHECK(is_quiet([&](int step) { return 1000 + 20 * (step % at); }));
    CHECK(is_quiet([&](int step) { return 1000 + 20 * std::min(step, at); }));
    CHECK(is_quiet([&](int step) { return step < at ? 1000 : 9000; }));
    CHECK(is_quiet([&](int) { return 1000 + static_cast<double>(random() % 2000); }));
  }
  CHECK(findings_of_memory(20, [](int step) { return 100 * step; }).empty());
  CHECK(findings_of_memory(200, [](int step) { return 1000 + 0.001 * step; }).empty());
}
