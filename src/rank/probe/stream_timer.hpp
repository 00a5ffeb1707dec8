// Decides at which boundaries of a step to record a timing event, and turns the times between those
// events into the step's phases. It makes no call of CUDA's: device_clock.cpp does.
//
// A step's duration is always exact. So are its phases and waits, unless they are too many for the
// events that a step may spend. Events then go to the changes of phase, to a random sample of the
// intervals, to the end of any interval in which the host stalled, and into the stretches that took
// longest over their expected time in the step before, until the interval at fault is found.
// Side phases, such as eval, are in few steps and so in no plan: their edges have events of their
// own.
#pragma once

#include <optional>

#include "probe/interval_model.hpp"

namespace trainprof::probe {

class StreamTimer {
 public:
  // The events are numbered from 0, and no more than this many are in use at once.
  static constexpr std::size_t max_events = 8192;

  struct StepEnd {
    wire::StepSource source;
    bool has_phases;
    std::uint64_t number;
  };

  // Where the GPU has one queue for all streams, an event may hold up the kernels behind it until
  // asynchronous communication has ended. Such events are then made in one step of 50.
  void set_one_queue(bool has_one_queue) { has_one_queue_ = has_one_queue; }
  bool has_one_queue() const { return has_one_queue_; }
  void set_overlapped(bool is_overlapped) { is_overlapped_ = is_overlapped; }

  // Writing. After a true answer, record event `next_event()` and call `recorded`.

  bool begin_interval(const Interval& next, std::int64_t now_ns);
  // Just before an asynchronous launch, between two stretches of work. With one queue, those that
  // follow one are seldom measured, and must not share a class with those that are.
  bool begin_overlap(std::int64_t now_ns);
  bool end_step(const StepEnd& end, const Interval& next, std::int64_t now_ns);
  std::uint64_t next_event() const { return written_; }
  void recorded(bool has_worked, std::int64_t now_ns);
  // The step's work since `since_ns` was eval or generate. An interval of that phase is to begin
  // next.
  void claim(Phase claimant, std::int64_t since_ns, std::int64_t now_ns);
  // The step under way keeps the host's times.
  void invalidate_step() { has_gap_ = true; }
  // Whether other calls would now disturb a measurement.
  bool is_sampling() const { return interval_.is_sample; }

  // Reading, in order: the time from the event before `unread_event()` to that one.

  std::uint64_t unread_event() const { return read_; }
  void read(std::optional<std::int64_t> elapsed_ns, std::int64_t now_ns);
  void not_passed(std::int64_t now_ns);
  // The next step whose events have all been read, with the GPU's times.
  std::optional<wire::Step> take_step(std::int64_t now_ns);

 private:
  // An event, and the run of intervals that it ends.
  struct Mark {
    std::int64_t host_ns;
    std::uint64_t counts_end;
    std::uint32_t begin_position, end_position;  // of intervals, from the step's beginning
    HostStall stall;
    std::uint32_t intervals_since_stall;
    bool is_sample;
    bool follows_gap;
    std::optional<Phase> claimant;  // whatever its intervals say
    std::optional<StepEnd> step_end;
    std::int64_t elapsed_ns;
    std::int64_t lag_ns;  // how long after the host the GPU came here, at least
  };

  struct OpenInterval {
    ClassId id;
    Phase phase;
    std::int64_t begin_ns;
    bool is_sample;
    bool began_overlapped;
  };

  // Positions in a step between which every `stride`th boundary gets an event.
  struct SlowStretch {
    std::uint32_t begin, end, stride;
    double surplus_ns;
  };

  struct Budget {
    std::int64_t step_begin_ns;
    std::uint64_t step_number;
    std::uint64_t steps;
    std::int64_t events_left;
    std::int64_t events_before_side_phase;  // that were left as it began
    std::uint32_t side_edges;
    std::uint32_t phase_changes;
    std::uint32_t events_per_slow_stretch;
    bool marks_all;
    bool marks_phases;
    bool avoids_overlap;
  };

  Mark& mark(std::uint64_t number) { return marks_[number % marks_.size()]; }
  void close_interval(std::int64_t now_ns);
  void open_interval(const Interval& next, std::int64_t now_ns);
  bool wants_event(bool changes_phase, bool is_overlapped);
  bool wants_event_at_side_edge(Phase left);
  void plan_step(std::uint64_t number, std::int64_t now_ns);
  bool is_in_slow_stretch() const;
  bool has_room(std::size_t events) const;

  Run run_of(std::uint64_t number);
  std::int64_t idle_in(std::uint64_t number);
  PhaseTotals split_step(std::uint64_t first, std::uint64_t last, std::int64_t step_ns);
  void add_slow_stretch(const Mark& end, double surplus_ns);

  IntervalClasses classes_;
  IntervalModel model_;
  IntervalSampler sampler_;
  std::array<SlowStretch, 4> slow_stretches_{};
  Budget budget_{};
  bool has_one_queue_ = false;
  bool is_overlapped_ = false;

  // The run that is under way.
  OpenInterval interval_{};
  Mark run_{};
  std::array<std::uint32_t, max_classes> run_counts_{};
  std::array<ClassId, max_classes> run_classes_{};
  std::size_t run_class_count_ = 0;
  std::uint32_t position_ = 0;
  bool has_gap_ = false;

  // Marks from `taken_` belong to steps that are not yet taken, and from `read_` wait for the GPU.
  std::array<Mark, max_events> marks_{};
  std::array<ClassCount, 1 << 16> counts_{};
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t scanned_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t counts_written_ = 0;
  std::uint64_t counts_taken_ = 0;
  std::array<ClassCount, max_classes> run_being_read_{};
  std::int64_t overlap_ns_ = 0;  // by which a mark on another stream came before the one before it
  std::int64_t last_step_end_ns_ = 0;
  wire::StepSource last_source_{};
};

}  // namespace trainprof::probe
