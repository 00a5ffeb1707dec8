#include "probe/stream_timer.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <utility>
#include <vector>

using namespace trainprof::probe;

namespace {

// Tensor parallelism: each layer has blocking collectives in forward, and asynchronous ones in
// backward. Times are in nanoseconds.
struct StreamJob {
  int steps = 16;
  int micro_batches = 2;
  int layers = 32;
  double work = 300'000;
  double transfer = 0.1;      // what a collective takes with no rank late, as a part of `work`
  double host_time = 30'000;  // for each interval
  bool synchronises = true;   // at the end of each step
  bool has_one_queue = false;
  bool overlaps_all = false;  // of backward
  // By step: how much longer the peer's and this rank's kernels take.
  std::function<double(int)> peer_pace = [](int) { return 1.4; };
  std::function<double(int)> own_pace = [](int) { return 1.0; };
  // By step, micro-batch and layer of forward.
  using Extra = std::function<double(int, int, int)>;
  static double nothing(int, int, int) { return 0; }
  Extra peer_extra = nothing;
  Extra own_extra = nothing;
  Extra host_extra = nothing;
  int validated_step = 0;  // which begins with a validation pass, and a save
  int validation_layers = 0;
};

struct TimedStep {
  double duration = 0, true_wait = 0, wait = -1;
  int events = 0, overlapped_events = 0;
  double true_validation = 0;  // without its waits
  trainprof::model::PhaseNs phase_ns{};
};

class SimulatedStream {
 public:
  SimulatedStream(StreamJob job, unsigned seed) : job_(std::move(job)), random_(seed) {
    timer_->set_one_queue(job_.has_one_queue);
    for (int step = 1; step <= job_.steps; ++step) run_step(step);
    host_ = gpu_ + 1;
    read(0);
    steps.erase(steps.begin());
  }

  std::vector<TimedStep> steps;  // from the second

 private:
  double noisy(double ns, double spread) {
    return ns * std::lognormal_distribution(0.0, spread)(random_);
  }
  std::int64_t now() const { return static_cast<std::int64_t>(host_); }

  void record() {
    gpu_ = std::max(gpu_, host_);
    passed_.push_back(static_cast<std::int64_t>(gpu_));
    timer_->recorded(true, now());
    ++steps.back().events;
    if (is_overlapped_) ++steps.back().overlapped_events;
  }

  void read(std::uint64_t left_out) {
    while (timer_->unread_event() + left_out < timer_->next_event()) {
      const std::uint64_t number = timer_->unread_event();
      if (passed_[number] > now()) {
        timer_->not_passed(now());
        break;
      }
      timer_->read(
          number == 0 ? std::nullopt : std::optional(passed_[number] - passed_[number - 1]), now());
    }
    while (const auto step = timer_->take_step(now())) {
      TimedStep& truth = steps[step->number - 1];
      CHECK(static_cast<double>(step->end_ns - step->begin_ns) == doctest::Approx(truth.duration));
      std::int64_t phases_ns = 0;
      for (const std::int64_t ns : step->phase_ns) phases_ns += ns;
      CHECK(std::ranges::min(step->phase_ns) >= 0);
      CHECK(phases_ns <= step->end_ns - step->begin_ns);
      truth.phase_ns = step->phase_ns;
      truth.wait = static_cast<double>(step->phase_ns[static_cast<int>(Phase::comm_wait)]);
    }
  }

  void begin(const Interval& next) {
    if (!timer_->begin_interval(next, now())) return;
    record();
    if (!timer_->is_sampling()) read(1);
  }

  // The host blocks when it is 200 intervals ahead.
  void launch(double ns) {
    host_ += noisy(job_.host_time, 0.3);
    if (queued_.size() == 200) {
      host_ = std::max(host_, queued_.front());
      queued_.pop_front();
    }
    queued_.push_back(gpu_ = std::max(gpu_, host_) + ns);
  }

  void set_overlapped(bool is_overlapped) {
    timer_->set_overlapped(is_overlapped_ = is_overlapped);
  }

  // Work, and then the wait for a peer that has done the same.
  void half_layer(Phase phase, std::uint32_t site, double size, double extra, double peer_extra) {
    const int step = static_cast<int>(steps.size());
    if (phase == Phase::backward && (site % 2 == 0 || job_.overlaps_all)) {
      if (job_.has_one_queue && timer_->begin_overlap(now())) record();
      set_overlapped(true);
    }
    const double own = noisy(job_.work * size * job_.own_pace(step), 0.02) + extra;
    const double peer = noisy(job_.work * size * job_.peer_pace(step), 0.02) + peer_extra;
    launch(own);
    begin({phase, Wait::on_stream, site});
    const double wait = std::max(peer - own, 0.0) + noisy(job_.work * job_.transfer, 0.2);
    launch(wait);
    steps.back().true_wait += wait;
    set_overlapped(false);
    begin({phase, Wait::none});
  }

  // It is recognised after its first batch.
  void validate_and_save() {
    const std::int64_t since_ns = now();
    const double waits_before = steps.back().true_wait, gpu_before = gpu_;
    begin({Phase::data, Wait::none});
    host_ += 50e6;
    begin({Phase::forward, Wait::none});
    launch(20e6);
    begin({Phase::other, Wait::none});
    timer_->claim(Phase::eval, since_ns, now());
    begin({Phase::eval, Wait::none});
    for (int layer = 0; layer < job_.validation_layers; ++layer)
      half_layer(Phase::eval, 2, 1, 0, 0);
    steps.back().true_validation = gpu_ - gpu_before - (steps.back().true_wait - waits_before);
    begin({Phase::checkpoint, Wait::none});
    host_ = std::max(host_, gpu_) + 300e6;
    begin({Phase::other, Wait::none});
  }

  void run_step(int step) {
    steps.emplace_back();
    if (step == job_.validated_step) validate_and_save();
    for (int batch = 0; batch < job_.micro_batches; ++batch) {
      begin({Phase::forward, Wait::none});
      for (int layer = 0; layer < job_.layers; ++layer) {
        host_ += job_.host_extra(step, batch, layer);
        half_layer(Phase::forward, 1, 0.1, 0, 0);
        half_layer(Phase::forward, 2, layer % 2 == 0 ? 1 : 2, job_.own_extra(step, batch, layer),
                   job_.peer_extra(step, batch, layer));
      }
      launch(3000);
      begin({Phase::other, Wait::none});
      launch(3000);
      begin({Phase::backward, Wait::none});
      for (int layer = 0; layer < job_.layers; ++layer)
        for (const std::uint32_t site : {3, 4, 6})
          half_layer(Phase::backward, site, layer % 2 == 0 ? 0.7 : 1.4, 0, 0);
      launch(3000);
      begin({Phase::other, Wait::none});
      launch(3000);
    }
    begin({Phase::optimizer, Wait::none});
    launch(job_.work);
    begin({Phase::other, Wait::none});
    const StreamTimer::StepEnd end{{}, true, static_cast<std::uint64_t>(step)};
    if (timer_->end_step(end, {Phase::other, Wait::none}, now())) record();
    steps.back().duration = gpu_ - std::exchange(step_begin_, gpu_);
    read(0);
    host_ = std::max(host_, job_.synchronises ? gpu_ : 0) + 1000;
  }

  StreamJob job_;
  std::mt19937 random_;
  std::unique_ptr<StreamTimer> timer_ = std::make_unique<StreamTimer>();
  double host_ = 1e9, gpu_ = 0, step_begin_ = 0;
  bool is_overlapped_ = false;
  std::deque<double> queued_;
  std::vector<std::int64_t> passed_;
};

struct WaitErrors {
  double of_run = 0, of_worst_step = 0;  // as shares of the time
};

// The worst of several seeds. It also checks the events against their limits.
WaitErrors wait_errors(const StreamJob& job, unsigned seeds = 4) {
  WaitErrors worst;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    const SimulatedStream stream(job, seed);
    double time = 0, error = 0, events = 0, overlapped_steps = 0;
    for (const TimedStep& step : stream.steps) {
      REQUIRE(step.wait >= 0);
      time += step.duration;
      error += step.wait - step.true_wait;
      events += step.events;
      overlapped_steps += step.overlapped_events > 0 ? 1 : 0;
      worst.of_worst_step =
          std::max(worst.of_worst_step, std::abs(step.wait - step.true_wait) / step.duration);
    }
    worst.of_run = std::max(worst.of_run, std::abs(error) / time);
    CHECK(events <= 256.0 * (job.steps - 1) + time / 4e6);
    if (job.has_one_queue) CHECK(overlapped_steps <= std::ceil(job.steps / 50.0));
  }
  return worst;
}

StreamJob::Extra once(int in_step, double ns) {
  return [=](int step, int batch, int layer) {
    return step == in_step && batch == 1 && layer == 17 ? ns : 0;
  };
}

}  // namespace

TEST_CASE("a step with few waits is timed exactly") {
  CHECK(wait_errors({.micro_batches = 1, .layers = 3, .work = 3e6}).of_worst_step < 0.002);
}

TEST_CASE("a validation pass and a save are timed, however many waits the step has") {
  for (const int layers : {3, 32}) {
    for (const int validation_layers : {4, 3000}) {
      CAPTURE(layers);
      CAPTURE(validation_layers);
      const SimulatedStream stream(
          {.layers = layers, .validated_step = 9, .validation_layers = validation_layers}, 1);
      const TimedStep& step = stream.steps[7];
      const auto ns = [](const TimedStep& of, Phase phase) {
        return static_cast<double>(of.phase_ns[phase]);
      };
      CHECK(ns(step, Phase::eval) == doctest::Approx(step.true_validation).epsilon(0.03));
      CHECK(ns(step, Phase::checkpoint) == doctest::Approx(300e6).epsilon(0.01));
      CHECK(ns(step, Phase::data) == 0);
      CHECK(ns(step, Phase::forward) ==
            doctest::Approx(ns(stream.steps[6], Phase::forward)).epsilon(0.2));
      CHECK(ns(stream.steps[8], Phase::eval) == 0);
    }
  }
}

TEST_CASE("sampled waits add up to the truth, on the fast rank and on the slow one") {
  for (const bool has_one_queue : {false, true}) {
    for (const bool synchronises : {false, true}) {
      for (const double peer_pace : {0.7, 1.0, 1.15, 1.4}) {
        CAPTURE(has_one_queue);
        CAPTURE(synchronises);
        CAPTURE(peer_pace);
        const WaitErrors errors = wait_errors({.synchronises = synchronises,
                                               .has_one_queue = has_one_queue,
                                               .peer_pace = [=](int) { return peer_pace; }});
        CHECK(errors.of_run < (has_one_queue ? 0.04 : 0.015));
        CHECK(errors.of_worst_step < (has_one_queue ? 0.12 : 0.04));
      }
    }
  }
}

TEST_CASE("with one queue, the short work after a loop says nothing of the overlapped work in it") {
  for (const int layers : {4, 32}) {
    CAPTURE(layers);
    const StreamJob job{.steps = 40,
                        .layers = layers,
                        .work = 2e6,
                        .has_one_queue = true,
                        .overlaps_all = true,
                        .peer_pace = [](int) { return 1.0; }};
    CHECK(wait_errors(job).of_run < 0.03);
  }
}

TEST_CASE("30,000 waits in a step are timed with a few hundred events") {
  for (const bool has_one_queue : {false, true}) {
    const StreamJob job{.steps = 6,
                        .micro_batches = 64,
                        .layers = 96,
                        .work = 50'000,
                        .host_time = 10'000,
                        .has_one_queue = has_one_queue};
    CHECK(wait_errors(job, 1).of_worst_step < 0.04);
  }
}

TEST_CASE("the host's time for queueing a wait is not waiting") {
  const StreamJob job{.work = 5000, .peer_pace = [](int) { return 1.0; }};
  CHECK(wait_errors(job).of_worst_step < 0.03);
}

TEST_CASE("waiting follows a GPU that becomes slow") {
  const auto slows = [](int step) { return step < 8 ? 1.0 : 1.4; };
  const auto steady = [](int) { return 1.0; };
  for (const bool has_one_queue : {false, true}) {
    CAPTURE(has_one_queue);
    CHECK(wait_errors({.has_one_queue = has_one_queue, .peer_pace = slows}).of_run < 0.04);
    CHECK(wait_errors({.has_one_queue = has_one_queue, .peer_pace = steady, .own_pace = slows})
              .of_run < 0.04);
  }
}

TEST_CASE("with one queue, waiting that begins after the overlap was measured is waiting") {
  const auto slows = [](int step) { return step < 3 ? 1.0 : 1.4; };
  const auto steady = [](int) { return 1.0; };
  for (const int layers : {1, 2, 8, 32}) {
    for (const double work : {1e6, 2e7}) {
      CAPTURE(layers);
      CAPTURE(work);
      StreamJob job{.micro_batches = 1,
                    .layers = layers,
                    .work = work,
                    .transfer = 0.0005,
                    .has_one_queue = true,
                    .overlaps_all = true,
                    .peer_pace = slows};
      CHECK(wait_errors(job).of_run < 0.04);
      job.peer_pace = steady;
      CHECK(wait_errors(job).of_run < 0.04);
      job.own_pace = slows;
      CHECK(wait_errors(job).of_run < 0.04);
    }
  }
}

TEST_CASE("a stall in one layer of one step is waiting only on the other ranks") {
  for (const bool has_one_queue : {false, true}) {
    CAPTURE(has_one_queue);
    CHECK(wait_errors({.has_one_queue = has_one_queue, .peer_extra = once(9, 5e8)}).of_worst_step <
          0.08);
    CHECK(wait_errors({.has_one_queue = has_one_queue, .host_extra = once(9, 5e8)}).of_run < 0.04);
  }
}

TEST_CASE("one layer that is slow in every step is found among the many") {
  const auto steady = [](int) { return 1.0; };
  for (const int micro_batches : {2, 16}) {
    CAPTURE(micro_batches);
    const auto slow_layer = [](int, int, int layer) { return layer == 17 ? 2e7 : 0; };
    CHECK(
        wait_errors({.micro_batches = micro_batches, .peer_pace = steady, .own_extra = slow_layer})
            .of_run < 0.05);
    CHECK(
        wait_errors({.micro_batches = micro_batches, .peer_pace = steady, .peer_extra = slow_layer})
            .of_run < 0.05);
  }
}
