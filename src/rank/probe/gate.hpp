// Decides which capture, if any, this process's events belong to. Needs a connected process.
#pragma once

#include <unistd.h>

#include "probe/clock.hpp"
#include "probe/connection.hpp"
#include "probe/keep_errno.hpp"

namespace trainprof::probe {

// The board's revision (32 bits), the step's low bits (16) and the answer for both (16).
extern constinit std::atomic<wire::Word> gate;

wire::WindowId refresh_gate();

// The capture in which an event is to be stored now, or 0. This touches the step; see
// wire/board.hpp.
inline wire::WindowId recording_capture() {
  const wire::Word word = gate.load(std::memory_order_relaxed);
  if (word >> 32 != connection.board->revision.load(std::memory_order_relaxed))
    return refresh_gate();
  return static_cast<wire::WindowId>(word);
}

// The same, without touching the step. It needs only the board.
wire::WindowId peek_capture();

// The same for the GPU's work, whose tracing may end before the capture does.
wire::WindowId peek_kernel_capture();

wire::StepNumber current_step();
// `is_touched_soon` if a phase or range will come before the step's work on the GPU.
void enter_step(std::uint64_t number, bool is_touched_soon);

// Windows of --steps count the batches of a job without an optimizer. Other steps may yet replace
// those, and number from 1 again. So the agent learns of them only when they are settled, as the
// process ends, and until then keeps the windows open.
void enter_batch(std::uint64_t number);
void drop_batches();
void settle_batches();

// A trigger is start_capture() or the range of --nvtx-capture. Ending one returns the capture that
// the range itself belongs to.
enum class Trigger : std::uint8_t { call, range };
void begin_trigger(Trigger trigger);
wire::WindowId end_trigger(Trigger trigger);

wire::WindowId torch_capture();

// Waits until `is_done`, but only while the agent is alive, and at most `max_hold_ns`. Returns
// whether it is done.
template <typename Condition>
bool wait_for_agent(Condition is_done, std::int64_t max_hold_ns = 30'000'000'000) {
  constexpr std::int64_t agent_silence_ns = 2'000'000'000;
  const KeepErrno keep;
  for (std::int64_t begin_ns = 0; !is_done(); usleep(500)) {
    const std::int64_t now = now_ns();
    if (begin_ns == 0) begin_ns = now;
    if (now - begin_ns > max_hold_ns || now - connection.board->heartbeat_ns > agent_silence_ns)
      return false;
  }
  return true;
}

void reset_gate();

}  // namespace trainprof::probe
