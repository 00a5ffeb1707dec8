#include <random>

#include "analysis/diff/compare.hpp"
#include "support.hpp"

using namespace trainprof;
using namespace analysis;

namespace {

using Series = std::vector<double>;

// Two ranks that wait for each other. Step 1 is warm-up.
struct Job {
  explicit Job(const Series& seconds, double rank_1_loads = 0) {
    result.job.exit_code = 0;
    result.main.throughput.steps = {2, seconds.size()};
    for (int rank = 0; rank < 2; ++rank) {
      result.main.ranks.push_back({.rank = rank, .state = model::RankState::exited});
      result.main.ranks.back().phases.fill(Stats{});
      for (std::size_t index = 0; index < seconds.size(); ++index) {
        StepTimes times{.phases = {0, static_cast<float>(seconds[index])}};
        times.phases[rank == 1 ? model::data : model::comm_wait] = static_cast<float>(rank_1_loads);
        steps.add(rank, {{.number = index + 1}}, times);
      }
    }
  }

  Result result;
  StepLog steps;
};

Diff compare(Job before, Job after, double limit = 0.05) {
  return diff_jobs({"a", before.result, before.steps}, {"b", after.result, after.steps}, limit);
}

struct Noise {
  std::size_t steps;
  double scatter;
  double correlation;
  double stall_chance = 0;  // of a step that takes ten times as long
};

Series draw(std::mt19937_64& random, const Noise& noise, double pace) {
  std::normal_distribution normal;
  std::bernoulli_distribution stalls(noise.stall_chance);
  Series seconds{30};
  double state = normal(random);
  while (seconds.size() <= noise.steps) {
    state = noise.correlation * state +
            std::sqrt(1 - noise.correlation * noise.correlation) * normal(random);
    seconds.push_back(pace * std::exp(noise.scatter * state) * (stalls(random) ? 10 : 1));
  }
  return seconds;
}

// Of 400 pairs.
struct Tally {
  int covered = 0;
  int tripped = 0;
};

Tally simulate(const Noise& noise, double change) {
  std::mt19937_64 random(noise.steps);
  Tally tally;
  for (int round = 0; round < 400; ++round) {
    Job before(draw(random, noise, 1));
    const Diff diff = compare(std::move(before), Job(draw(random, noise, 1 + change)));
    const auto [low, high] = diff.change.value().interval.value();
    tally.covered += low <= change && change <= high ? 1 : 0;
    tally.tripped += diff.is_over_limit ? 1 : 0;
  }
  return tally;
}

}  // namespace

TEST_CASE("the interval holds the true change, and noise does not trip the gate") {
  for (const Noise& noise : {Noise{6, 0.05, 0}, Noise{40, 0.1, 0}, Noise{40, 0.1, 0.8},
                             Noise{200, 0.2, 0.9}, Noise{100, 0.05, 0.5, 0.02}}) {
    const Tally tally = simulate(noise, 0);
    INFO(noise.steps, " steps, correlation ", noise.correlation, ": ", tally.covered, " covered, ",
         tally.tripped, " tripped");
    CHECK(tally.covered >= 360);
    CHECK(tally.tripped <= 8);
  }
}

TEST_CASE("a step that is a fifth slower trips the gate") {
  CHECK(simulate({40, 0.05, 0.5}, 0.2).tripped >= 396);
}

TEST_CASE("a change below the limit is told, and passes") {
  const Diff diff = compare(Job(Series(20, 1)), Job(Series(20, 1.04)));
  CHECK(diff.verdict == Diff::slower);
  CHECK(diff.change->share == doctest::Approx(0.04));
  CHECK_FALSE(diff.is_over_limit);
}

TEST_CASE("warm-up and a lone stall are left out, and the stall is named") {
  Series seconds(30, 1);
  seconds[0] = 50;
  seconds[16] = 21;
  const Diff diff = compare(Job(Series(30, 1)), Job(seconds));
  CHECK(diff.verdict == Diff::unchanged);
  CHECK(diff.after.steps == 28);
  CHECK(diff.phases[model::forward].after == 1);
  CHECK(diff.notes == std::vector<std::string>{"Not counted: AFTER stalled for 20 s in step 17."});
}

TEST_CASE("a checkpoint counts, though it is the only one") {
  Job after(Series(30, 1));
  for (int rank = 0; rank < 2; ++rank) {
    StepTimes times{.phases = {0, 1}};
    times.phases[model::checkpoint] = 30;
    after.steps.add(rank, {{.number = 31}}, times);
  }
  const Diff diff = compare(Job(Series(31, 1)), std::move(after));
  CHECK(diff.change->share == doctest::Approx(1));
  CHECK(diff.notes.empty());
}

TEST_CASE("rare evaluations are no noise, on all ranks or on one for which the others wait") {
  std::mt19937_64 random(7);
  const auto job = [&](int evaluating, const std::map<std::size_t, float>& evaluations,
                       std::size_t steps = 100) {
    Job made({});
    made.result.main.throughput.steps = {2, steps + 1};
    const Series seconds = draw(random, {steps, 0.05, 0}, 1);
    for (int rank = 0; rank < 4; ++rank) {
      for (std::size_t index = 0; index < seconds.size(); ++index) {
        StepTimes times{.phases = {0, static_cast<float>(seconds[index])}};
        if (evaluations.contains(index))
          times.phases[rank < evaluating ? model::eval : model::comm_wait] = evaluations.at(index);
        made.steps.add(rank, {{.number = index + 1}}, times);
      }
    }
    return made;
  };
  for (const int ranks : {4, 1}) {
    CAPTURE(ranks);
    const Diff diff = compare(job(ranks, {}), job(ranks, {{40, 52}, {80, 56}}));
    CHECK(diff.change->share == doctest::Approx(1.08).epsilon(0.02));
    CHECK(diff.is_over_limit);
    CHECK(compare(job(ranks, {}), job(ranks, {{40, 20}})).is_over_limit);
    CHECK(compare(job(ranks, {}), job(ranks, {{20, 1}, {40, 50}})).is_over_limit);
    CHECK(
        compare(job(ranks, {{40, 20}, {80, 21}}), job(ranks, {{40, 40}, {80, 41}})).is_over_limit);
    // Their own scatter is noise, and so is where the run happened to end.
    CHECK(!compare(job(ranks, {{40, 30}}), job(ranks, {{40, 42}})).is_over_limit);
    CHECK(!compare(job(ranks, {{50, 50}, {100, 50}}, 149), job(ranks, {{50, 50}, {100, 50}}))
               .is_over_limit);
  }
}

TEST_CASE("stalls that recur are part of the pace") {
  Series seconds(201, 1);
  for (std::size_t index = 10; index < seconds.size(); index += 10) seconds[index] = 4;
  const Diff diff = compare(Job(Series(201, 1)), Job(seconds));
  CHECK(diff.change->share == doctest::Approx(0.3));
  CHECK(diff.without_stalls->share == 0);
  CHECK(diff.is_over_limit);
}

TEST_CASE("long checkpoints on both sides do not hide that the other steps are slower") {
  Series before(100, 1);
  Series after(100, 1.2);
  for (const std::size_t index : {30U, 60U, 90U}) before[index] = after[index] = 25;
  const Diff diff = compare(Job(before), Job(after));
  CHECK(diff.change->interval->low < 0);
  CHECK(diff.is_over_limit);
}

TEST_CASE("the gate fails for a job that did not end well, or that is not the same job") {
  Job before(Series(20, 1));
  Job after(Series(20, 1));
  Result& result = after.result;
  before.result.main.throughput.figures.inputs.tokens_per_step.value = 1000;
  std::optional<double>& tokens = result.main.throughput.figures.inputs.tokens_per_step.value;
  std::vector<std::string> why;
  SUBCASE("a hang") {
    result.main.findings = {{.kind = model::FindingKind::hang, .steps = StepSpan{21, 21}}};
    why = {"AFTER hung in step 21"};
  }
  SUBCASE("a crash before a restart") {
    result.attempts.resize(2);
    result.main.findings = {{.kind = model::FindingKind::crash, .attempt = 1, .is_past = true}};
    why = {"AFTER crashed (attempt 1)"};
  }
  SUBCASE("a failed command") {
    result.job.exit_code = 3;
    why = {"AFTER failed with status 3"};
  }
  SUBCASE("but not one that was told to end") {
    result.job.exit_code = 143;
    result.job.interrupted_ns = 1;
  }
  SUBCASE("one that was ended before it had come as far") {
    before = Job(Series(40, 1));
    result.job.interrupted_ns = 1;
    why = {"AFTER was ended after 20 of the 40 steps that BEFORE finished"};
  }
  SUBCASE("a long warm-up") {
    result.main.throughput.steps = StepSpan{9, 20};
    why = {"AFTER begins with 8 slow steps, and BEFORE with 1"};
  }
  SUBCASE("a slower attempt") {
    result.attempts = {{.number = result.main.number}, {.number = 2, .steps = 8, .step_time = 2}};
    why = {"AFTER's attempt 2 is slower than the one compared; see --attempt 2"};
  }
  SUBCASE("no ending") {
    result.job.exit_code.reset();
    why = {"AFTER's recording does not say how it ended"};
  }
  SUBCASE("a missing rank") {
    result.main.ranks[1].state = model::RankState::missing;
    why = {"AFTER has nothing of rank 1"};
  }
  SUBCASE("half the tokens") {
    tokens = 500;
    why = {"steps with different numbers of tokens cannot be compared"};
  }
  SUBCASE("but not nearly as many") { tokens = 980; }
  const Diff diff = compare(before, after);
  CHECK(diff.gate_failures == why);
  CHECK(diff.fails_gate() == !why.empty());
}

TEST_CASE("steps under our own capture are not compared") {
  Series seconds(30, 1);
  std::fill_n(seconds.begin() + 10, 4, 20);
  Job after(seconds);
  after.result.main.throughput.profiled_steps = {{11, 15}};
  const Diff diff = compare(Job(Series(30, 1)), after);
  CHECK(diff.change->share == doctest::Approx(0));
  CHECK(diff.after.steps == 24);
}

TEST_CASE("too few steps give no verdict") {
  const Diff diff = compare(Job(Series(5, 1)), Job(Series(50, 2)));
  CHECK(diff.verdict == Diff::unknown);
  CHECK_FALSE(diff.change->interval);
  CHECK_FALSE(diff.is_over_limit);
  CHECK(diff.message.text().starts_with("Too few steps"));
}

TEST_CASE("the rank that works longer is named, and not the one that waits") {
  const Diff diff = compare(Job(Series(20, 1)), Job(Series(20, 1), 0.5));
  CHECK(diff.named_ranks == std::vector{1});
  CHECK(diff.ranks.front().phase->name == "data");
  CHECK(test::contains(diff.message.text(),
                       "Rank 1 works 500 ms more a step, mostly in data loading."));
  CHECK(compare(Job(Series(20, 1)), Job(Series(20, 1.5))).named_ranks.empty());
}

TEST_CASE("a long job is kept in bounded stretches that miss no step") {
  Series seconds(50'000, 1);
  for (std::size_t index = 3; index < seconds.size(); index += 4) seconds[index] = 2;
  const Diff diff = compare(Job(Series(50'000, 1)), Job(seconds));
  CHECK(diff.after.stretches.size() <= StepLog::max_stretches);
  CHECK(diff.after.steps > 49'800);
  CHECK(diff.change->share == doctest::Approx(0.25).epsilon(0.001));
}

TEST_CASE("a sharp slowdown for part of a run trips the gate, and is no stall") {
  std::mt19937_64 random(3);
  const Noise noise{60, 0.02, 0.3};
  for (const auto& [first, last, factor] :
       {std::tuple(41, 61, 2.7), std::tuple(30, 61, 2.0), std::tuple(20, 35, 1.8)}) {
    Series after = draw(random, noise, 1);
    for (int index = first; index < last; ++index) after[index] *= factor;
    const Diff diff = compare(Job(draw(random, noise, 1)), Job(after));
    CHECK(diff.is_over_limit);
    CHECK(!diff.without_stalls);
    CHECK(std::abs(diff.change->share - (factor - 1) * (last - first) / 60) < 0.03);
  }
}
