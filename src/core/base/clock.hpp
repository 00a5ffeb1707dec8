// The clocks. Events carry the monotonic one, which the probe reads too.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace trainprof::base {

inline constexpr std::int64_t ns_per_ms = 1'000'000;
inline constexpr std::int64_t ns_per_second = 1'000'000'000;

inline std::int64_t monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline std::int64_t wall_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Of the calling thread.
inline std::int64_t thread_cpu_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * ns_per_second + time.tv_nsec;
}

inline double to_seconds(std::int64_t ns) { return static_cast<double>(ns) / 1e9; }

}  // namespace trainprof::base
