#include <random>

#include "analysis/diff/compare.hpp"
#include "analysis/gpu/detail.hpp"
#include "support.hpp"

namespace changed_lines_test {
namespace {

using namespace trainprof;
using namespace analysis;

// Times are milliseconds a step.
struct Statement {
  int line;
  double ms;
  model::Phase phase = model::forward;
  std::string function = "train";
  model::ThreadState state = model::ThreadState::running;
  std::optional<double> worker_ms;  // if a loader worker runs it, and the rank waits for `ms`
};

struct Program {
  std::vector<Statement> statements;
  std::string file = "/job/train.py";
  std::map<model::Phase, double> measured_ms;  // where that is not the statements' sum
  int steps = 100;
};

// One rank, whose lines get Poisson counts of samples.
struct SampledJob {
  SampledJob(const Program& program, std::mt19937_64& random) {
    constexpr double weight = 0.01;
    result.main.throughput.steps = {1, static_cast<std::uint64_t>(program.steps)};
    result.main.ranks.push_back({.state = model::RankState::exited});
    result.main.ranks[0].phases.fill(Stats{});
    RankProfile& profile = result.profile.ranks.emplace_back();
    profile.steps = program.steps;
    StepTimes times{.phases = {}};
    for (const Statement& each : program.statements) {
      times.phases[each.phase] += static_cast<float>(each.ms / 1000);
      const double own_ms = each.worker_ms.value_or(each.ms);
      const auto count =
          std::poisson_distribution<std::uint32_t>(own_ms / 1000 * program.steps / weight)(random);
      if (count == 0) continue;
      const model::StackId stack =
          result.profile.stacks.add(model::Stack{{program.file, each.line, each.function}});
      const auto role = each.worker_ms ? model::ThreadRole::loader_worker : model::ThreadRole::rank;
      profile.entries.push_back({{stack, each.phase, role, each.state},
                                 count,
                                 static_cast<float>(count * weight),
                                 static_cast<float>(count * weight * each.ms / own_ms)});
      profile.squares += weight * profile.entries.back().seconds;
    }
    for (const auto& [phase, ms] : program.measured_ms)
      times.phases[phase] = static_cast<float>(ms / 1000);
    for (int step = 1; step <= program.steps; ++step)
      steps.add(0, {{.number = static_cast<std::uint64_t>(step)}}, times);
  }

  void run_kernels_for(std::int64_t ms) {
    GpuResult& gpu = result.main.ranks[0].gpu;
    gpu.detail = std::make_shared<GpuDetail>();
    gpu.detail->step_count = 1;
    gpu.kernels = {{"gemm", 1, ms * 1'000'000}};
  }

  Result result;
  StepLog steps;
};

using Moves = std::vector<std::pair<int, int>>;  // a line's old and new number, or 0

Diff diff_of(SampledJob& before, SampledJob& after) {
  return diff_jobs({"a", before.result, before.steps}, {"b", after.result, after.steps}, {});
}

Moves named_in(const Diff& diff) {
  Moves moves;
  for (const LineShift& each : diff.lines.value()) {
    moves.emplace_back(each.old_place ? each.old_place->line.value() : 0,
                       each.new_place ? each.new_place->line.value() : 0);
  }
  std::ranges::sort(moves);
  return moves;
}

// In how many of 100 pairs of runs just those lines are named.
int rounds_naming(const Moves& expected, const Program& first, const Program& second) {
  std::mt19937_64 random(1);
  int right = 0;
  for (int round = 0; round < 100; ++round) {
    SampledJob before(first, random);
    SampledJob after(second, random);
    right += named_in(diff_of(before, after)) == expected ? 1 : 0;
  }
  return right;
}

const Program usual{{{10, 10}, {11, 20}, {14, 5}, {20, 30, model::backward}}};

}  // namespace

TEST_CASE("a line that got slower is named with its times, and others are not") {
  const Program slower{{{10, 40}, {11, 20}, {14, 5}, {20, 30, model::backward}}};
  CHECK(rounds_naming({{10, 10}}, usual, slower) >= 97);
  std::mt19937_64 random(2);
  SampledJob before(usual, random);
  SampledJob after(slower, random);
  const LineShift line = diff_of(before, after).lines.value().at(0);
  CHECK(line.phase == model::forward);
  CHECK(std::abs(line.change() - 0.03) < 0.007);
  CHECK(diff_of(after, before).lines.value().at(0).change() == doctest::Approx(-line.change()));
}

TEST_CASE("lines that only moved are neither gone nor new") {
  Program edited{{{10, 30}, {11, 10}, {12, 20}, {15, 5}, {21, 30, model::backward}}};
  SUBCASE("in the same folder") {}
  SUBCASE("in another folder") { edited.file = "/elsewhere/copy/train.py"; }
  SUBCASE("in a renamed script") { edited.file = "/job/train_v2.py"; }
  CHECK(rounds_naming({{0, 10}}, usual, edited) >= 95);
  CHECK(rounds_naming({{10, 0}}, edited, usual) >= 95);
}

TEST_CASE("a line that moved and got slower is one line") {
  CHECK(rounds_naming({{11, 18}}, usual,
                      {{{17, 10}, {18, 60}, {21, 5}, {27, 30, model::backward}}}) >= 95);
}

TEST_CASE("lines that changed places or functions are not named") {
  const Program shuffled{
      {{3, 20, model::forward, "helper"}, {9, 30, model::backward}, {12, 10}, {16, 5}, {30, 90}}};
  CHECK(rounds_naming({{0, 30}}, usual, shuffled) >= 90);
}

TEST_CASE("no line is named on a host that is slower throughout, or where ranks wait for cores") {
  CHECK(rounds_naming({}, usual, {{{10, 15}, {11, 30}, {14, 7.5}, {20, 45, model::backward}}}) >=
        99);
  Program crowded = usual;
  crowded.statements.push_back(
      {11, 40, model::forward, "train", model::ThreadState::waiting_for_cpu});
  CHECK(rounds_naming({}, usual, crowded) >= 98);
}

TEST_CASE("a change within the sampling noise is not named") {
  Program before{{{10, 2}, {11, 2}, {12, 2}}};
  Program after{{{10, 3}, {11, 2}, {12, 2}}};
  before.steps = after.steps = 20;
  CHECK(rounds_naming({}, before, after) >= 98);
}

TEST_CASE("of a loader's lines, only the one that changed is named") {
  const auto in_worker = [](int line, double waited_ms, double own_ms) {
    return Statement{line, waited_ms, model::data, "load", model::ThreadState::running, own_ms};
  };
  const Program before{{{10, 30}, in_worker(5, 0, 20)}};
  CHECK(rounds_naming({{0, 6}}, before, {{{10, 30}, in_worker(5, 10, 20), in_worker(6, 20, 40)}}) >=
        97);
  // With fewer workers.
  CHECK(rounds_naming({}, before, {{{10, 30}, in_worker(5, 15, 20)}}) >= 98);
}

TEST_CASE("waiting for other ranks or for the device is no changed line") {
  CHECK(rounds_naming({}, {{{10, 20}, {12, 5, model::comm_wait}}},
                      {{{10, 20}, {12, 50, model::comm_wait}}}) == 100);
  // The GPU's forward pass is slower, and the host waits for it where it reads the loss.
  const Program before{
      {{10, 3}, {15, 27, model::other}}, "t.py", {{model::forward, 30}, {model::other, 0}}};
  const Program after{
      {{10, 3}, {15, 57, model::other}}, "t.py", {{model::forward, 60}, {model::other, 0}}};
  CHECK(rounds_naming({}, before, after) == 100);
}

TEST_CASE("a line that waits within a slower phase is named only if the GPU is not the cause") {
  std::mt19937_64 random(3);
  SampledJob before({{{10, 30}}}, random);
  SampledJob after({{{10, 60}}}, random);
  before.run_kernels_for(28);
  after.run_kernels_for(28);
  CHECK(named_in(diff_of(before, after)) == Moves{{10, 10}});
  SUBCASE("slower kernels") { after.run_kernels_for(58); }
  SUBCASE("steps timed on the host") { after.result.main.ranks[0].unknown_waiting = "so"; }
  SUBCASE("no kernels recorded") {
    after.result.main.ranks[0].gpu = {};
    after.result.main.ranks[0].steps_timed_on_gpu = 100;
  }
  CHECK(named_in(diff_of(before, after)).empty());
  // A driver may sleep as it waits, but does not read the disk.
  after.result.profile.ranks[0].entries[0].key.state = model::ThreadState::sleeping;
  CHECK(named_in(diff_of(before, after)).empty());
  after.result.profile.ranks[0].entries[0].key.state = model::ThreadState::waiting_for_disk;
  CHECK(named_in(diff_of(before, after)) == Moves{{10, 10}});
}

TEST_CASE("lines are unknown if a side has no samples") {
  std::mt19937_64 random(4);
  SampledJob before(usual, random);
  SampledJob after(usual, random);
  before.result.profile = {};
  const Diff diff = diff_of(before, after);
  CHECK_FALSE(diff.lines);
  CHECK(diff.notes ==
        std::vector<std::string>{"Lines are not compared: only AFTER has stack samples."});
}

}  // namespace changed_lines_test
