#include "probe/stream_timer.hpp"

#include <utility>

namespace trainprof::probe {
namespace {

// A step's budget of events. It depends on the duration of the step before.
constexpr std::int64_t free_events = 256;
constexpr std::int64_t ns_for_another_event = 4'000'000;
constexpr std::int64_t max_events_in_step = 1536;
// An event costs the host some microseconds, so a short step plans for fewer, beside those for
// its changes of phase.
constexpr std::int64_t events_in_short_step = 16;
constexpr std::int64_t ns_for_another_in_short_step = 1'000'000;

constexpr std::uint32_t max_side_edges_in_step = 16;

constexpr std::uint64_t steps_for_one_with_overlap = 50;
constexpr double least_stall_ns = 2'000'000;

}  // namespace

void StreamTimer::close_interval(std::int64_t now_ns) {
  const ClassId id = interval_.id;
  sampler_.count(id, interval_.began_overlapped || is_overlapped_);
  if (run_counts_[id]++ == 0) run_classes_[run_class_count_++] = id;
  ++position_;
  run_.is_sample = interval_.is_sample;
  ++run_.intervals_since_stall;
  const std::int64_t host_ns = now_ns - interval_.begin_ns;
  if (static_cast<double>(host_ns) > std::max(least_stall_ns, 3 * model_.usual_on_host_ns(id)) &&
      host_ns > run_.stall.ns) {
    run_.stall = {id, host_ns};
    run_.intervals_since_stall = 0;
  }
}

void StreamTimer::open_interval(const Interval& next, std::int64_t now_ns) {
  const ClassId id = classes_.classify(next, is_overlapped_);
  interval_ = {id, next.phase, now_ns, sampler_.picks(id) || budget_.marks_all, is_overlapped_};
}

bool StreamTimer::is_in_slow_stretch() const {
  return std::ranges::any_of(slow_stretches_, [this](const SlowStretch& each) {
    return each.stride > 0 && position_ >= each.begin && position_ <= each.end &&
           (position_ == each.end || (position_ - each.begin) % each.stride == 0);
  });
}

// The mark before the first that is not taken is that one's origin.
bool StreamTimer::has_room(std::size_t events) const {
  return written_ - taken_ + events < marks_.size() &&
         counts_written_ - counts_taken_ + events * 2 * max_classes < counts_.size();
}

bool StreamTimer::wants_event(bool changes_phase, bool is_overlapped) {
  const bool is_wanted = run_.is_sample || interval_.is_sample || run_.stall.ns > 0 ||
                         (changes_phase && budget_.marks_phases) || is_in_slow_stretch();
  // One event is kept for the step's end.
  if (is_wanted && budget_.events_left > 1 && !(is_overlapped && budget_.avoids_overlap) &&
      !has_gap_ && has_room(2))
    return true;
  interval_.is_sample = false;
  return false;
}

// What a side phase has spent on its waits is given back to the rest of the step.
bool StreamTimer::wants_event_at_side_edge(Phase left) {
  if (budget_.side_edges == max_side_edges_in_step || has_gap_ || !has_room(2)) return false;
  ++budget_.side_edges;
  if (model::is_side_phase(left))
    budget_.events_left = std::max(budget_.events_left, budget_.events_before_side_phase);
  budget_.events_before_side_phase = budget_.events_left++;
  return true;
}

bool StreamTimer::begin_interval(const Interval& next, std::int64_t now_ns) {
  const Phase left = interval_.phase;
  const bool changes_phase = next.phase != left;
  if (changes_phase) ++budget_.phase_changes;
  close_interval(now_ns);
  open_interval(next, now_ns);
  const bool is_side_edge =
      changes_phase && (model::is_side_phase(left) || model::is_side_phase(next.phase));
  return (is_side_edge && wants_event_at_side_edge(left)) ||
         wants_event(changes_phase, is_overlapped_);
}

// A run that began earlier is claimed if most of it is later.
void StreamTimer::claim(Phase claimant, std::int64_t since_ns, std::int64_t now_ns) {
  Mark* end = &run_;
  std::int64_t end_ns = now_ns;
  for (std::uint64_t number = written_; number > 0 && number >= taken_; --number) {
    Mark& origin = mark(number - 1);
    if (end_ns - since_ns <= since_ns - origin.host_ns) return;
    end->claimant = claimant;
    if (origin.step_end) return;
    end = &origin;
    end_ns = origin.host_ns;
  }
}

bool StreamTimer::begin_overlap(std::int64_t now_ns) {
  is_overlapped_ = false;
  close_interval(now_ns);
  is_overlapped_ = true;
  open_interval({interval_.phase, Wait::none}, now_ns);
  return wants_event(false, false);
}

void StreamTimer::plan_step(std::uint64_t number, std::int64_t now_ns) {
  const std::int64_t last_ns = now_ns - budget_.step_begin_ns;
  // The first step's time is mostly start-up, and says nothing of the next.
  const bool is_first = budget_.steps == 0;
  const std::int64_t limit =
      std::min(free_events + (is_first ? 0 : last_ns / ns_for_another_event), max_events_in_step);
  const bool allows_overlap = budget_.steps % steps_for_one_with_overlap == 0;
  const bool is_rare = is_first || (has_one_queue_ && allows_overlap);
  const std::uint32_t intervals = std::exchange(position_, 0);
  const std::uint32_t phase_changes = budget_.phase_changes;
  const std::int64_t affordable = events_in_short_step + last_ns / ns_for_another_in_short_step;
  const std::int64_t planned =
      is_rare ? limit
              : std::min(affordable + std::min<std::int64_t>(phase_changes, affordable), limit);
  budget_ = {.step_begin_ns = now_ns,
             .step_number = number,
             .steps = budget_.steps + 1,
             .events_left = limit,
             .events_per_slow_stretch = static_cast<std::uint32_t>(planned / 24),
             .marks_all = intervals <= planned,
             .marks_phases = phase_changes <= planned / 2,
             .avoids_overlap = has_one_queue_ && !allows_overlap};
  // The rest is for slow stretches and stalls.
  const double for_samples =
      0.8 * static_cast<double>(planned - (budget_.marks_phases ? phase_changes : 0));
  const double weight_of_overlapped = !has_one_queue_ ? 1 : allows_overlap ? 4 : 0;
  sampler_.plan(classes_, model_, budget_.marks_all ? intervals : for_samples,
                weight_of_overlapped);
}

bool StreamTimer::end_step(const StepEnd& end, const Interval& next, std::int64_t now_ns) {
  // An optimizer's end is also the step's, and needs no second event.
  const bool is_at_boundary = interval_.begin_ns == now_ns;
  Mark& last = mark(written_ - 1);
  const bool has_event =
      is_at_boundary && scanned_ < written_ && run_class_count_ == 0 && !last.step_end && !has_gap_;
  if (!is_at_boundary) close_interval(now_ns);
  run_.end_position = position_;
  // With several optimizers a step has several ends, and one plan.
  if (budget_.steps == 0 || end.number != budget_.step_number) plan_step(end.number, now_ns);
  classes_.note_step_end();
  open_interval(next, now_ns);
  if (has_event) {
    last.step_end = end;
    run_ = {.begin_position = position_};
    return false;
  }
  run_.step_end = end;
  if (has_room(1)) return true;
  recorded(false, now_ns);
  return false;
}

void StreamTimer::recorded(bool has_worked, std::int64_t now_ns) {
  for (const ClassId id : std::span(run_classes_.data(), std::exchange(run_class_count_, 0))) {
    const std::uint32_t count = std::exchange(run_counts_[id], 0);
    if (has_worked) counts_[counts_written_++ % counts_.size()] = {id, count};
  }
  if (has_worked) {
    run_.host_ns = now_ns;
    run_.counts_end = counts_written_;
    if (!run_.step_end) run_.end_position = position_;
    run_.follows_gap = has_gap_ || written_ == 0;
    mark(written_++) = run_;
    --budget_.events_left;
  }
  has_gap_ = !has_worked;
  run_ = {.begin_position = position_};
}

namespace {

// Far more than the GPU's clock drifts from the host's, so that a lag never grows by itself.
constexpr std::int64_t ns_for_one_of_drift = 10'000;
// A slow stretch is at least this share of its step.
constexpr double min_slow_stretch_share = 0.002;

}  // namespace

void StreamTimer::read(std::optional<std::int64_t> elapsed_ns, std::int64_t now_ns) {
  const Mark& origin = mark(read_ - 1);
  Mark& end = mark(read_++);
  if (!elapsed_ns) {
    end.follows_gap = true;
    overlap_ns_ = 0;
    return;
  }
  const std::int64_t ns = *elapsed_ns - overlap_ns_;
  overlap_ns_ = std::max<std::int64_t>(-ns, 0);
  end.elapsed_ns = std::max<std::int64_t>(ns, 0);
  const std::int64_t host_ns = end.host_ns - origin.host_ns;
  const std::int64_t lag_ns =
      origin.lag_ns + end.elapsed_ns - host_ns - host_ns / ns_for_one_of_drift;
  end.lag_ns = std::max(std::min(lag_ns, now_ns - end.host_ns), end.lag_ns);
}

void StreamTimer::not_passed(std::int64_t now_ns) {
  mark(read_).lag_ns = now_ns - mark(read_).host_ns;
}

// The result lasts until the next call.
Run StreamTimer::run_of(std::uint64_t number) {
  const Mark& end = mark(number);
  const std::uint64_t begin = mark(number - 1).counts_end;
  const std::size_t size = end.counts_end - begin;
  double longest_ns = 0;
  for (std::size_t index = 0; index < size; ++index) {
    run_being_read_[index] = counts_[(begin + index) % counts_.size()];
    longest_ns = std::max(longest_ns, model_.usual_ns(run_being_read_[index].id));
  }
  // A host is also held up when it is far ahead of the GPU, which then has much still to do. After
  // a stall the GPU has only what was launched since.
  const auto has_only_last = [&](std::uint32_t intervals) {
    return static_cast<double>(end.lag_ns) <= 2 * intervals * longest_ns + 200'000;
  };
  const Phase stalled = classes_.phase_of(end.stall.id);
  const bool is_stall =
      stalled == Phase::data || stalled == Phase::checkpoint || stalled == Phase::compile ||
      (end.intervals_since_stall < 8 && has_only_last(end.intervals_since_stall + 1));
  return {{run_being_read_.data(), size},
          end.elapsed_ns,
          is_stall ? end.stall : HostStall{},
          has_only_last(1) && end.lag_ns <= end.elapsed_ns / 2 + 200'000};
}

// For a run of one interval: how long the GPU had to wait for the host to queue the wait.
std::int64_t StreamTimer::idle_in(std::uint64_t number) {
  const Mark& origin = mark(number - 1);
  const Mark& end = mark(number);
  return std::clamp<std::int64_t>(end.host_ns - origin.host_ns - origin.lag_ns, 0, end.elapsed_ns);
}

void StreamTimer::add_slow_stretch(const Mark& end, double surplus_ns) {
  SlowStretch& least = *std::ranges::min_element(slow_stretches_, {}, &SlowStretch::surplus_ns);
  if (surplus_ns <= least.surplus_ns || end.end_position <= end.begin_position) return;
  const std::uint32_t pieces = std::max<std::uint32_t>(budget_.events_per_slow_stretch, 2);
  const std::uint32_t stride = (end.end_position - end.begin_position + pieces - 1) / pieces;
  least = {end.begin_position, end.end_position, stride, surplus_ns};
}

PhaseTotals StreamTimer::split_step(std::uint64_t first, std::uint64_t last, std::int64_t step_ns) {
  const auto only_interval = [](const Run& run) {
    const bool is_one = run.counts.size() == 1 && run.counts[0].count == 1;
    return is_one ? std::optional(run.counts[0].id) : std::nullopt;
  };
  const auto idle_ns = [this](std::uint64_t number, ClassId id) {
    return classes_.wait_of(id) == Wait::on_stream ? idle_in(number) : 0;
  };

  for (std::uint64_t number = first; number <= last; ++number) {
    const Run run = run_of(number);
    model_.count(run);
    const std::optional<ClassId> id = only_interval(run);
    if (!id || (run.stall.ns > 0 && model_.knows(*id))) continue;
    model_.add_outlier(*id, run.ns);
    if (!mark(number).is_sample) continue;
    const std::int64_t host_ns = mark(number).host_ns - mark(number - 1).host_ns;
    model_.add_sample(classes_, *id, {run.ns, idle_ns(number, *id), host_ns});
  }
  model_.update(classes_);
  for (std::uint64_t number = first; number <= last; ++number) model_.fit(run_of(number));
  model_.rescale(classes_);

  PhaseTotals totals;
  slow_stretches_ = {};
  for (std::uint64_t number = first; number <= last; ++number) {
    const Run run = run_of(number);
    const PhaseTotals before = totals;
    double surplus_ns = 0;
    if (const std::optional<ClassId> id = only_interval(run)) {
      const std::int64_t work_ns =
          classes_.wait_of(*id) == Wait::none ? run.ns : idle_ns(number, *id);
      totals[classes_.phase_of(*id)] += work_ns;
      totals[Phase::comm_wait] += run.ns - work_ns;
      surplus_ns = static_cast<double>(run.ns - run.stall.ns) - model_.mean_ns(*id);
    } else {
      surplus_ns = model_.split(classes_, run, totals);
    }
    if (const std::optional<Phase> claimant = mark(number).claimant)
      claim_for(*claimant, totals, before);
    if (surplus_ns > min_slow_stretch_share * static_cast<double>(step_ns))
      add_slow_stretch(mark(number), surplus_ns);
  }
  model_.settle(totals);
  return totals;
}

std::optional<wire::Step> StreamTimer::take_step(std::int64_t now_ns) {
  while (scanned_ < read_) {
    const Mark& end = mark(scanned_);
    // The newest may yet turn out to end a step.
    if (!end.step_end && scanned_ + 1 == written_) break;
    const std::uint64_t last = scanned_++;
    if (!end.step_end) continue;

    const std::uint64_t first = std::exchange(taken_, scanned_);
    counts_taken_ = end.counts_end;
    bool is_whole = std::exchange(last_source_, end.step_end->source) == end.step_end->source;
    std::int64_t step_ns = 0;
    for (std::uint64_t number = first; number <= last; ++number) {
      is_whole = is_whole && !mark(number).follows_gap;
      step_ns += mark(number).elapsed_ns;
    }
    // The GPU passed the event after the host made it, and before now.
    const std::int64_t end_ns = last_step_end_ns_ =
        std::min(std::max(last_step_end_ns_ + step_ns, end.host_ns), now_ns);
    if (!is_whole || step_ns > end_ns) continue;
    wire::Step step{.source = end.step_end->source,
                    .has_phases = end.step_end->has_phases,
                    .is_on_device = true,
                    .number = end.step_end->number,
                    .begin_ns = end_ns - step_ns,
                    .end_ns = end_ns};
    std::copy_n(split_step(first, last, step_ns).ns.begin(), model::measured_phase_count,
                step.phase_ns.begin());
    return step;
  }
  return std::nullopt;
}

}  // namespace trainprof::probe
