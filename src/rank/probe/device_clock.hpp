// Times steps and phases on a CUDA stream. The host only enqueues work there, and waits for other
// ranks there too, so its own clock says little. StreamTimer chooses the boundaries that put an
// event into the stream; once the GPU has passed a step's events, the step is written again with
// their times. A step in which an event could not be recorded keeps the host's times.
#pragma once

#include "probe/interval_model.hpp"

namespace trainprof::probe {

// Nothing is timed before this is called. A negative `device` is the calling thread's current one.
void use_stream(int device, void* handle);
// As given to use_stream.
int timed_device();

// Begins the interval `next`; a wait's phase is comm_wait. Only the thread that ends steps is
// timed, and one that `helps` it through a backward pass.
void mark_phase_on_device(Interval next, bool helps, std::int64_t now_ns);
// Begins a wait that is only queued on the stream. If it returns false, the thread is not timed or
// is waiting already, and end_queued_wait() must not be called.
bool mark_queued_wait(std::uint32_t site, bool helps);
void end_queued_wait();
// As trainprof_api::set_overlapped.
void mark_overlap(bool value, bool helps);
// As StreamTimer::claim.
void claim_on_device(Phase claimant, std::int64_t since_ns, std::int64_t now_ns);
void mark_step_on_device(const wire::Step& step, Phase phase);

// Reads what the GPU has finished by now, and returns whether that is all.
bool read_device_clock();

void forget_device_clock();

}  // namespace trainprof::probe
