#include "probe/steps.hpp"

#include <optional>
#include <span>
#include <utility>

#include "probe/cuda_timers.hpp"
#include "probe/device_clock.hpp"
#include "probe/events.hpp"
#include "probe/gate.hpp"
#include "probe/gpu_port.hpp"
#include "probe/graph_capture.hpp"
#include "probe/step_updates.hpp"

namespace trainprof::probe {

constinit thread_local PhaseClock phase_clock;

namespace {

using wire::StepSource;

constexpr std::size_t source_count = 4;

struct Sequence {
  std::uint64_t number;
  std::int64_t next_begin_ns;  // 0 before the first step
  std::uint64_t input_tokens;  // the running total at the last step
  std::int64_t gc_total_ns;    // likewise
};

// One thread at a time writes steps; `busy` guards all of this.
struct Steps {
  std::array<Sequence, source_count> sequences;
  StepSource best_source;  // never `batch`
  StepUpdates updates;

  // Backward passes in a job that has an optimizer are most likely the micro-batches of step 1.
  // Their batches are held back, until there are too many for that or the job has finished.
  std::array<wire::Step, 256> held_batches;
  std::size_t held_count;
  bool is_update_given_up;
  bool has_told_of_update;  // that one is due
};
Steps steps;
constinit SpinLock busy;

std::atomic<std::int64_t> first_work_ns;
std::atomic<bool> has_phases;
std::atomic<bool> has_optimizer;
std::atomic<std::uint64_t> input_tokens;

constinit thread_local char thread_mark = 0;
// The thread that ended the last step, or began the first.
constinit std::atomic<const char*> stepping_thread = nullptr;
constinit std::atomic<bool> has_tail = false;

constinit thread_local std::array<PhaseTotals, source_count> totals_at_last_step{};
constinit thread_local WorkDone work_since_update{};
constinit thread_local trainprof_update next_update{};
constinit thread_local bool awaits_optimizer = false;  // the step has had only some of its updates

constinit thread_local StepSource last_source{};

// Should the holder be stuck, the step is dropped.
template <typename Function>
void exclusively(Function function) {
  if (!busy.with(function)) count_dropped_telemetry();
}

// Returns whether `source` is in force.
bool choose_source(StepSource source) {
  if (source == StepSource::batch)
    return steps.best_source == StepSource::automatic && steps.sequences[0].number == 0;
  steps.best_source = std::max(steps.best_source, source);
  return source == steps.best_source;
}

void begin_tail(StepSource source, std::int64_t now_ns) {
  last_source = source;
  stepping_thread.store(&thread_mark, std::memory_order_relaxed);
  // Batches before any training are dropped if an update follows.
  if (source != StepSource::batch || phase_clock.has_trained()) phase_clock.begin_step(now_ns);
  if (!has_tail.load(std::memory_order_relaxed)) return;
  has_tail = false;
  for (std::atomic<std::int64_t>& ns : connection.region.header().tail_ns) ns = 0;
}

bool is_update_due() {
  return has_optimizer && !steps.is_update_given_up && choose_source(StepSource::batch);
}

void give_up_update() {
  if (!is_update_due() || steps.held_count == 0) return;
  steps.is_update_given_up = true;
  for (const wire::Step& step : std::span(steps.held_batches.data(), steps.held_count))
    write_to_step_ring(step);
}

// Batches say nothing of how long that update may take, so no hang timeout is learned from them.
void tell_if_update_is_due() {
  std::optional<bool> news;
  exclusively([&] {
    const std::uint64_t batches =
        steps.sequences[static_cast<std::size_t>(StepSource::batch)].number;
    const bool is_due = batches > steps.held_count && is_update_due();
    if (std::exchange(steps.has_told_of_update, is_due) != is_due) news = is_due;
  });
  if (news) record_fact("optimizer.first_update_due", *news ? "1" : "0");
}

// `is_late`: `now_ns` has gone by, so the GPU cannot time the step.
void write_step(StepSource source, bool is_new, std::int64_t now_ns, std::uint64_t tokens,
                bool is_late = false) {
  if (!choose_source(source)) return;
  const auto index = static_cast<std::size_t>(source);
  Sequence& sequence = steps.sequences[index];
  if (sequence.next_begin_ns == 0) sequence.next_begin_ns = first_work_ns.load();
  if (sequence.next_begin_ns == 0) sequence.next_begin_ns = connection.start_ns;
  now_ns = std::max(now_ns, sequence.next_begin_ns);
  if (is_new) ++sequence.number;
  const std::uint64_t total_tokens = input_tokens.load();
  if (tokens == 0) tokens = total_tokens - sequence.input_tokens;
  sequence.input_tokens = total_tokens;
  const std::int64_t total_gc_ns = gc_total_ns();
  const std::int64_t gc_ns = total_gc_ns - std::exchange(sequence.gc_total_ns, total_gc_ns);

  wire::Step step{.source = source,
                  .has_phases = has_phases.load(),
                  .number = sequence.number,
                  .begin_ns = sequence.next_begin_ns,
                  .end_ns = now_ns,
                  .tokens = tokens,
                  .gc_ns = std::min(gc_ns, now_ns - sequence.next_begin_ns)};
  // Evaluations before any training have had their own batches.
  if (source == StepSource::batch && phase_clock.has_trained())
    totals_at_last_step[index] = totals_at_last_step[index] + phase_clock.take_set_aside();
  const PhaseTotals& totals = phase_clock.totals(now_ns);
  for (std::size_t phase = 0; phase < model::measured_phase_count; ++phase) {
    step.phase_ns[phase] =
        std::max<std::int64_t>(0, totals.ns[phase] - totals_at_last_step[index].ns[phase]);
  }
  totals_at_last_step[index] = totals;
  sequence.next_begin_ns = now_ns;

  begin_tail(source, now_ns);
  if (source == StepSource::batch && phase_clock.has_trained() && is_update_due()) {
    steps.held_batches[steps.held_count++] = step;
    if (steps.held_count == steps.held_batches.size()) give_up_update();
    return;
  }
  write_to_step_ring(step);
  if (!is_late) mark_step_on_device(step, phase_clock.current());
}

// Windows use the steps of --step-range if that is set, and otherwise those of the best source so
// far. Entering a step can wait for nsys, so it happens outside the lock.
void enter_step_after(StepSource source) {
  const bool awaits_range = source == StepSource::automatic && connection.board->step_range[0] != 0;
  std::uint64_t next = 0;
  exclusively([&] {
    if (source == steps.best_source && !awaits_range)
      next = steps.sequences[static_cast<std::size_t>(source)].number + 1;
  });
  if (next == 0) return;
  enter_step(next, has_phases.load() || source == StepSource::range);
  identify_gpu_after(next - 1);
  read_cuda_timers();
  if (next == 2) tell_if_update_is_due();
}

void end_batch(bool is_late) {
  const std::int64_t end_ns = is_late ? phase_clock.last_ns() : now_ns();
  std::uint64_t number = 0;
  exclusively([&] {
    write_step(StepSource::batch, true, end_ns, 0, is_late);
    if (last_source == StepSource::batch)
      number = steps.sequences[static_cast<std::size_t>(StepSource::batch)].number;
  });
  if (number == 0) return;
  if (!has_optimizer) enter_batch(number + 1);
  if (is_late) return;
  identify_gpu_after(number);
  read_cuda_timers();
}

}  // namespace

void note_phase(Phase phase, std::int64_t now_ns) {
  if (capture_phase(phase)) return;
  work_since_update.add(phase);
  if (phase == Phase::data && std::exchange(awaits_optimizer, false))
    enter_step_after(StepSource::automatic);
  if (!has_phases.load(std::memory_order_relaxed)) has_phases.store(true);
  // A barrier or a save during set-up is not the start of training.
  if (phase == Phase::comm_wait || phase == Phase::checkpoint) return;
  if (first_work_ns.load(std::memory_order_relaxed) != 0) return;
  first_work_ns.store(now_ns);
  connection.board->has_steps = 1;
  exclusively([&] {
    for (std::size_t index = 0; index < source_count; ++index) {
      if (steps.sequences[index].next_begin_ns != 0) continue;
      steps.sequences[index].gc_total_ns = gc_total_ns();
      totals_at_last_step[index] = phase_clock.totals(now_ns);
    }
    begin_tail(last_source, now_ns);
  });
}

void add_input_tokens(std::uint64_t tokens) {
  if (!capture_tokens(tokens)) input_tokens += tokens;
}

void begin_step_range(std::int64_t now_ns) {
  exclusively([&] {
    constexpr auto index = static_cast<std::size_t>(StepSource::range);
    if (steps.sequences[index].next_begin_ns != 0) return;
    steps.sequences[index].next_begin_ns = now_ns;
    steps.sequences[index].gc_total_ns = gc_total_ns();
    totals_at_last_step[index] = phase_clock.totals(now_ns);
    phase_clock.begin_step(now_ns);
  });
}

void end_step(StepSource source, std::int64_t now_ns, std::uint64_t tokens) {
  if (capture_step(source, tokens)) return;
  exclusively([&] { write_step(source, true, now_ns, tokens); });
  enter_step_after(source);
}

void describe_update(std::uint64_t part_id, int group_count) {
  next_update = {.part_id = part_id, .group_count = group_count};
}

void end_update(std::uint64_t optimizer_id, std::int64_t now_ns) {
  trainprof_update update = std::exchange(next_update, {});
  update.optimizer_id = optimizer_id;
  if (capture_update(update)) return;
  exclusively([&] {
    const bool is_new = steps.updates.add(update, std::exchange(work_since_update, {}));
    awaits_optimizer = steps.updates.expects_more();
    write_step(StepSource::automatic, is_new, now_ns, 0);
  });
  if (!awaits_optimizer) enter_step_after(StepSource::automatic);
}

void note_batch(int event) {
  if (event == TRAINPROF_BATCH_OPTIMIZER_MADE) has_optimizer = true;
  if (!is_connected() || connection.board->step_range[0] != 0) return;
  if (event == TRAINPROF_BATCH_OPTIMIZER_MADE) {
    drop_batches();
  } else if (event == TRAINPROF_BATCH_JOB_FINISHED) {
    exclusively(give_up_update);
  } else {
    end_batch(event == TRAINPROF_BATCH_HAS_ENDED);
  }
  if (has_optimizer) tell_if_update_is_due();
}

void publish_tail(Phase phase, std::int64_t now_ns) {
  if (!model::is_side_phase(phase) || stepping_thread.load() != &thread_mark) return;
  const std::int64_t ns = phase_clock.totals(now_ns).ns[phase] -
                          totals_at_last_step[static_cast<std::size_t>(last_source)].ns[phase];
  if (ns <= 0 && !has_tail) return;
  connection.region.header().tail_ns[phase - model::side_phases.front()] =
      std::max<std::int64_t>(ns, 0);
  has_tail = true;
}

void forget_steps() {
  stepping_thread = nullptr;
  last_source = {};
  steps = {};
  has_optimizer = false;
  busy.clear_after_fork();
  step_ring_lock.clear_after_fork();
  first_work_ns.store(0);
  has_phases.store(false);
  input_tokens.store(0);
  forget_collections();
  totals_at_last_step = {};
  phase_clock = {};
}

}  // namespace trainprof::probe
