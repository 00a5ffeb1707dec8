#include "analysis/gpu/summary.hpp"

#include <random>

#include "analysis/gpu_support.hpp"

using namespace trainprof;
using namespace trainprof::test;
using analysis::GpuTimes;

namespace {

constexpr std::int64_t horizon_ns = 600;

GpuRank random_rank(std::mt19937& random) {
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % limit);
  };
  GpuRank rank;
  for (std::int64_t begin_ns = 50; begin_ns < 450; begin_ns += 100)
    rank.step(begin_ns, begin_ns + 100);
  for (std::int64_t count = 1 + below(40); count > 0; --count) {
    const std::int64_t begin_ns = below(500);
    const std::int64_t kind = below(3);
    rank.kernel(kind == 0 ? all_reduce_kernel : "gemm", begin_ns, begin_ns + below(60),
                below(4) > 0 ? std::optional(begin_ns - below(40)) : std::nullopt, below(2));
    if (kind == 1) rank.events.back().kind = model::GpuKind::copy;
  }
  for (int count = 0; count < 12; ++count) {
    const std::int64_t begin_ns = below(500);
    rank.range(below(2) == 0 ? "a" : "b", begin_ns, begin_ns + below(100), below(2));
  }
  std::ranges::shuffle(rank.events, random);
  std::ranges::shuffle(rank.launches, random);
  return rank;
}

// Looks at every nanosecond.
GpuTimes counted_times(const GpuRank& rank) {
  GpuTimes times{.events = rank.events.size()};
  for (std::int64_t now = 0; now < horizon_ns; ++now) {
    bool compute = false;
    bool comm = false;
    bool memory = false;
    for (const model::GpuEvent& event : rank.events) {
      if (now < event.begin_ns || now >= event.end_ns) continue;
      const bool is_comm = rank.names[event.name] == all_reduce_kernel;
      (event.kind == model::GpuKind::copy ? memory : is_comm ? comm : compute) = true;
    }
    times.busy_ns += compute || comm || memory;
    times.compute_ns += compute;
    times.comm_ns += comm;
    times.memory_ns += memory;
    times.exposed_comm_ns += comm && !compute;
    times.exposed_memory_ns += memory && !comm && !compute;
  }
  times.idle_ns = std::ranges::max(rank.events, {}, &model::GpuEvent::end_ns).end_ns -
                  std::ranges::min(rank.events, {}, &model::GpuEvent::begin_ns).begin_ns -
                  times.busy_ns;
  return times;
}

std::int64_t counted_under(const GpuRank& rank, std::string_view name, bool of_any_thread) {
  std::int64_t total_ns = 0;
  for (const model::Launch& launch : rank.launches) {
    const auto event =
        std::ranges::find(rank.events, launch.correlation, &model::GpuEvent::correlation);
    const bool is_under = std::ranges::any_of(rank.spans, [&](const auto& entry) {
      const model::Span& span = entry.second;
      return (of_any_thread || entry.first == launch.thread) && rank.names[span.name] == name &&
             span.begin_ns <= launch.begin_ns && launch.begin_ns < span.end_ns;
    });
    if (is_under) total_ns += event->end_ns - event->begin_ns;
  }
  return total_ns;
}

// With runs so short that everything goes through files, and ranges need a second pass.
analysis::GpuResult summarise_in_little_memory(const GpuRank& rank) {
  analysis::GpuRecords records(300);
  rank.replay(records);
  REQUIRE(records.finish_pass());
  rank.replay(records);
  analysis::StepSpool steps(300);
  for (const model::StepPart& part : rank.steps) steps.add({{part}});
  analysis::GpuSteps gpu_steps(records, steps);
  std::vector<std::string> notes;
  return summarise_gpu(records, gpu_steps, notes);
}

analysis::RangeOnGpu range_named(const analysis::GpuResult& gpu, std::string_view name) {
  const auto found = std::ranges::find(gpu.detail->ranges, name, &analysis::RangeOnGpu::name);
  return found == gpu.detail->ranges.end() ? analysis::RangeOnGpu{} : *found;
}

}  // namespace

TEST_CASE("GPU times and ranges agree with counting, in any order and any memory") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const GpuRank rank = random_rank(random);
    const analysis::GpuResult gpu = analyse_gpu(rank).gpu;
    const analysis::GpuResult spilled = summarise_in_little_memory(rank);
    GpuTimes expected = counted_times(rank);
    expected.explained_idle_ns = gpu.times->explained_idle_ns;
    expected.host_wait_ns = gpu.times->host_wait_ns;
    CHECK(*gpu.times == expected);
    CHECK(spilled.times == gpu.times);
    CHECK(spilled.detail->step_count == gpu.detail->step_count);
    for (const std::string_view name : {"a", "b"}) {
      CHECK(range_named(spilled, name).total_ns == counted_under(rank, name, false));
      CHECK(range_named(gpu, name).all_threads_ns == counted_under(rank, name, true));
    }
  }
}

TEST_CASE("an event is in the step that launched it, or else in the one in which it ran") {
  GpuRank rank;
  rank.step(0, 100);
  rank.step(100, 200);
  rank.kernel("early", 10, 40, 5);
  rank.kernel("queued", 120, 150, 90);
  rank.kernel("no launch", 160, 170);
  rank.kernel("after the steps", 210, 220, 205);
  const analysis::GpuResult gpu = analyse_gpu(rank).gpu;
  REQUIRE(gpu.detail->steps.size() == 2);
  CHECK(gpu.detail->steps[0].times.events == 2);
  CHECK(gpu.detail->steps[0].times.compute_ns == 60);
  CHECK(gpu.detail->steps[1].number == 2);
  CHECK(gpu.detail->steps[1].times.events == 1);
  CHECK(gpu.detail->events_outside_steps == 1);
  CHECK(gpu.detail->events_without_launch == 1);

  // Of the gaps, 40-90 and 170-205 are the host's, and nothing is known of 150-160.
  CHECK(gpu.times->idle_ns == 80 + 10 + 40);
  CHECK(gpu.times->host_wait_ns == 50 + 35);
  CHECK(gpu.detail->launch_delay->count == 3);
  CHECK(gpu.detail->launch_delay->max == doctest::Approx(28e-9).scale(0));
}

TEST_CASE("captures share neither idle time nor correlations") {
  GpuRank rank;
  rank.kernel("gemm", 100, 110, 90);
  rank.of_second_capture = {{.correlation = 1, .begin_ns = 5000, .end_ns = 5020}};
  const analysis::GpuResult gpu = analyse_gpu(rank).gpu;
  CHECK(gpu.times->span_ns() == 30);
  CHECK(gpu.detail->events_without_launch == 1);
}

TEST_CASE("all of a graph's kernels are under the range of its one launch") {
  GpuRank rank;
  rank.range("replay", 0, 10);
  rank.kernel("first", 20, 30, 5);
  rank.kernel("second", 30, 70);
  rank.events.back().correlation = 1;
  const analysis::GpuResult gpu = analyse_gpu(rank).gpu;
  CHECK(range_named(gpu, "replay").events == 2);
  CHECK(range_named(gpu, "replay").total_ns == 50);
  CHECK(gpu.detail->launch_delay->count == 1);
}

TEST_CASE("an event with impossible times is left out, and the report says so") {
  GpuRank rank;
  rank.kernel("backwards", 20, 10);
  rank.kernel("endless", INT64_MIN, INT64_MAX);
  const analysis::Result result = analyse_gpus({rank});
  CHECK(!result.main.ranks[0].gpu.times);
  CHECK(contains(result.notes.at(0), "2 GPU events"));
}

TEST_CASE("a step's wait is the GPU's exposed communication, and its phases still make it up") {
  GpuRank rank;
  rank.step(0, 100 * ms);
  rank.steps[0].has_phases = true;
  rank.steps[0].phase_ns = {10 * ms, 20 * ms, 60 * ms, 0, 0};
  rank.kernel("gemm", 10 * ms, 50 * ms);
  const auto phase_ms = [&](model::Phase phase) {
    return std::lround(1000 * analyse_gpu(rank).phases[phase]->total);
  };

  SUBCASE("from kernels") {
    rank.kernel(all_reduce_kernel, 40 * ms, 100 * ms);
    CHECK(phase_ms(model::comm_wait) == 50);
    CHECK(phase_ms(model::data) == 10);
    CHECK(phase_ms(model::forward) == 10);
    CHECK(phase_ms(model::backward) == 30);
    CHECK(phase_ms(model::other) == 0);
  }
  SUBCASE("but leaves room for compute where the host is ahead") {
    rank.kernel(all_reduce_kernel, 50 * ms, 300 * ms);
    CHECK(phase_ms(model::comm_wait) == 60);
  }
  SUBCASE("but is the host's where ranks meet without kernels") {
    rank.steps[0].phase_ns[model::comm_wait] = 7 * ms;
    CHECK(phase_ms(model::comm_wait) == 7);
  }
  SUBCASE("and its idle time, if that may be for another rank and no launches were recorded") {
    const auto beside_another_ms = [&] {
      return std::lround(1000 *
                         analyse_gpus({rank, rank}).main.ranks[0].phases[model::comm_wait]->total);
    };
    rank.steps[0] = {.number = 1, .end_ns = 100 * ms};
    rank.kernel(all_reduce_kernel, 70 * ms, 90 * ms);
    CHECK(phase_ms(model::comm_wait) == 20);
    CHECK(beside_another_ms() == 40);
    rank.step(100 * ms, 200 * ms);  // with no communication
    rank.kernel("gemm", 150 * ms, 200 * ms);
    CHECK(beside_another_ms() == 40);
    rank.kernel("gemm", 90 * ms, 100 * ms, 5 * ms);
    CHECK(beside_another_ms() == 20);
  }
  SUBCASE("and makes no other phase known") {
    rank.kernel(all_reduce_kernel, 40 * ms, 100 * ms);
    rank.steps[0] = {.number = 1, .end_ns = 100 * ms};
    CHECK(phase_ms(model::comm_wait) == 50);
    CHECK(!analyse_gpu(rank).phases[model::forward]);
  }
}

TEST_CASE("each step is observed and counted once, also when kernels come after very many steps") {
  for (const std::int64_t count : {10, 90'000}) {
    GpuRank rank;
    for (std::int64_t step = 0; step < count; ++step) rank.step(step * ms, (step + 1) * ms);
    rank.kernel(all_reduce_kernel, 3 * ms, 3 * ms + 250 * us, 3 * ms);
    const model::RecordedJob run{
        .processes = {{.identity = {0, 1}, .last_step = rank.steps.size(), .is_final = true}},
        .replay = [&](const model::Process&, model::EventSink& sink) { rank.replay(sink); }};
    std::int64_t observed = 0;
    const analysis::AttemptResult result =
        analysis::analyse(run, [&](int, const auto& step, const analysis::StepTimes&) {
          observed += std::cmp_equal(step.number, observed + 1) ? 1 : count;
        }).main;
    CHECK(observed == count);
    CHECK(result.ranks.at(0).steps->count == rank.steps.size());
    CHECK(result.ranks.at(0).phases[model::comm_wait]->total == doctest::Approx(250e-6));
    CHECK(result.steps.ranks.at(0).has_waited);
  }
}
