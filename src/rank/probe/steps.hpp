// Numbers steps and writes each with its phase totals. Needs a connected process.
#pragma once

#include <cstdint>
#include "probe/connection.hpp"
#include "probe/phase_clock.hpp"
#include "probe/ring_writer.hpp"
#include "probe/spin_lock.hpp"
#include "wire/records.hpp"

namespace trainprof::probe {

extern constinit thread_local PhaseClock phase_clock;

// Tells that a phase begins; the first one begins step 1.
void note_phase(Phase phase, std::int64_t now_ns);

void add_input_tokens(std::uint64_t tokens);

void begin_step_range(std::int64_t now_ns);
void end_step(wire::StepSource source, std::int64_t now_ns, std::uint64_t tokens);

// Tells more of this thread's next update.
void describe_update(std::uint64_t part_id, int group_count);

// An optimizer was applied. That ends a step, or extends the one just ended: see step_updates.hpp.
void end_update(std::uint64_t optimizer_id, std::int64_t now_ns);

// As trainprof_api::batch. It does not connect the process.
void note_batch(int event);

// For a side phase, shows the agent the training thread's time in it since the last step.
void publish_tail(Phase phase, std::int64_t now_ns);

void forget_steps();

// Writes the step ring, for the host's clock and the device's. Needs a connected process.

inline constinit SpinLock step_ring_lock;

inline void write_to_step_ring(const wire::Step& step) {
  bool is_written = false;
  step_ring_lock.with([&] {
    const wire::Region& region = connection.region;
    RingWriter writer(region, region.header().steps, region.layout.step_ring());
    is_written = writer.write(std::bit_cast<std::array<wire::Word, wire::step_words>>(step));
  });
  if (!is_written) count_dropped_telemetry();
}

}  // namespace trainprof::probe
