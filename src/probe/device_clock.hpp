// Times steps and phases on a CUDA stream. The host only enqueues work there, and waits for other
// ranks there too, so its own clock says little. Each boundary puts an event into the stream; a
// later step reads those that the GPU has passed, and writes the earlier step again with their
// times. A step with a boundary that could not be marked keeps the host's times.
#pragma once

#include "probe/phase_clock.hpp"

namespace trainprof::probe {

// Nothing is timed before this is called.
void use_stream(void* handle);

// The time from here on counts as `phase`. Only the thread that ends steps is followed, and one
// that `helps` it through a backward pass.
void mark_phase_on_device(Phase phase, bool helps, std::int64_t now_ns);
void mark_step_on_device(const wire::Step& step, Phase phase);

// Reads what the GPU has finished by now, and returns whether that is all.
bool read_device_clock();

void forget_device_clock();

}  // namespace trainprof::probe
