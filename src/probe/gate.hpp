// Decides which capture, if any, this process's events belong to. Needs a connected process.
#pragma once

#include "probe/connection.hpp"

namespace trainprof::probe {

// The board's revision (32 bits), the step's low bits (16) and the answer for both (16).
extern constinit std::atomic<wire::Word> gate;

wire::WindowId refresh_gate();

// The capture that an event is to be stored in now, or 0. Asking touches the step.
inline wire::WindowId recording_capture() {
  const wire::Word word = gate.load(std::memory_order_relaxed);
  if (word >> 32 != connection.board->revision.load(std::memory_order_relaxed))
    return refresh_gate();
  return static_cast<wire::WindowId>(word);
}

wire::StepNumber current_step();
void enter_step(std::uint64_t number);

// A trigger is start_capture() or the range of --nvtx-capture. Ending one returns the capture that
// the range itself belongs to.
enum class Trigger : std::uint8_t { call, range };
void begin_trigger(Trigger trigger);
wire::WindowId end_trigger(Trigger trigger);

wire::WindowId torch_capture();

void reset_gate();

}  // namespace trainprof::probe
