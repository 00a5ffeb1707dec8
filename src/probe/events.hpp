// Records ranges, marks, timers and counters. Each function connects if need be, and does nothing
// if it cannot. A `domain` is its name at an address that never changes, or null for the default.
#pragma once

#include <cstdint>

#include "wire/records.hpp"

namespace trainprof::probe {

// Both return the range's depth on its thread, from 0, or a negative number if it is not tracked.
int push_range(const char* text, const char* domain);
int pop_range(const char* domain);

// These ranges may overlap, and end on another thread. The id is never 0.
std::uint64_t start_range(const char* text, const char* domain);
void end_range(std::uint64_t id);

void record_mark(const char* text, const char* domain);
std::int64_t record_timer(const char* text, std::int64_t begin_ns);
void record_counter(const char* text, double value);
void record_cuda_timer(const char* text, std::int64_t begin_ns, std::int64_t duration_ns);
// Under this number, a reading is the seconds of a garbage collection that has just ended.
inline constexpr int collection_gauge = -1;
void record_reading(int gauge, double value);
void record_fact(const char* key, const char* value);
// `kind` is a model::CollectiveKind, and `group` may be null. Only stored during a capture.
void record_collective(std::uint8_t kind, const char* group, const wire::Collective& collective);
// Needs a connected process.
void record_phase(const char* text, std::int64_t begin_ns, std::int64_t end_ns);
void record_saved_capture(int capture, std::int64_t events, int is_complete);
void record_note(const char* text);
void name_thread(std::uint32_t thread_id, const char* text);

void forget_started_ranges();

}  // namespace trainprof::probe
