#include "session/final_report.hpp"

#include "support.hpp"

namespace trainprof::session {

TEST_CASE("a run is large once its events and the samples that were read are too many") {
  struct Samples final : model::EventSink {
    bool wants_samples() override { return true; }
    void on_samples(const model::SampleBatch& batch) override { count += batch.samples.size(); }
    std::size_t count = 0;
  } seen;
  model::RecordedJob run{.processes = {{.tallies = {{0, {.stored = small_run_events - 100}}}}}};
  run.replay = [](const model::Process& /*process*/, model::EventSink& sink) {
    if (sink.wants_samples()) sink.on_samples({.samples = std::vector<model::StackSample>(60)});
  };
  std::atomic<bool> is_large = false;
  watch_size(run, is_large);
  run.replay(run.processes[0], seen);
  CHECK_FALSE(is_large.load());
  run.replay(run.processes[0], seen);
  CHECK(is_large.load());
  CHECK(seen.count == 120);
}

}  // namespace trainprof::session
