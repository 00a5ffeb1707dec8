// What the kernel says of a rank, the processes under it, its cgroup and its host.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace trainprof::model {

// Stored by number, so only ever appended to. Each is a whole number from 0 to 2^60.
enum class HostGauge : std::uint8_t {
  cpu_ms,  // of the rank's own process, since it began
};
inline constexpr std::size_t host_gauge_count = static_cast<std::size_t>(HostGauge::cpu_ms) + 1;

struct HostReading {
  std::int64_t time_ns = 0;
  std::array<std::optional<std::int64_t>, host_gauge_count> values;

  auto& operator[](HostGauge gauge) { return values[static_cast<std::size_t>(gauge)]; }
  const auto& operator[](HostGauge gauge) const { return values[static_cast<std::size_t>(gauge)]; }
  bool operator==(const HostReading&) const = default;
};

}  // namespace trainprof::model
