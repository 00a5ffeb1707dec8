#include "analysis/analyse.hpp"

#include <doctest/doctest.h>

using namespace trainprof;

namespace {

// Rank 1 works 150 ms of each step; the others work 100 ms and wait for it.
model::RecordedJob job_with_slow_rank() {
  constexpr std::int64_t ms = 1'000'000;
  model::RecordedJob run;
  for (int rank = 0; rank < 3; ++rank) {
    run.processes.push_back(
        {.pid = rank, .identity = {rank, 3}, .last_step = 40, .is_final = true});
  }
  run.replay = [](const model::Process& process, model::EventSink& sink) {
    const std::int64_t wait_ns = process.pid == 1 ? 0 : 50 * ms;
    for (std::int64_t step = 1; step <= 40; ++step) {
      sink.on_step({model::StepSource::automatic,
                    true,
                    static_cast<std::uint64_t>(step),
                    (step - 1) * 150 * ms,
                    step * 150 * ms,
                    0,
                    {0, 150 * ms - wait_ns, 0, 0, wait_ns}});
    }
  };
  return run;
}

}  // namespace

TEST_CASE("a rank that only torch.profiler slows down is no straggler") {
  model::RecordedJob run = job_with_slow_rank();
  run.job.captures = {{.id = 1, .ranks = std::vector{1}}};
  CHECK(analysis::analyse(run).main.findings.size() == 1);
  run.job.captures[0].backend = "torch";
  CHECK(analysis::analyse(run).main.findings.empty());
}
