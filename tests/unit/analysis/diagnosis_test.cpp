// Faults are planted in simulated jobs, and each cost is held against a run without the fault.
#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/simulated_job.hpp"
#include "support.hpp"

using namespace trainprof;
using analysis::Finding;
using test::Fault;
using test::SimulatedJob;
using test::SimulatedStep;
using test::training_phases;
using test::uniform;

namespace {

using Steps = std::vector<std::uint64_t>;

int pick(unsigned seed, std::uint64_t what, int from, int to) {
  return from + static_cast<int>(uniform(seed, what) * (to - from + 1));
}

SimulatedJob any_job(unsigned seed, bool is_pipeline) {
  return {.replicas = pick(seed, 1, 2, is_pipeline ? 4 : 8),
          .stages = is_pipeline ? pick(seed, 2, 2, 4) : 1,
          .micro_batches = is_pipeline ? pick(seed, 3, 4, 8) : 1,
          .steps = static_cast<std::uint64_t>(pick(seed, 4, 36, 90)),
          .seed = seed,
          .jitter = 0.01 + 0.05 * uniform(seed, 5)};
}

Fault slow(int rank, model::Phase phase, double seconds, std::uint64_t first = 0,
           std::uint64_t last = UINT64_MAX) {
  return [=](SimulatedStep& step) {
    if (step.rank == rank && step.number >= first && step.number <= last) step.add(phase, seconds);
  };
}

Fault slow_loaders(double seconds) {
  return [=](SimulatedStep& step) { step.data += step.stage == 0 ? seconds : 0; };
}

Fault checkpoint(std::uint64_t period, double seconds) {
  return [=](SimulatedStep& step) {
    if (step.rank == 0 && step.number % period == 1 && step.number > 1) step.save = seconds;
  };
}

Fault collections(std::uint64_t period, double seconds, std::optional<int> rank = {}) {
  return [=](SimulatedStep& step) {
    if (step.rank != rank.value_or(step.rank) || (step.number + 3 * step.rank) % period != 0)
      return;
    step.gc = seconds;
    step.forward[0] += seconds;
  };
}

// Each micro-batch has its own length, which all stages of its replica see. Their mean is 1. Either
// a step's lengths are alike, or a few are far longer than the rest.
Fault uneven_sequences(unsigned seed, bool tells_tokens, bool are_alike) {
  return [=](SimulatedStep& step) {
    const double shared = uniform(seed, step.number, 1000 + step.replica);
    for (std::size_t batch = 0; batch < step.forward.size(); ++batch) {
      const double own = uniform(seed, step.number, 64 * step.replica + batch);
      const double length = are_alike ? 0.3 + shared + 0.4 * own : 0.5 + 2.5 * std::pow(own, 4);
      step.forward[batch] *= length;
      step.backward[batch] *= length;
      if (tells_tokens) step.tokens += static_cast<std::uint64_t>(1000 * length);
    }
  };
}

std::string kinds(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& each : findings)
    text += fmt::format("{}{}", text.empty() ? "" : " ", each.kind);
  return text;
}

// The only finding, once its kind and its cost are checked.
Finding expect(const SimulatedJob& job, const Fault& fault, const std::string& kind,
               double tolerance = 0.05) {
  const std::vector<Finding> findings = job.diagnose({fault}).findings;
  REQUIRE(kinds(findings) == kind);
  const double saved = job.saving({fault});
  INFO(findings[0].message.text(), " Really saved: ", saved);
  CHECK(std::abs(findings[0].lost_share.value() - saved) < tolerance);
  return findings[0];
}

template <typename T>
T evidence(const Finding& finding, std::string_view key) {
  const auto found =
      std::ranges::find_if(finding.evidence, [&](const auto& each) { return each.first == key; });
  REQUIRE(found != finding.evidence.end());
  return std::get<T>(found->second);
}

}  // namespace

TEST_CASE("jobs without a fault have no finding, however they jitter") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    SimulatedJob job = any_job(seed, seed % 3 == 0);
    job.steps = pick(seed, 6, 3, 80);
    job.is_on_gpu = seed % 2 == 0;
    if (!job.is_on_gpu) job.jitter *= 3;
    for (const Finding& finding : job.diagnose().findings) FAIL_CHECK(finding.message.text());
  }
}

TEST_CASE("neither a long warm-up nor a busy host's hiccups get a rank or a phase blamed") {
  int alarms = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Fault noise = [&](SimulatedStep& step) {
      if (step.number <= 4) step.add(model::forward, 3);
      const auto draw = [&](unsigned what) {
        return uniform(seed * 8 + what, step.number, step.rank);
      };
      if (draw(0) > 0.1) return;
      const double place = draw(1);
      step.add(place < 0.3   ? model::forward
               : place < 0.9 ? model::backward
                             : model::optimizer,
               -0.04 * std::log1p(-draw(2)));
    };
    for (const Finding& finding : any_job(seed, seed % 3 == 0).diagnose({noise}).findings) {
      alarms += finding.kind == model::FindingKind::unexplained ? 0 : 1;
    }
  }
  CHECK(alarms <= 1);
}

TEST_CASE("a slow rank is named with its phase, its steps and its share of the whole job") {
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job = any_job(seed, seed % 3 == 0);
    const int rank = pick(seed, 7, 0, job.ranks() - 1);
    const model::Phase phase = training_phases[pick(seed, 8, 0, 4)];
    const auto third = static_cast<int>(job.steps / 3);
    const std::uint64_t first = seed % 2 == 0 ? 2 : pick(seed, 9, 2, 2 * third);
    const std::uint64_t last = seed % 2 == 0 ? job.steps : first + third;
    const double seconds = (job.stages > 1 ? 0.04 : 0.025) + 0.1 * uniform(seed, 10);
    // A later stage may load data within its bubble, which no step's totals show.
    const bool may_hide =
        rank >= job.replicas && phase != model::forward && phase != model::backward;
    const Finding found =
        expect(job, slow(rank, phase, seconds, first, last), "straggler", may_hide ? 0.25 : 0.1);
    CHECK(found.ranks == std::vector{rank});
    CHECK(found.cause == phase);
    CHECK(std::abs(static_cast<double>(found.steps->first) - static_cast<double>(first)) <= 2);
    CHECK(std::abs(static_cast<double>(found.steps->last) - static_cast<double>(last)) <= 2);
  }
}

TEST_CASE("a host whose ranks are all slow is named, though it has half of them") {
  const SimulatedJob job{.replicas = 16};
  const Finding found = expect(
      job, [](SimulatedStep& step) { step.scale_passes(step.rank >= 8 ? 1.5 : 1); }, "straggler");
  CHECK(found.ranks.size() == 8);
  CHECK(evidence<std::string>(found, "host") == "node-1");
  CHECK(found.message.text().starts_with("All ranks of node-1 (8-15) are slow"));
}

TEST_CASE("ranks that are slow at different times are separate findings") {
  const SimulatedJob job{.steps = 90};
  const std::vector faults{slow(1, model::data, 0.1, 10, 39), slow(3, model::data, 0.05, 60, 90)};
  const std::vector<Finding> findings = job.diagnose(faults).findings;
  REQUIRE(kinds(findings) == "straggler straggler");
  CHECK(test::contains(findings[0].message.text(),
                       "Rank 1 (node-0) is slow in data loading from step 10 to 39"));
  CHECK(test::contains(findings[1].message.text(),
                       "Rank 3 (node-0) is slow in data loading from step 60 to 90"));
}

TEST_CASE("a rank that is slow on and off is named with those steps") {
  for (const double rate : {0.2, 0.5}) {
    Steps planted;
    for (std::uint64_t step = 2; step <= 100; ++step) {
      if (uniform(7, step) < rate) planted.push_back(step);
    }
    const Fault fault = [&](SimulatedStep& step) {
      if (step.rank == 2 && std::ranges::binary_search(planted, step.number)) step.data += 0.08;
    };
    const Finding found = expect({.steps = 100}, fault, "straggler");
    CHECK(found.ranks == std::vector{2});
    CHECK(found.marked_steps == planted);
  }
}

TEST_CASE("a stage's only rank is a straggler if it was faster before, or is behind in one phase") {
  const SimulatedJob job{.replicas = 1, .stages = 4, .micro_batches = 8};
  for (int rank = 0; rank < 4; ++rank) {
    const Fault fault = [&](SimulatedStep& step) {
      step.scale_passes(step.rank == rank && step.number > 20 ? 1.6 : 1);
    };
    const Finding found = expect(job, fault, "straggler", 0.1);
    CHECK(found.ranks == std::vector{rank});
    CHECK(found.steps->first == 21);
    CHECK(evidence<std::string>(found, "compared_with") == "own_past");
  }
  const Finding found = expect(job, slow(1, model::forward, 0.05), "straggler", 0.1);
  CHECK(evidence<std::string>(found, "compared_with") == "other_stages");
}

TEST_CASE("a job that slows down on every stage at once has no straggler") {
  const SimulatedJob job{.replicas = 1, .stages = 4, .micro_batches = 8};
  const Fault fault = [](SimulatedStep& step) { step.scale_passes(step.number > 30 ? 1.6 : 1); };
  CHECK(expect(job, fault, "slowdown", 0.03).steps->first == 31);
}

TEST_CASE("a heavy stage costs what sharing its work out would save") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    SimulatedJob job = any_job(seed, true);
    job.replicas = pick(seed, 11, 1, 3);
    const int heavy = seed % 2 == 0 ? job.stages - 1 : pick(seed, 12, 0, job.stages - 1);
    const double extra = 0.5 + uniform(seed, 13);
    const Fault uneven = [&](SimulatedStep& step) {
      step.scale_passes(step.stage == heavy ? 1 + extra : 1);
    };
    const Fault even = [&](SimulatedStep& step) { step.scale_passes(1 + extra / job.stages); };
    const std::vector<Finding> findings = job.diagnose({uneven}).findings;
    const double saved = job.saving({uneven}, {even});
    if (saved < 0.08 && findings.empty()) continue;
    REQUIRE(kinds(findings) == "stage_imbalance");
    CHECK(findings[0].ranks.front() == heavy * job.replicas);
    CHECK(std::ssize(findings[0].ranks) == job.replicas);
    INFO(findings[0].message.text(), " Really saved: ", saved);
    CHECK(std::abs(findings[0].lost_share.value() - saved) <
          (heavy + 1 == job.stages ? 0.03 : 0.15));
    CHECK(evidence<double>(findings[0], "idle_share") > saved);
  }
}

TEST_CASE("a stage that is behind in one phase alone costs all of that") {
  const SimulatedJob job{.replicas = 2, .stages = 2, .micro_batches = 4};
  const Fault fault = [](SimulatedStep& step) { step.add(model::backward, step.stage * 0.05); };
  CHECK(expect(job, fault, "stage_imbalance").cause == model::backward);
}

TEST_CASE("uneven sequences make a moving straggler, and tokens are named if they are known") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    SimulatedJob job = any_job(seed, seed % 4 < 2);
    job.replicas += 2;
    const bool tells_tokens = seed % 2 == 0;
    const Finding found = expect(job, uneven_sequences(seed, tells_tokens, seed < 20),
                                 "moving_straggler", job.stages > 1 ? 0.15 : 0.05);
    CHECK(found.ranks.empty());
    CHECK((found.cause == model::Cause::tokens) == tells_tokens);
  }
}

TEST_CASE("a delay that strikes a rank at random is a moving straggler with its phase") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job = any_job(seed, false);
    const model::Phase phase = training_phases[seed % 5];
    const Fault fault = [&](SimulatedStep& step) {
      if (step.rank == pick(seed, 100 + step.number, 0, job.ranks() - 1)) step.add(phase, 0.05);
    };
    CHECK(expect(job, fault, "moving_straggler").cause == phase);
  }
}

TEST_CASE("garbage collection is a straggler's cause on one rank, and its own kind on all") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job = any_job(seed, false);
    const Finding one = expect(job, collections(pick(seed, 14, 1, 8), 0.1, 1), "straggler");
    CHECK(one.ranks == std::vector{1});
    CHECK(one.cause == model::Cause::gc);
    const Finding all = expect(job, collections(10, 0.1), "gc_pause");
    CHECK(std::ssize(all.ranks) == job.ranks());
    CHECK(evidence<double>(all, "pause_seconds") == doctest::Approx(0.1));
  }
}

TEST_CASE("one full collection after the start is no finding") {
  CHECK(kinds(SimulatedJob{.steps = 40}.diagnose({collections(50, 0.2)}).findings).empty());
}

TEST_CASE("ranks that all wait for data are input bound, and so is a single one") {
  for (const int replicas : {1, 2, 8}) {
    const SimulatedJob job{.replicas = replicas};
    CHECK(std::ssize(expect(job, slow_loaders(0.04), "input_bound").ranks) == replicas);
    // Four workers that cannot keep up deliver four batches at a time.
    expect(
        job, [](SimulatedStep& step) { step.data += step.number % 4 == 1 ? 0.2 : 0; },
        "input_bound");
    const Finding late = expect(
        job, [](SimulatedStep& step) { step.data += step.number > 40 ? 0.03 : 0; }, "input_bound");
    CHECK(late.steps->first == 41);
  }
  const SimulatedJob pipeline{.replicas = 2, .stages = 3, .micro_batches = 6};
  CHECK(expect(pipeline, slow_loaders(0.05), "input_bound", 0.1).ranks == std::vector{0, 1});
}

TEST_CASE("waiting that even the slowest rank has is exposed, unless it is the bubble") {
  SimulatedJob job{.transfer = 0.05, .is_on_gpu = true};
  const std::vector<Finding> findings = job.diagnose({slow(1, model::forward, 0.05)}).findings;
  REQUIRE(findings.size() == 2);
  const Finding& exposed = findings[findings[0].kind == model::FindingKind::exposed_comm ? 0 : 1];
  CHECK(exposed.kind == model::FindingKind::exposed_comm);
  CHECK(exposed.lost_share.value() == doctest::Approx(0.25).epsilon(0.02));

  job = {.replicas = 2, .stages = 4, .micro_batches = 4, .is_on_gpu = true};
  CHECK(kinds(job.diagnose().findings).empty());
}

TEST_CASE("a checkpoint is a periodic stall, with its period, its rank and its timer") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job = any_job(seed, seed % 3 == 0);
    const auto period = static_cast<std::uint64_t>(pick(seed, 15, 3, 11));
    const Finding found =
        expect(job, checkpoint(period, 0.1 + uniform(seed, 16)), "periodic_stall");
    CHECK(found.ranks == std::vector{0});
    CHECK(std::cmp_equal(evidence<std::int64_t>(found, "period_steps"), period));
    CHECK(evidence<std::string>(found, "covered_by") == "save");
    CHECK(found.marked_steps.size() == (job.steps - 1) / period);
  }
}

TEST_CASE("stalls of two periods are told apart, among others that come at random") {
  const SimulatedJob job{.steps = 400};
  const Fault evaluation = [](SimulatedStep& step) {
    step.add(model::forward, step.number % 35 == 0 ? 0.5 : 0);
  };
  const Fault noise = [](SimulatedStep& step) {
    const double draw = uniform(3, step.number, step.rank);
    if (draw < 0.03) step.add(draw < 0.015 ? model::forward : model::backward, 0.01 + 2 * draw);
  };
  const std::vector<Finding> findings =
      job.diagnose({checkpoint(50, 2), evaluation, noise}).findings;
  REQUIRE(kinds(findings) == "periodic_stall periodic_stall");
  CHECK(evidence<std::int64_t>(findings[0], "period_steps") == 50);
  CHECK(evidence<std::int64_t>(findings[1], "period_steps") == 35);
  CHECK(findings[1].cause == model::forward);
  CHECK(findings[1].ranks.size() == 4);
}

TEST_CASE("a checkpoint by the clock is periodic too") {
  const Fault fault = [](SimulatedStep& step) {
    const Steps at{48, 99, 147, 198, 251};
    if (step.rank == 0 && std::ranges::binary_search(at, step.number)) step.other += 0.8;
  };
  CHECK(expect({.steps = 280}, fault, "periodic_stall")
            .message.text()
            .starts_with("About every 51 steps"));
}

TEST_CASE("sampling a long job neither hides nor multiplies its stalls") {
  const SimulatedJob job{.replicas = 2, .steps = 21'000};
  REQUIRE(analysis::StepSampling(job.steps).stride == 3);
  for (const std::uint64_t offset : {2, 3}) {  // every one is sampled, or none
    const Fault fault = [&](SimulatedStep& step) {
      if (step.rank == 1 && step.number > 10 && step.number % 900 == offset) step.other += 20;
    };
    CHECK(expect(job, fault, "periodic_stall", 0.002).marked_steps.size() == 23);
  }
  CHECK(expect(job, slow(0, model::other, 500, 9000, 9000), "stall", 0.002).marked_steps ==
        Steps{9000});
  expect(job, collections(300, 3), "gc_pause", 0.005);
}

TEST_CASE("the shares of several faults add up to what removing all would save") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job{.replicas = pick(seed, 1, 4, 8), .steps = 100, .seed = seed};
    const std::vector faults{slow(0, model::data, 0.08 + 0.1 * uniform(seed, 2)),
                             slow(2, model::backward, 0.05), slow_loaders(0.06), checkpoint(20, 1),
                             collections(13, 0.25)};
    const std::vector<Finding> findings = job.diagnose(faults).findings;
    INFO(kinds(findings));
    CHECK(findings.size() == 5);
    CHECK(std::ranges::is_sorted(findings, std::greater{}, &Finding::lost_share));
    double sum = 0;
    for (const Finding& each : findings) sum += each.lost_share.value();
    CHECK(std::abs(sum - job.saving(faults)) < 0.04);
  }
}

TEST_CASE("the latest steps of a live job are judged without the rest") {
  const SimulatedJob job{.steps = 300};
  const model::RecordedJob run =
      job.record({slow(1, model::data, 0.05, 100), slow(2, model::forward, 0.2, 2, 150)});
  const std::vector<Finding> findings = analysis::analyse_recent(run, 173).main.findings;
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].steps->first == 173);
  CHECK(test::contains(findings[0].message.text(), "Rank 1 (node-0) is slow in data loading: "));
}

TEST_CASE("the search for a straggler says why it could not tell") {
  CHECK(SimulatedJob{.steps = 4}.diagnose().straggler_search.outcome ==
        analysis::SearchOutcome::too_few_steps);
  CHECK(SimulatedJob{.replicas = 1}.diagnose().straggler_search.outcome ==
        analysis::SearchOutcome::too_few_ranks);
  CHECK(SimulatedJob{.replicas = 1, .stages = 2}.diagnose().straggler_search.outcome ==
        analysis::SearchOutcome::too_few_ranks);
  CHECK(SimulatedJob{}.diagnose().straggler_search.outcome == analysis::SearchOutcome::none);
}

TEST_CASE("long delays at odd steps are found, however few ranks and delays there are") {
  const auto delays = [](const Steps& steps, double seconds) -> Fault {
    return [=](SimulatedStep& step) {
      if (step.rank == 1 && std::ranges::count(steps, step.number) > 0) step.data += seconds;
    };
  };
  const Steps many{7, 12, 20, 26, 33, 39, 51, 58, 64, 77};
  for (const auto& [replicas, fault, kind] : {std::tuple(2, delays(many, 0.3), "straggler"),
                                              std::tuple(4, delays({7, 12, 33, 51}, 0.7), "stall"),
                                              std::tuple(3, delays({20, 40}, 0.8), "stall")}) {
    const SimulatedJob job{.replicas = replicas, .steps = 80};
    const std::vector<Finding> found = job.diagnose({fault}).findings;
    REQUIRE(found.size() == 1);
    CHECK(kinds({found[0]}) == kind);
    CHECK(found[0].ranks == std::vector{1});
    CHECK(found[0].cause == model::data);
    CHECK(std::abs(*found[0].lost_share - job.saving({fault})) < 0.02);
  }
}

TEST_CASE("stragglers that hide each other say so") {
  const std::vector<Finding> found =
      SimulatedJob{}
          .diagnose({slow(0, model::data, 0.06), slow(2, model::backward, 0.059)})
          .findings;
  REQUIRE(found.size() == 2);
  CHECK(found[0].message.text().find("fixed too; this alone saves") != std::string::npos);
  CHECK(found[1].message.text().find("so fix both") != std::string::npos);
}

TEST_CASE("a rank that is slow in two phases has a finding and a cost for each") {
  const SimulatedJob job;
  const std::vector faults{slow(1, model::data, 0.05), slow(1, model::other, 0.04, 21, 50)};
  const std::vector<Finding> found = job.diagnose(faults).findings;
  REQUIRE(kinds(found) == "straggler straggler");
  CHECK(found[0].cause == model::data);
  CHECK(found[1].cause == model::other);
  CHECK(found[1].steps->first == 21);
  CHECK(std::abs(*found[0].lost_share + *found[1].lost_share - job.saving(faults)) < 0.02);
}

TEST_CASE("two phases that are too little alone are named in one finding") {
  const std::vector<Finding> found =
      SimulatedJob{.jitter = 0.005}
          .diagnose({slow(1, model::data, 0.003), slow(1, model::other, 0.0025)})
          .findings;
  REQUIRE(found.size() == 1);
  CHECK(found[0].cause == model::data);
  CHECK(evidence<std::string>(found[0], "second_cause") == "other");
}

TEST_CASE("a few milliseconds under a timer are no stall, however short the steps") {
  const Fault tiny_steps = [](SimulatedStep& step) {
    step.scale_passes(0.001);
    step.data = step.optimizer = step.other = 1e-5;
    if (step.rank == 2 && step.number == 4) step.save = 0.005;
  };
  for (const Finding& finding :
       SimulatedJob{.steps = 8, .transfer = 0}.diagnose({tiny_steps}).findings)
    CHECK(finding.kind != model::FindingKind::stall);
}
