// A finished step is one to which nothing more will be added: its parts are joined, and its times
// on the GPU have arrived, if it has any. All statistics, tables and findings are made of these.
#pragma once

#include <deque>
#include <functional>
#include <numeric>

#include "analysis/math/sorted_spool.hpp"
#include "model/job.hpp"
#include "model/steps.hpp"

namespace trainprof::analysis {

struct StepTiming {
  std::int64_t duration_ns = 0;
  model::PhaseNs phase_ns{};

  std::int64_t other_ns() const {
    return duration_ns - std::reduce(phase_ns.begin(), phase_ns.end());
  }
};

struct FinishedStep {
  model::Step host;
  std::optional<StepTiming> gpu;  // from CUDA events, if every part of the step was timed by them

  StepTiming host_timing() const { return {host.duration_ns, host.phase_ns}; }
  StepTiming timing() const { return gpu ? *gpu : host_timing(); }
};

using FinishedStepVisitor = std::function<void(const FinishedStep&)>;

// Whether the GPU's clock is the one by which a rank is compared with others.
inline bool is_mostly_timed_on_gpu(std::uint64_t timed_on_gpu, std::uint64_t steps) {
  return timed_on_gpu > 0 && timed_on_gpu >= steps / 2;
}

// Holds back each of the host's steps until its times on the GPU have come, or cannot come any
// more.
class StepFinisher {
 public:
  StepFinisher(model::StepSource source, FinishedStepVisitor visit)
      : assembler_(source), visit_(std::move(visit)) {}

  void add(const model::StepPart& part);
  void finish();

 private:
  void add_step(const model::Step& step);
  void release_oldest();

  model::StepAssembler assembler_;
  FinishedStepVisitor visit_;
  std::deque<FinishedStep> pending_;
};

// Replays a process: `visit` gets its finished steps in order, and `sink` all its events.
void replay_steps(const model::RecordedJob& run, const model::Process& process,
                  model::EventSink& sink, FinishedStepVisitor visit);

// One process's finished steps, in order and in bounded memory.
class StepSpool {
 public:
  explicit StepSpool(std::size_t run_bytes = default_run_bytes) : records_(run_bytes) {}

  void add(const FinishedStep& step) {
    records_.add({size(), step});
    timed_on_gpu_ += step.gpu ? 1 : 0;
  }
  void for_each(const auto& visit) {
    for (auto record = records_.read(); record; record.advance()) visit(record->step);
  }

  std::uint64_t size() const { return records_.size(); }
  bool is_timed_on_gpu() const { return is_mostly_timed_on_gpu(timed_on_gpu_, size()); }

 private:
  struct Record {
    std::uint64_t order;
    FinishedStep step;

    std::uint64_t key() const { return order; }
  };

  SortedSpool<Record> records_;
  std::uint64_t timed_on_gpu_ = 0;
};

}  // namespace trainprof::analysis
