// Generated jobs whose every moment is in a known line, sampled at random.
#include <random>

#include "analysis/analyse.hpp"
#include "support.hpp"

using namespace trainprof;

namespace {

constexpr int planted_line = 99;

struct JobOfLines {
  // Seconds that a rank's step gains in the planted line, and the factor on its other lines.
  std::function<double(int rank, int step)> delay = [](int, int) { return 0; };
  std::function<double(int rank, int step)> slowness = [](int, int) { return 1; };
  model::Phase phase = model::forward;
  double data_seconds = 0.0005;
  int ranks = 4;
  int steps = 60;
  double rate = 100;
  unsigned seed = 1;

  analysis::Result analyse() const;
};

struct RankOfLines {
  std::vector<model::StepPart> steps;
  std::vector<model::SampleBatch> batches;  // one for each step
  std::int64_t now_ns = 0;
  std::int64_t sampled_ns = 0;
  std::int64_t next_sample_ns = 0;

  void run(model::Phase phase, int line, double seconds, double rate, std::mt19937& random) {
    const auto ns = static_cast<std::int64_t>(seconds * 1e9);
    if (phase != model::other) steps.back().phase_ns.at(phase) += ns;
    steps.back().end_ns = now_ns += ns;
    model::SampleBatch& batch = batches.back();
    while (next_sample_ns < now_ns) {
      const model::Stack stack{{"/job/train.py", line, "train"},
                               {"/lib/python3.12/site-packages/torch/a.py", line + 1, "work"}};
      batch.samples.push_back(
          {next_sample_ns, next_sample_ns - sampled_ns, batch.stacks.add(stack), phase});
      sampled_ns = next_sample_ns;
      next_sample_ns +=
          static_cast<std::int64_t>(std::uniform_real_distribution(0.5e9, 1.5e9)(random) / rate);
    }
  }
};

analysis::Result JobOfLines::analyse() const {
  // Each phase has a line that is longer than the planted one.
  const std::vector<std::pair<model::Phase, double>> healthy{{model::data, data_seconds},
                                                             {model::forward, 0.016},
                                                             {model::backward, 0.03},
                                                             {model::optimizer, 0.002},
                                                             {model::other, 0.001}};
  std::mt19937 random(seed);
  std::vector<RankOfLines> all(ranks);
  for (int step = 1; step <= steps; ++step) {
    std::int64_t latest_ns = 0;
    for (int rank = 0; RankOfLines & each : all) {
      each.steps.push_back({.has_phases = true,
                            .number = static_cast<std::uint64_t>(step),
                            .begin_ns = each.now_ns});
      each.batches.emplace_back();
      for (const auto& [own, seconds] : healthy) {
        const double noise = std::uniform_real_distribution(0.98, 1.02)(random);
        each.run(own, 10 + own, seconds * noise * slowness(rank, step), rate, random);
        if (own == phase) each.run(own, planted_line, delay(rank, step), rate, random);
      }
      latest_ns = std::max(latest_ns, each.now_ns);
      ++rank;
    }
    for (RankOfLines& each : all)
      each.run(model::comm_wait, 50, static_cast<double>(latest_ns - each.now_ns) / 1e9 + 0.001,
               rate, random);
  }
  model::RecordedJob run;
  for (int rank = 0; rank < ranks; ++rank)
    run.processes.push_back({.pid = rank,
                             .identity = {rank, ranks},
                             .last_step = static_cast<std::uint64_t>(steps),
                             .is_final = true});
  run.replay = [&](const model::Process& process, model::EventSink& sink) {
    // Some ranks' samples come before their steps, and the others' after.
    const RankOfLines& rank = all[process.pid];
    const int lag = process.pid % 2 == 0 ? 7 : -7;
    for (int index = -7; index < steps + 7; ++index) {
      if (index >= 0 && index < steps) sink.on_step(rank.steps[index]);
      if (index >= lag && index - lag < steps) sink.on_samples(rank.batches[index - lag]);
    }
  };
  return analysis::analyse(run);
}

using DelayPattern = std::pair<std::string, std::function<double(int, int)>>;

const std::vector<DelayPattern> delay_patterns{
    {"one rank", [](int rank, int) { return rank == 2 ? 0.008 : 0; }},
    {"three ranks", [](int rank, int) { return rank != 1 ? 0.012 : 0; }},
    {"a stretch",
     [](int rank, int step) { return rank == 1 && step > 20 && step <= 45 ? 0.016 : 0; }},
    {"on and off", [](int rank, int step) { return rank == 3 && step * step % 7 < 2 ? 0.018 : 0; }},
    {"in turn", [](int rank, int step) { return rank == step * step / 3 % 4 ? 0.014 : 0; }},
    {"a period", [](int, int step) { return step % 10 == 0 ? 0.08 : 0; }},
    {"one stall", [](int rank, int step) { return rank == 0 && step == 33 ? 1.2 : 0; }},
    {"a slowdown", [](int, int step) { return step > 30 ? 0.015 : 0; }},
    {"a rise", [](int, int step) { return 0.0004 * step; }},
};

}  // namespace

TEST_CASE("the first hotspot is the planted line, whoever has it, wherever and whenever") {
  int cases = 0;
  int right = 0;
  for (const DelayPattern& pattern : delay_patterns) {
    for (const model::Phase phase : analysis::working_phases) {
      if (model::is_side_phase(phase)) continue;
      const analysis::Result result =
          JobOfLines{
              .delay = pattern.second, .phase = phase, .seed = static_cast<unsigned>(++cases)}
              .analyse();
      INFO(pattern.first, " in ", std::string(model::phase_names[phase]));
      REQUIRE_FALSE(result.main.findings.empty());
      const std::vector<analysis::Hotspot>& hotspots = result.main.findings[0].profile.hotspots;
      if (hotspots.empty()) continue;
      ++right;
      CHECK(hotspots[0].place.line == planted_line);
      CHECK(hotspots[0].phase == phase);
      CHECK(hotspots[0].calls.value_or(model::Frame()).line == planted_line + 1);
    }
  }
  CHECK(right >= cases * 95 / 100);
}

TEST_CASE("a hotspot's time is the excess, in a long job with few samples too") {
  for (const auto& [steps, rate] : {std::pair(100, 100), std::pair(21'000, 1)}) {
    const JobOfLines job{.delay = delay_patterns[0].second,
                         .ranks = 3,
                         .steps = steps,
                         .rate = static_cast<double>(rate)};
    const analysis::Hotspot hotspot = job.analyse().main.findings.at(0).profile.hotspots.at(0);
    CHECK(hotspot.ranks == std::vector{2});
    CHECK(std::abs(hotspot.seconds_per_step.value_or(0) - 0.008) < 0.0015);
    CHECK(std::abs(hotspot.seconds / steps - 0.008) < 0.0015);
  }
}

TEST_CASE("a loss that all ranks have does not get a straggler's line") {
  const analysis::Result result =
      JobOfLines{.delay = [](int rank, int) { return rank == 1 ? 0.05 : 0; },
                 .phase = model::data,
                 .data_seconds = 0.015}
          .analyse();
  REQUIRE(result.main.findings.size() == 2);
  for (const analysis::Finding& finding : result.main.findings) {
    CHECK(finding.profile.hotspots.at(0).place.line ==
          (finding.kind == model::FindingKind::straggler ? planted_line : 10 + model::data));
  }
}

TEST_CASE("where every line is slower alike, none is named") {
  for (const bool is_one_rank : {true, false}) {
    const JobOfLines job{
        .slowness = [=](int rank,
                        int step) { return (is_one_rank ? rank == 1 : step > 100) ? 1.6 : 1; },
        .steps = 200};
    const analysis::Result result = job.analyse();
    REQUIRE_FALSE(result.main.findings.empty());
    for (const analysis::Finding& finding : result.main.findings)
      CHECK(finding.profile.hotspots.empty());
  }
}

TEST_CASE("the job's hotspots are each phase's longest lines, and step 1 is start-up") {
  const analysis::Profile profile = JobOfLines{.steps = 200}.analyse().profile;
  const analysis::Hotspot& longest = profile.hotspots.at(0);
  CHECK(longest.place.line == 10 + model::backward);
  CHECK(longest.ranks == std::vector{0, 1, 2, 3});
  CHECK(std::abs(longest.seconds - 199 * 0.03) < 0.3);
  double startup_seconds = 0;
  for (const analysis::ProfileEntry& entry : profile.ranks.at(1).entries)
    startup_seconds += entry.key.phase == analysis::startup_phase ? entry.seconds : 0;
  CHECK(std::abs(startup_seconds - 0.045) < 0.016);
}
