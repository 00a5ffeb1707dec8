// The table of finished steps, with a column for each rank and a row for each step. Of a long job
// it keeps every n-th step, the same ones of each rank, so that its size is bounded.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "model/steps.hpp"

namespace trainprof::analysis {

using model::working_phases;

struct StepTimes {
  std::array<float, model::phase_names.size()> phases{NAN};  // seconds
  float gc = 0;                                              // within those
  double tokens = 0;

  bool is_recorded() const { return !std::isnan(phases[0]); }
  double total() const { return std::accumulate(phases.begin(), phases.end(), 0.0); }
  double work() const { return total() - phases[model::comm_wait]; }
};

// Receives every finished step of the main attempt, one rank after another, for outputs that must
// not miss the steps between the table's rows. The times are those that a row would hold.
using StepObserver = std::function<void(int rank, const model::Step& step, const StepTimes&)>;

struct StepSampling {
  static constexpr std::uint64_t max_rows = 20'000;
  static constexpr std::uint64_t max_cells = 12'000'000;  // rows of all ranks

  // A trace may begin long after step 1, which is left out: it holds the warm-up. The stride is
  // odd, so that it does not fall in with what a job does every second step.
  explicit StepSampling(std::uint64_t last_step, std::uint64_t earliest = 1, std::size_t ranks = 1)
      : earliest_step(std::max<std::uint64_t>(earliest, 1)),
        first_step(std::max<std::uint64_t>(earliest, 2)),
        stride(((last_step - std::min(last_step, earliest_step - 1)) / row_limit(ranks) + 1) | 1),
        rows(last_step < first_step ? 0 : (last_step - first_step) / stride + 1) {}

  std::uint64_t step_at(std::size_t row) const { return first_step + row * stride; }
  std::optional<std::size_t> row_of(std::uint64_t step) const {
    if (step < first_step || (step - first_step) % stride != 0) return std::nullopt;
    const std::size_t row = (step - first_step) / stride;
    return row < rows ? std::optional(row) : std::nullopt;
  }
  static std::uint64_t row_limit(std::size_t ranks) {
    return std::clamp<std::uint64_t>(max_cells / std::max<std::size_t>(ranks, 1), 200, max_rows);
  }

  std::uint64_t earliest_step;  // that was recorded
  std::uint64_t first_step;     // that has a row
  std::uint64_t stride;
  std::size_t rows;
};

// What timed a rank's steps. Times of different clocks are never compared.
enum class StepClock : std::uint8_t {
  host,
  gpu,      // events in the training stream
  kernels,  // the captured ones; only `data` and `comm_wait` are told from `other`
};

struct RankSteps {
  int rank = 0;
  std::string host;
  bool has_waited = false;  // whether any waiting was measured
  std::vector<StepTimes> rows;
  bool has_phases = true;
  int peer_group = 0;  // ranks of one group do the same work, as those of a pipeline stage do
  int replica = 0;     // ranks of one replica make one pipeline
  std::optional<int> stage;
  bool is_on_gpu = false;                // whether its times are set by a GPU rather than its host
  std::optional<double> gpu_idle_share;  // where the times are the host's, which runs ahead
  double seconds = 0;                    // of every step from the first row's on, sampled or not
  StepClock clock = StepClock::host;
  bool is_waiting_known = true;  // if not, some of it is in the other phases
};

inline bool has_passes(const RankSteps& rank) {
  return rank.has_phases && rank.clock != StepClock::kernels;
}

enum class Schedule : std::uint8_t { unknown, gpipe, one_forward_one_backward };

struct StepTable {
  StepSampling sampling;
  std::vector<RankSteps> ranks;
  int stages = 1;                       // of the pipeline, recorded or not
  std::optional<double> micro_batches;  // that pass a stage in a step, times virtual stages
  Schedule schedule = Schedule::unknown;
};

}  // namespace trainprof::analysis
