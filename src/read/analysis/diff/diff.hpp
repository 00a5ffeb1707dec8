// How one job's steps differ from another's. docs/reference/diff.md defines each figure.
// Times are seconds a step, changes are fractions of BEFORE, and what is unknown is empty.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

// Consecutive steps: one, unless the job has very many.
struct Stretch {
  enum Kind : std::uint8_t { ordinary, warmup, profiled, lone_stall, recurring_stall };

  StepSpan span;
  double steps = 0;    // that were recorded, on the average rank
  double seconds = 0;  // a step, on the average rank
  Kind kind = ordinary;
  double side_seconds = 0;  // within `seconds`: evaluation, saving and the like, or waiting for it

  bool is_counted() const { return kind == ordinary || kind == recurring_stall; }
};

struct DiffSide {
  std::string path;  // as the user named it
  std::size_t world_size = 0;
  std::optional<double> tokens_per_step;
  std::vector<Stretch> stretches;  // in order; about a thousand at most
  std::optional<TimeBreakdown> time;

  // Of the stretches that are counted.
  std::uint64_t steps = 0;
  std::optional<double> mean;
  std::optional<double> median;
};

struct Change {
  struct Interval {
    double low = 0;
    double high = 0;
  };
  double share = 0;
  std::optional<Interval> interval;  // of 95% confidence; none with too few steps
};

struct Shift {
  std::string name;
  double before = 0;
  double after = 0;

  double change() const { return after - before; }
};

struct RankShift {
  int rank = 0;
  Shift work;                  // the step less its waiting
  std::optional<Shift> phase;  // the part of that which moved most in the same direction
};

// A line of code, and the rank's time that it holds.
struct LineShift {
  std::optional<model::Frame> old_place;  // none if only AFTER has the line
  std::optional<model::Frame> new_place;
  // Those with most of the change.
  model::Phase phase = model::other;
  model::ThreadRole role = model::ThreadRole::rank;
  model::ThreadState state = model::ThreadState::unknown;
  double before = 0;
  double after = 0;

  const model::Frame& place() const { return new_place ? *new_place : *old_place; }
  double change() const { return after - before; }
};

struct Diff {
  enum Verdict : std::uint8_t { unknown, unchanged, slower, faster };

  DiffSide before;
  DiffSide after;
  Verdict verdict = unknown;             // `unchanged`: no change that noise would not explain
  std::optional<Change> change;          // of the mean; none if a side has no steps
  std::optional<Change> without_stalls;  // only if a side has recurring stalls
  Message message;                       // the verdict and its cause, in a few sentences

  std::vector<Shift> phases;         // of the average rank, in the order of model::phase_names
  std::optional<Shift> gc;           // within those
  std::vector<RankShift> ranks;      // those on both sides, the largest change first
  std::vector<int> named_ranks;      // those that explain the change, if only some do
  std::vector<Shift> kernels;        // of the average GPU, the largest change first; at most 50
  bool are_kernels_per_step = true;  // or else they are totals, for want of steps
  // Of the named ranks, or else of all; the largest change first. Unknown without samples.
  std::optional<std::vector<LineShift>> lines;

  std::vector<Finding> new_findings;
  std::vector<Finding> gone_findings;
  std::vector<std::string> notes;  // what makes the two hard to compare

  // --fail-slower, as a fraction, and whether AFTER is surely slower by more.
  std::optional<double> limit;
  bool is_over_limit = false;
  std::vector<std::string> gate_failures;  // what else fails it; see gate.cpp

  // A whole job cannot be set against steps alone.
  bool are_times_comparable() const {
    return before.time && after.time && before.time->is_whole_job == after.time->is_whole_job;
  }
  // The seconds of a use, in all. Empty if they are unknown on a side, or cannot be compared.
  std::optional<Shift> time_shift(TimeUse use) const;

  bool fails_gate() const { return is_over_limit || !gate_failures.empty(); }
};

inline constexpr auto verdict_names = std::to_array<base::EnumName<Diff::Verdict>>({
    {Diff::unknown, "unknown"},
    {Diff::unchanged, "unchanged"},
    {Diff::slower, "slower"},
    {Diff::faster, "faster"},
});
constexpr auto& enum_table(Diff::Verdict) { return verdict_names; }

}  // namespace trainprof::analysis
