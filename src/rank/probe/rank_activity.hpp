// Publishes in shared memory what the rank is doing: each thread's phase, the running timers, and
// its calls to other ranks. The agent can read that even if the rank is blocked, stopped or dead.
#pragma once

#include <cstdint>

#include "model/phases.hpp"

namespace trainprof::probe {

// After each change of the calling thread's phase.
void publish_phase();
// For the agent's stack samples, which have had another phase since `begin_ns`.
void correct_phase(model::Phase phase, std::int64_t begin_ns, std::int64_t end_ns);
// The calling thread is one that trains. Needs a connected process.
void publish_training_thread();

// These are described in <trainprof/trainprof.h>.
std::int64_t begin_timer(const char* name);
std::int64_t end_timer(const char* name, std::int64_t begin_ns);
int find_channel(const char* group, const char* members, int kind, int peer, int is_on_device);
std::uint64_t enter_call(int channel, const char* name);
void show_call(std::uint64_t ticket, int state);

void forget_channels();

}  // namespace trainprof::probe
