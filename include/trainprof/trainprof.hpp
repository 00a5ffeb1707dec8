// The C++ API of trainprof: scopes over the functions in trainprof.h, with the same guarantees.
#pragma once

#include <trainprof/trainprof.h>

#include <cstdint>

namespace trainprof {

// Ends a step. `tokens` is how many this rank processed in it, or 0 if unknown.
inline void step(std::uint64_t tokens = 0) noexcept { trainprof_step(tokens); }
inline void mark(const char* name) noexcept { trainprof_mark(name); }
inline void counter(const char* name, double value) noexcept { trainprof_counter(name, value); }
inline void start_capture() noexcept { trainprof_start_capture(); }
inline void stop_capture() noexcept { trainprof_stop_capture(); }
inline void use_stream(void* stream) noexcept { trainprof_use_stream(stream); }
inline void set_rank(int rank, int world_size) noexcept { trainprof_set_rank(rank, world_size); }

// Counts its lifetime towards one phase of the step.
class ScopedPhase {
 public:
  explicit ScopedPhase(trainprof_phase phase) noexcept { trainprof_phase_begin(phase); }
  ~ScopedPhase() { trainprof_phase_end(); }
  ScopedPhase(const ScopedPhase&) = delete;
  ScopedPhase& operator=(const ScopedPhase&) = delete;
};

// A range on the timeline, stored while a capture is open.
class ScopedRange {
 public:
  explicit ScopedRange(const char* name) noexcept { trainprof_range_push(name); }
  ~ScopedRange() { trainprof_range_pop(); }
  ScopedRange(const ScopedRange&) = delete;
  ScopedRange& operator=(const ScopedRange&) = delete;
};

// One sample of a timer, always stored. `name` must outlive the scope.
class ScopedTimer {
 public:
  explicit ScopedTimer(const char* name) noexcept : timer_(trainprof_timer_start(name)) {}
  ~ScopedTimer() { trainprof_timer_stop(timer_); }
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;

 private:
  trainprof_timer timer_;
};

// One sample of the GPU's time for what the scope puts on a cudaStream_t. Never waits for the GPU.
class ScopedCudaTimer {
 public:
  explicit ScopedCudaTimer(const char* name, void* stream = nullptr) noexcept
      : timer_(trainprof_cuda_timer_start(name, stream)) {}
  ~ScopedCudaTimer() { trainprof_cuda_timer_stop(timer_); }
  ScopedCudaTimer(const ScopedCudaTimer&) = delete;
  ScopedCudaTimer& operator=(const ScopedCudaTimer&) = delete;

 private:
  trainprof_cuda_timer timer_;
};

}  // namespace trainprof
