#include "probe/phases.hpp"

#include <trainprof/trainprof.h>

#include <utility>

#include "probe/clock.hpp"
#include "probe/device_clock.hpp"
#include "probe/events.hpp"
#include "probe/gate.hpp"
#include "probe/gpu_port.hpp"
#include "probe/rank_activity.hpp"
#include "probe/steps.hpp"

namespace trainprof::probe {
namespace {

// To a pass, all that an autograd thread does is backward, but for these.
constexpr std::array apart_from_pass{Phase::comm_wait, Phase::optimizer, Phase::compile};

// The backward pass under way, if any.
struct BackwardPass {
  std::atomic<std::int64_t> begin_ns;  // 0 if there is none
  std::array<std::atomic<std::int64_t>, apart_from_pass.size()> helper_ns;
  std::atomic<bool> has_update;
};
BackwardPass pass;

struct ThreadRole {
  bool owns_pass;
  bool is_trainer;  // it has owned a pass, so it is no autograd thread
  std::int64_t backward_before_pass_ns;
  std::int64_t last_boundary_ns;
  // When its outermost span of each phase began, if that was during a capture.
  std::array<std::int64_t, model::measured_phase_count> captured_begin_ns;
};
constinit thread_local ThreadRole role{};

static_assert(TRAINPROF_DATA == int{Phase::data} && TRAINPROF_FORWARD == int{Phase::forward} &&
              TRAINPROF_BACKWARD == int{Phase::backward} &&
              TRAINPROF_OPTIMIZER == int{Phase::optimizer} &&
              TRAINPROF_COMM_WAIT == int{Phase::comm_wait} && TRAINPROF_EVAL == int{Phase::eval} &&
              TRAINPROF_GENERATE == int{Phase::generate} &&
              TRAINPROF_CHECKPOINT == int{Phase::checkpoint} &&
              TRAINPROF_COMPILE == int{Phase::compile});

// Captures hold phases as spans too, which gives a job without NVTX its timeline.
void begin_span(Phase phase, std::int64_t now) {
  if (phase == Phase::other) return;
  std::int64_t& begin_ns = role.captured_begin_ns[phase];
  if (begin_ns == 0 && recording_capture() != 0) begin_ns = now;
}

void end_span(Phase phase, std::int64_t now) {
  if (phase == Phase::other || phase_clock.is_inside(phase)) return;
  if (const std::int64_t begin_ns = std::exchange(role.captured_begin_ns[phase], 0)) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
    record_phase(model::phase_names[phase].data(), begin_ns, now);
  }
}

bool is_helping_pass() { return !role.is_trainer && pass.begin_ns.load() != 0; }

std::int64_t backward_total_ns(std::int64_t now) {
  return phase_clock.totals(now).ns[Phase::backward];
}

// Credits the time since this thread's last boundary, if all of it lies within the pass.
void cross_boundary(std::int64_t now) {
  if (is_helping_pass() && role.last_boundary_ns >= pass.begin_ns.load()) {
    for (std::size_t index = 0; index < apart_from_pass.size(); ++index) {
      if (phase_clock.current() == apart_from_pass[index])
        pass.helper_ns[index] += now - role.last_boundary_ns;
    }
  }
  role.last_boundary_ns = now;
}

Phase as_part_of_pass(Phase phase) {
  return std::ranges::count(apart_from_pass, phase) > 0 ? phase : Phase::backward;
}

void tell_device(Phase before, std::int64_t now, Wait wait = Wait::on_host,
                 std::uint32_t site = 0) {
  const bool helps = is_helping_pass();
  const Phase after = helps ? as_part_of_pass(phase_clock.current()) : phase_clock.current();
  if (after == (helps ? as_part_of_pass(before) : before)) return;
  mark_phase_on_device({after, after == Phase::comm_wait ? wait : Wait::none, site}, helps, now);
}

void open_pass(std::int64_t now) {
  std::int64_t none = 0;
  if (!pass.begin_ns.compare_exchange_strong(none, now)) return;
  role.owns_pass = role.is_trainer = true;
  role.backward_before_pass_ns = backward_total_ns(now);
  for (std::atomic<std::int64_t>& ns : pass.helper_ns) ns.store(0, std::memory_order_relaxed);
  pass.has_update = false;
}

void close_pass(std::int64_t now) {
  std::int64_t left_ns = backward_total_ns(now) - role.backward_before_pass_ns;
  left_ns = std::max<std::int64_t>(left_ns, 0);
  for (std::size_t index = 0; index < apart_from_pass.size(); ++index) {
    left_ns -=
        phase_clock.reassign_backward(apart_from_pass[index], pass.helper_ns[index], left_ns);
  }
  publish_tail(Phase::compile, now);
  const bool has_update = pass.has_update.load();
  role.owns_pass = false;
  pass.begin_ns = 0;
  if (has_update) end_update(0, now);
}

std::int64_t leave_phase() {
  const std::int64_t now = now_ns();
  cross_boundary(now);
  const Phase ended = phase_clock.end(now);
  tell_device(ended, now);
  end_span(ended, now);
  publish_tail(ended, now);
  if (role.owns_pass && !phase_clock.is_inside(Phase::backward)) close_pass(now);
  return now;
}

void enter_phase(Phase begun, Wait wait, std::uint32_t site) {
  if (!connected()) return;
  enter_phase_on_gpu(begun);
  const std::int64_t now = now_ns();
  cross_boundary(now);
  note_phase(begun, now);
  const Phase before = phase_clock.current();
  phase_clock.begin(begun, now);
  tell_device(before, now, wait, site);
  begin_span(phase_clock.current(), now);
  if (phase_clock.current() == Phase::backward) open_pass(now);
}

void claim_since_mark(Phase claimant, std::int64_t now) {
  const std::int64_t since_ns = phase_clock.begin_evaluation(now, claimant);
  if (!phase_clock.has_trained()) return;
  correct_phase(claimant, since_ns, now);
  claim_on_device(claimant, since_ns, now);
  begin_span(claimant, since_ns);
}

}  // namespace

void begin_phase(int phase) {
  const bool is_known = phase >= 0 && phase < static_cast<int>(model::measured_phase_count);
  enter_phase(is_known ? static_cast<Phase>(phase) : Phase::other, Wait::on_host, 0);
}

void begin_wait(std::uint32_t site, int holds_host) {
  enter_phase(Phase::comm_wait, holds_host != 0 ? Wait::on_host : Wait::on_stream, site);
}

int begin_queued_wait(std::uint32_t site) {
  return mark_queued_wait(site, is_helping_pass()) ? 1 : 0;
}

void set_overlapped(int is_overlapped) { mark_overlap(is_overlapped != 0, is_helping_pass()); }

void end_phase() {
  if (connected()) leave_phase();
}

void end_optimizer_phase(std::uint64_t optimizer_id) {
  if (!connected()) return;
  const std::int64_t now = leave_phase();
  if (phase_clock.is_inside(Phase::optimizer)) return;
  if (role.owns_pass || is_helping_pass()) {
    pass.has_update = true;
  } else {
    end_update(optimizer_id, now);
  }
}

void change_evaluation(int change) {
  // Before the first phase there is no time to claim, and the process may be no rank.
  if (!is_connected()) return;
  const std::int64_t now = now_ns();
  const Phase before = phase_clock.current();
  const Phase claimant = phase_clock.claimant();
  const bool was_evaluating = phase_clock.is_evaluating();
  if (change == TRAINPROF_EVALUATION_MAY_BEGIN && !was_evaluating) {
    phase_clock.mark(now);
  } else if (change == TRAINPROF_EVALUATION_HAS_BEGUN && !was_evaluating) {
    claim_since_mark(Phase::eval, now);
  } else if (change == TRAINPROF_EVALUATION_IS_GENERATION) {
    if (was_evaluating) role.captured_begin_ns[claimant] = 0;
    claim_since_mark(Phase::generate, now);
    publish_tail(Phase::eval, now);
  } else if (change == TRAINPROF_EVALUATION_ENDS && was_evaluating) {
    const std::int64_t end_ns = now - phase_clock.end_evaluation(now);
    correct_phase(Phase::other, end_ns, now);
    end_span(claimant, end_ns);
    publish_tail(claimant, now);
  } else if (change == TRAINPROF_EVALUATION_WAS_NONE && !phase_clock.has_trained()) {
    phase_clock.take_set_aside();
  }
  tell_device(before, now);
}

void forget_backward_pass() {
  pass.begin_ns = 0;
  role = {};
}

}  // namespace trainprof::probe
