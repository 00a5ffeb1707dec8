#include "analysis/diagnosis/diagnosis.hpp"
#include "analysis/host/host_summary.hpp"
#include "base/clock.hpp"
#include "simulated_job.hpp"
#include "support.hpp"

namespace host_findings {

using namespace trainprof;
using namespace trainprof::analysis;
using namespace trainprof::test;
using enum model::HostGauge;

constexpr double mib = 1 << 20;

// What the kernel would count in one step. The thread that trains runs for the rest of its work.
struct Seen {
  int rank = 0;
  std::uint64_t step = 0;
  double work = 0;
  double wait = 0;
  double passes = 0;
  double queued = 0;
  double asleep = 0;
  double spinning = 0;
  double other_threads = 0;
  double worker_cpu = 0;
  double worker_queued = 0;
  double system = 0;
  double faults = 0;
  double throttled = 0;
  double idle_cores = 0;
  double idle_elsewhere = 0;
  model::HostReading levels;

  double length() const { return work + wait; }
};

using Host = std::function<void(Seen&)>;

// Each rank has a core of its own and 1 GiB, unless `host` says otherwise.
AttemptResult diagnose_on(const SimulatedJob& job, const std::vector<Fault>& faults,
                          const Host& host) {
  model::RecordedJob run = job.record(faults);
  run.replay = [&, replay = run.replay](const model::Process& process, model::EventSink& sink) {
    replay(process, sink);
    CollectedEvents events;
    replay(process, events);
    model::SampleBatch batch;
    std::map<model::HostGauge, double> totals;
    for (const model::StepPart& part : events.steps) {
      if (part.is_on_device) continue;
      const auto seconds_in = [&](model::Phase phase) {
        return base::to_seconds(part.phase_ns[phase]);
      };
      Seen seen{
          .rank = process.pid,
          .step = part.number,
          .work = base::to_seconds(part.end_ns - part.begin_ns) - seconds_in(model::comm_wait),
          .wait = seconds_in(model::comm_wait),
          .passes = seconds_in(model::forward) + seconds_in(model::backward)};
      seen.levels[cpus] = seen.levels[compute_threads] = 1;
      seen.levels[cpu_set_id] = seen.rank;
      seen.levels[workers] = seen.levels[worker_memory_kib] = 0;
      seen.levels[memory_kib] = 1 << 20;
      seen.levels[host_available_kib] = 16 << 20;
      host(seen);
      const double running = seen.work - seen.queued - seen.asleep + seen.spinning;
      for (const auto& [gauge, more] : {std::pair{cpu_ms, running + seen.other_threads},
                                        {trainer_cpu_ms, running},
                                        {queue_ms, seen.queued},
                                        {trainer_queue_ms, seen.queued},
                                        {children_cpu_ms, seen.worker_cpu},
                                        {helper_cpu_ms, 0},
                                        {worker_queue_ms, seen.worker_queued},
                                        {system_ms, seen.system},
                                        {minor_faults, seen.faults / 1000},
                                        {throttled_ms, seen.throttled},
                                        {cpus_idle_ms, seen.idle_cores * seen.length()},
                                        {other_cpus_idle_ms, seen.idle_elsewhere * seen.length()}})
        seen.levels[gauge] = std::llround(totals[gauge] += 1000 * more);
      seen.levels.time_ns = part.end_ns;
      batch.host.push_back(seen.levels);
    }
    if (sink.wants_samples()) sink.on_samples(batch);
  };
  return analyse(run).main;
}

Fault slower_passes(double factor, int rank = -1, std::uint64_t first = 1) {
  return [=](SimulatedStep& step) {
    if ((rank < 0 || step.rank == rank) && step.number >= first) step.scale_passes(factor);
  };
}

Fault slow_loader(int rank, double seconds) {
  return [=](SimulatedStep& step) { step.data += step.rank == rank ? seconds : 0; };
}

template <typename T>
T evidence(const Finding& finding, std::string_view key) {
  const auto found =
      std::ranges::find(finding.evidence, key, &base::NamedValues::value_type::first);
  REQUIRE(found != finding.evidence.end());
  return std::get<T>(found->second);
}

Finding only_finding(const AttemptResult& result) {
  REQUIRE(result.findings.size() == 1);
  return result.findings.front();
}

void half_queued(Seen& seen) { seen.queued = seen.passes / 2; }

TEST_CASE("a rank that shares its core with another process is slow because of that") {
  const SimulatedJob job;
  const Finding finding = only_finding(diagnose_on(job, {slower_passes(2, 1)}, [](Seen& seen) {
    if (seen.rank == 1) half_queued(seen);
  }));
  CHECK(finding.kind == FindingKind::straggler);
  CHECK(finding.ranks == std::vector{1});
  CHECK(finding.cause == Cause::cpu_contention);
  CHECK(evidence<std::string>(finding, "knob") == "neighbour");
  CHECK(*finding.lost_share == doctest::Approx(job.saving({slower_passes(2, 1)})).epsilon(0.03));
}

TEST_CASE("a straggler that computes or sleeps longer keeps its cause on a busy host") {
  for (const double load : {0.0, 0.6, 0.8}) {
    CAPTURE(load);
    const Fault busy = slower_passes(1 / (1 - load));
    const auto computing = diagnose_on({}, {slower_passes(1.5, 1), busy},
                                       [&](Seen& seen) { seen.queued = load * seen.passes; });
    const auto sleeping = diagnose_on({}, {slow_loader(1, 0.2), busy}, [&](Seen& seen) {
      seen.queued = load * seen.passes;
      seen.asleep = seen.rank == 1 ? 0.2 : 0;
    });
    for (const auto& [result, cause] :
         {std::pair{&computing, model::backward}, {&sleeping, model::data}}) {
      const auto found =
          std::ranges::find(result->findings, FindingKind::straggler, &Finding::kind);
      REQUIRE(found != result->findings.end());
      CHECK(found->cause == cause);
      CHECK(result->findings.size() == (load == 0 ? 1 : 2));
    }
  }
}

TEST_CASE("a little more queueing does not explain the long sleep of a rank that hardly runs") {
  const auto result =
      diagnose_on({}, {slow_loader(1, 0.04), slower_passes(1.02, 1)}, [](Seen& seen) {
        seen.queued = seen.rank == 1 ? 0.003 : 0.0001;
        seen.asleep = seen.work - seen.queued - 0.0001;
      });
  CHECK(only_finding(result).cause == model::data);
}

TEST_CASE("a rank with a slow loader and a shared core has both faults") {
  const auto result = diagnose_on({}, {slower_passes(2, 1), slow_loader(1, 0.04)}, [](Seen& seen) {
    if (seen.rank != 1) return;
    half_queued(seen);
    seen.asleep = 0.04;
  });
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].cause == Cause::cpu_contention);
  CHECK(result.findings[1].cause == model::data);
}

TEST_CASE("a neighbour that comes later is the cause of the slowdown, which is counted once") {
  const Finding finding = only_finding(diagnose_on({}, {slower_passes(2, -1, 30)}, [](Seen& seen) {
    if (seen.step >= 30) half_queued(seen);
  }));
  CHECK(finding.kind == FindingKind::slowdown);
  CHECK(finding.cause == Cause::cpu_contention);
}

TEST_CASE("contention on all ranks has its cost and its knob") {
  const SimulatedJob job;
  const auto share = [](Seen& seen, int cores) {
    seen.levels[cpu_set_id] = 0;
    seen.levels[cpus] = cores;
  };
  const std::vector<std::tuple<std::string, std::string, Host>> cases{
      {"threads", "OMP_NUM_THREADS=2",
       [&](Seen& seen) {
         share(seen, 8);
         seen.levels[compute_threads] = 8;
         seen.other_threads = 1.4 * seen.length();
       }},
      {"workers", "num_workers from 16 to 1",
       [&](Seen& seen) {
         share(seen, 8);
         seen.levels[workers] = 16;
         seen.worker_cpu = 1.4 * seen.length();
       }},
      {"ranks", "fewer ranks", [&](Seen& seen) { share(seen, 2); }},
      {"affinity", "--cpu-bind",
       [&](Seen& seen) {
         share(seen, 2);
         seen.idle_elsewhere = 30;
       }},
      {"quota", "limits.cpu",
       [&](Seen& seen) {
         seen.levels[quota_millicores] = 500;
         seen.throttled = seen.queued;
       }},
      {"neighbour", "top", [](Seen&) {}}};
  for (const auto& each : cases) {
    const Finding finding = only_finding(diagnose_on(job, {slower_passes(2)}, [&](Seen& seen) {
      half_queued(seen);
      std::get<Host>(each)(seen);
    }));
    CHECK(finding.cause == Cause::cpu_contention);
    CHECK(finding.ranks.size() == 4);
    CHECK(evidence<std::string>(finding, "knob") == std::get<0>(each));
    CHECK_MESSAGE(contains(finding.advice, std::get<1>(each)), finding.advice);
    CHECK(*finding.lost_share == doctest::Approx(job.saving({slower_passes(2)})).epsilon(0.03));
  }
}

TEST_CASE("uneven passes are part of the contention only if the job's own threads cause it") {
  const Fault uneven = [](SimulatedStep& step) {
    step.scale_passes(2 + 2 * uniform(1, step.number, step.rank));
  };
  for (const int pool : {1, 8}) {
    const auto result = diagnose_on({}, {uneven}, [&](Seen& seen) {
      seen.queued = 0.6 * seen.passes;
      seen.levels[compute_threads] = pool;
      seen.other_threads = pool > 1 ? seen.passes / 3 : 0;
    });
    CHECK(result.findings.at(0).cause == Cause::cpu_contention);
    CHECK(result.findings.size() == (pool > 1 ? 1 : 2));
    CHECK(contains(result.findings.back().message.text(), "can look like this") == (pool == 1));
  }
}

TEST_CASE("queueing that loses nothing, or that healthy jobs have, is no finding") {
  SUBCASE("a little") {
    CHECK(diagnose_on({}, {}, [](Seen& seen) { seen.queued = seen.work / 6; }).findings.empty());
  }
  SUBCASE("behind the rank's own communication") {
    CHECK(diagnose_on({}, {}, [](Seen& seen) {
            seen.other_threads = seen.queued = seen.work / 3;
          }).findings.empty());
  }
  SUBCASE("while spinning for a slower rank") {
    const auto result = diagnose_on({}, {slow_loader(1, 1)}, [](Seen& seen) {
      seen.asleep = seen.rank == 1 ? 1 : 0;
      seen.queued = seen.wait / 2;
      seen.spinning = seen.wait;
    });
    CHECK(only_finding(result).cause == model::data);
  }
  SUBCASE("while the GPU is not known to be idle") {
    CHECK(diagnose_on({.is_on_gpu = true}, {}, half_queued).findings.empty());
  }
}

TEST_CASE("a host that queues costs no more than its GPU is idle") {
  for (const double idle : {0.02, 0.25}) {
    AttemptResult attempt = diagnose_on({.is_on_gpu = true}, {}, half_queued);
    for (RankSteps& rank : attempt.steps.ranks) rank.gpu_idle_share = idle;
    diagnose(attempt.steps, {}, attempt);
    REQUIRE(attempt.findings.size() == (idle > 0.1 ? 1 : 0));
    for (const Finding& finding : attempt.findings)
      CHECK(std::abs(*finding.lost_share - idle) < 0.02);
  }
}

TEST_CASE("a slow loader is put down to contention only if its workers do the usual work") {
  for (const bool has_more_work : {false, true}) {
    const auto result = diagnose_on({}, {slow_loader(1, 0.1)}, [&](Seen& seen) {
      seen.levels[workers] = 1;
      seen.worker_cpu = 0.05;
      if (seen.rank != 1) return;
      seen.asleep = 0.1;
      seen.worker_cpu *= has_more_work ? 2 : 1;
      seen.worker_queued = seen.length() - seen.worker_cpu;
    });
    CHECK(only_finding(result).cause ==
          (has_more_work ? Cause(model::data) : Cause(Cause::cpu_contention)));
  }
}

TEST_CASE("a straggler's page faults are named if they hold its excess") {
  for (const double system : {0.002, 0.035}) {
    const Finding finding = only_finding(diagnose_on({}, {slower_passes(1.4, 2)}, [&](Seen& seen) {
      seen.faults = seen.rank == 2 ? 20'000 : 10;
      seen.system = seen.rank == 2 ? system : 0.001;
    }));
    CHECK(finding.cause == model::backward);
    CHECK(contains(finding.advice, "MALLOC_TRIM_THRESHOLD_") == (system > 0.01));
  }
}

TEST_CASE("a leak has its process, its rate, and the time that all leaks under its limit leave") {
  const auto leaks = [](std::int64_t cgroup_of_rank_2) {
    return only_finding(diagnose_on({.steps = 200}, {}, [&](Seen& seen) {
      seen.levels[workers] = seen.step < 198 ? 2 : 0;
      if (seen.rank == 1 || seen.rank == 2)
        seen.levels[worker_memory_kib] = seen.step < 198 ? 4096 * seen.step : 0;
      seen.levels[memory_limit_kib] = 3 << 20;
      seen.levels[memory_used_kib] = 2 << 20;
      seen.levels[memory_cgroup_id] = seen.rank == 2 ? cgroup_of_rank_2 : 1;
    }));
  };
  const Finding apart = leaks(2);
  CHECK(apart.kind == FindingKind::host_memory_growth);
  CHECK(apart.ranks == std::vector{1, 2});
  CHECK(evidence<std::string>(apart, "process") == "loader_worker");
  CHECK(evidence<std::string>(apart, "limit") == "cgroup");
  CHECK(evidence<double>(apart, "bytes_per_step") == 4 * mib);
  CHECK(evidence<double>(apart, "steps_left") == 256);
  CHECK(evidence<bool>(apart, "may_level_off"));
  CHECK(evidence<double>(leaks(1), "steps_left") == doctest::Approx(128).epsilon(0.01));
}

TEST_CASE("growth that outlasts the heap's warm-up is a leak without doubt") {
  const Finding finding = only_finding(diagnose_on({.steps = 400}, {}, [](Seen& seen) {
    if (seen.rank == 3) *seen.levels[memory_kib] += static_cast<std::int64_t>(1024 * seen.step);
  }));
  CHECK(finding.ranks == std::vector{3});
  CHECK(evidence<std::string>(finding, "limit") == "host");
  CHECK_FALSE(evidence<bool>(finding, "may_level_off"));
}

TEST_CASE("host memory that warms up, fills a cache, fragments or comes and goes is no leak") {
  const std::vector<std::function<double(double)>> shapes_in_mib{
      [](double step) { return 20 * std::min(step, 90.0); },
      [](double step) { return 2000 * (1 - std::exp(-step / 70)); },
      [](double step) { return 20 * std::fmod(step, 40); },
      [](double step) { return step > 120 ? 900 : 0; },
      [](double step) { return step / 2; },
      [](double step) { return 2 * step + 150 * uniform(1, std::llround(step)); }};
  for (const auto& shape : shapes_in_mib) {
    CHECK(diagnose_on({.steps = 200}, {}, [&](Seen& seen) {
            *seen.levels[memory_kib] += std::llround(1024 * shape(seen.step));
          }).findings.empty());
  }
}

TEST_CASE("any number of readings keeps its totals and its peak in a bounded history") {
  for (const std::int64_t count : {1, 2, 191, 1025, 50'000}) {
    HostSummary summary;
    std::int64_t most_kib = 0;
    for (std::int64_t index = 1; index <= count; ++index) {
      model::HostReading reading{.time_ns = index * 1'000'000'000};
      reading[cpu_ms] = 500 * index;
      reading[memory_kib] = std::llround(1e6 * uniform(count, index));
      most_kib = std::max(most_kib, *reading[memory_kib]);
      summary.add({&reading, 1});
    }
    const HostUsage usage = summary.finish({}).value();
    CHECK(usage.figures.cpu_seconds == 0.5 * count);
    CHECK(usage.figures.peak_memory_bytes == 1024.0 * most_kib);
    CHECK_FALSE(usage.figures.run_queue_seconds);
    CHECK(usage.history.size() <= 200);
    CHECK(std::ranges::max(usage.history, {}, &HostPoint::memory_bytes).memory_bytes ==
          usage.figures.peak_memory_bytes);
    CHECK(usage.history.back().cores == (count > 1 ? std::optional(0.5) : std::nullopt));
    CHECK_FALSE(usage.history.back().queued_cores);
  }
  CHECK_FALSE(HostSummary().finish({}));
}

}  // namespace host_findings
