// The keys of a rank's GPU times, as the JSON report, its cross-rank tree and the CSV share them.
#pragma once

#include <array>
#include <string_view>

#include "analysis/gpu_result.hpp"

namespace trainprof::report {

struct GpuFigure {
  std::string_view key;
  std::int64_t (*get)(const analysis::GpuTimes&);
};

template <auto Field>
std::int64_t gpu_field(const analysis::GpuTimes& times) {
  return static_cast<std::int64_t>(times.*Field);
}

inline constexpr std::array<GpuFigure, 8> gpu_figures{
    {{"events", gpu_field<&analysis::GpuTimes::events>},
     {"span_ns", [](const analysis::GpuTimes& times) { return times.span_ns(); }},
     {"busy_ns", gpu_field<&analysis::GpuTimes::busy_ns>},
     {"idle_ns", gpu_field<&analysis::GpuTimes::idle_ns>},
     {"compute_ns", gpu_field<&analysis::GpuTimes::compute_ns>},
     {"comm_ns", gpu_field<&analysis::GpuTimes::comm_ns>},
     {"memory_ns", gpu_field<&analysis::GpuTimes::memory_ns>},
     {"exposed_comm_ns", gpu_field<&analysis::GpuTimes::exposed_comm_ns>}}};

// The share of communication that compute hides; unknown without communication.
inline std::optional<double> overlap_of(const analysis::GpuTimes& times) {
  if (times.comm_ns == 0) return std::nullopt;
  return 1 - static_cast<double>(times.exposed_comm_ns) / static_cast<double>(times.comm_ns);
}

// Unknown if there was idle time, and no launch of the work that ended it was recorded.
inline std::optional<std::int64_t> host_wait_of(const analysis::GpuTimes& times) {
  if (times.idle_ns > 0 && times.explained_idle_ns == 0) return std::nullopt;
  return times.host_wait_ns;
}

}  // namespace trainprof::report
