// Summarises one rank's gauges in bounded memory: their statistics, with memory in MiB, and their
// history over the steps.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "analysis/math/statistics.hpp"
#include "analysis/math/thinned.hpp"
#include "analysis/steps/step_ends.hpp"
#include "model/gpu_events.hpp"
#include "model/steps.hpp"

namespace trainprof::analysis {

struct LoggedMemory {
  double allocated = 0;
  double reserved = 0;

  bool operator==(const LoggedMemory&) const = default;
};

struct ThrottleReason {
  std::string_view name;
  std::uint64_t bit;  // NVML's
  bool is_fault;      // the GPU is too hot, or short of power: not a setting, nor ordinary load
};

inline constexpr std::array<ThrottleReason, 9> throttle_reasons{{
    {"idle", 0x001, false},
    {"application_clocks", 0x002, false},
    {"sw_power_cap", 0x004, false},
    {"hw_slowdown", 0x008, true},
    {"sync_boost", 0x010, false},
    {"sw_thermal", 0x020, true},
    {"hw_thermal", 0x040, true},
    {"hw_power_brake", 0x080, true},
    {"display_clocks", 0x100, false},
}};

struct Readings {
  // By gauge. The throttle reasons are bits, and have shares instead.
  std::array<std::optional<Stats>, model::gauge_count> gauges;
  // Of the samples, for each reason that was seen. Unknown bits are named as "0x200".
  std::optional<std::map<std::string, double>> throttle_shares;
  std::vector<LoggedMemory> logged_memory;

  std::optional<Stats>& operator[](model::Gauge gauge) {
    return gauges[static_cast<std::size_t>(gauge)];
  }
  const std::optional<Stats>& operator[](model::Gauge gauge) const {
    return gauges[static_cast<std::size_t>(gauge)];
  }

  // What the program logged, or else NVML's samples.
  const std::optional<Stats>& temperature() const;
  bool has_nvml_samples() const;
};

class ReadingSummary {
 public:
  // Beyond this, an entry is the one with the most allocated among 2, 4, 8... that were logged.
  static constexpr std::size_t max_logged_memory = 10'000;

  void add(const model::Reading& reading);
  Readings finish();

 private:
  struct Fuller {
    LoggedMemory operator()(LoggedMemory earlier, LoggedMemory later) const {
      return later.allocated > earlier.allocated ? later : earlier;
    }
  };

  void add_throttle_bits(double value);

  std::array<Accumulator, model::gauge_count> gauges_;
  std::uint64_t throttle_samples_ = 0;
  std::map<std::uint64_t, std::uint64_t> samples_by_bit_;
  std::optional<double> unpaired_allocated_;
  Thinned<LoggedMemory, max_logged_memory, Fuller> logged_;
};

inline constexpr double bytes_per_mib = 1 << 20;

// How one rank's clocks and memory went over its steps, in bounded memory.
struct ClockSample {
  std::int64_t time_ns = 0;
  std::uint64_t reasons = 0;  // NVML's bits
  std::optional<double> megahertz;
  std::optional<std::uint64_t> step;  // that was under way
};

struct MemorySample {
  std::int64_t time_ns = 0;
  std::uint64_t index = 0;  // among the readings
  double bytes = 0;
  std::optional<std::uint64_t> step;  // whose end was nearest
};

struct PickLeastMemory {
  MemorySample operator()(const MemorySample& earlier, const MemorySample& later) const {
    return later.bytes < earlier.bytes ? later : earlier;
  }
};

// Each in order. Where there are steps, clocks are only those from the first one's end to the last.
struct ReadingHistory {
  std::vector<ClockSample> clocks;  // evenly picked
  // Each is the least of a run of readings, which is what a leak raises.
  std::vector<MemorySample> step_memory;
  std::vector<MemorySample> logged_memory;
};

class HistoryRecorder {
 public:
  void add(const model::Reading& reading);
  void add(const model::Step& step) { step_ends_.add(step); }

  // Nothing without such readings.
  std::optional<ReadingHistory> finish() const;

 private:
  using Memory = Thinned<MemorySample, 256, PickLeastMemory>;

  std::vector<MemorySample> with_steps(const Memory& memory) const;

  StepEnds step_ends_;
  std::optional<model::Reading> latest_clock_;
  Thinned<ClockSample, 1024, PickLatest> clocks_;
  Memory step_memory_;
  Memory logged_memory_;
};

}  // namespace trainprof::analysis
