// A synchronous job, simulated one micro-batch at a time, whose faults can be switched off to see
// what that really saves. With several stages it is a 1F1B pipeline.
#pragma once

#include <random>
#include <utility>

#include "analysis/analyse.hpp"
#include "analysis/diagnosis/what_if.hpp"

namespace trainprof::test {

using analysis::training_phases;

// One rank's step, in seconds. The passes are given for each micro-batch.
struct SimulatedStep {
  std::uint64_t number = 0;
  int rank = 0;
  int stage = 0;
  int replica = 0;
  double data = 0.002;
  std::vector<double> forward;
  std::vector<double> backward;
  double optimizer = 0.006;
  double other = 0.002;
  double gc = 0;    // within the others
  double save = 0;  // within `other`, under a timer of that name
  std::uint64_t tokens = 0;
  model::PhaseNs side_ns{};  // of evaluation and the like, before the passes

  // Spread over the micro-batches.
  void add(model::Phase phase, double seconds) {
    if (phase == model::data) data += seconds;
    if (phase == model::optimizer) optimizer += seconds;
    if (phase == model::other) other += seconds;
    if (is_side_phase(phase)) side_ns[phase] += std::llround(seconds * 1e9);
    if (phase != model::forward && phase != model::backward) return;
    for (double& each : phase == model::forward ? forward : backward)
      each += seconds / static_cast<double>(forward.size());
  }
  double before_passes() const {
    return save + other + data +
           1e-9 * static_cast<double>(std::reduce(side_ns.begin(), side_ns.end()));
  }
  void scale_passes(double factor) {
    for (double& each : forward) each *= factor;
    for (double& each : backward) each *= factor;
  }
};

using Fault = std::function<void(SimulatedStep&)>;

// The same for the same arguments, whatever else was drawn.
inline double uniform(std::uint64_t seed, std::uint64_t first, std::uint64_t second = 0) {
  std::uint64_t bits = seed;
  for (const std::uint64_t part : {first, second, seed}) {
    bits = (bits ^ part) * 0x9e3779b97f4a7c15U + 1;
    bits ^= bits >> 29;
  }
  return static_cast<double>(bits >> 11) / 0x1p53;
}

struct SimulatedJob {
  int replicas = 4;
  int stages = 1;
  int micro_batches = 1;
  std::uint64_t steps = 60;
  unsigned seed = 0;
  double jitter = 0.03;
  double transfer = 0.003;  // of the gradients, and not hidden
  int ranks_per_host = 8;
  bool is_on_gpu = false;
  model::Facts facts;  // of every rank

  int ranks() const { return replicas * stages; }

  // The share of the time after step 1 that is saved if `after` is left of `before`.
  double saving(const std::vector<Fault>& before, const std::vector<Fault>& after = {}) const {
    return 1 - simulate(after).seconds / simulate(before).seconds;
  }

  analysis::AttemptResult diagnose(const std::vector<Fault>& faults = {}) const {
    return analysis::analyse(record(faults)).main;
  }

  model::RecordedJob record(const std::vector<Fault>& faults) const {
    model::RecordedJob run;
    if (stages > 1) run.job.settings = {{"pp", std::int64_t{stages}}};
    for (int rank = 0; rank < ranks(); ++rank) {
      model::Process& process = run.processes.emplace_back();
      process.pid = rank;
      process.identity = {rank, ranks()};
      process.host = "node-" + std::to_string(rank / ranks_per_host);
      process.last_step = steps;
      process.is_final = true;
      process.facts = facts;
    }
    run.replay = [all = std::make_shared<Outcome>(simulate(faults)), on_gpu = is_on_gpu](
                     const model::Process& process, model::EventSink& sink) {
      sink.on_name(1, "save", "");
      for (model::StepPart part : all->steps[process.pid]) {
        sink.on_step(part);
        part.is_on_device = true;
        if (on_gpu) sink.on_step(part);
      }
      sink.on_spans(1, all->timers[process.pid]);
    };
    return run;
  }

 private:
  struct Outcome {
    std::vector<std::vector<model::StepPart>> steps;  // by rank
    std::vector<std::vector<model::Span>> timers;
    double seconds = 0;
  };

  static std::int64_t ns(double seconds) { return std::llround(seconds * 1e9); }

  SimulatedStep draw(std::uint64_t number, int rank, std::mt19937& random) const {
    std::lognormal_distribution noise(0.0, jitter);
    SimulatedStep step{number, rank, rank / replicas, rank % replicas};
    step.forward.assign(micro_batches, 0.03 / micro_batches * noise(random));
    step.backward.assign(micro_batches, 0.06 / micro_batches * noise(random));
    step.data *= noise(random);
    step.optimizer *= noise(random);
    if (number == 1) step.other += 1;
    return step;
  }

  // Moves each stage's time on through its passes, which wait for those of its neighbours.
  void run_passes(std::span<const SimulatedStep> all, int replica, std::vector<double>& now) const {
    std::vector<std::vector<double>> forward_done(stages);
    std::vector<std::vector<double>> backward_done(stages);
    while (std::cmp_less(backward_done[0].size(), micro_batches)) {
      for (int stage = 0; stage < stages; ++stage) {
        const std::size_t ahead = forward_done[stage].size();
        const std::size_t behind = backward_done[stage].size();
        if (std::cmp_equal(behind, micro_batches)) continue;
        const bool is_forward =
            std::cmp_less(ahead, micro_batches) && std::cmp_less(ahead - behind, stages - stage);
        auto& done = is_forward ? forward_done : backward_done;
        const std::size_t batch = done[stage].size();
        const int source = is_forward ? stage - 1 : stage + 1;
        const bool has_source = source >= 0 && source < stages;
        if (has_source && done[source].size() <= batch) continue;
        const SimulatedStep& step = all[stage * replicas + replica];
        double& time = now[step.rank];
        time = std::max(time, has_source ? done[source][batch] : 0) +
               (is_forward ? step.forward : step.backward)[batch];
        done[stage].push_back(time);
      }
    }
  }

  Outcome simulate(const std::vector<Fault>& faults) const {
    std::mt19937 random(seed);
    Outcome outcome{std::vector<std::vector<model::StepPart>>(ranks()),
                    std::vector<std::vector<model::Span>>(ranks())};
    std::vector<double> now(ranks());
    double start = 0;
    for (std::uint64_t number = 1; number <= steps; ++number) {
      const std::vector<double> begin = now;
      std::vector<SimulatedStep> all;
      for (int rank = 0; rank < ranks(); ++rank) {
        SimulatedStep& step = all.emplace_back(draw(number, rank, random));
        for (const Fault& fault : faults) fault(step);
        if (step.save > 0) {
          outcome.timers[rank].push_back(
              {model::SpanKind::timer, 1, ns(now[rank]), ns(now[rank] + step.save)});
        }
        now[rank] += step.before_passes();
      }
      for (int replica = 0; replica < replicas; ++replica) run_passes(all, replica, now);
      const double reduced = std::ranges::max(now) + transfer;
      for (const SimulatedStep& step : all) {
        now[step.rank] = reduced + step.optimizer;
        const double forward = std::reduce(step.forward.begin(), step.forward.end());
        const double backward = std::reduce(step.backward.begin(), step.backward.end());
        const double wait = reduced - begin[step.rank] - step.before_passes() - forward - backward;
        model::PhaseNs phase_ns = step.side_ns;
        std::ranges::copy(
            std::array{ns(step.data), ns(forward), ns(backward), ns(step.optimizer), ns(wait)},
            phase_ns.begin());
        outcome.steps[step.rank].push_back({.has_phases = true,
                                            .number = number,
                                            .begin_ns = ns(begin[step.rank]),
                                            .end_ns = ns(now[step.rank]),
                                            .tokens = step.tokens,
                                            .phase_ns = phase_ns,
                                            .gc_ns = ns(step.gc)});
      }
      if (number == 1) start = std::ranges::max(now);
    }
    outcome.seconds = std::ranges::max(now) - start;
    return outcome;
  }
};

}  // namespace trainprof::test
