// The cost model: how long the job's steps would take without a fault. Every finding's cost comes
// from here. Causes are removed one after another, so no lost time is counted twice.
//
// A step lasts as long as its busiest rank works, plus the waiting that even that rank has. In a
// pipeline, part of that waiting is the bubble, in which the other stages pass it the first
// micro-batch and finish the last. The bubble shrinks and grows with their work.
#pragma once

#include "analysis/steps/step_table.hpp"

namespace trainprof::analysis {

using RankIndices = std::vector<std::size_t>;  // into StepTable::ranks, ascending

// A phase, or all the work that is left.
using Measure = std::optional<model::Phase>;

// The phases that every training step can have.
inline constexpr std::array training_phases{model::data, model::forward, model::backward,
                                            model::optimizer, model::other};

constexpr bool is_pass(Measure measure) {
  return measure == model::forward || measure == model::backward;
}

// One rank's work in one step, in seconds, less the faults that were removed.
struct Cell {
  float work = NAN;
  std::array<float, training_phases.size()> phases{};  // within the work

  bool is_recorded() const { return !std::isnan(work); }
  // Takes one of `training_phases`.
  float& in(model::Phase phase) { return phases[slot_of(phase)]; }
  float in(model::Phase phase) const { return phases[slot_of(phase)]; }
  float passes() const { return in(model::forward) + in(model::backward); }

  // Removes time that passed in that phase; or else in both passes, or in `other` if it has none.
  void take(Measure measure, float seconds);

  static constexpr std::size_t slot_of(model::Phase phase) {
    return std::min<std::size_t>(phase, training_phases.size() - 1);
  }
};

// Over those of the ranks that recorded the step; NaN if none did.
float mean_work(const RankIndices& rank_indices, std::span<const Cell> cells);
// Gives each of them that mean.
void even_out(const RankIndices& rank_indices, std::span<Cell> cells);

class WhatIf {
 public:
  // Takes a fault out of one step's cells, of which there is one for each rank. It is called for
  // each row in order.
  using Change = std::function<void(std::size_t row, std::span<Cell> cells)>;

  // Steps before `first_step` are warm-up, and count for nothing.
  WhatIf(const StepTable& table, std::uint64_t first_step, double warmup_seconds);
  // For a subset of the ranks or steps of `whole`. Shares are scaled as if it were typical of all
  // steps that `whole` has left.
  WhatIf(const StepTable& table, const WhatIf& whole);

  const StepTable& table() const { return table_; }
  const std::vector<RankIndices>& groups() const { return groups_; }  // by peer group
  const std::vector<std::size_t>& rows() const { return rows_; }      // that are still to be judged
  // The working phases that the job has.
  const std::vector<model::Phase>& phases() const { return phases_; }
  std::span<const Cell> cells(std::size_t row) const;
  double step_seconds(std::size_t row) const { return costs_[row].step; }  // as measured
  double seconds_left(std::size_t row) const { return costs_[row].path + costs_[row].wait; }
  std::optional<std::size_t> judged_row(std::uint64_t step) const;  // if it is among rows()
  double job_seconds() const { return job_seconds_; }
  // The share of the job's time that is lost if the judged rows lose `seconds` in all.
  double share_of_rows(double seconds) const;

  // What is left of the waiting that is neither for a slower rank nor the bubble.
  double exposed_wait(std::size_t row) const { return costs_[row].exposed; }

  // A delay after a step's last exchange can pass while another rank is late in the next step. The
  // model counts both, and so has this share more than the steps took.
  double overlap_share() const { return overlap_share_; }

  // One over the number of micro-batches, as it was given or fitted. 0 without a pipeline, and
  // where its schedule is known.
  double bubble_rate(std::size_t row) const { return costs_[row].bubble_rate; }

  // These return a share of the job's time. saving() only estimates; the others also remove the
  // loss.
  double saving(const Change& change) const;
  double remove(const Change& change, double at_most = 1);
  double remove_exposed_wait(const std::function<double(std::size_t row)>& seconds);
  // Excludes steps that lost `seconds` in all from further judging. Any other fault is assumed to
  // cost as much in them as in the rest.
  double set_aside(std::span<const std::uint64_t> steps, double seconds);
  // Books a cost that was measured in another way, capped at the share that is still unclaimed.
  double claim(double share);

 private:
  struct StepCost {
    float step = 0;
    float path = 0;     // the busiest rank's work and the bubble
    float wait = 0;     // the rest
    float exposed = 0;  // within it
    // The parts of the other stages' work, and of what is uneven in it, that make the bubble.
    float bubble_rate = 0;
    float uneven_rate = 0;
  };
  // The work of one replica's pipeline stages in one step.
  struct ReplicaLoad {
    float busiest = 0;
    float other_stages = 0;  // the others' work
    float uneven = 0;        // the part of it that is above what those ranks usually have
  };

  void find_usual_offsets();
  std::vector<float> group_means(std::span<const Cell> cells) const;
  std::vector<ReplicaLoad> loads(std::span<const Cell> cells) const;
  float scheduled_seconds(std::span<const Cell> cells) const;
  void calibrate(std::size_t row);
  float path(std::size_t row, std::span<const Cell> cells) const;

  const StepTable& table_;
  std::vector<RankIndices> groups_;
  std::size_t replicas_ = 1;
  bool is_scheduled_ = false;  // whether pipeline_seconds() can be used
  std::vector<model::Phase> phases_;
  std::vector<std::size_t> rows_;
  std::vector<Cell> cells_;  // row after row
  std::vector<StepCost> costs_;
  std::vector<float> usual_offsets_;  // of each rank's work from its stage's mean
  double steps_per_row_ = 1;
  double job_seconds_ = 0;
  double overlap_share_ = 0;
  double claimed_ = 0;
};

}  // namespace trainprof::analysis
