// No loss goes unreported: faults of every shape are planted in simulated jobs, and each cost is
// held against a run without the fault.
#include <fmt/ranges.h>

#include "analysis/diagnosis/diagnosis.hpp"
#include "analysis/simulated_job.hpp"
#include "support.hpp"

using namespace trainprof;
using namespace trainprof::test;

namespace lost_time {
namespace {

using analysis::Finding;
using model::Cause;
using model::FindingKind;
using Ranks = std::vector<int>;

Ranks first_ranks(int count) {
  Ranks ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Fault delay(model::Phase phase, double seconds, const auto& is_struck) {
  return [=](SimulatedStep& step) { step.add(phase, is_struck(step) ? seconds : 0); };
}

// Pareto delays in one of twenty steps of each rank, which strike a phase as often as it is long.
Fault heavy_tail(unsigned seed) {
  return [=](SimulatedStep& step) {
    const auto draw = [&](unsigned what) {
      return uniform(seed * 8 + what + 9000, step.number, step.rank);
    };
    if (draw(0) > 0.05) return;
    const double place = draw(1);
    step.add(training_phases[place < 0.02   ? 0
                             : place < 0.32 ? 1
                             : place < 0.92 ? 2
                             : place < 0.98 ? 3
                                            : 4],
             0.006 * (std::pow(1 - draw(2), -1 / 2.0) - 0.5));
  };
}

struct Planted {
  Fault fault;
  FindingKind kind{};
  Ranks ranks;
  std::optional<Cause> cause;
};

// Empty if the only finding is the planted one, with its cost.
std::string mistake_in(const SimulatedJob& job, const Planted& planted, double tolerance,
                       std::vector<Fault> faults = {}) {
  const std::vector<Fault> noise = faults;
  faults.push_back(planted.fault);
  const double saved = job.saving(faults, noise);
  const std::vector<Finding> found = job.diagnose(faults).findings;
  if (found.size() == 1 && found[0].kind == planted.kind && found[0].ranks == planted.ranks &&
      found[0].cause == planted.cause && std::abs(*found[0].lost_share - saved) < tolerance)
    return "";
  std::string text = fmt::format("Seed {}, {} ranks, {} steps, {} of {} saves {:.3f}:", job.seed,
                                 job.ranks(), job.steps, planted.kind, planted.ranks.size(), saved);
  for (const Finding& each : found) text += ' ' + each.message.text();
  return text;
}

void expect_for_any_seed(int ranks, const std::function<Planted(unsigned seed)>& plant) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const std::string mistake =
        mistake_in({.replicas = ranks, .steps = 100, .seed = seed}, plant(seed), 0.02);
    CHECK_MESSAGE(mistake.empty(), mistake);
  }
}

constexpr unsigned shape_count = 9;

// A fault that costs about `share` of a job whose steps take 100 ms.
Planted draw_fault(const SimulatedJob& job, unsigned shape, double share) {
  const unsigned seed = job.seed;
  const model::Phase phase = training_phases[static_cast<std::size_t>(uniform(seed, 21) * 5)];
  const double seconds = 0.105 * share / (1 - share);
  const int slow = 1 + static_cast<int>(uniform(seed, 22) * (job.ranks() - 1));
  const std::uint64_t third = job.steps / 3;
  const Ranks all = first_ranks(job.ranks());
  using Step = const SimulatedStep&;
  const auto straggler = [&](double rate, auto is_struck) {
    return Planted{delay(phase, seconds / rate,
                         [=](Step step) { return step.rank < slow && is_struck(step); }),
                   FindingKind::straggler, first_ranks(slow), phase};
  };
  switch (shape) {
    case 0:
      return straggler(1, [](Step) { return true; });
    case 1:
      return straggler(1.0 / 3, [=](Step step) { return step.number / third == 1; });
    case 2:
      return straggler(0.4, [=](Step step) { return uniform(seed, 23, step.number) < 0.4; });
    case 3:
      return {delay(phase, seconds,
                    [=, ranks = job.ranks()](Step step) {
                      return step.rank == static_cast<int>(uniform(seed, 24, step.number) * ranks);
                    }),
              FindingKind::moving_straggler,
              {},
              phase};
    case 4:
      return {delay(model::data, seconds, [](Step) { return true; }), FindingKind::input_bound, all,
              model::data};
    case 5:
      return {delay(model::eval, seconds * 10, [](Step step) { return step.number % 10 == 0; }),
              FindingKind::periodic_stall, all, model::eval};
    case 6:
      return {delay(model::generate, seconds, [](Step) { return true; }), FindingKind::overhead,
              all, model::generate};
    case 7:
      return {delay(model::other, 2 * seconds,
                    [half = job.steps / 2](Step step) { return step.number > half; }),
              FindingKind::slowdown,
              {},
              model::other};
    default:
      return {[=, steps = static_cast<double>(job.steps)](SimulatedStep& step) {
                step.other += 2 * seconds * static_cast<double>(step.number) / steps;
              },
              FindingKind::slowdown,
              {},
              model::other};
  }
}

SimulatedJob draw_job(unsigned seed) {
  return {.replicas = 2 + static_cast<int>(uniform(seed, 31) * 7),
          .steps = 60 + static_cast<std::uint64_t>(uniform(seed, 32) * 90),
          .seed = seed,
          .jitter = 0.01 + 0.03 * uniform(seed, 33),
          .is_on_gpu = seed % 2 == 0};
}

SimulatedJob pipeline(int stages, unsigned seed) {
  const int micro_batches = stages * (1 + static_cast<int>(uniform(seed, 35) * 3));
  return {.replicas = 2,
          .stages = stages,
          .micro_batches = micro_batches,
          .seed = seed,
          .jitter = 0.01,
          .is_on_gpu = true,
          .facts = {{"pipeline.schedule", "1F1B"},
                    {"pipeline.micro_batches", std::to_string(micro_batches)}}};
}

Finding only_finding(const SimulatedJob& job, const Fault& fault) {
  const std::vector<Finding> found = job.diagnose({fault}).findings;
  REQUIRE(found.size() == 1);
  return found[0];
}

const auto always = [](const SimulatedStep&) { return true; };

}  // namespace

TEST_CASE("most of the ranks can be the slow ones") {
  for (const auto& [count, ranks] : {std::pair(5, 8), {6, 8}, {7, 8}, {3, 4}}) {
    expect_for_any_seed(ranks, [slow = count](unsigned seed) {
      const model::Phase phase = training_phases[seed % 5];
      return Planted{delay(phase, 0.04, [=](auto& step) { return step.rank < slow; }),
                     FindingKind::straggler, first_ranks(slow), phase};
    });
  }
}

TEST_CASE("two ranks that are slow in turn, or together in half of the steps, are one finding") {
  for (const int ranks : {4, 8}) {
    for (const bool is_in_turn : {true, false}) {
      expect_for_any_seed(ranks, [=](unsigned seed) {
        const auto is_struck = [=](const SimulatedStep& step) {
          return is_in_turn ? std::cmp_equal(step.rank, step.number % 2)
                            : step.rank < 2 && uniform(seed, step.number) < 0.5;
        };
        const model::Phase phase = training_phases[seed % 5];
        return Planted{delay(phase, 0.04, is_struck), FindingKind::straggler, {0, 1}, phase};
      });
    }
  }
}

TEST_CASE("a delay of a random rank and phase blames neither") {
  for (const int ranks : {2, 4, 8}) {
    expect_for_any_seed(ranks, [=](unsigned seed) {
      const Fault fault = [=](SimulatedStep& step) {
        if (step.rank == static_cast<int>(uniform(seed, step.number) * ranks))
          step.add(training_phases[static_cast<int>(uniform(seed, step.number, 1) * 5)], 0.04);
      };
      return Planted{fault, FindingKind::moving_straggler};
    });
  }
}

TEST_CASE("loaders that are all slow for a while, one after another, blame no rank") {
  const auto is_struck = [](auto& step) { return std::cmp_equal(step.number / 20 % 2, step.rank); };
  const Finding found =
      only_finding({.replicas = 2, .steps = 80}, delay(model::data, 0.04, is_struck));
  CHECK(found.kind == FindingKind::moving_straggler);
  CHECK(found.cause == model::data);
}

TEST_CASE("a tenth that every loader loses is found, and a rank that is 7 ms slow") {
  for (const int ranks : {2, 4, 8}) {
    expect_for_any_seed(ranks, [=](unsigned) {
      return Planted{delay(model::data, 0.011, always), FindingKind::input_bound,
                     first_ranks(ranks), model::data};
    });
    expect_for_any_seed(ranks, [](unsigned seed) {
      const model::Phase phase = training_phases[seed % 5];
      return Planted{delay(phase, 0.007, [](auto& step) { return step.rank == 1; }),
                     FindingKind::straggler,
                     {1},
                     phase};
    });
  }
}

TEST_CASE("under heavy-tailed noise, faults of any shape get their ranks, cause and cost") {
  for (const auto& [least, most, max_wrong] : {std::tuple(0.07, 0.15, 9), {0.15, 0.5, 1}}) {
    std::vector<std::string> mistakes;
    for (unsigned seed = 0; seed < 20 * shape_count; ++seed) {
      const SimulatedJob job = draw_job(seed);
      const double share = least + (most - least) * uniform(seed, 34);
      std::string mistake =
          mistake_in(job, draw_fault(job, seed % shape_count, share), 0.03, {heavy_tail(seed)});
      if (!mistake.empty()) mistakes.push_back(std::move(mistake));
    }
    CHECK_MESSAGE(std::ssize(mistakes) <= max_wrong, fmt::format("{}", fmt::join(mistakes, "\n")));
  }
}

TEST_CASE("heavy-tailed noise alone is a finding in at most one job of a hundred") {
  std::vector<std::string> alarms;
  for (unsigned seed = 0; seed < 300; ++seed) {
    for (const Finding& finding : draw_job(seed).diagnose({heavy_tail(seed)}).findings)
      alarms.push_back(finding.message.text());
  }
  CHECK_MESSAGE(alarms.size() <= 3, fmt::format("{}", fmt::join(alarms, "\n")));
}

TEST_CASE("in a pipeline with a known schedule, any ranks' faults get their cost") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const int stages = 2 + static_cast<int>(seed % 3);
    const SimulatedJob job = pipeline(stages, seed);
    const model::Phase phase = training_phases[seed % 5];
    const int first = static_cast<int>(uniform(seed, 41) * (job.ranks() - 1));
    // One rank, or a whole stage and then one rank of the next, in four steps of ten.
    const int count = seed % 2 == 0 ? 1 : first % 2 == 0 && first + 3 < job.ranks() ? 3 : 1;
    Ranks ranks = first_ranks(count);
    for (int& rank : ranks) rank += first;
    const auto is_struck = [=](const SimulatedStep& step) {
      return std::ranges::count(ranks, step.rank) > 0 && uniform(seed, 42, step.number) < 0.4;
    };
    const std::string mistake = mistake_in(
        job, {delay(phase, 0.08, is_struck), FindingKind::straggler, ranks, phase}, 0.03);
    CHECK_MESSAGE(mistake.empty(), mistake);
  }
}

TEST_CASE("with a known schedule, any heavy stage costs what even stages would save") {
  for (unsigned seed = 0; seed < 36; ++seed) {
    CAPTURE(seed);
    const SimulatedJob job = pipeline(2 + static_cast<int>(seed % 3), seed);
    const int heavy = static_cast<int>(seed / 3) % job.stages;
    const double extra = 0.2 + uniform(seed, 43);
    const Fault uneven = [&](auto& step) {
      step.scale_passes(step.stage == heavy ? 1 + extra : 1);
    };
    const Fault even = [&](auto& step) { step.scale_passes(1 + extra / job.stages); };
    double found = 0;
    for (const Finding& finding : job.diagnose({uneven}).findings) {
      CHECK(finding.kind == FindingKind::stage_imbalance);
      found += *finding.lost_share;
    }
    // With few micro-batches, a heavier first stage is the better split.
    CHECK(std::abs(found - std::max(0.0, job.saving({uneven}, {even}))) < 0.035);
  }
}

TEST_CASE("one pass that grows is found on cores whose speed changes by more") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Fault neighbours = [=](SimulatedStep& step) {
      step.scale_passes(1 + 0.15 * uniform(seed, step.number / 7, step.rank));
    };
    const model::Phase pass = seed % 2 == 0 ? model::forward : model::backward;
    const Fault growth = [=](SimulatedStep& step) {
      step.add(pass, 0.0003 * static_cast<double>(step.number));
    };
    const std::string mistake =
        mistake_in({.replicas = 2, .steps = 80, .seed = seed, .jitter = 0.01},
                   {growth, FindingKind::slowdown, {}, pass}, 0.03, {neighbours});
    CHECK_MESSAGE(mistake.empty(), mistake);
  }
}

TEST_CASE("short delays that all ranks share are found, at a period or not") {
  for (const bool is_periodic : {true, false}) {
    expect_for_any_seed(4, [=](unsigned seed) {
      const auto is_struck = [=](const SimulatedStep& step) {
        return is_periodic ? step.number % 5 == 0 : uniform(seed, 44, step.number) < 0.3;
      };
      return Planted{delay(model::other, 0.025, is_struck),
                     is_periodic ? FindingKind::periodic_stall : FindingKind::slowdown,
                     first_ranks(is_periodic ? 4 : 0), model::other};
    });
  }
}

TEST_CASE("ranks that each have one slow stretch are named with it") {
  const auto is_struck = [](auto& step) {
    return std::cmp_equal((step.number - 1) / 40, step.rank);
  };
  const std::vector<Finding> found = SimulatedJob{.replicas = 3, .steps = 120}
                                         .diagnose({delay(model::data, 0.04, is_struck)})
                                         .findings;
  REQUIRE(found.size() == 3);
  for (const Finding& each : found) {
    REQUIRE(each.ranks.size() == 1);
    CHECK(std::cmp_equal(each.steps->last, 40 * (each.ranks[0] + 1)));
  }
}

TEST_CASE("a loader's delays of any length are found, be they many or few") {
  expect_for_any_seed(2, [](unsigned seed) {
    const Fault many = [=](SimulatedStep& step) {
      if (step.rank == 1) step.data -= 0.01 * std::log1p(-uniform(seed, 45, step.number));
    };
    return Planted{many, FindingKind::straggler, {1}, model::data};
  });
  const Fault few = [](SimulatedStep& step) {
    step.scale_passes(0.2);
    if (step.rank == 1 && (step.number == 11 || step.number == 17 || step.number == 52))
      step.data += 0.07;
  };
  const Finding found = only_finding({.replicas = 2, .steps = 100}, few);
  CHECK(found.ranks == Ranks{1});
  CHECK(found.cause == model::data);
}

TEST_CASE("a CPU that is 15% slower in every step is found, if its steps are even") {
  const Fault slower = [](SimulatedStep& step) { step.scale_passes(step.rank == 1 ? 1.15 : 1); };
  CHECK(only_finding({.jitter = 0.01}, slower).ranks == Ranks{1});
}

TEST_CASE("loading that grows says so") {
  const Fault growth = [](SimulatedStep& step) {
    step.data += 0.0005 * static_cast<double>(step.number);
  };
  const Finding found = only_finding({.steps = 100}, growth);
  CHECK(found.steps->first == 2);
  CHECK(contains(found.message.text(), "It grows with each step."));
}

TEST_CASE("steps that train more are no loss: every fifth, or ever longer inputs") {
  const Fault generator = [](SimulatedStep& step) {
    step.scale_passes(step.number % 5 == 0 ? 2.5 : 1);
  };
  CHECK(SimulatedJob{}.diagnose({generator}).findings.empty());
  const Fault curriculum = [](SimulatedStep& step) {
    step.scale_passes(1 + static_cast<double>(step.number) / 30);
  };
  for (const char* const mean : {"100", "160"}) {
    const SimulatedJob job{
        .facts = {{"inputs.early_elements", "100"}, {"inputs.mean_elements", mean}}};
    CHECK(job.diagnose({curriculum}).findings.size() == (mean == std::string_view("100") ? 1 : 0));
  }
}

TEST_CASE("GPUs that are slow at times are named beside another rank's stalls of that size") {
  const Fault gpus = [](SimulatedStep& step) {
    step.scale_passes(step.rank > 0 && step.number / 4 % 4 == 1 ? 3.5 : 1);
  };
  const auto is_logging = [](auto& step) { return step.rank == 0 && step.number % 16 == 13; };
  const std::vector<Finding> found = SimulatedJob{.steps = 64, .is_on_gpu = true}
                                         .diagnose({gpus, delay(model::other, 0.225, is_logging)})
                                         .findings;
  REQUIRE(found.size() == 2);
  CHECK(found[0].ranks == Ranks{1, 2, 3});
  CHECK(found[0].cause == Cause::gpu_compute);
  CHECK(found[1].ranks == Ranks{0});
  CHECK(found[1].cause == model::other);
}

TEST_CASE("time outside the phases on all ranks is overhead, in seconds too") {
  const Finding found = only_finding({.steps = 101}, delay(model::other, 0.048, always));
  CHECK(found.kind == FindingKind::overhead);
  CHECK(found.cause == model::other);
  CHECK(*found.lost_seconds == doctest::Approx(100 * 0.048).epsilon(0.02));
}

TEST_CASE("a start-up is a finding from 30 s, if that is much of the job") {
  const auto finding_for = [](double startup_seconds, double wall_seconds) {
    analysis::TimeBreakdown time{.wall_seconds = wall_seconds,
                                 .startup_parts = {{"imports", "in imports", startup_seconds}}};
    time.shares[static_cast<std::size_t>(analysis::TimeUse::startup)] =
        startup_seconds / wall_seconds;
    const std::vector<Finding> found = analysis::diagnose_outside_steps({.time_breakdown = time});
    return found.empty() ? std::nullopt : std::optional(found.front());
  };
  CHECK_FALSE(finding_for(29, 40));
  CHECK_FALSE(finding_for(60, 86'400));
  const Finding found = finding_for(40, 100).value();
  CHECK(found.message.text() ==
        "Start-up takes 40 s, which is 40% of the job. That is mainly 40 s in imports.");
  CHECK(found.lost_seconds == 40);
  CHECK_FALSE(found.lost_share);
}

TEST_CASE("a long save, evaluation or wait after the last step is a finding") {
  using analysis::TimeUse;
  for (const auto& [use, cause] :
       {std::pair<TimeUse, Cause>(TimeUse::checkpoint, model::checkpoint),
        {TimeUse::eval, model::eval},
        {TimeUse::shutdown, Cause::shutdown}}) {
    analysis::Result result{.main = SimulatedJob{}.diagnose({delay(model::eval, 1, always),
                                                             delay(model::checkpoint, 1, always)})};
    const double in_steps = use == TimeUse::shutdown ? 0 : 60;
    for (const double seconds : {20, 50}) {
      result.time_breakdown = {.wall_seconds = 200};
      result.time_breakdown->shares[static_cast<std::size_t>(TimeUse::compute)] = 0.1;
      result.time_breakdown->shares[static_cast<std::size_t>(use)] = (in_steps + seconds) / 200;
      const std::vector<Finding> found = analysis::diagnose_outside_steps(result);
      REQUIRE(found.size() == (seconds < 30 ? 0 : 1));
      if (found.empty()) continue;
      CHECK(found[0].cause == cause);
      CHECK(*found[0].lost_seconds == doctest::Approx(seconds));
    }
  }
}

TEST_CASE("steps that grow with their tokens are no slowdown") {
  const Fault longer_sequences = [](SimulatedStep& step) {
    step.tokens = step.number > 30 ? 2000 : 1000;
    step.scale_passes(step.number > 30 ? 2 : 1);
  };
  CHECK(SimulatedJob{}.diagnose({longer_sequences}).findings.empty());
}

TEST_CASE("waiting that nothing explains is reported as that") {
  const Fault shared_cores = [](SimulatedStep& step) {
    step.add(model::forward, -0.03 * std::log1p(-uniform(1, step.number, step.rank)));
    step.add(model::backward, -0.06 * std::log1p(-uniform(2, step.number, step.rank)));
  };
  const Finding found = only_finding({.replicas = 8}, shared_cores);
  CHECK(found.kind == FindingKind::unexplained);
  CHECK(found.ranks.empty());
}

TEST_CASE("a checkpoint is known by its phase, however few there are and however short") {
  for (const auto& [period, seconds, kind] : {std::tuple(25U, 0.5, FindingKind::periodic_stall),
                                              {50U, 0.5, FindingKind::stall},
                                              {3U, 0.02, FindingKind::overhead}}) {
    const auto is_saving = [every = period](auto& step) {
      return step.rank == 0 && step.number % every == 0;
    };
    const std::string mistake = mistake_in(
        {}, {delay(model::checkpoint, seconds, is_saving), kind, {0}, model::checkpoint}, 0.02);
    CHECK_MESSAGE(mistake.empty(), mistake);
  }
}

TEST_CASE("evaluating, saving and logging in one step each have their own cost") {
  const auto ends_epoch = [](auto& step) { return step.number % 15 == 0; };
  for (const std::uint64_t steps : {61, 21'001}) {
    const SimulatedJob job{.replicas = 2, .steps = steps};
    const std::vector<Finding> found =
        job.diagnose({delay(model::other, 0.7, ends_epoch), delay(model::eval, 0.4, ends_epoch),
                      delay(model::checkpoint, 0.3, ends_epoch)})
            .findings;
    REQUIRE(found.size() == 3);
    for (const auto& [index, phase, seconds] :
         {std::tuple(0, model::other, 0.7), {1, model::eval, 0.4}, {2, model::checkpoint, 0.3}}) {
      CHECK(found[index].cause == Cause(phase));
      CHECK(std::abs(*found[index].lost_share - seconds / (1.4 + 15 * 0.104)) < 0.01);
    }
  }
}

TEST_CASE("recompiling is counted, with the guard that failed") {
  const SimulatedJob job{
      .facts = {{"compile.recompilations", "6"},
                {"compile.failed_guard", "tensor 'x' size mismatch at index 0"}}};
  const Finding found =
      only_finding(job, delay(model::compile, 1, [](auto& step) { return step.number % 10 == 0; }));
  CHECK(found.cause == model::compile);
  CHECK(contains(found.message.text(), "6 recompilations, after this guard failed: tensor 'x'"));
  CHECK(found.advice.starts_with("Pad the inputs"));
}

TEST_CASE("workers that start with each epoch are the cause if they explain the waiting") {
  const Fault epochs = delay(model::data, 0.5, [](auto& step) { return step.number % 12 == 1; });
  for (const bool is_explained : {true, false}) {
    const SimulatedJob job{
        .facts = {{"loader.worker_starts", "4"},
                  {"loader.worker_startup_seconds", is_explained ? "2" : "0.1"}}};
    const Finding found = only_finding(job, epochs);
    CHECK(found.cause == (is_explained ? Cause(Cause::worker_startup) : Cause(model::data)));
    CHECK(contains(found.advice, "persistent_workers") == is_explained);
  }
}

TEST_CASE("a loader whose iterator is made in each step is not told to have more workers") {
  const Fault loading = delay(model::data, 0.05, always);
  SimulatedJob job{.facts = {{"loader.workers", "1"}, {"loader.new_iterator_each_step", "1"}}};
  CHECK(only_finding(job, loading).cause == Cause(model::data));
  const std::string advice = only_finding(job, loading).advice;
  CHECK(advice.starts_with("Call iter(loader) once"));
  CHECK_FALSE(contains(advice, "workers"));

  job.facts.insert({{"loader.worker_starts", "59"}, {"loader.worker_startup_seconds", "3"}});
  const Finding found = only_finding(job, loading);
  CHECK(found.cause == Cause::worker_startup);
  CHECK(contains(found.message.text(), "start again in each step"));
  CHECK(found.advice == advice);
}

TEST_CASE("evaluation is put down to its loader only if that takes most of its time") {
  const auto advice_with = [](const char* starts, const char* startup, const char* waiting) {
    const SimulatedJob job{.facts = {{"eval_loader.workers", "1"},
                                     {"eval_loader.worker_starts", starts},
                                     {"eval_loader.worker_startup_seconds", startup},
                                     {"eval_loader.wait_seconds", waiting}}};
    const Finding found =
        only_finding(job, delay(model::eval, 1, [](auto& step) { return step.number % 12 == 1; }));
    CHECK(found.cause == Cause(model::eval));
    return found.advice;
  };
  CHECK(contains(advice_with("4", "3", "3.5"), "persistent_workers=True"));
  CHECK(contains(advice_with("1", "3", "3.5"), "num_workers from 1"));
  CHECK(contains(advice_with("4", "0.2", "3.5"), "num_workers from 1"));
  CHECK(advice_with("4", "0.2", "0.3") == "Evaluate less often, or on fewer samples.");
}

TEST_CASE("a stall is a wait for the previous save if that ended in the same steps") {
  const auto found_with = [](const char* steps) {
    const SimulatedJob job{
        .facts = {{"checkpoint.in_background", "1"}, {"checkpoint.awaited_in_steps", steps}}};
    return only_finding(job,
                        delay(model::other, 1, [](auto& step) { return step.number % 12 == 1; }));
  };
  const Finding found = found_with("13 25 37");
  CHECK(found.cause == Cause(model::checkpoint));
  CHECK(found.advice.starts_with("Saving is in the background already."));
  CHECK(found_with("15 27 39 51").cause == Cause(model::other));
  CHECK(found_with("13").cause == Cause(model::other));
}

TEST_CASE("an exchange of gradients for each micro-batch costs all but one of them") {
  SimulatedJob job{.transfer = 0.04, .facts = {{"step.gradient_syncs", "8"}}};
  const Finding found = job.diagnose().findings.at(0);
  CHECK(found.cause == Cause::extra_gradient_sync);
  CHECK(*found.lost_share == doctest::Approx(0.035 / 0.142).epsilon(0.02));
  job.facts["step.gradient_syncs"] = "1";
  CHECK(job.diagnose().findings.empty());
}

TEST_CASE("advice never asks for what the job does already") {
  const auto advice_with = [](model::Facts facts, const Fault& fault) {
    return only_finding({.facts = std::move(facts)}, fault).advice;
  };
  const Fault loading = delay(model::data, 0.05, always);
  CHECK(contains(advice_with({{"loader.workers", "2"}, {"host.usable_cpus", "16"}}, loading),
                 "num_workers from 2"));
  CHECK_FALSE(contains(advice_with({{"loader.workers", "8"}, {"host.usable_cpus", "8"}}, loading),
                       "num_workers"));

  const Fault saving = delay(model::checkpoint, 1, [](auto& step) { return step.number % 9 == 0; });
  CHECK(contains(advice_with({}, saving), "async_save"));
  CHECK_FALSE(contains(advice_with({{"checkpoint.in_background", "1"}}, saving), "async_save"));

  const Fault collecting = [](SimulatedStep& step) { step.other += step.gc = 0.05; };
  CHECK(contains(advice_with({}, collecting), "gc.freeze()"));
  const std::string advice =
      advice_with({{"gc.explicit_share", "1"}, {"gc.frozen", "1"}}, collecting);
  CHECK(advice == "The job calls gc.collect() itself. Drop that call, or make it less often.");
}

}  // namespace lost_time
