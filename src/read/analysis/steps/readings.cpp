#include "analysis/steps/readings.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <utility>

namespace trainprof::analysis {
namespace {

using model::Gauge;

bool is_in_bytes(Gauge gauge) {
  return gauge == Gauge::step_allocated || gauge == Gauge::step_reserved ||
         gauge == Gauge::logged_allocated || gauge == Gauge::logged_reserved ||
         gauge == Gauge::memory_used;
}

std::string name_of_bit(std::uint64_t bit) {
  const auto* known = std::ranges::find(throttle_reasons, bit, &ThrottleReason::bit);
  return known == throttle_reasons.end() ? fmt::format("{:#x}", bit) : std::string(known->name);
}

}  // namespace

const std::optional<Stats>& Readings::temperature() const {
  return (
      *this)[(*this)[Gauge::logged_temperature] ? Gauge::logged_temperature : Gauge::temperature];
}

bool Readings::has_nvml_samples() const {
  return throttle_shares ||
         std::any_of(gauges.begin() + static_cast<std::ptrdiff_t>(Gauge::temperature), gauges.end(),
                     [](const std::optional<Stats>& stats) { return stats.has_value(); });
}

void ReadingSummary::add(const model::Reading& reading) {
  const auto index = static_cast<std::size_t>(reading.gauge);
  if (index >= gauges_.size() || !std::isfinite(reading.value)) return;
  if (reading.gauge == Gauge::throttle_reasons) return add_throttle_bits(reading.value);

  const double value = is_in_bytes(reading.gauge) ? reading.value / bytes_per_mib : reading.value;
  gauges_[index].add(value);
  if (reading.gauge == Gauge::logged_allocated) unpaired_allocated_ = value;
  if (reading.gauge == Gauge::logged_reserved && unpaired_allocated_)
    logged_.add({*std::exchange(unpaired_allocated_, std::nullopt), value});
}

void ReadingSummary::add_throttle_bits(double value) {
  if (value < 0 || value >= 0x1p64) return;
  ++throttle_samples_;
  const auto bits = static_cast<std::uint64_t>(value);
  for (std::uint64_t bit = 1; bit != 0 && bit <= bits; bit <<= 1) {
    if ((bits & bit) != 0) ++samples_by_bit_[bit];
  }
}

Readings ReadingSummary::finish() {
  Readings readings{.logged_memory = std::move(logged_.items)};
  for (std::size_t i = 0; i < gauges_.size(); ++i) readings.gauges[i] = gauges_[i].stats();
  if (throttle_samples_ > 0) {
    auto& shares = readings.throttle_shares.emplace();
    for (const auto& [bit, samples] : samples_by_bit_) {
      shares[name_of_bit(bit)] =
          static_cast<double>(samples) / static_cast<double>(throttle_samples_);
    }
  }
  return readings;
}

void HistoryRecorder::add(const model::Reading& reading) {
  using enum model::Gauge;
  if (!(reading.value >= 0 && reading.value < 0x1p62)) return;
  if (reading.gauge == sm_clock) {
    latest_clock_ = reading;
  } else if (reading.gauge == throttle_reasons) {
    // The gauges of one sample share its time, and the reasons come last.
    const bool has_clock = latest_clock_ && latest_clock_->time_ns == reading.time_ns;
    clocks_.add({reading.time_ns, static_cast<std::uint64_t>(reading.value),
                 has_clock ? std::optional(latest_clock_->value) : std::nullopt});
  } else if (reading.gauge == step_allocated || reading.gauge == logged_allocated) {
    Memory& memory = reading.gauge == step_allocated ? step_memory_ : logged_memory_;
    memory.add({reading.time_ns, memory.count, reading.value});
  }
}

std::vector<MemorySample> HistoryRecorder::with_steps(const Memory& memory) const {
  std::vector<MemorySample> samples = memory.items;
  for (MemorySample& sample : samples) {
    if (const auto ended = step_ends_.steps_ended_at(sample.time_ns))
      sample.step = std::llround(*ended);
  }
  return samples;
}

std::optional<ReadingHistory> HistoryRecorder::finish() const {
  if (clocks_.count + step_memory_.count + logged_memory_.count == 0) return std::nullopt;
  ReadingHistory history{{}, with_steps(step_memory_), with_steps(logged_memory_)};
  for (ClockSample sample : clocks_.items) {
    if (const auto ended = step_ends_.steps_ended_at(sample.time_ns))
      sample.step = std::llround(std::ceil(*ended));
    if (sample.step || step_ends_.empty()) history.clocks.push_back(sample);
  }
  return history;
}

}  // namespace trainprof::analysis
