#include <doctest/doctest.h>

#include "analysis/time/job_time.hpp"
#include "base/clock.hpp"
#include "model/hang.hpp"
#include "model/merge.hpp"
#include "simulated_job.hpp"
#include "support.hpp"

namespace trainprof::analysis::breakdown_test {
namespace {

using enum TimeUse;

// One attempt of a data-parallel job. Rank 0 saves, and the others wait for it.
struct PlannedAttempt {
  int ranks = 2;
  std::uint64_t steps = 100;
  std::uint64_t save_every = 0;
  double replay = 0;     // of data, in step 1
  double compiling = 0;  // in step 1
  double final_save = 0;
  double hung = 0;  // after the last step
  double ending = 0.5;
  double pause = 2;  // until the next attempt
  bool is_requeued = false;
  bool fails = true;  // unless it is the last
  std::optional<bool> loads_state = true;
};

// Plays attempts on one wall clock, and books every second as stopwatches in the ranks would. Each
// launch has a host and a monotonic clock of its own.
class StopwatchJob {
 public:
  static constexpr double launcher_seconds = 1.5;
  static constexpr double import_seconds = 3;
  static constexpr double setup_seconds = 2;

  // `is_saving_known`: whether steps count as done again if their attempt saved nothing.
  StopwatchJob(const std::vector<PlannedAttempt>& plans, unsigned seed = 0,
               bool is_saving_known = true)
      : random_(seed), is_saving_known_(is_saving_known) {
    for (std::size_t index = 0; index < plans.size(); ++index) {
      if (index == 0 || plans[index - 1].is_requeued) launch();
      play(plans[index], index + 1 == plans.size());
    }
  }

  model::RecordedJob run() const { return model::merge_nodes(launches); }
  double wall() const { return now_; }

  void check(const TimeBreakdown& time, double tolerance = 0.002) const {
    CHECK(time.is_whole_job);
    CHECK(time.wall_seconds == doctest::Approx(now_).epsilon(1e-6));
    double sum = 0;
    for (const TimeUseRow& use : time_uses) {
      INFO(use.name);
      const double share = time.share(use.value).value_or(NAN);
      CHECK(std::abs(share - truth_[static_cast<std::size_t>(use.value)] / now_) < tolerance);
      sum += share;
    }
    CHECK(sum == doctest::Approx(1).epsilon(1e-9));
    double stretches = 0;
    for (const TimeStretch& stretch : time.stretches) stretches += stretch.seconds;
    CHECK(stretches == doctest::Approx(now_).epsilon(1e-6));
    double parts = 0;
    for (const StartupPart& part : time.startup_parts) parts += part.seconds;
    CHECK(parts == doctest::Approx(*time.share(startup) * now_).epsilon(1e-6));
  }

  std::vector<model::RecordedJob> launches;

 private:
  using Parts = std::vector<std::vector<model::StepPart>>;  // by pid
  static constexpr std::int64_t epoch_ns = 1'700'000'000 * base::ns_per_second;

  static std::int64_t ns(double seconds) { return std::llround(seconds * 1e9); }
  std::int64_t clock_ns() const { return epoch_ns + ns(now_) - wall_offset_ns_; }
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  void book(TimeUse use, double seconds) { truth_[static_cast<std::size_t>(use)] += seconds; }
  void pass(TimeUse use, double seconds) {
    book(use, seconds);
    now_ += seconds;
  }

  void launch() {
    wall_offset_ns_ = epoch_ns - ns(between(100, 1e6));
    const int number = static_cast<int>(launches.size());
    model::RecordedJob& part = launches.emplace_back();
    part.job.session = "job";
    part.job.started_wall_ns = epoch_ns + ns(now_);
    part.job.nodes = {{.name = "0",
                       .host = "host-" + std::to_string(number),
                       .launch = number,
                       .is_leader = true,
                       .wall_offset_ns = wall_offset_ns_}};
    part.replay = [parts = parts_](const model::Process& process, model::EventSink& sink) {
      for (const model::StepPart& step : parts->at(process.pid)) sink.on_step(step);
    };
    pass(startup, launcher_seconds);
  }

  void play_step(const PlannedAttempt& plan, std::uint64_t number, bool is_redone) {
    const bool saves = plan.save_every > 0 && number > 1 && number % plan.save_every == 1;
    const double once = number == 1 ? plan.replay + plan.compiling : 0;
    constexpr double transfer = 0.01;
    constexpr double save = 0.8;
    std::vector<double> forward;
    forward.reserve(plan.ranks);
    for (int rank = 0; rank < plan.ranks; ++rank)
      forward.push_back(between(0.19, 0.2 + 0.01 * rank));
    const double busiest = std::ranges::max(forward);
    const std::int64_t begin_ns = clock_ns();
    now_ += once + (saves ? save : 0) + 0.03 + busiest + transfer + 0.02;
    book(startup, once);
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const auto book_part = [&](TimeUse use, double seconds) {
        book(is_redone ? restart : use, seconds / plan.ranks);
        return ns(seconds);
      };
      model::StepPart part{
          .has_phases = true, .number = number, .begin_ns = begin_ns, .end_ns = clock_ns()};
      part.phase_ns[model::data] = book_part(data, 0.03) + (number == 1 ? ns(plan.replay) : 0);
      part.phase_ns[model::compile] = number == 1 ? ns(plan.compiling) : 0;
      part.phase_ns[model::forward] = book_part(compute, forward[rank]);
      part.phase_ns[model::comm_wait] =
          book_part(imbalance, busiest - forward[rank]) + book_part(communication, transfer);
      book_part(other, 0.02);
      if (saves) {
        book(rank == 0 ? checkpoint : imbalance, save / plan.ranks);
        part.phase_ns[rank == 0 ? model::checkpoint : model::comm_wait] += ns(save);
      }
      (*parts_)[parts_->size() - plan.ranks + rank].push_back(part);
    }
  }

  void play(const PlannedAttempt& plan, bool is_last) {
    model::RecordedJob& part = launches.back();
    const bool is_restarted = !is_last && (plan.fails || plan.is_requeued);
    pass(startup, import_seconds);
    const std::int64_t start_ns = clock_ns();
    pass(startup, setup_seconds);
    const int first_pid = static_cast<int>(parts_->size());
    parts_->resize(parts_->size() + plan.ranks);

    std::uint64_t saved =
        plan.save_every == 0 ? 0 : (plan.steps - 1) / plan.save_every * plan.save_every;
    if (!is_restarted || plan.final_save > 0 || (saved == 0 && !is_saving_known_))
      saved = plan.steps;
    for (std::uint64_t number = 1; number <= plan.steps; ++number)
      play_step(plan, number, number > saved);

    const std::int64_t last_event_ns = clock_ns();
    if (plan.hung > 0) {
      pass(other, 0.1);
      part.job.hangs.push_back(
          std::make_shared<model::Hang>(model::Hang{.step = plan.steps + 1,
                                                    .seconds = plan.hung,
                                                    .began = base::to_seconds(epoch_ns) + now_,
                                                    .witness_pid = first_pid}));
      pass(hang, plan.hung);
    }
    pass(checkpoint, plan.final_save);
    pass(plan.hung > 0 ? hang : is_restarted ? restart : shutdown, plan.ending);

    for (int rank = 0; rank < plan.ranks; ++rank) {
      model::Process process{.number = static_cast<std::uint32_t>(first_pid + rank),
                             .pid = first_pid + rank,
                             .identity = {rank, plan.ranks},
                             .start_ns = start_ns,
                             .last_event_ns = last_event_ns,
                             .updated_ns = clock_ns(),
                             .wall_offset_ns = wall_offset_ns_,
                             .end_ns = clock_ns(),
                             .exit = {.code = !is_last && plan.fails ? 1 : 0},
                             .last_step = plan.steps,
                             .is_final = true};
      process.identity.restart = restarts_;
      process.facts[std::string(model::before_probe_fact)] = std::to_string(import_seconds);
      process.facts["startup.rendezvous_seconds"] = "0.5";
      process.facts["tail.checkpoint_seconds"] = std::to_string(plan.final_save);
      if (plan.loads_state) process.facts["startup.loaded_state"] = *plan.loads_state ? "1" : "0";
      part.processes.push_back(std::move(process));
    }
    restarts_ += is_restarted ? 1 : 0;
    part.job.exit_code = 0;
    part.job.exited_ns = clock_ns();
    if (!is_last) pass(is_restarted ? restart : plan.hung > 0 ? hang : shutdown, plan.pause);
  }

  std::mt19937 random_;
  bool is_saving_known_;
  double now_ = 0;
  int restarts_ = 0;
  std::int64_t wall_offset_ns_ = 0;
  std::array<double, time_uses.size()> truth_{};
  std::shared_ptr<Parts> parts_ = std::make_shared<Parts>();
};

std::vector<PlannedAttempt> draw_attempts(unsigned seed) {
  std::mt19937 random(seed);
  const auto sometimes = [&](double seconds) {
    return random() % 3 == 0 ? seconds * static_cast<double>(random() % 100 + 1) / 100 : 0;
  };
  std::vector<PlannedAttempt> plans(random() % 4 + 1);
  const std::uint64_t save_every = random() % 30 + 20;
  for (PlannedAttempt& plan : plans) {
    plan = {.ranks = static_cast<int>(random() % 4 + 1),
            .steps = random() % 150 + 10,
            .save_every = save_every,
            .replay = sometimes(60),
            .compiling = sometimes(30),
            .final_save = sometimes(5),
            .hung = sometimes(100),
            .ending = 0.2 + sometimes(10),
            .pause = 0.2 + sometimes(200),
            .is_requeued = random() % 2 == 0};
  }
  plans.back().steps += save_every;  // so that the job is seen to save
  return plans;
}

TimeBreakdown breakdown_of(const model::RecordedJob& run) {
  return analyse(run).time_breakdown.value();
}

double seconds_in(const TimeBreakdown& time, TimeUse use) {
  return time.share(use).value_or(NAN) * time.wall_seconds;
}

// As a live view has it.
model::RecordedJob with_latest_steps(model::RecordedJob run, std::uint64_t count, bool has_sums) {
  for (model::Process& process : run.processes) {
    test::CollectedEvents events;
    run.replay(process, events);
    model::StepSums sums;
    for (const model::StepPart& part : events.steps) sums.add(part, process.start_ns);
    if (has_sums) process.step_sums = sums;
  }
  run.replay = [count, all = run.replay](const model::Process& process, model::EventSink& sink) {
    test::CollectedEvents events;
    all(process, events);
    for (const model::StepPart& part : events.steps) {
      if (part.number + count > process.last_step) sink.on_step(part);
    }
  };
  return run;
}

}  // namespace

TEST_CASE("the breakdown agrees with stopwatches through restarts, requeues and hangs") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO("seed ", seed);
    const StopwatchJob job(draw_attempts(seed), seed);
    job.check(breakdown_of(job.run()));
  }
}

TEST_CASE("the breakdown of the latest steps covers the whole job, given the sums of the others") {
  for (unsigned seed = 0; seed < 15; ++seed) {
    INFO("seed ", seed);
    const StopwatchJob job(draw_attempts(seed), seed);
    job.check(analyse_recent(with_latest_steps(job.run(), 8, true), 1).time_breakdown.value(),
              0.005);
  }
  const TimeBreakdown time =
      breakdown_of(with_latest_steps(StopwatchJob({PlannedAttempt{}}).run(), 8, false));
  CHECK(!time.is_whole_job);
  CHECK(!time.share(startup));
  CHECK(time.wall_seconds == doctest::Approx(8 * 0.26).epsilon(0.02));
}

TEST_CASE("the breakdown names the parts of start-up") {
  const TimeBreakdown time = breakdown_of(StopwatchJob({{.replay = 40, .compiling = 20}}).run());
  const std::vector<std::pair<std::string_view, double>> expected{
      {"launcher", 1.5}, {"imports", 3},  {"rendezvous", 0.5}, {"setup", 1.5},
      {"data", 40},      {"compile", 20}, {"warmup", 0}};
  REQUIRE(time.startup_parts.size() == expected.size());
  for (std::size_t index = 0; index < expected.size(); ++index) {
    CHECK(time.startup_parts[index].name == expected[index].first);
    CHECK(std::abs(time.startup_parts[index].seconds - expected[index].second) < 0.02);
  }
  CHECK(time.share(compile) == 0);
}

TEST_CASE("the breakdown counts steps as done again only where that is known") {
  const auto has_note = [](const Result& result) {
    return std::ranges::any_of(result.notes, [](const std::string& note) {
      return test::contains(note, "No checkpoint was seen");
    });
  };
  SUBCASE("a job that loads no state began anew") {
    const StopwatchJob job({{}, {.loads_state = false}});
    const Result result = analyse(job.run());
    job.check(*result.time_breakdown);
    CHECK(result.time_breakdown->redone_seconds > 25);
    CHECK(!has_note(result));
  }
  SUBCASE("one that does may have saved it unseen, whatever it saves at its end") {
    for (const std::optional<bool> loads : {std::optional(true), std::optional<bool>()}) {
      const StopwatchJob job({{}, {.final_save = 1, .loads_state = loads}}, 0, false);
      const Result result = analyse(job.run());
      job.check(*result.time_breakdown);
      CHECK(!result.time_breakdown->redone_seconds);
      CHECK(has_note(result));
    }
  }
  SUBCASE("one that saves as it is told to stop loses nothing, unless that is cut short") {
    StopwatchJob job({{.save_every = 60, .final_save = 2}, {}});
    CHECK(breakdown_of(job.run()).redone_seconds == 0);
    job.launches[0].processes[1].facts[std::string(model::end_phase_fact)] = "checkpoint";
    CHECK(*breakdown_of(job.run()).redone_seconds == doctest::Approx(40 * 0.26).epsilon(0.02));
  }
  SUBCASE("a program that follows one that succeeded is no restart") {
    const StopwatchJob job({{.fails = false}, {.loads_state = false}});
    job.check(breakdown_of(job.run()));
    CHECK(breakdown_of(job.run()).share(restart) == 0);
  }
}

TEST_CASE("steps are done again from the checkpoint that was loaded, and not from the last save") {
  // It saves in steps 11, 21, ... 91.
  StopwatchJob job({{.ranks = 1, .save_every = 10}, {.ranks = 1}});
  model::Facts& failed = job.launches[0].processes[0].facts;
  model::Facts& next = job.launches[0].processes[1].facts;
  failed["checkpoint.in_background"] = "0";
  test::CollectedEvents events;
  const model::RecordedJob run = job.run();
  run.replay(run.processes[0], events);
  const auto file = [&](double bytes, std::size_t step, double later = 0.5) {
    const std::int64_t ns = events.steps[step - 1].begin_ns + run.processes[0].wall_offset_ns;
    return fmt::format("{:.0f} {:.3f} ", bytes, base::to_seconds(ns) + later);
  };
  // After step `kept`, with the saves among them but for the one that is loaded.
  const auto check_kept = [&](const std::string& loaded, std::size_t kept) {
    CAPTURE(loaded);
    next["startup.loaded_files"] = loaded;
    const double seconds = base::to_seconds(events.steps[99].end_ns - events.steps[kept].begin_ns);
    CHECK(std::abs(breakdown_of(job.run()).redone_seconds.value() - seconds) < 0.3);
  };

  check_kept(file(1e9, 41), 41);
  check_kept(file(1e9, 41, -0.4), 41);                                 // by a file server's clock
  check_kept(file(900, 91) + file(1e6, 41) + file(1e9, 1, -1e6), 41);  // metrics; a base model
  check_kept(file(1e9, 1, -1e6), 0);
  check_kept("none", 0);
  check_kept(file(1e9, 100, 60), 91);  // a copy
  check_kept("0 0", 91);               // from a buffer

  SUBCASE("one that is written in the background belongs to its own step") {
    failed["checkpoint.in_background"] = "1";
    check_kept(file(1e9, 41, 2.1), 41);
  }
  SUBCASE("a framework's is loaded unseen") {
    failed["checkpoint.marked_step"] = "61";
    check_kept("none", 61);
    check_kept(file(900, 91), 61);
    check_kept(file(1e9, 81), 81);
  }
  SUBCASE("so may be a state dict that was saved in some other way") {
    failed["checkpoint.took_state_dict"] = "1";
    next["startup.loaded_files"] = "none";
    CHECK(!breakdown_of(job.run()).redone_seconds);
    next["startup.loaded_state"] = "0";
    check_kept("none", 0);
  }
}

TEST_CASE("the breakdown of a chosen attempt is of that one alone") {
  const StopwatchJob job({{.save_every = 30}, {.replay = 10}});
  model::RecordedJob run = job.run();
  double wall = PlannedAttempt{}.pause;
  for (const std::size_t attempt : {1, 2}) {
    run.only_attempt = attempt;
    const TimeBreakdown time = breakdown_of(run);
    CHECK(time.share(restart) == 0);
    CHECK(seconds_in(time, startup) == doctest::Approx(attempt == 1 ? 6.5 : 15).epsilon(0.01));
    wall += time.wall_seconds;
  }
  CHECK(wall == doctest::Approx(job.wall()));
}

TEST_CASE("the breakdown of a job without steps claims no start-up") {
  const TimeBreakdown time =
      breakdown_of(StopwatchJob({{.steps = 0, .final_save = 3, .ending = 30}}).run());
  CHECK(!time.share(startup));
  CHECK(!time.share(compute));
  CHECK(!time.share(shutdown));
  CHECK(seconds_in(time, checkpoint) == doctest::Approx(3));
  CHECK(seconds_in(time, other) == doctest::Approx(36.5));
}

TEST_CASE("the breakdown takes a hang that ended by itself out of its step") {
  StopwatchJob job({{.ranks = 1, .save_every = 60}});
  const TimeBreakdown before = breakdown_of(job.run());
  model::RecordedJob run = job.run();
  test::CollectedEvents events;
  run.replay(run.processes[0], events);
  const double began =
      base::to_seconds(events.steps[60].begin_ns + run.processes[0].wall_offset_ns);
  run.job.hangs = {std::make_shared<model::Hang>(model::Hang{.seconds = 0.7, .began = began})};
  const TimeBreakdown time = breakdown_of(run);
  CHECK(seconds_in(time, hang) == doctest::Approx(0.7));
  CHECK(seconds_in(time, checkpoint) == doctest::Approx(0.1));
  CHECK(seconds_in(time, shutdown) == doctest::Approx(seconds_in(before, shutdown)));
}

TEST_CASE("the breakdown survives a clock that is behind after a requeue") {
  StopwatchJob job({{.save_every = 30, .is_requeued = true}, {}});
  const TimeBreakdown before = breakdown_of(job.run());
  constexpr std::int64_t behind_ns = 3600 * base::ns_per_second;
  job.launches[1].job.started_wall_ns -= behind_ns;
  job.launches[1].job.nodes[0].wall_offset_ns -= behind_ns;
  for (model::Process& process : job.launches[1].processes) process.wall_offset_ns -= behind_ns;
  const TimeBreakdown time = breakdown_of(job.run());
  CHECK(time.wall_seconds == doctest::Approx(before.wall_seconds - PlannedAttempt{}.pause));
  CHECK(seconds_in(time, compute) == doctest::Approx(seconds_in(before, compute)));
}

TEST_CASE("the breakdown splits waiting into imbalance, bubble and communication") {
  const test::SimulatedJob pipeline{
      .replicas = 2, .stages = 4, .micro_batches = 8, .jitter = 0.001};
  const TimeBreakdown even = breakdown_of(pipeline.record({}));
  // Each step has 3/8 of a stage's 90 ms of passes as its bubble.
  const double waiting = pipeline.transfer + 0.09 * 3 / 8;
  CHECK(seconds_in(even, bubble) + seconds_in(even, communication) ==
        doctest::Approx(60 * waiting).epsilon(0.02));
  CHECK(seconds_in(even, bubble) >= 60 * 0.033);
  CHECK(*even.share(imbalance) < 0.005);

  // Few of these steps are among the table's rows.
  const test::SimulatedJob job{.replicas = 2, .steps = 21'000, .jitter = 0.001};
  const TimeBreakdown time = breakdown_of(job.record({[](test::SimulatedStep& step) {
    if (step.rank == 1 && step.number % 3000 == 0) step.other += 100;
  }}));
  CHECK(seconds_in(time, imbalance) == doctest::Approx(7 * 100.0 / 2).epsilon(0.01));
  CHECK(seconds_in(time, communication) == doctest::Approx(21'000 * job.transfer).epsilon(0.01));
  CHECK(time.share(bubble) == 0);
}

TEST_CASE("the breakdown follows the GPU where the host runs ahead of it") {
  const StopwatchJob job({PlannedAttempt{.ending = 3}});
  model::RecordedJob run = job.run();
  run.replay = [on_gpu = run.replay](const model::Process& process, model::EventSink& sink) {
    test::CollectedEvents events;
    on_gpu(process, events);
    // The host gains 20 ms in each step, and sees no phase but its backward pass.
    std::int64_t lead_ns = 0;
    for (model::StepPart part : events.steps) {
      model::StepPart host = part;
      host.begin_ns -= lead_ns;
      host.end_ns -= lead_ns += 20 * base::ns_per_ms;
      host.phase_ns = {0, 0, host.end_ns - host.begin_ns};
      sink.on_step(host);
      part.is_on_device = true;
      sink.on_step(part);
    }
  };
  job.check(breakdown_of(run));
}

TEST_CASE("the breakdown of traces is of their steps alone") {
  model::RecordedJob run = StopwatchJob({PlannedAttempt{.replay = 10}}).run();
  run.job.is_imported = true;
  const TimeBreakdown time = breakdown_of(run);
  CHECK(!time.is_whole_job);
  CHECK(seconds_in(time, data) == doctest::Approx(10 + 100 * 0.03));
  CHECK(seconds_in(time, communication) == doctest::Approx(100 * 0.01).epsilon(0.001));
  for (const TimeUse use : {startup, hang, restart, shutdown}) CHECK(!time.share(use));
}

TEST_CASE("the breakdown has null for waiting that is unknown") {
  model::RecordedJob run = StopwatchJob({PlannedAttempt{}}).run();
  run.processes[1].facts[std::string(model::gpu_uuid_fact)] = "GPU-1";
  const TimeBreakdown time = breakdown_of(run);
  double sum = 0;
  for (const std::optional<double>& share : time.shares) sum += share.value_or(0);
  CHECK(sum == doctest::Approx(1));
  for (const TimeUse use : {imbalance, bubble, communication}) CHECK(!time.share(use));
}

TEST_CASE("the breakdown of statistics has only the imbalance that they prove") {
  const test::SimulatedJob job{.replicas = 2, .jitter = 0.001};
  const Result result = analyse(job.record({[](test::SimulatedStep& step) {
    if (step.rank == 1) step.data += 0.04;
  }}));
  const TimeBreakdown time = break_down_statistics(result.main.ranks).value();
  CHECK(!time.is_whole_job);
  CHECK(seconds_in(time, imbalance) == doctest::Approx(60 * 0.04 / 2).epsilon(0.01));
  for (const TimeUse use : {startup, communication, hang, shutdown}) CHECK(!time.share(use));
  CHECK(!break_down_statistics(std::vector<RankResult>(2)));
}

}  // namespace trainprof::analysis::breakdown_test
